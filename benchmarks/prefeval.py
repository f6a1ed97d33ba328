"""PrefEval: is a stated preference recalled for a request that does not mention it?

Each simulated user has one LoCoMo conversation as distractors, and one preference from each topic, each in a
thread of its own.

The data (--prefeval or PREFEVAL_PATH) is PrefEval's explicit preferences on ten topics, as `[{"topic", "preference",
"question"}]`.
"""

import asyncio
from collections.abc import Iterator, Sequence

from . import conversations
from .common import Embedder, Json, parser, progress, report


def users(items: Sequence[Json], distractors: Sequence[Json]) -> Iterator[Json]:
    topics: dict[str, list[Json]] = {}
    for item in items:
        topics.setdefault(item["topic"], []).append(item)
    for number in range(max(map(len, topics.values()))):
        messages = distractors[number % len(distractors)]["messages"]
        own = {topic: items[number] for topic, items in topics.items() if number < len(items)}
        stated = [
            {"id": topic, "session": topic, "at": messages[-1]["at"], "speaker": "user", "text": item["preference"]}
            for topic, item in own.items()
        ]
        questions = [{"question": item["question"], "evidence": [topic]} for topic, item in own.items()]
        yield {"id": f"user-{number}", "messages": messages + stated, "questions": questions}


async def run(store: str, data: Sequence[Json], embedder: Embedder) -> Json:
    scores = []
    async with conversations.open_bank(store, embedder) as bank:
        for number, user in enumerate(data, 1):
            progress(f"{store}: user {number} of {len(data)}")
            await conversations.record(bank, user)
            scores += await conversations.measure(bank, user)
    topics = [question["evidence"][0] for user in data for question in user["questions"]]
    return conversations.percentages(scores) | {"by_topic": conversations.grouped(scores, topics)}


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_data(arguments, "prefeval")
    conversations.add_data(arguments, "locomo")
    conversations.add_options(arguments, stores=["sqlite"])
    options = arguments.parse_args()
    data = list(users(conversations.read(options, "prefeval"), conversations.read(options, "locomo")))[: options.first]
    results = {store: asyncio.run(run(store, data, conversations.embedder(options))) for store in options.stores}
    report({"questions": sum(len(user["questions"]) for user in data)} | results, options.output)


if __name__ == "__main__":
    main()
