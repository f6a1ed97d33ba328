"""`CompactionProvider(after_strategy=...)` for a durable history. The framework applies it only to session state."""

from collections.abc import Sequence

from agent_framework import CompactionProvider, InMemoryHistoryProvider, Message, SupportsAgentRun, apply_compaction

from ..sessions.history import Past
from ..sessions.message_text import Stored


def compactor_of(agent: SupportsAgentRun, source_id: str) -> CompactionProvider | None:
    """The agent's provider that compacts this history after each run, if it has one."""
    names = (source_id, InMemoryHistoryProvider.DEFAULT_SOURCE_ID)
    for other in getattr(agent, "context_providers", ()):
        if isinstance(other, CompactionProvider) and other.after_strategy and other.history_source_id in names:
            return other
    return None


def compacted(past: Past, end: int) -> list[tuple[str | None, Stored]]:
    """The first `end` messages as the last compaction left them, each with its key. A summary has none."""
    stored = dict(zip(past.keys[:end], past.messages[:end], strict=True))
    if past.compaction is None or not stored:
        return list(stored.items())
    found: list[tuple[str | None, Stored]] = []
    for entry in past.compaction.kept:
        if isinstance(entry, str):
            found += [(entry, stored[entry])] if entry in stored else []
        else:
            found.append((None, entry))
    return found + [(key, message) for key, message in stored.items() if key > past.compaction.last_key]


async def compact(past: Past, compactor: CompactionProvider) -> Sequence[str | Message] | None:
    """Run the strategy. Returns the keys of the messages that stay, and its summaries; or None if nothing changes."""
    afresh = past.compaction is not None and past.compaction.outdated
    before = list(zip(past.keys, past.messages, strict=True)) if afresh else compacted(past, len(past.messages))
    # Ids and annotations from an earlier compaction would be taken for this one's.
    working = [Message.from_dict(stored | {"message_id": key, "additional_properties": {}}) for key, stored in before]
    after = await apply_compaction(list(working), strategy=compactor.after_strategy, tokenizer=compactor.tokenizer)
    if not afresh and list(map(id, after)) == list(map(id, working)):
        return None
    keys = set(past.keys)
    return [kept.message_id if kept.message_id in keys else Message(kept.role, kept.contents) for kept in after]
