"""Applying a `Filter`: as a condition for the store, which may let too much through, and exactly to each record."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from .._util.warning import warn_once
from ..models import Filter
from ..stores.protocol import Holds, Where
from .records import MemoryRecord, Record, SubjectRecord, ThreadRecord, TurnPart, subject_id
from .records.memories import every_tag


@dataclass(frozen=True)
class RecordFilter:
    """A filter, and as `closed` those of its `exclude_tags` that an extractor assigns.

    A record that no extractor classified might deserve such a tag, so it is left out, as is every turn and summary.
    """

    wanted: Filter
    closed: frozenset[str]

    @classmethod
    def of(cls, wanted: Filter, assigned: frozenset[str]) -> "RecordFilter":
        """Prepare `wanted`, given the tags that extractors assign. A misspelt one would hide nothing, so it warns."""
        others = {tag.casefold(): tag for tag in assigned.difference(wanted.exclude_tags)}
        for tag in set(wanted.exclude_tags) - assigned:
            for near in get_close_matches(tag.casefold(), others, n=1, cutoff=0.8):
                warn_once(f"A filter excludes the tag {tag!r}, which does not hide {others[near]!r}. Tags are exact.")
        return cls(wanted, assigned.intersection(wanted.exclude_tags))

    @cached_property
    def subject_ids(self) -> list[str]:
        return list(map(subject_id, self.wanted.subjects))

    def narrowed(self, where: Where) -> Where:
        """`where`, which names its types, with this filter's conditions added."""
        wanted = self.wanted
        kinds: list[str | None] = [kind for kind in wanted.kinds if kind not in (TurnPart.type, ThreadRecord.type)]
        required = [[Holds("offered_tags", [tag]), Holds("explicit", [True])] for tag in sorted(self.closed)]
        required += [[Holds("tags", wanted.tags)]] if wanted.tags else []
        required += [[Holds("subject_ids", self.subject_ids)]] if wanted.subjects else []
        if kinds and self._types(where) == [MemoryRecord.type]:
            required.append([Holds("kind", [*kinds, None] if "fact" in kinds else kinds)])  # a default is not stored
        return replace(
            where,
            types=self._types(where) or ["none"],
            required=required,
            excluded=Holds("tags", wanted.exclude_tags) if wanted.exclude_tags else None,
            since=wanted.since.timestamp() if wanted.since else None,
            until=wanted.until.timestamp() if wanted.until else None,
        )

    def admits(self, record: Record) -> bool:
        wanted = self.wanted
        match record:
            case MemoryRecord():
                kind, certain_tags = str(record.kind), record.tags
                classified = record.is_from_app or self.closed.issubset(record.offered_tags or ())
            case TurnPart():
                kind, certain_tags = record.type, record.tags
                classified = not self.closed and set(wanted.exclude_tags).isdisjoint(record.rules.get("tags", ()))
            case ThreadRecord():
                kind, certain_tags, classified = record.type, record.common_tags, not self.closed
            case _:
                return False
        return (
            classified
            and set(wanted.exclude_tags).isdisjoint(every_tag(record))
            and not (wanted.tags and set(wanted.tags).isdisjoint(certain_tags))
            and (not wanted.kinds or kind in wanted.kinds)
            and not (wanted.subjects and set(self.subject_ids).isdisjoint(getattr(record, "subject_ids", ())))
            and (wanted.since is None or wanted.since <= record.at)
            and (wanted.until is None or record.at < wanted.until)
        )

    def _types(self, where: Where) -> list[str]:
        words = (TurnPart.type, ThreadRecord.type)
        named = {kind if kind in words else MemoryRecord.type for kind in self.wanted.kinds}
        left_out = [SubjectRecord.type, *(words if self.closed or self.wanted.subjects else ())]
        return [name for name in where.types if (not named or name in named) and name not in left_out]
