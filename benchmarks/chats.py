"""Talks with an assistant: is what the user said in passing recalled, and is it still there one vague message later?

With --pad, each reply is lengthened with the most alike replies from the next user's talks.

The data (--chats or CHATS_PATH) is PrefEval's persona-driven and choice-based conversations, grouped into eight users,
as `[{"id", "messages": [{"session", "at", "role", "text"}], "questions": [{"question", "kind", "evidence"}]}]`. The
evidence sentences were picked by shared words.
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean

from doubles.fakes import Clock

from . import conversations
from .common import Embedder, Json, parser, progress, report
from .peers import mem0


def conversation(user: Json, filler: Json, length: int) -> Json:
    """`user` in the shape that `conversations.record` takes, with each reply at least `length` characters long."""
    spare = [
        (set(reply["text"].split()), reply["text"]) for reply in filler["messages"] if reply["role"] == "assistant"
    ]
    messages = []
    for number, message in enumerate(user["messages"]):
        text = message["text"]
        if message["role"] == "assistant" and len(text) < length:
            words = set(text.split())
            alike = sorted(spare, key=lambda reply: len(words & reply[0]) / len(words | reply[0]))
            while len(text) < length:
                text += f"\n\n{alike.pop()[1]}"
        messages.append(message | {"id": str(number), "speaker": message["role"], "text": text})
    return user | {"messages": messages}


def found(question: Json, block: str) -> float:
    """The share of the evidence that is in `block`. Two thirds of a sentence will do."""

    def holds(sentence: str) -> bool:
        size = len(sentence) * 2 // 3
        return any(sentence[start : start + size] in letters for start in range(len(sentence) - size + 1))

    letters = _letters(block)
    return mean(holds(_letters(sentence)) for sentence in question["evidence"])


async def ours(store: str, data: Sequence[Json], embedder: Embedder) -> Json:
    scores, clock = [], Clock()
    async with conversations.open_bank(store, embedder, clock=clock) as bank:
        for user in data:
            progress(f"{store}: {user['id']}")
            clock.now = datetime.fromisoformat(user["messages"][-1]["at"]) + timedelta(days=1)
            await conversations.record(bank, user)
            for question in user["questions"]:
                first, again = await conversations.handed(bank, user["id"], question["question"])
                scores.append({"block": found(question, first), "follow_up": found(question, again)})
    return conversations.summary(data, scores, "kind")


def theirs(environment: Path, data: Sequence[Json]) -> Json:
    version, answers = mem0.search(environment, data, mem0.ENOUGH_FOR_A_BLOCK)
    scores = [
        {"block": found(question, mem0.block(user, answer["ranked"]))}
        for user, its_answers in zip(data, answers, strict=True)
        for question, answer in zip(user["questions"], its_answers, strict=True)
    ]
    return {"version": version} | conversations.summary(data, scores, "kind")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_data(arguments, "chats")
    conversations.add_options(arguments)
    mem0.add_option(arguments)
    arguments.add_argument("--pad", type=int, default=0, metavar="N", help="make each reply N characters or more")
    options = arguments.parse_args()
    users = conversations.read(options, "chats")
    pairs = list(zip(users, [*users[1:], users[0]], strict=True))[: options.first]
    data = [conversation(user, filler, options.pad) for user, filler in pairs]
    results = {store: asyncio.run(ours(store, data, conversations.embedder(options))) for store in options.stores}
    results |= {"mem0": theirs(options.mem0, data)} if options.mem0 else {}
    report({"questions": sum(len(user["questions"]) for user in data)} | results, options.output)


if __name__ == "__main__":
    main()
