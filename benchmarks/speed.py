"""The time of one search on SQLite, embedding the query included, beside mem0's.

The two take turns, conversation by conversation, so that a busy machine weighs on both alike. Processor time
is given too, as other work on the machine disturbs it less.
"""

import asyncio
import time

from cosmos_memory_provider import LocalEmbedder

from . import conversations
from .common import Json, milliseconds, parser, progress, report
from .peers import mem0


async def ours(conversation: Json) -> dict[str, list[Json]]:
    embedder, user = LocalEmbedder(), conversation["id"]
    async with conversations.open_bank("sqlite", embedder=embedder) as bank:
        await conversations.record(bank, conversation)
        steps = {
            "search": lambda query: bank.search(user, query),
            "recall": lambda query: bank.recall(user, query),
            "embedding_alone": lambda query: embedder.get_embeddings([query]),
        }
        timed: dict[str, list[Json]] = {name: [] for name in steps}
        for name, step in steps.items():
            for question in conversation["questions"]:
                began, cpu = time.perf_counter(), time.process_time()
                await step(question["question"])
                timed[name].append({"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu})
    return timed


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_data(arguments, "locomo")
    mem0.add_option(arguments)
    arguments.add_argument("--conversations", type=int, metavar="N", help="use only the last N")
    options = arguments.parse_args()
    data = conversations.read(options, "locomo")[-(options.conversations or 0) :]
    runs: dict[str, list[Json]] = {}
    for conversation in data:
        progress(f"ours: {conversation['id']}")
        timed = asyncio.run(ours(conversation))
        if options.mem0:
            _, [timed["mem0_search"]] = mem0.search(options.mem0, [conversation], limit=10)
        for name, timings in timed.items():
            runs.setdefault(name, []).extend(timings)
    results = {
        name: {
            "ms": milliseconds([timing["seconds"] for timing in timings]),
            "cpu_ms": milliseconds([timing["cpu"] for timing in timings]),
        }
        for name, timings in runs.items()
    }
    report({"turns": [len(conversation["messages"]) for conversation in data]} | results, options.output)


if __name__ == "__main__":
    main()
