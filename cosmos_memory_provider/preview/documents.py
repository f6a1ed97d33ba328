"""The preview's documents, read leniently: several of its versions and its users' own code have written them."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

from .._util import checks
from .._util.checks import MAX_LABEL, MOST_LABELS
from ..stores.protocol import digest
from ..text.framing import line

_Time = Annotated[datetime, AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC))]


class Document(BaseModel):
    """A preview document of any type, with the fields that the import uses."""

    id: str
    type: str
    resource_id: str = Field(alias="_rid")
    written_at: _Time = Field(alias="_ts")
    created_at: _Time | None = None
    ttl: int = -1
    thread_id: str = "default"
    role: str = "system"
    content: str = ""
    metadata: dict[str, Any] = {}
    tags: list[Any] = []
    prompt_id: str = ""
    confidence: float | None = None
    extracted_at: Any = None
    superseded_by: str | None = None
    superseded_at: _Time | None = None
    # Procedures alone have these.
    status: str = "active"
    source_kind: str = "explicit_user_instruction"
    source_fact_ids: list[Any] = []
    utility_score: float | None = None
    steps: list[Any] = []
    activation_conditions: list[Any] = []

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if value not in (None, "")}

    @field_validator("created_at", "superseded_at", mode="wrap")
    @classmethod
    def _bad_time_is_absent(cls, value: Any, read: Any) -> Any:
        with suppress(ValueError, OverflowError):
            return time if 2000 < (time := read(value)).year < 9000 else None
        return None

    @field_validator("thread_id")
    @classmethod
    def _hash_an_invalid_id(cls, thread_id: str) -> str:
        return thread_id if checks.is_identifier(thread_id) else digest(thread_id)

    @property
    def at(self) -> datetime:
        return self.created_at or self.written_at

    @property
    def expires_at(self) -> datetime | None:
        return self.written_at + timedelta(seconds=min(self.ttl, 2**31)) if self.ttl > 0 else None

    @property
    def key(self) -> str:
        """Its key in a receipt. The id is not used: a fact's id is a hash of its text, which could be guessed."""
        return digest(self.type, self.resource_id)[:16]

    @property
    def own_tags(self) -> tuple[str, ...]:
        """Its tags, within our limits, and without those that the preview keeps for itself."""
        given = (
            line(tag)[:MAX_LABEL].strip() for tag in self.tags if isinstance(tag, str) and not tag.startswith("sys:")
        )
        return tuple(dict.fromkeys(filter(None, given)))[:MOST_LABELS]

    @property
    def is_the_assistants(self) -> bool:
        marked = self.metadata.get("source") == "agent" or "sys:agent-fact" in self.tags
        return marked or (self.type == "fact" and self.role in ("agent", "assistant", "tool"))

    @property
    def text(self) -> str:
        """Its content. A procedure's conditions and steps are part of what it says."""
        steps = [step.get("instruction") for step in self.steps if isinstance(step, dict)]
        when = "; ".join(condition for condition in self.activation_conditions if isinstance(condition, str))
        parts = [self.content, f"When: {when}" if when else "", *steps]
        said = list(dict.fromkeys(part.strip() for part in parts if isinstance(part, str) and part.strip()))
        return " ".join(part if len(said) == 1 or part[-1] in ".!?。" else f"{part}." for part in said)
