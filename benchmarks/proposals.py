"""What becomes of a strong extractor's proposals: `python -m benchmarks.proposals`.

Twelve invented users in six languages, model-written and model-labelled. Each conversation is one batch, on its own
date. The labelled proposals are replayed, and `review` answers True for them and False for the 60 wrong ones. That
measures the library's code, and no prompt. `benchmarks.recorded` measures the prompts.

    intact       stored and active in the extractor's words; lasting, if it was proposed as lasting
    stale        a day after a replacement, recall of the old text shows an older line that holds it, unmarked
    ended        temporary statements of which no unmarked line is recalled two days after their last day
    stopped      wrong proposals that are not active
    retracted    memories that the user asked to forget, and that are no longer active
    answerable   questions whose block holds what is needed, a week and four months after the last conversation
"""

import argparse
import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from cosmos_memory_provider import Batch, Doubt, Extraction, Extractor, Hit, MemoryBank, Proposal, Retraction, Turn

from .common import DATA, CachedEmbedder, Embedder, Json, Store, empty_store, parser, progress, report

Review = Callable[[Sequence[Doubt]], Awaitable[Sequence[bool]]]

DAY = timedelta(days=1)
UNWANTED = ("stale", "refused", "invented", "wrong_supersessions")
WRONG_DAY = datetime(2026, 3, 3, 12, tzinfo=UTC)


def labelled() -> Json:
    return json.loads((DATA / "learning-dev.json").read_text(encoding="utf-8"))


def holds(text: str, words: Iterable[str]) -> bool:
    return any(word.casefold() in text.casefold() for word in words)


class Scores:
    """Counts each measure, and lists the cases that went the wrong way."""

    def __init__(self) -> None:
        self._cases: defaultdict[str, list[tuple[object, bool]]] = defaultdict(list)

    def add(self, measure: str, case: object, counts: object) -> None:
        self._cases[measure].append((case, bool(counts)))

    def figures(self) -> Json:
        return {
            measure: {"count": sum(counts for _, counts in cases), "of": len(cases)}
            for measure, cases in self._cases.items()
        }

    def faults(self) -> Json:
        return {
            measure: [case for case, counts in cases if counts == (measure in UNWANTED)]
            for measure, cases in self._cases.items()
        }


class Life:
    """One user's conversations, in a bank with a clock of its own."""

    def __init__(self, user: Json, store: Store, embedder: Embedder, extractor: Extractor) -> None:
        self.user, self.now = user, WRONG_DAY
        self.labels = {label["id"]: label for session in user["sessions"] for label in session["memories"]}
        self.bank = MemoryBank(store, embedder=embedder, extractor=extractor, clock=lambda: self.now)

    async def talk(self, session: Json) -> None:
        self.now = datetime.fromisoformat(session["date"]).replace(hour=12, tzinfo=UTC)
        await learn(self.bank, self.user["id"], session["date"], session["turns"])

    async def score_changes(self, session: Json, scores: Scores) -> None:
        said_at, self.now = self.now, self.now + DAY
        for old in (self.labels[id] for label in session["memories"] for id in label["replaces"]):
            hits = (await self.bank.recall(self.user["id"], old["text"])).hits
            stale = [hit.text for hit in unmarked(hits) if hit.at < said_at and holds(hit.text, old["marks"])]
            scores.add("stale", [old["text"], *stale], stale)
        active = [memory.text for memory in await self.bank.memories(self.user["id"])]
        for old in (self.labels[id] for id in session["forget"]):
            scores.add("retracted", old["text"], not any(holds(text, old["marks"]) for text in active))

    async def score_ends(self, session: Json, scores: Scores) -> None:
        now, memories = self.now, await self.bank.memories(self.user["id"])
        for label in (label for label in session["memories"] if label["valid_until"]):
            quote = label["quote"]
            made = {memory.id for memory in memories if memory.quote in quote or quote in memory.quote}
            self.now = datetime.fromisoformat(label["valid_until"]).replace(tzinfo=UTC) + 2 * DAY
            hits = unmarked((await self.bank.recall(self.user["id"], label["text"])).hits)
            scores.add("ended", label["text"], not any(hit.id in made or quote in hit.text for hit in hits))
        self.now = now

    async def score_questions(self, questions: Sequence[Json], scores: Scores) -> None:
        last = self.now
        for measure, days in (("answerable_after_a_week", 7), ("answerable_after_four_months", 122)):
            self.now = last + (days - 1) * DAY
            for asked in (asked for asked in questions if asked["user"] == self.user["id"]):
                question = asked["later"] if days > 7 and "later" in asked else asked["question"]
                block = (await self.bank.recall(self.user["id"], question)).text
                scores.add(measure, question, all(holds(block, words) for words in asked["needs"]))


