"""PrefEval: is a stated preference recalled for a request that does not mention it?

Each simulated user has one LoCoMo conversation as distractors, and one preference from each topic, each in a
thread of its own.

The data (--prefeval or PREFEVAL_PATH) is PrefEval's explicit preferences on ten topics, as `[{"topic", "preference",
"question"}]`.
"""

from collections.abc import Iterator, Sequence

from . import conversations
from .common import Json, parser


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
        questions = [item | {"evidence": [topic]} for topic, item in own.items()]
        yield {"id": f"user-{number}", "messages": messages + stated, "questions": questions}


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_data(arguments, "prefeval")
    conversations.add_data(arguments, "locomo")
    conversations.add_options(arguments, stores=["sqlite"])
    options = arguments.parse_args()
    data = list(users(conversations.read(options, "prefeval"), conversations.read(options, "locomo")))[: options.first]
    conversations.report_on_stores(data, options, "topic")


if __name__ == "__main__":
    main()
