"""Asking the extractor which clauses restate what is deleted. Code finds the candidates, and the model reads them."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from .._util.batching import batched
from .._util.lru import Lru
from ..errors import describe
from ..models import Turn
from ..recall.relevance import lead
from ..storage.cleanups import Forget
from ..storage.database import Database
from ..storage.records import MemoryRecord, Record, State, TurnPart
from ..storage.restatements import Context, Voice
from ..storage.sentence_vectors import cosines
from ..stores.protocol import MAX_TERMS, Partition, Probe, Where, digest
from ..text.index.terms import GRAMMAR, encode, search_terms
from ..text.sentences import clauses, overlaps
from ..text.signatures import held, specific
from .asking import Asker, Refused
from .provenance import Decision, Provenance

logger = logging.getLogger(__name__)

MOST_CANDIDATES = 400
_NEAREST = 40  # of the user's clauses and of the others, by meaning and again by shared terms
_AT_ONCE = 100
_EMBED_SECONDS = 5.0
_ENOUGH_ITEMS = 30

Clauses = dict[Turn, set[str]]
"""Each clause as the extractor is shown it, with its fingerprints."""


@dataclass(frozen=True, slots=True)
class Near:
    """A clause of a turn or of a memory.

    Attributes:
        lead: About 0 if it is unrelated. It is that of the whole text, unless the clause `is_alone` with a vector.
        shared: How many terms of the statement it has.
    """

    record: TurnPart | MemoryRecord
    text: str
    lead: float
    is_alone: bool
    shared: int


async def nearest(db: Database, partition: Partition, statements: Sequence[MemoryRecord]) -> list[Near]:
    """What a search by vector and keyword finds for each of `statements`."""

    async def near(statement: MemoryRecord) -> list[Near]:
        words = f"{statement.text}\n{statement.quote}"
        terms = [encode(term) for term in dict.fromkeys(search_terms(words)) if term not in GRAMMAR][:MAX_TERMS]
        if (vector := await db.vectors.query(statement.text, _EMBED_SECONDS)) is None and not terms:
            return []
        probe = Probe(Where([TurnPart.type, MemoryRecord.type], [State.READY]), vector, terms, limit=_NEAREST)
        found, own, result = await (await db.store()).search(partition, probe), specific(words), []
        # Among a few items, even the farthest may be about it.
        farthest = max(min(found.similarity.values(), default=0), 0) * min(len(found.items) / _ENOUGH_ITEMS, 1)
        for record in map(db.record, found.items):
            assert isinstance(record, TurnPart | MemoryRecord)
            packed = record.sentence_vectors if isinstance(record, TurnPart) and vector is not None else ()
            alone = cosines([data for *_, data in packed], vector) if packed and vector is not None else []
            for span in clauses(record.text):
                within = (
                    cosine for (*at, _), cosine in zip(packed, alone, strict=True) if overlaps(span, (at[0], at[1]))
                )
                text, cosine = record.text[slice(*span)], next(within, None)
                ahead = lead(found.similarity.get(record.id, farthest) if cosine is None else cosine, farthest)
                result.append(Near(record, text, ahead, cosine is not None, len(own & held(text))))
        return result

    return [found for some in await asyncio.gather(*map(near, statements)) for found in some]


async def taken_by(forget: Forget, provenance: Provenance) -> Clauses:
    """The clauses that `forget` takes by name or by its `reach`, and so not for certain."""
    found: Clauses = {}

    def note(clause: str, voice: Voice, context: Context) -> None:
        if voice != "summary":
            turn = Turn("tool" if voice == "data" else voice, clause, author=context.author)
            found.setdefault(turn, set()).add(context.fingerprint(voice, clause))

    def read(records: Sequence[Record]) -> None:
        for record in records:
            noting.apply(record)

    noting = forget.noting(note)
    async for page in provenance.records():
        await asyncio.to_thread(read, page)
    return found


async def candidates(
    decision: Decision, near: Sequence[Near], provenance: Provenance
) -> tuple[Clauses, frozenset[str]]:
    """The clauses to ask about, and the fingerprints of those among them that go if no answer comes."""
    parts = [(found, found.record) for found in near if isinstance(found.record, TurnPart)]
    draft, named = decision.draft, set[str]()
    for is_users in (True, False):
        some = [(found, part) for found, part in parts if (part.role == "user") == is_users]
        by_meaning = sorted(some, key=lambda pair: -pair[0].lead)[:_NEAREST]
        by_terms = sorted((pair for pair in some if pair[0].shared), key=lambda pair: -pair[0].shared)[:_NEAREST]
        for found, part in (*by_meaning, *by_terms):
            named |= {
                place.fingerprint(part.role, found.text) for place in (Context(part=part.id), Context(part.thread_id))
            }
    likely = await taken_by(draft, provenance)
    every = await taken_by(draft.replace(reach="all", verbatim=draft.verbatim | named), provenance)
    if len(decision.stated) > len(decision.statements):  # a reply may repeat one that the extractor is not shown
        every = {turn: places for turn, places in every.items() if turn not in likely}
    # Past the limit, a reply that heard it goes unasked, and anything else stays.
    ordered = sorted(every, key=lambda turn: (turn.role != "user", named.isdisjoint(every[turn]), turn not in likely))
    asked = {turn: every[turn] for turn in islice(ordered, MOST_CANDIDATES)}
    return asked, frozenset(key for turn in asked for key in likely.get(turn, ()))


@dataclass(slots=True)
class Judge:
    """Asks one extractor. It keeps each verdict under a digest, so that a deletion does what its preview showed."""

    asker: Asker
    _verdicts: Lru[str, bool] = field(default_factory=lambda: Lru(20_000))

    async def restating(
        self,
        statements: Sequence[MemoryRecord],
        asked: Clauses,
        otherwise: frozenset[str],
        now: datetime,
        seconds: float,
    ) -> frozenset[str] | None:
        """The fingerprints of those `asked` that go: `otherwise` if the model refuses, None if it does not answer."""

        def key(statement: MemoryRecord, turn: Turn) -> str:
            return digest(statement.id, statement.text, turn.role, turn.author or "", turn.text)

        async def ask(statement: MemoryRecord, turns: Sequence[Turn]) -> None:
            verdicts = await self.asker.restatements(statement.for_extractor(now), turns)
            for turn, verdict in zip(turns, verdicts, strict=True):
                self._verdicts[key(statement, turn)] = verdict

        try:
            async with asyncio.timeout(seconds), asyncio.TaskGroup() as calls:
                for statement in statements:
                    for some in batched(
                        [turn for turn in asked if key(statement, turn) not in self._verdicts], _AT_ONCE
                    ):
                        calls.create_task(ask(statement, some))
        except Exception as error:  # noqa: BLE001  # whatever the extractor raises, the deletion goes on
            errors = error.exceptions if isinstance(error, ExceptionGroup) else [error]
            logger.warning("The extractor did not say what restates a deleted memory: %s", describe(errors[0]))
            return otherwise if all(isinstance(cause, Refused) for cause in errors) else None
        going = (turn for turn in asked if any(self._verdicts.get(key(statement, turn)) for statement in statements))
        return frozenset(fingerprint for turn in going for fingerprint in asked[turn])
