"""Packing the profile and the best candidates into a budget, with nothing said twice."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone, tzinfo

from .._util.strings import shortened
from ..models import Hit, Recall
from ..storage.profile import PROFILE_SHARE
from ..storage.records import MemoryRecord, Record, ThreadRecord, TurnPart
from ..storage.sentence_vectors import is_question
from ..stores.protocol import digest
from ..text.framing import CLOSING, OPENING, label, line, lines, speaker
from ..text.index.terms import fold, terms
from ..text.sentences import clauses, overlaps, sentences, without
from .candidates import Candidate
from .subjects import Timeline

_PROFILE_HEADING = "Profile:"
_REST_HEADING = "Other memories and excerpts:"
_CLAIM = 2  # how many times the room a subject gets, for each point by which it outscores another
_HEADING_ROOM = 66  # beside a subject's name
_LEFT_FOR_THE_REST = 0.1  # of the budget, which subjects do not take if other lines need it
ENDED, REPLACED, OUTDATED = " [that date has passed]", " [no longer true: replaced", " [older than a change"
_SHORTEST_LINE = 20
_NOTHING_NEW = 2  # terms that a sentence may have beyond its memory, and still be only a repeat of it


@dataclass(frozen=True, slots=True)
class Present:
    """What the model already has.

    Attributes:
        thread_id: The thread that it is in.
        whole_thread: It has all of that thread; otherwise it has `texts`.
        sent: The `hit_key` of each hit that an earlier block, still in its context, showed it.
        timezone: The user's. Without it, a turn stands under the day of its own clock.
    """

    thread_id: str | None = None
    whole_thread: bool = False
    texts: Sequence[str] = ()
    sent: Collection[str] = ()
    timezone: tzinfo | None = None


def hit_key(hit: Hit) -> str:
    return digest(hit.id, hit.text)[:10]


def pack(
    profile: Sequence[Candidate],
    timelines: Sequence[Timeline],
    ranked: Sequence[Candidate],
    budget: int,
    present: Present,
    most: int | None = None,
) -> Recall:
    """Build a block of at most `budget` characters. `most` limits the lines that follow the profile."""
    turns = [candidate.record for candidate in ranked if isinstance(candidate.record, TurnPart)]
    block = _Block(budget, present, {turn.turn: turn.utc_offset for turn in turns})
    for candidate in profile:
        block.add_to_profile(candidate)
    leaving = min(sum(len(line.text) for line in ranked), int(_LEFT_FOR_THE_REST * budget))
    reserved = min(sum(len(line.text) + _SHORTEST_LINE for line in ranked if line.is_reserved), block.room * 2 // 3)
    block.add_timelines(timelines, leaving=max(leaving, reserved))
    verbatim = [
        *(candidate.text for candidate in (*profile, *ranked) if not isinstance(candidate.record, ThreadRecord)),
        *present.texts,
    ]
    for candidate in _memories_first(ranked):
        if block.room < _SHORTEST_LINE or block.lines == most:
            break
        block.add(_trimmed(candidate, verbatim) if isinstance(candidate.record, ThreadRecord) else candidate)
    return block.recall()


def as_line(candidate: Candidate, timezone: tzinfo | None) -> tuple[date, str]:
    """The day of `candidate`, and its words with the speaker and the marks that a block would give them."""
    return _Block(0, Present(timezone=timezone), {}).dated(candidate)


class _Block:
    def __init__(self, budget: int, present: Present, offsets: Mapping[str, int]) -> None:
        self.room = budget - len(OPENING) - 1 - len(CLOSING)
        self._profile_room = int(PROFILE_SHARE * budget)
        self._present, self._offsets = present, offsets
        self._profile: dict[str, str] = {}
        self._timelines: list[str] = []
        self._days: dict[date, list[tuple[str, str, str]]] = {}
        self._shown: dict[str, Candidate] = {}
        self._memories: dict[str, Candidate] = {}
        self._excerpts: list[Candidate] = []
        self._said: dict[
            str, set[tuple[str | None, date | None]]
        ] = {}  # by words: who said them, and for an event when
        for text in present.texts:
            self._said.setdefault(_plain(text), set()).add((None, None))

    @property
    def lines(self) -> int:
        return sum(map(len, self._days.values()))

    def add_to_profile(self, candidate: Candidate) -> None:
        text = f"{self._line(candidate)} ({self._day(candidate)})"
        cost = len(text) + 1 + (0 if self._profile else len(_PROFILE_HEADING) + 1)
        if cost <= min(self.room, self._profile_room):
            self._profile_room -= cost
            if self._admit(candidate):
                self.room -= cost
                self._profile[candidate.record.id] = text

    def add_timelines(self, timelines: Sequence[Timeline], leaving: int) -> None:
        """Show each subject's record, or as much as fits. They share the room by score, and pass on what is left."""
        claims = [(_CLAIM ** min(max(timeline.score, 0), 20), timeline) for timeline in timelines if timeline.lines]
        claims.sort(key=lambda pair: len(pair[1].lines) / pair[0])
        for place, (claim, timeline) in enumerate(claims):
            share = claim / sum(claim for claim, _ in claims[place:])
            room = int(share * (self.room - leaving - len(_REST_HEADING) - 1))
            rows = self._rows(timeline, room - len(timeline.name) - _HEADING_ROOM)
            above = sum(
                line.record.id in self._memories and line.record.id not in self._profile for line in timeline.lines
            )
            new = [text for line, text in rows if self._admit(line)]
            if new:
                self.room -= 0 if self._timelines else len(_REST_HEADING) + 1
                section = [_heading(timeline, above + len(rows), above + len(rows) - len(new)), *new]
                self._timelines += section
                moved = [self._profile.pop(line.record.id) for line, _ in rows if line.record.id in self._profile]
                self.room -= sum(len(text) + 1 for text in section) - sum(len(text) + 1 for text in moved)

    def _rows(self, timeline: Timeline, room: int) -> list[tuple[Candidate, str]]:
        """As many of the lines that are not shown yet as fit, oldest first. A replaced one brings its successors."""
        rows: dict[str, tuple[Candidate, str]] = {}
        for candidate in timeline.lines:
            versions = {
                version.record.id: (version, "{}: {}".format(*self.dated(version)))
                for version in _versions(candidate)
                if version.record.id not in rows
                and (version.record.id in self._profile or version.record.id not in self._memories)
            }
            if (cost := sum(len(text) + 1 for _, text in versions.values())) <= room:
                room -= cost
                rows |= versions
        return sorted(rows.values(), key=lambda row: (row[0].said_order, row[0].record.id))

    def add(self, candidate: Candidate) -> None:
        if candidate.successor:
            self.add(candidate.successor)
            if candidate.successor.record.id not in self._memories:
                return
        record, text = candidate.record, self._line(candidate)
        day = self._day(candidate)
        cost = len(text) + 1 + (0 if day in self._days else len(f"{day}:\n"))
        if not candidate.text or cost > self.room or self._repeats(candidate) or not self._admit(candidate):
            return
        self.room -= cost
        place = (record.thread_id, record.seq) if isinstance(record, TurnPart) else ("", record.id)
        self._days.setdefault(day, []).append((*place, text))
        if isinstance(record, TurnPart):
            self._drop_memories_within(candidate)

    def recall(self) -> Recall:
        lines = [_PROFILE_HEADING, *self._profile.values()] if self._profile else []
        lines += [*self._timelines, *([_REST_HEADING] if self._timelines and self.lines else [])]
        for day, items in sorted(self._days.items()):
            # A day's threads stay together, in the order in which they began.
            began = {thread: seq for thread, seq, _ in sorted(items, reverse=True)} | {"": ""}
            ordered = sorted(items, key=lambda item: (began[item[0]], item[1]))
            lines += [f"{day}:", *(text for *_, text in ordered)] if items else []
        hits = tuple(candidate.hit() for candidate in self._shown.values())
        return Recall("\n".join([OPENING, *lines, CLOSING]), hits) if lines else Recall()

    def dated(self, candidate: Candidate) -> tuple[date, str]:
        return self._day(candidate), self._line(candidate).removeprefix("- ")

    def _day(self, candidate: Candidate, at: datetime | None = None) -> date:
        """The user's day at `at`, or else when `candidate` was said."""
        record = candidate.record
        turns = [record.turn] if isinstance(record, TurnPart) else getattr(record, "sources", ())
        offset = next((self._offsets[turn] for turn in turns if turn in self._offsets), 0)
        at = at or record.at
        with suppress(OverflowError):  # at either end of the calendar
            at = at.astimezone(self._present.timezone or timezone(timedelta(minutes=offset)))
        return at.date()

    def _line(self, candidate: Candidate) -> str:
        record, space, ended = candidate.record, candidate.space, candidate.ended
        note = ENDED if ended else ""
        if ended and 2 * len(ended) < len(candidate.text):  # the rest of it still holds
            note += f' (of "{line(shortened(ended, 60))}")'
        if isinstance(record, MemoryRecord):
            if record.status == "superseded":
                when = f" on {self._day(candidate, record.replaced_at)}" if record.replaced_at else ""
                note = f"{REPLACED}{when}]"
            elif record.corrected_at:
                who = "an operator" if record.by_operator else "the user"
                corrected = "corrected" if space else f"{who} corrected this"
                note += f" [{corrected} on {self._day(candidate, record.corrected_at)}]"
            elif record.by_operator and not space:
                note += " [an operator added this]"
            if record.said_before and not (record.core or record.essential or record.kind == "procedural"):
                note += f" [also said on {', '.join(str(self._day(candidate, at)) for at in record.said_before)}]"
            name = f"the space {line(space.name)}" if space else speaker(record.source, record.author)
            source = "" if name == "user" else f"[from {name}] "
            return f"- {source}{line(candidate.text)}{note}"
        if candidate.outdated_at:
            note += f"{OUTDATED} on {self._day(candidate, candidate.outdated_at)}]"
        name = speaker(record.role, record.author) if isinstance(record, TurnPart) else "summary"
        return f"{name}: {lines(candidate.text)}{note}"

    def _admit(self, candidate: Candidate) -> bool:
        """Record that the model knows `candidate`. Returns False if an earlier block has already shown it."""
        self._said.setdefault(_plain(candidate.text), set()).add(
            (_person(candidate.record), self._event_day(candidate))
        )
        if isinstance(candidate.record, MemoryRecord):
            self._memories[candidate.record.id] = candidate
        elif isinstance(candidate.record, TurnPart):
            self._excerpts.append(candidate)
        if self._present.sent and hit_key(candidate.hit()) in self._present.sent:
            return False
        self._shown[candidate.record.id] = candidate
        return True

    def _repeats(self, candidate: Candidate) -> bool:
        record = candidate.record
        if self._was_said(candidate.text, candidate) or record.id in self._memories:
            return True
        if isinstance(record, MemoryRecord):
            return any(_holds(excerpt, candidate) for excerpt in self._excerpts)
        if isinstance(record, ThreadRecord):
            return record.thread_id == self._present.thread_id and record.turns <= len(self._present.texts)
        if record.thread_id == self._present.thread_id and any(record.text in text for text in self._present.texts):
            return True
        return self._adds_nothing(record, candidate)

    def _was_said(self, text: str, candidate: Candidate) -> bool:
        """Whether the model has these words. Ana's "I fell" does not stand for Bo's, nor for a later fall."""
        person, day = _person(candidate.record), self._event_day(candidate)
        earlier = self._said.get(_plain(text), ())
        return any((who in (person, None) or not person) and (when in (day, None) or not day) for who, when in earlier)

    def _event_day(self, candidate: Candidate) -> date | None:
        """Its day, if the same words on another day may tell of another event."""
        record = candidate.record
        if isinstance(record, MemoryRecord):
            return None if record.is_lasting else self._day(candidate)
        is_told = isinstance(record, TurnPart) and record.role == "user" and not is_question(candidate.text)
        return self._day(candidate) if is_told else None

    def _adds_nothing(self, part: TurnPart, candidate: Candidate) -> bool:
        """Whether, questions aside, `part` says only what memories in the block say."""
        sources = [mark for mark in part.marks if not mark.echo and mark.memory in self._memories]
        repeated = False
        for span in clauses(part.text) if self._memories else ():
            clause = part.text[slice(*span)]
            memories = [
                self._memories[mark.memory].text for mark in sources if mark.memory and overlaps(mark.span, span)
            ]
            is_covered = memories and len(set(terms(clause)) - set(terms(" ".join(memories)))) <= _NOTHING_NEW
            if is_covered or self._was_said(clause, candidate):
                repeated = True
            elif clause in candidate.text and terms(clause) and not is_question(clause):
                return False
        return repeated

    def _drop_memories_within(self, excerpt: Candidate) -> None:
        """Remove the line of each memory that `excerpt` states word for word."""
        for id, memory in self._memories.items():
            if _holds(excerpt, memory) and not getattr(memory.record, "said_before", None):
                items = self._days.get(self._day(memory), [])
                lines = [text for _, own, text in items if own == id]
                lines += [self._profile.pop(id)] if id in self._profile else []
                items[:] = [item for item in items if item[1] != id]
                self.room += sum(len(text) + 1 for text in lines)


