"""How little is recalled for a question that needs no memory, from users with hundreds of turns."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from statistics import mean, median

from . import conversations, japanese
from .common import DATA, Embedder, Json, parser, progress, report

A_FEW = 5


async def run(store: str, languages: Mapping[str, Sequence[Json]], embedder: Embedder) -> Json:
    questions = json.loads((DATA / "off-topic.json").read_text(encoding="utf-8"))
    results = {}
    async with conversations.open_bank(store, embedder) as bank:
        for language, data in languages.items():
            recalls = []
            for conversation in data:
                progress(f"{store}: {conversation['id']}")
                await conversations.record(bank, conversation)
                recalls += [await bank.recall(conversation["id"], question) for question in questions[language]]
            results[language] = {
                "asked": len(recalls),
                "median_lines": median(len(recall.hits) for recall in recalls),
                "mean_characters": round(mean(len(recall.text) for recall in recalls)),
                f"percent_within_{A_FEW}_lines": round(100 * mean(len(recall.hits) <= A_FEW for recall in recalls), 1),
            }
    return results


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_data(arguments, "locomo")
    conversations.add_options(arguments)
    options = arguments.parse_args()
    languages = {"english": conversations.read(options, "locomo")[: options.first], "japanese": [japanese.read()]}
    report(
        {store: asyncio.run(run(store, languages, conversations.embedder(options))) for store in options.stores},
        options.output,
    )


if __name__ == "__main__":
    main()
