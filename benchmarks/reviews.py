"""What reviews add to learning: `python -m benchmarks.reviews --chats FILE --locomo FILE`.

`ChatExtractor` sends its real prompts to a stand-in, in batches of twelve turns. From each of the user's turns the
stand-in proposes the longest sentence that has "I" or "my" in it. Tokens are estimated at four characters each, the
schema included. `statements` is the processor time of learning one turn of 400 short statements, over that of 100.
"""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, cast

from agent_framework import ChatResponse, Message

from cosmos_memory_provider import ChatExtractor, MemoryBank, RuleExtractor, Turn
from cosmos_memory_provider._util.batching import batched
from doubles.script import tokens

from .common import PATIENCE, HashingEmbedder, Json, empty_store, parser, report
from .conversations import add_data, read


class StandIn:
    def __init__(self) -> None:
        self.used: Counter[str] = Counter()

    async def get_response(self, messages: Sequence[Message], *, options: Json) -> ChatResponse[Any]:
        call = options["response_format"]["json_schema"]["name"]
        self.used[f"{call}_calls"] += 1
        self.used[f"{call}_tokens"] += tokens(
            "".join(m.text for m in messages) + json.dumps(options["response_format"])
        )
        lines = [json.loads(line) for line in messages[-1].text.splitlines()]
        if call == "review":
            answer: Json = {"verdicts": [{"id": line["id"], "keep": True} for line in lines if "id" in line]}
        else:
            own = (re.findall(r"[^.!?]*\b(?:I|[Mm]y)\b[^.!?]*", line.get("user", "")) for line in lines)
            facts = [max(sentences, key=len).strip() for sentences in own if sentences]
            self.used["proposals"] += len(facts)
            answer = {"memories": [{"quote": fact[:60].rpartition(" ")[0] or fact, "text": fact} for fact in facts]}
        return ChatResponse(messages=[Message("assistant", [json.dumps(answer)])])


async def share(messages: Sequence[Json]) -> Json:
    model = StandIn()
    with empty_store("sqlite") as store:
        async with MemoryBank(store, embedder=HashingEmbedder(32), extractor=ChatExtractor(cast(Any, model))) as bank:
            for session, said in groupby(messages, lambda message: message["session"]):
                for some in batched(list(said), 12):
                    turns = [Turn(m.get("role", "user"), m["text"], author=m.get("speaker")) for m in some]
                    await bank.record("user", session, turns)
                    await bank.flush(PATIENCE)
    return {**model.used, "review_percent": round(100 * model.used["review_tokens"] / model.used["extraction_tokens"])}


async def processor_seconds(statements: int) -> float:
    said = " ".join(f"I own hive {1000 + number} near field {number}." for number in range(statements))
    with empty_store("sqlite") as store:
        async with MemoryBank(store, embedder=HashingEmbedder(32), extractor=RuleExtractor()) as bank:
            began = time.process_time()
            await bank.record("user", "thread", [Turn("user", said)])
            await bank.flush(PATIENCE)
            return time.process_time() - began


async def measure(talks: dict[str, Sequence[Json]]) -> Json:
    few, many = zip(*[(await processor_seconds(100), await processor_seconds(400)) for _ in range(5)], strict=True)
    return {name: await share(talk) for name, talk in talks.items()} | {"statements": round(min(many) / min(few), 1)}


def main() -> None:
    arguments = parser(__doc__)
    for name in ("chats", "locomo"):
        add_data(arguments, name)
    options = arguments.parse_args()
    talks = {name: read(options, name)[0]["messages"] for name in ("chats", "locomo")}
    report(asyncio.run(measure(talks)), options.output)


if __name__ == "__main__":
    main()
