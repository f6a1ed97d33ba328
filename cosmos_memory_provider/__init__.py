"""Long-term memory for Microsoft Agent Framework agents, on Azure Cosmos DB or SQLite."""

from typing import TYPE_CHECKING

from ._version import __version__
from .agents.artifacts import ArtifactProvider
from .agents.calibration import calibrate
from .agents.guidelines import GuidelineProvider
from .agents.history import DurableHistoryProvider
from .agents.provider import CosmosMemoryContextProvider
from .api import Grant, memory_api
from .artifacts import Artifact, Artifacts
from .bank import MemoryBank
from .clients.local_embedder import LocalEmbedder
from .console import memory_pages
from .engine.standalone import StandaloneWorker
from .errors import ConfigurationError, MemoryProviderError, MissingUserError, StoreError
from .extractors.chat import ChatExtractor
from .extractors.rule_based import RuleExtractor
from .models import (
    AuditEvent,
    Batch,
    Change,
    Doubt,
    Explanation,
    Extraction,
    Extractor,
    Failure,
    Filter,
    Hit,
    Memory,
    Proposal,
    Recall,
    Retraction,
    Reviewer,
    Space,
    Status,
    Subject,
    Thread,
    Turn,
)
from .playbook import Guideline, Playbook
from .policy import Policy
from .stores.cosmos import CosmosStore
from .stores.sqlite import SqliteStore

__all__ = [
    "Artifact",
    "ArtifactProvider",
    "Artifacts",
    "AuditEvent",
    "Batch",
    "Change",
    "ChatExtractor",
    "ConfigurationError",
    "CosmosMemoryContextProvider",
    "CosmosStore",
    "Doubt",
    "DurableHistoryProvider",
    "DurableSessionStore",
    "Explanation",
    "Extraction",
    "Extractor",
    "Failure",
    "Filter",
    "Grant",
    "Guideline",
    "GuidelineProvider",
    "Hit",
    "LocalEmbedder",
    "Memory",
    "MemoryBank",
    "MemoryProviderError",
    "MissingUserError",
    "Playbook",
    "Policy",
    "Proposal",
    "Recall",
    "Retraction",
    "Reviewer",
    "RuleExtractor",
    "Space",
    "SqliteStore",
    "StandaloneWorker",
    "Status",
    "StoreError",
    "Subject",
    "Thread",
    "Turn",
    "__version__",
    "calibrate",
    "memory_api",
    "memory_pages",
]

if TYPE_CHECKING:
    from .agents.session_store import DurableSessionStore
else:

    def __getattr__(name: str) -> type:
        # Its base class is experimental in the framework, which warns whoever imports it.
        if name != "DurableSessionStore":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .agents.session_store import DurableSessionStore

        return DurableSessionStore
