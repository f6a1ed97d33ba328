"""Applying a deletion to the writes of a run that began before it.

The deleted words are no longer stored. But a model can repeat only what it was given, and the run still has that.
"""

from collections.abc import Sequence

from ..stores.protocol import Partition, Where
from ..text.sentences import clauses
from ..text.signatures import Signature, Survivors, held
from . import cleaning
from .cleanups import Forget, R
from .database import Database
from .head import DeletionFence, Head
from .records import MemoryRecord, Record, ThreadRecord, TurnPart, thread_key
from .redactions import surviving
from .restatements import IF_HANDED, Redaction


async def spared(
    db: Database, partition: Partition, head: Head, fence: DeletionFence, thread_id: str | None, records: Sequence[R]
) -> list[R]:
    """What the deletions since `fence` leave of a run's `records`: none after an erase, or if its thread has gone."""
    if not fence.deleted_since(head):
        return list(records)
    if (deletions := fence.deletions_since(head)) is None or fence.is_gone(head, thread_id):
        return []

    def has_lost_words(thread_id: str | None) -> bool:
        return bool(thread_id) and any(d.threads is None or thread_key(thread_id or "") in d.threads for d in deletions)

    own = {id: text for id, text in fence.handed.items() if ":" not in id}
    read = await db.read(Record, partition, list(own))
    left = {item.id: item for item in read if isinstance(item, MemoryRecord | TurnPart | ThreadRecord)}
    changed = [id for id in own if id not in left or has_lost_words(getattr(left[id], "thread_id", None))]
    given = [(id, own[id], left[id].text if id in left else "") for id in changed]
    if thread_id and has_lost_words(thread_id):
        parts = db.walk(TurnPart, partition, Where([TurnPart.type], tag=thread_key(thread_id)))
        stored = "\n".join([part.text async for part in parts])
        given += (("t", text, stored) for text in ([None] if fence.earlier is None else fence.earlier))
    if not given:
        return list(records)
    survivors = surviving((await cleaning.memories(db, partition)).values())
    forget = Forget(
        carried=[redaction for id, text, rest in given for redaction in _lost(id, text or "", rest, survivors)],
        reach="unread" if any(text is None for _, text, _ in given) else "replies",
    )
    # As in any deletion, a reply may keep the terms that the user's own message raises.
    said = (forget.apply(record) for record in records if isinstance(record, TurnPart) and record.role == "user")
    raised = {term for part in said if part for term in held(part.text)}
    carried = [
        redaction.model_copy(update={"signature": redaction.signature.less(raised)}) for redaction in forget.carried
    ]
    return list(filter(None, map(forget.replace(carried=carried).apply, records)))


def _lost(id: str, text: str, rest: str, survivors: Survivors) -> list[Redaction]:
    """A redaction for each clause of `text` that is not in `rest`."""
    gone = (clause for span in clauses(text) if (clause := text[slice(*span)].strip(" …")) not in rest)
    share = IF_HANDED if id[0] in "ts" else 0  # a turn or a summary
    return [Redaction(signature=Signature.of(clause, "", survivors), share=share) for clause in gone]
