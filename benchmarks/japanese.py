"""Evidence recall in Japanese, on a model-written and model-labelled conversation.

The default embedder knows only English, so this measures keyword recall. The set has 260 messages and 70 questions.
"""

import asyncio
import json

from . import conversations
from .common import DATA, Embedder, Json, parser, progress, report


def read() -> Json:
    [conversation] = json.loads((DATA / "japanese-recall.json").read_text(encoding="utf-8"))
    return conversation


async def run(store: str, conversation: Json, embedder: Embedder) -> Json:
    progress(f"{store}: {conversation['id']}")
    async with conversations.open_bank(store, embedder) as bank:
        await conversations.record(bank, conversation)
        scores = await conversations.measure(bank, conversation)
    kinds = [question["kind"] for question in conversation["questions"]]
    return conversations.percentages(scores) | {"by_kind": conversations.grouped(scores, kinds)}


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_options(arguments)
    options = arguments.parse_args()
    conversation = read()
    results = {
        store: asyncio.run(run(store, conversation, conversations.embedder(options))) for store in options.stores
    }
    report({"questions": len(conversation["questions"])} | results, options.output)


if __name__ == "__main__":
    main()