def _heading(timeline: Timeline, shown: int, earlier: int) -> str:
    """Say whether the record is whole. `earlier` of its lines stand under another subject, or in an earlier block."""
    total = len(timeline.lines)
    if shown == total and timeline.is_whole:
        extent = "the only memory" if total == 1 else f"all {total} memories"
    else:
        extent = f"only {shown} of {'' if timeline.is_whole else 'over '}{total} memories"
    return f"{label(timeline.name)} ({extent}{f', {earlier} of them above' if earlier else ''}, oldest first):"


def _versions(candidate: Candidate | None) -> Iterator[Candidate]:
    while candidate:
        yield candidate
        candidate = candidate.successor


def _memories_first(ranked: Sequence[Candidate]) -> Iterator[Candidate]:
    """`ranked`, with each memory moved up before the turn that it came from, which may then have nothing to add."""
    memories = {candidate.record.id: candidate for candidate in ranked if isinstance(candidate.record, MemoryRecord)}
    for candidate in ranked:
        if isinstance(candidate.record, TurnPart):
            yield from (memories[id] for id in candidate.record.memory_ids if id in memories)
        yield candidate


def _holds(excerpt: Candidate, memory: Candidate) -> bool:
    turn = excerpt.record
    is_source = isinstance(turn, TurnPart) and memory.record.id in turn.memory_ids
    return is_source and _plain(memory.text) in _plain(excerpt.text)


def _trimmed(summary: Candidate, verbatim: Iterable[str]) -> Candidate:
    """`summary` without the sentences that it shares with a turn or a memory."""
    others = "\n".join(verbatim)
    shared = [span for span in sentences(summary.text) if summary.text[slice(*span)].rstrip(".。") in others]
    return replace(summary, text=without(summary.text, shared))


def _person(record: Record) -> str | None:
    """The name of the user who said it, if the turn had one."""
    if isinstance(record, MemoryRecord):
        return record.author if record.source == "user" else None
    return record.author if isinstance(record, TurnPart) and record.role == "user" else None


def _plain(text: str) -> str:
    return fold(text).strip(".!。, ")
