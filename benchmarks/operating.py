"""Whether `relearn` and `sync_from` are linear in one user's turns: `python -m benchmarks.operating`.

The user has a memory for each ten turns, and relearning finds as many again. The models cost nothing, so this is the
library's own processor time. `growth` is the time for each turn at the larger size, over that at the smaller.
"""

import asyncio

from cosmos_memory_provider import Batch, Extraction, MemoryBank, Proposal
from doubles.stand_ins import past

from .common import PATIENCE, HashingEmbedder, Json, empty_store, parser, progress, report, timed

SIZES = (1000, 10_000)


class Finding:
    """Proposes the first sentence of every tenth turn."""

    async def extract(self, batch: Batch) -> Extraction:
        said = [turn.text.partition(". ")[0] for turn in batch.turns[::10] if turn.role == "user"]
        return Extraction([Proposal(text, quote=text, subjects=[text.split()[-1]]) for text in said])


async def relearned(bank: MemoryBank) -> None:
    await bank.relearn()
    assert await bank.flush(PATIENCE)


async def measure(store: str, turns: int) -> dict[str, float]:
    """Milliseconds of the processor for each turn."""
    with empty_store(store) as old, empty_store(store) as new:
        async with (
            MemoryBank(old, embedder=HashingEmbedder(), extractor=Finding()) as source,
            MemoryBank(new, embedder=HashingEmbedder(), worker=False) as target,
        ):
            await source.load(past(memories=turns // 10, turns=turns))
            assert await source.flush(PATIENCE)
            seconds = {
                "first_sync": await timed(target.sync_from(source)),
                "idle_sync": await timed(target.sync_from(source)),
                "relearn": await timed(relearned(source)),
            }
    return {name: round(1000 * processor / turns, 3) for name, (_, processor) in seconds.items()}


async def main() -> None:
    options = parser(__doc__)
    options.add_argument("--store", choices=["sqlite", "cosmos"], default="sqlite")
    args = options.parse_args()
    results: Json = {}
    for turns in SIZES:
        progress(f"{turns} turns")
        results[str(turns)] = await measure(args.store, turns)
    small, large = results.values()
    report(
        {"ms_per_turn": results, "growth": {name: round(large[name] / small[name], 2) for name in small}}, args.output
    )


if __name__ == "__main__":
    asyncio.run(main())
