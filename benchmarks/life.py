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
from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from statistics import mean

from agent_framework import Agent, AgentSession

from cosmos_memory_provider import (
    Batch,
    CosmosMemoryContextProvider,
    Extraction,
    Extractor,
    MemoryBank,
    Policy,
    Proposal,
    Turn,
)
from doubles.fakes import ScriptedClient

from .common import DATA, CachedEmbedder, Json, empty_store, parser, progress, report
from .conversations import PATIENCE, add_options, embedder
from .learning import open_extractor

LIVES = sorted(DATA.glob("life-*.json"))
USER = "user"


class Replay:
    def __init__(self, life: Json) -> None:
        self._life = life
        self.labels: list[Json] = []
        self.replaced, self.not_shown = 0, 0

    async def extract(self, batch: Batch) -> Extraction:
        said = "\n".join(turn.text for turn in batch.turns)
        labels = [label for label in self.labels if label["quote"] in said]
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


def share(block: str, needs: Sequence[str]) -> float:
    return mean(any(fragment.casefold() in block.casefold() for fragment in need.split("|")) for need in needs)


async def measure(life: Json, store: str, vectors: CachedEmbedder, model: Extractor | None, blocks: bool) -> Json:
    now, replay = datetime.now(UTC), Replay(life)
    with empty_store(store) as opened:
        policy, extractor = Policy(episodic_ttl=None, timeout=60), model or replay
        async with MemoryBank(opened, embedder=vectors, extractor=extractor, policy=policy, clock=lambda: now) as bank:
            for thread, group in groupby(
                life["exchanges"], lambda e: f"{day_of(e['date']):%G-%V}" if model else e["date"]
            ):
                turns, replay.labels = [], []
                for exchange in group:
                    now = day_of(exchange["date"]) + timedelta(hours=9)
                    turns += [Turn(role, exchange[role], at=now) for role in ("user", "assistant")]
                    replay.labels += exchange.get("memories", ())
                await bank.record(USER, thread, turns)
                await bank.flush(PATIENCE)
            now = datetime.fromisoformat(life["asked_at"])
            asked = [await ask(bank, question) for question in life["questions"]]
            old = [memory.text for memory in await bank.memories(USER, status="superseded")]
            current = {memory.text for memory in await bank.memories(USER)}
            subjects = {subject.name: subject.count for subject in await bank.subjects(USER)}
    lines = [line for answer in asked for line in answer["block"].splitlines() if "[no longer true" not in line]
    return {
        "evidence": round(100 * mean(answer["found"] for answer in asked), 1),
        "follow_up": round(100 * mean(answer["found_again"] for answer in asked), 1),
        "mean_characters": round(mean(len(answer["block"]) for answer in asked)),
        "not_shown": f"{replay.not_shown} of {replay.replaced}",
        "stale": sum(any(text in line for text in old if text not in current) for line in lines),
        "missed": {answer["ask"]: round(answer["found"], 2) for answer in asked if answer["found"] < 1},
    } | ({"subjects": subjects, "blocks": {answer["ask"]: answer["block"] for answer in asked}} if blocks else {})


async def ask(bank: MemoryBank, question: Json) -> Json:
    client, session = ScriptedClient(), AgentSession()
    agent = Agent(client, context_providers=[CosmosMemoryContextProvider(bank=bank, user_id=USER, read_only=True)])
    await agent.run(question["ask"], session=session)
    block = client.block
    await agent.run("Tell me more.", session=session)
    found, again = (share(text, question["needs"]) for text in (block, client.block))
    return {"ask": question["ask"], "block": block, "found": found, "found_again": again}


async def main() -> None:
    arguments = parser(__doc__)
    add_options(arguments, ["sqlite"])
    arguments.add_argument("lives", nargs="*", type=Path, default=LIVES, metavar="FILE")
    arguments.add_argument("--blocks", action="store_true", help="also report the subjects and every block")
    arguments.add_argument("--base-url", help="an OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1")
    arguments.add_argument("--model", help="the model to ask there")
    options, results = arguments.parse_args(), {}
    async with AsyncExitStack() as stack:
        model, vectors = await open_extractor(options, stack) if options.base_url else None, embedder(options)
        for path in options.lives:
            for store in options.stores:
                progress(name := f"{path.stem} on {store}")
                results[name] = await measure(json.loads(path.read_bytes()), store, vectors, model, options.blocks)
    report(results, options.output)


if __name__ == "__main__":
    asyncio.run(main())
