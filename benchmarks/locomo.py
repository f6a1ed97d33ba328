"""LoCoMo: how much of the evidence for a question about a long conversation is recalled.

The data (--locomo or LOCOMO_PATH) is five conversations without their unanswerable questions, as `[{"id", "messages":
[{"id", "session", "at", "speaker", "text"}], "questions": [{"question", "answer", "category", "evidence"}]}]`. A
photo's caption is appended to its message. `python -m benchmarks.chart REPORT` draws the chart from --output.
"""

import argparse
import asyncio
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import conversations
from .common import Json, parser, report
from .peers import mem0

GROUPS = ("conversation", "category")


def ours(store: str, data: Sequence[Json], options: argparse.Namespace) -> Json:
    return conversations.summary(data, asyncio.run(conversations.scored(store, data, options)), *GROUPS)


def theirs(environment: Path, data: Sequence[Json]) -> Json:
    version, found = mem0.search(environment, data, mem0.ENOUGH_FOR_A_BLOCK)
    scores = [
        {
            "top_10": len(set(answer["ranked"][:10]) & set(question["evidence"])) / len(set(question["evidence"])),
            "block": conversations.in_block(conversation, question, mem0.block(conversation, answer["ranked"])),
        }
        for conversation, its_answers in zip(data, found, strict=True)
        for question, answer in zip(conversation["questions"], its_answers, strict=True)
    ]
    return {"version": version} | conversations.summary(data, scores, *GROUPS)


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_data(arguments, "locomo")
    conversations.add_options(arguments)
    mem0.add_option(arguments)
    options = arguments.parse_args()
    data = conversations.read(options, "locomo")[: options.first]
    with ProcessPoolExecutor(len(options.stores) + 1) as processes:
        runs = {store: processes.submit(ours, store, data, options) for store in options.stores}
        runs |= {"mem0": processes.submit(theirs, options.mem0, data)} if options.mem0 else {}
        results = {name: run.result() for name, run in runs.items()}
    report({"questions": sum(len(conversation["questions"]) for conversation in data)} | results, options.output)


if __name__ == "__main__":
    main()