def unmarked(hits: Sequence[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.status == "active"]


async def learn(bank: MemoryBank, user_id: str, thread_id: str, turns: Sequence[Json]) -> None:
    await bank.record(user_id, thread_id, [Turn(turn["role"], turn["text"]) for turn in turns])
    if not await bank.flush(900):
        raise RuntimeError(f"{user_id} was not learned: {(await bank.status()).last_error}")


class Replay:
    """Gives the `answer` that it is set to. `review` answers for it."""

    def __init__(self, review: Review) -> None:
        self.answer, self.review = Extraction([]), review

    async def extract(self, batch: Batch) -> Extraction:
        return self.answer


def always(verdict: bool) -> Review:
    async def review(doubts: Sequence[Doubt]) -> list[bool]:
        return [verdict] * len(doubts)

    return review


def extraction(session: Json, labels: Mapping[str, Json], ids: Mapping[str, str]) -> Extraction:
    """The labelled answer for `session`. `ids` holds the stored id of each earlier label."""
    proposals = [
        Proposal(
            **{name: label[name] for name in ("text", "quote", "kind", "confidence", "risky", "source")},
            valid_until=label["valid_until"] and datetime.fromisoformat(label["valid_until"]).replace(tzinfo=UTC) + DAY,
            replaces=[ids.get(id, labels[id]["text"]) for id in label["replaces"]],
        )
        for label in session["memories"]
    ]
    # The labels do not say which words ask to forget, so any of the user's will do.
    request = next(turn["text"] for turn in session["turns"] if turn["role"] == "user").split()[0]
    retractions = [Retraction(ids[id], quote=request) for id in session["forget"] if id in ids]
    return Extraction(proposals, session["summary"], retractions)


async def score_user(
    user: Json,
    questions: Sequence[Json],
    store: Store,
    embedder: Embedder,
    scores: Scores,
    review: Review | None = None,
) -> None:
    replay = Replay(review or always(True))
    ids: dict[str, str] = {}
    life = Life(user, store, embedder, replay)
    async with life.bank:
        for session in user["sessions"]:
            replay.answer = extraction(session, life.labels, ids)
            await life.talk(session)
            active = await life.bank.memories(user["id"])
            for label in session["memories"]:
                kept = next((memory for memory in active if memory.text == label["text"]), None)
                lasting = label["kind"] in ("fact", "procedural") and not label["valid_until"]
                ids |= {label["id"]: kept.id} if kept else {}
                scores.add("intact", label["text"], kept and not (lasting and kept.expires_at))
            await life.score_ends(session, scores)
            await life.score_changes(session, scores)
        await life.score_questions(questions, scores)


async def score_wrong(cases: Sequence[Json], store: Store, embedder: Embedder, scores: Scores) -> None:
    replay = Replay(always(False))
    async with MemoryBank(store, embedder=embedder, extractor=replay, clock=lambda: WRONG_DAY) as bank:
        for case in cases:
            replay.answer = Extraction([Proposal(case["text"], quote=case["quote"], confidence=0.9)])
            await learn(bank, case["id"], "thread", case["turns"])
            scores.add("stopped", f"{case['quote']} -> {case['text']}", not await bank.memories(case["id"]))


async def measure(embedder: Embedder) -> Scores:
    data, scores = labelled(), Scores()
    for user in data["users"]:
        progress(user["id"])
        with empty_store("sqlite") as store:
            await score_user(user, data["questions"], store, embedder, scores)
    with empty_store("sqlite") as store:
        await score_wrong(data["wrong"], store, embedder, scores)
    return scores


def options(description: str) -> argparse.ArgumentParser:
    made = parser(description)
    made.add_argument("--cache", help="a file that keeps embeddings from run to run")
    made.add_argument("--faults", action="store_true", help="also list the cases that went the wrong way")
    return made


def main() -> None:
    args = options(__doc__).parse_args()
    scores = asyncio.run(measure(CachedEmbedder(args.cache)))
    report(scores.figures() | ({"faults": scores.faults()} if args.faults else {}), args.output)


if __name__ == "__main__":
    main()
