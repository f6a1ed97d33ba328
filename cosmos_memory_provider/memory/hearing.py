"""Which replies had heard what is deleted, and so may repeat it. Nothing here does I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..storage.cleanups import Forget
from ..storage.records import MemoryRecord, State, TurnPart, thread_key
from ..storage.restatements import Context, Matcher, Redaction
from ..text.quotes import wording
from ..text.sentences import clauses, overlaps, without
from ..text.signatures import copies, held, prose


def judged(
    forget: Forget, excerpts: Sequence[Redaction], memories: Mapping[str, MemoryRecord], parts: Sequence[TurnPart]
) -> Forget:
    """`forget` with each reply's clauses that share its terms named as going or as kept. `parts` are in order.

    A reply heard it if it came later in a thread that held it, if its run was handed it, or if nobody knows what its
    run was handed. Its clause goes unless that is code, or the user had raised the term.
    """
    taken = [memory for memory in memories.values() if forget.takes(memory)]
    matcher, since = Matcher([*forget.carried, *excerpts]), _first_said(forget, taken, parts)
    answered: set[str] = set()
    kept = _of_others(forget, {wording(memory.text) for memory in taken}, memories, parts)
    certain = forget.replace(reach="certain", answered=answered, kept=frozenset(kept))
    holders = {redaction.id for redaction in (*forget.carried, *excerpts)}  # and threads, by their summaries' ids
    holders |= {thread_key(id) for id in (forget.thread, *(id for m in taken for id in m.thread_ids)) if id}
    raised, going, handed = defaultdict[str | None, set[str]](set), set[str](), dict[str, Sequence[str] | None]()
    for part in (part for part in parts if part.thread_id != forget.thread):
        spans, thread = certain.spans(part), thread_key(part.thread_id)
        ids = handed.setdefault(part.turn, part.handed)
        if spans or not holders.isdisjoint(ids or ()):
            holders |= {thread, part.id} if spans else {thread}
        if part.role == "user":
            raised[part.turn] |= held(without(part.text, spans)) & matcher.terms.keys()
            answered.update([part.turn] if spans else [])
        elif part.role == "assistant" and not held(part.text).isdisjoint(matcher.terms):
            has_heard = not holders.isdisjoint(ids or ()) or (
                part.order >= since and (ids is None or thread in holders)
            )
            shown = holders if forget.thread and thread_key(forget.thread) in (ids or ()) else ids or ()
            own, in_history, words = Context(part=part.id), Context(part.thread_id), prose(part.text)
            for start, end in clauses(part.text):
                clause = part.text[start:end]
                if has_heard and any(matcher.repeated(words[start:end], raised[part.reply_to], shown)):
                    going.add(own.fingerprint(part.role, clause))
                    holders.add(part.id)
                elif not held(clause).isdisjoint(matcher.terms):
                    places = [in_history, own] if part.state == State.PENDING else [in_history]
                    kept.update(place.fingerprint(part.role, clause) for place in places)
    return forget.replace(
        verbatim=frozenset(going), kept=frozenset(kept), walked=True, since=since, answered=frozenset(answered)
    )


def _first_said(forget: Forget, taken: Sequence[MemoryRecord], parts: Sequence[TurnPart]) -> str:
    """The `order` of the first of the words that go, or "" if there is no such turn."""
    orders = {part.turn: part.order for part in reversed(parts)}
    firsts = [part.order for part in parts if part.thread_id == forget.thread or part.turn in forget.ids]
    for memory in taken:
        found = [orders[turn] for turn in memory.sources if turn in orders]
        firsts.append(min(found) if memory.mentions <= len(found) else "")
    return min(firsts, default="")


def _of_others(
    forget: Forget, deleted: set[str], memories: Mapping[str, MemoryRecord], parts: Sequence[TurnPart]
) -> set[str]:
    """The clauses that have its very words, but are another speaker's, or the source of a memory that stays."""
    twins = {id for id, memory in memories.items() if not forget.takes(memory) and wording(memory.text) in deleted}
    found = set()
    for part in parts:
        if part.role == "user" and (part.author or twins) and part.turn not in forget.ids:
            own = copies(part.text, forget.matcher.said_by(part.author))
            spans = [span for span in copies(part.text, forget.matcher.said_by(None)) if span not in own]
            spans += (mark.span for mark in part.marks if mark.memory in twins and not mark.echo)
            for clause in (clause for clause in clauses(part.text) if any(overlaps(clause, span) for span in spans)):
                found.add(Context(part.thread_id, author=part.author).by_author(part.text[slice(*clause)]))
    return found
