"""Tools with which an agent searches and lists the memory of the run's user, and no one else's."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, tzinfo
from functools import partial
from typing import Annotated, NamedTuple

from agent_framework import FunctionTool, tool

from .._util.strings import counted, shortened
from ..engine.wiring import Engine
from ..models import Filter
from ..recall.block import as_line
from ..recall.browsing import dated_record, distinct_matches
from ..recall.candidates import Candidate
from ..storage.audit import AuditedOwner, Caller
from ..storage.head import DeletionFence
from ..storage.records import subject_id
from ..text.framing import CLOSING, OPENING, line

_NOTHING = "Nothing was found."
_BAD_DAY = "since and until must be days such as 2026-03-02, and since must not be after until."
_BAD_AFTER = "after is not in this list. Give the other arguments as before, or start again without after."
_NO_SUCH_SUBJECT = "No subject has that name. Call memory_list with no subject to see their names."
REFUSALS = (_BAD_DAY, _BAD_AFTER, _NO_SUCH_SUBJECT)
_NO_ROOM = "The app's budget for memory is too small to show anything."
_MORE_MATCHES = "At least {} more match. Narrow the query or the days, or page through everything with memory_list."
_MORE_ROWS = '{} more. For the next page, repeat the call with after="{}".'
_MOST_MATCHES = 50
_SHORTEST_ROW = 100

Since = Annotated[str | None, "Only what was said on this day or later, as YYYY-MM-DD."]
Until = Annotated[str | None, "Only what was said on this day or earlier, as YYYY-MM-DD."]


class _Row(NamedTuple):
    id: str
    text: str
    words: str | None = None  # None for a subject, whose id is a digest of its name: no log may outlive that
    whole: str = ""  # the visible text that `words` were cut from, if they were


@dataclass(frozen=True, slots=True)
class ReadingTools:
    """The tools of one run, which see only what `where` admits. Days are those of the user's `timezone`.

    What they show is added to what the `run` was handed.
    """

    engine: Engine
    user_id: str
    caller: Caller
    where: Filter | None = None
    timezone: tzinfo | None = None
    run: DeletionFence | None = None

    def all(self) -> list[FunctionTool]:
        return [tool(self.memory_search), tool(self.memory_list)]

    async def memory_search(
        self,
        query: Annotated[str, "What to look for, in a few words."],
        past: Annotated[bool, "Also find facts that were true once and have been replaced."] = False,
        since: Since = None,
        until: Until = None,
    ) -> str:
        """Search what is remembered about this user. Each result starts with its id. To count, use memory_list."""
        if not (period := self._period(since, until)):
            return _BAD_DAY
        engine, fence, where = self.engine, DeletionFence(), self.where
        if since or until:
            where = where or Filter()
            start, end = max(period[0], where.since or period[0]), min(period[1], where.until or period[1])
            where = replace(where, since=min(start, end), until=end)
        rank = partial(engine.reader.ranked, past=past, where=where, embed_seconds=engine.embed_seconds)

        ranked = await engine.outbox.read(lambda: rank(self.user_id, query, "hybrid", _MOST_MATCHES, fence))
        matches = await asyncio.to_thread(distinct_matches, ranked, self.timezone)
        texts = {line.record.id: line.text for line in ranked}
        rows = [self._row(match)._replace(whole=texts[match.record.id]) for match in matches]
        return self._page("search", fence, "", rows, lambda left, _: _MORE_MATCHES.format(left))

    async def memory_list(
        self,
        subject: Annotated[str | None, "A subject's name. Leave it out to see the subjects."] = None,
        since: Since = None,
        until: Until = None,
        after: Annotated[str | None, "For the next page: the value that the last page gave."] = None,
    ) -> str:
        """List all the memories of one subject with their dates, or else this user's subjects with their counts."""
        if not (period := self._period(since, until)):
            return _BAD_DAY
        engine, fence, (start, end) = self.engine, DeletionFence(), period
        # Only the head has the run's deadline. A long list is slow without the store being down.
        visible = await engine.outbox.read(
            partial(engine.transactions.visible, engine.db.user(self.user_id), fence, where=self.where)
        )
        filed = subject_id(subject) if subject and subject.strip() else None
        lines = await dated_record(visible, filed, lambda at: start <= at < end)
        if filed and not lines and not (since or until):
            return _NO_SUCH_SUBJECT
        heading, rows = await asyncio.to_thread(self._record if filed else self._overview, lines)
        ids = [row.id for row in rows]
        if after and after not in ids:
            return _BAD_AFTER
        first = ids.index(after) + 1 if after else 0
        heading += f" This page starts at number {first + 1}." if first else ""
        return self._page("list", fence, heading, rows[first:], _MORE_ROWS.format)

    def _record(self, lines: Sequence[Candidate]) -> tuple[str, list[_Row]]:
        rows = [self._row(memory, with_subjects=False) for memory in lines]
        return f"In all: {_counted(lines)}, oldest first.", rows

    def _overview(self, lines: Sequence[Candidate]) -> tuple[str, list[_Row]]:
        """A row for each subject, the latest first, and then one for each memory that has none."""
        subjects: dict[str, tuple[str, list[Candidate]]] = {}
        for memory in reversed(lines):
            for name in memory.subjects:
                subjects.setdefault(subject_id(name), (name, []))[1].append(memory)
        rows = [
            _Row(id, f"subject {_quoted(name)}: {_counted(filed)}, last on {as_line(filed[0], self.timezone)[0]}")
            for id, (name, filed) in subjects.items()
        ]
        unfiled = [memory for memory in lines if not memory.subjects]
        heading = f"Subjects: {len(rows)}." + (f" Then, under no subject: {_counted(unfiled)}." if unfiled else "")
        return heading, [*rows, *map(self._row, unfiled)]

    def _row(self, item: Candidate, *, with_subjects: bool = True) -> _Row:
        day, text = as_line(item, self.timezone)
        filed = f", under {' '.join(map(_quoted, item.subjects))}" if with_subjects and item.subjects else ""
        return _Row(item.record.id, f"id {item.record.id} ({item.hit().kind}, {day}{filed}): {text}", item.text)

    def _page(
        self, action: str, fence: DeletionFence, heading: str, rows: Sequence[_Row], more: Callable[[int, str], str]
    ) -> str:
        """Frame the first `rows` that fit the budget, and audit them. `more` is told how many are left after which."""
        top = "\n".join(filter(None, [OPENING, heading]))
        room = self.engine.policy.budget - len(top) - len(CLOSING) - 1
        if rows and sum(len(row.text) + 1 for row in rows) > room:
            room -= len(more(len(rows), max((row.id for row in rows), key=len))) + 1
            if room < _SHORTEST_ROW:
                return _NO_ROOM
        shown: list[_Row] = []
        for row in rows:
            if shown and len(row.text) >= room:
                break
            shown.append(row._replace(text=shortened(row.text, room - 1)))
            room -= len(shown[-1].text) + 1
        owner = AuditedOwner(self.engine.db.user(self.user_id), self.user_id)
        items = [(row.id, row.words, row.whole or row.words) for row in shown if row.words is not None]
        with self.caller.calling():
            self.engine.audit.add(owner, action, (id for id, *_ in items), self.run or fence)
        if self.run:
            for item in items:
                self.run.hand(*item)
        footer = [more(len(rows) - len(shown), shown[-1].id)] if len(shown) < len(rows) else []
        return "\n".join([top, *(row.text for row in shown), CLOSING, *footer]) if shown else _NOTHING

    def _period(self, since: str | None, until: str | None) -> tuple[datetime, datetime] | None:
        """From the start of one day to the end of another. None if they are not that."""
        try:
            first, last = (
                datetime.fromisoformat(text.strip()).date() if text else default
                for text, default in ((since, date.min), (until, date.max))
            )
        except ValueError:
            return None

        def moment(day: date, of_day: time) -> datetime:
            is_at_an_end = day in (date.min, date.max)  # where another zone's time may not exist in UTC
            return datetime.combine(day, of_day, UTC if is_at_an_end else self.timezone or UTC)

        return (moment(first, time.min), moment(last, time.max)) if first <= last else None


def _quoted(name: str) -> str:
    """A subject's name as it is to be passed back."""
    return json.dumps(line(name), ensure_ascii=False)


def _counted(memories: Sequence[Candidate]) -> str:
    replaced = sum(memory.successor is not None for memory in memories)
    count = counted(len(memories), "memory", "memories")
    return f"{count} ({replaced} no longer true)" if replaced else count
