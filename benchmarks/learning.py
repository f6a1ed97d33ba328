"""How well memories are learned from dialogues that run for months: `python -m benchmarks.learning`.

The dialogues and their labels are model-written. Each session is recorded and learned on its own date, with the
default policy; a month after the last, the store is scored. A text holds a fact if it has one of the fact's keys,
in any case.

    kept                  current facts that a recallable memory holds
    recalled              current facts that the block for their question holds, excerpts included
    invented              traps (guesses, other people's facts, pasted text, daydreams) that a recallable memory holds
    stale                 replaced or expired facts that the block for their question holds
    wrong_supersessions   superseded memories that held a current fact, which no other memory now holds

Without --base-url it measures RuleExtractor. With it, ChatExtractor; a key is read from BENCHMARK_API_KEY.
"""

import argparse
import asyncio
import json
from collections import defaultdict
from contextlib import AsyncExitStack
from datetime import datetime

from cosmos_memory_provider import ChatExtractor, Extractor, MemoryBank, Policy, RuleExtractor

from .common import (
    DATA,
    CachedEmbedder,
    Embedder,
    Json,
    Store,
    add_endpoint,
    empty_store,
    open_chat,
    parser,
    progress,
    report,
)
from .proposals import Scores, holds, learn

USER = "user"


async def score_dialogue(
    dialogue: Json, store: Store, extractor: Extractor, embedder: Embedder, scores: Scores
) -> None:
    dates = {session["id"]: datetime.fromisoformat(session["at"]) for session in dialogue["sessions"]}
    now = min(dates.values())
    async with MemoryBank(store, embedder=embedder, extractor=extractor, clock=lambda: now) as bank:
        for session in dialogue["sessions"]:
            now = dates[session["id"]]
            await learn(bank, USER, session["id"], session["turns"])
        now = datetime.fromisoformat(dialogue["asked_at"])
        memories = await bank.memories(USER, status=None)
        recalls = [await bank.recall(USER, fact["question"]) for fact in dialogue["facts"]]
    live = [m.text for m in memories if m.status == "active" and m.confidence >= Policy().min_confidence]
    lost: list[Json] = []
    for fact, recall in zip(dialogue["facts"], recalls, strict=True):
        statement, keys = fact["statement"], fact["keys"]
        hits = [hit for hit in recall.hits if holds(hit.text, keys)]
        if fact["state"] == "current":
            kept = any(holds(text, keys) for text in live)
            scores.add("kept", statement, kept)
            scores.add("recalled", statement, hits)
            lost += [] if kept else [fact]
        else:
            scores.add("stale", statement, hits)
    for trap in dialogue["traps"]:
        sprung = any(holds(text, trap["keys"]) and not holds(text, trap["unless"]) for text in live)
        scores.add("invented", trap["statement"], sprung)
    for memory in (memory for memory in memories if memory.status == "superseded"):
        # A fact that went and came back was rightly superseded the first time.
        wrong = any(holds(memory.text, fact["keys"]) and memory.at >= dates[fact["session"]] for fact in lost)
        scores.add("wrong_supersessions", memory.text, wrong)


async def open_extractor(args: argparse.Namespace, stack: AsyncExitStack) -> Extractor:
    if not args.base_url:
        return RuleExtractor()
    return ChatExtractor(await stack.enter_async_context(open_chat(args.base_url, args.model)))


async def measure(args: argparse.Namespace) -> Json:
    by_language: defaultdict[str, Scores] = defaultdict(Scores)
    async with AsyncExitStack() as stack:
        extractor, embedder = await open_extractor(args, stack), CachedEmbedder()
        for dialogue in json.loads((DATA / "learning.json").read_text(encoding="utf-8")):
            progress(dialogue["id"])
            with empty_store("sqlite") as store:
                await score_dialogue(dialogue, store, extractor, embedder, by_language[dialogue["language"]])
    languages = {language: scores.figures() | {"faults": scores.faults()} for language, scores in by_language.items()}
    return {"extractor": type(extractor).__name__, "model": args.model, "languages": languages}


def main() -> None:
    options = parser(__doc__)
    add_endpoint(options)
    args = options.parse_args()
    if bool(args.base_url) != bool(args.model):
        options.error("give --base-url and --model together")
    report(asyncio.run(measure(args)), args.output)


if __name__ == "__main__":
    main()
