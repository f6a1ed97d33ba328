"""What a model is handed after months of one person's talk: `python -m benchmarks.life [FILE ...]`.

A life has dated `exchanges`, each with the `memories` that a careful extractor proposes, and `questions` with the
fragments that each `needs`. All are model-written and model-labelled. Each day is a thread and a batch. A proposal may
replace only what the extractor was shown. Each question is asked through a real `Agent`, in a new session.

    evidence    the mean share of a question's needs that its block holds
    follow_up   the same after "Tell me more." in that session
    not_shown   replaced memories that were not in `Batch.known`
    stale       lines of the blocks that give a replaced memory with no mark

With --base-url, `ChatExtractor` learns the life from that endpoint instead, a week to a thread.
"""

import asyncio
import json
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

from cosmos_memory_provider import Batch, Extraction, Extractor, MemoryBank, Policy, Proposal
from cosmos_memory_provider.cli.evaluation.dataset import read_dataset
from cosmos_memory_provider.cli.evaluation.learning import USER, Clock, learn

from .common import DATA, PATIENCE, CachedEmbedder, Json, add_endpoint, empty_store, parser, progress, report
from .conversations import add_options, embedder, handed, percentages
from .learning import open_extractor

LIVES = sorted(DATA.glob("life-*.json"))


class Replay:
    def __init__(self, path: Path) -> None:
        self._life = json.loads(path.read_bytes())
        self.replaced, self.not_shown = 0, 0

    async def extract(self, batch: Batch) -> Extraction:
        said = "\n".join(turn.text for turn in batch.turns)
        today = [exchange for exchange in self._life["exchanges"] if exchange["date"] == f"{batch.turns[0].at:%F}"]
        labels = [label for exchange in today for label in exchange.get("memories", ()) if label["quote"] in said]
        names = {memory.text: memory.id for memory in batch.known} | {label["text"]: label["text"] for label in labels}
        replaced = [text for label in labels for text in label["replaces"]]
        self.replaced += len(replaced)
        self.not_shown += sum(text not in names for text in replaced)
        proposals = [
            Proposal(
                **{name: label[name] for name in ("text", "quote", "kind", "essential", "core", "subjects")},
                valid_until=label["valid_until"] and day_of(label["valid_until"]) + timedelta(days=1),
                replaces=[names[text] for text in label["replaces"] if text in names],
            )
            for label in labels
        ]
        return Extraction(proposals, subjects=self._life["subjects"])


def day_of(date: str) -> datetime:
    return datetime.fromisoformat(date).replace(tzinfo=UTC)


async def measure(path: Path, store: str, vectors: CachedEmbedder, model: Extractor | None, show: bool) -> Json:
    life, replay = read_dataset(path), Replay(path)
    for exchange in life.exchanges:
        exchange.date += timedelta(hours=9)
    clock, policy = Clock(life.exchanges[0].date), Policy(episodic_ttl=None, timeout=60)
    with empty_store(store) as opened:
        async with MemoryBank(opened, embedder=vectors, extractor=model or replay, policy=policy, clock=clock) as bank:
            await learn(bank, clock, life.exchanges, thread="%G-%V" if model else "%Y-%m-%d", patience=PATIENCE)
            clock.now, blocks, scores = life.asked_at, {}, {}
            for question in life.questions:
                blocks[question.ask], again = await handed(bank, USER, question.ask)
                found = question.evidence_in(blocks[question.ask])
                scores[question.ask] = {"evidence": found or 0, "follow_up": question.evidence_in(again) or 0}
            old = [memory.text for memory in await bank.memories(USER, status="superseded")]
            current = {memory.text for memory in await bank.memories(USER)}
            subjects = {subject.name: subject.count for subject in await bank.subjects(USER)}
    lines = [line for block in blocks.values() for line in block.splitlines() if "[no longer true" not in line]
    return {
        **percentages(list(scores.values())),
        "mean_characters": round(mean(map(len, blocks.values()))),
        "not_shown": f"{replay.not_shown} of {replay.replaced}",
        "stale": sum(any(text in line for text in old if text not in current) for line in lines),
        "missed": {ask: round(score["evidence"], 2) for ask, score in scores.items() if score["evidence"] < 1},
    } | ({"subjects": subjects, "blocks": blocks} if show else {})


async def main() -> None:
    arguments = parser(__doc__)
    add_options(arguments, ["sqlite"])
    arguments.add_argument("lives", nargs="*", type=Path, default=LIVES, metavar="FILE")
    arguments.add_argument("--blocks", action="store_true", help="also report the subjects and every block")
    add_endpoint(arguments)
    options, results = arguments.parse_args(), {}
    async with AsyncExitStack() as stack:
        model, vectors = await open_extractor(options, stack) if options.base_url else None, embedder(options)
        for path in options.lives:
            for store in options.stores:
                progress(name := f"{path.stem} on {store}")
                results[name] = await measure(path, store, vectors, model, options.blocks)
    report(results, options.output)


if __name__ == "__main__":
    asyncio.run(main())
