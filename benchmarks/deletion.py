"""What `forget` takes and leaves, in eight languages and five scripts: `python -m benchmarks.deletion`.

Each case has a memory, the exchange that taught it, and later sentences by the user or the assistant. Each is labelled,
by a model, with whether it restates the memory. They are said through a real `Agent`, each in a thread of its own. One
user says all of a language's cases, and each is forgotten in a copy of that store.

    gone      restatements that are removed
    lost      other sentences that are removed, those of the language's other cases included
    listed    restatements that stay and that `mentions` lists, and the mean number of items that it lists

The model's verdicts are replayed from `data/deletion-answers.json`. With --base-url, those that it lacks are asked for
there, through `ChatExtractor`, and added to it.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from itertools import groupby
from operator import itemgetter

from agent_framework import Agent, AgentSession

from cosmos_memory_provider import (
    ChatExtractor,
    CosmosMemoryContextProvider,
    Memory,
    MemoryBank,
    Policy,
    Proposal,
    Turn,
)
from cosmos_memory_provider.memory import forgetting
from cosmos_memory_provider.testing import ScriptedExtractor
from doubles.fakes import ScriptedClient

from .common import DATA, PATIENCE, CachedEmbedder, Json, add_endpoint, empty_store, open_chat, parser, report
from .conversations import add_options, embedder

ANSWERS = DATA / "deletion-answers.json"
USER, POLICY = "user", Policy(timeout=60)


class Recorded(ScriptedExtractor):
    """Holds, for each memory, the sentences that the model was shown and its verdict on each."""

    def __init__(self, model: ChatExtractor | None) -> None:
        super().__init__()
        self._model, self.unanswered = model, 0
        self._verdicts: dict[str, dict[str, bool]] = json.loads(ANSWERS.read_bytes()) if ANSWERS.exists() else {}

    async def restatements(self, memory: Memory, sentences: Sequence[Turn]) -> Sequence[bool]:
        known, keys = self._verdicts.setdefault(memory.text, {}), [f"{turn.role}: {turn.text}" for turn in sentences]
        if (
            missing := {key: turn for key, turn in zip(keys, sentences, strict=True) if key not in known}
        ) and self._model:
            known |= zip(missing, await self._model.restatements(memory, list(missing.values())), strict=True)
            ANSWERS.write_text(json.dumps(self._verdicts, ensure_ascii=False, sort_keys=True, indent=0) + "\n", "utf-8")
        self.unanswered += sum(key not in known for key in keys)
        return [known.get(key, False) for key in keys]


async def told(cases: Sequence[Json], vectors: CachedEmbedder) -> list[Json]:
    """The export of a user who has said all of `cases`."""
    facts = [fact for case in cases for fact in (case, *case["other_memories"])]
    extractor = ScriptedExtractor(*(Proposal(fact["memory"], quote=fact["quote"]) for fact in facts))
    with empty_store("sqlite") as store:
        async with MemoryBank(store, embedder=vectors, extractor=extractor, policy=POLICY) as bank:
            provider = CosmosMemoryContextProvider(bank=bank, user_id=USER)
            exchanges = [(fact["said"], fact["reply"]) for fact in facts]
            for sentence in (sentence for case in cases for sentence in case["sentences"]):
                exchanges += [
                    (sentence["text"], "OK.") if sentence["role"] == "user" else (sentence["ask"], sentence["text"])
                ]
            for number, (said, reply) in enumerate(exchanges):
                await Agent(ScriptedClient(reply), context_providers=[provider]).run(said, session=AgentSession())
                await bank.flush(PATIENCE)
                extractor.proposals = extractor.proposals if number + 1 < len(facts) else []
            return [record async for record in bank.export(USER)]


async def forgotten(
    case: Json, cases: Sequence[Json], records: Sequence[Json], vectors: CachedEmbedder, extractor: ScriptedExtractor
) -> Counter[str]:
    with empty_store("sqlite") as store:
        async with MemoryBank(store, embedder=vectors, extractor=extractor, policy=POLICY, worker=False) as bank:
            await bank.load(records)
            [memory] = (memory for memory in await bank.memories(USER, status=None) if memory.text == case["memory"])
            listed = [hit.text for hit in await bank.mentions(USER, memory.id)]
            await bank.forget(USER, memory.id)
            left = {record["text"].strip() async for record in bank.export(USER) if record["type"] == "turn"}
    counts = Counter({"cases": 1, "mentions": len(listed)})
    for other in cases:
        for sentence in other["sentences"]:
            text, role = sentence["text"], sentence["role"]
            if other is case and sentence["restates"]:
                counts.update(
                    ["restatements", "gone" if text not in left else "listed" if text in listed else "unlisted"]
                )
            else:
                counts.update([f"others by {role}", *[f"lost by {role}"] * (text not in left)])
                counts.update(["alike", *["alike lost"] * (text not in left)] * (other is case))
    return counts


def figures(counts: Counter[str]) -> Json:
    return {
        "gone": f"{counts['gone']} of {counts['restatements']}",
        **{
            f"lost, {role}'s": f"{counts[f'lost by {role}']} of {counts[f'others by {role}']}"
            for role in ("user", "assistant")
        },
        "lost, of those written to resemble it": f"{counts['alike lost']} of {counts['alike']}",
        "listed": f"{counts['listed']} of {counts['listed'] + counts['unlisted']}",
        "mean_mentions": round(counts["mentions"] / counts["cases"], 1),
    }


async def main() -> None:
    arguments = parser(__doc__)
    add_options(arguments, ["sqlite"])
    add_endpoint(arguments)
    options, results = arguments.parse_args(), dict[str, Json]()
    forgetting.ASK_SECONDS = PATIENCE
    every = json.loads((DATA / "deletion.json").read_bytes())
    async with AsyncExitStack() as stack:
        client = (
            await stack.enter_async_context(open_chat(options.base_url, options.model)) if options.base_url else None
        )
        vectors, recorded = embedder(options), Recorded(client and ChatExtractor(client))
        languages = {language: list(cases) for language, cases in groupby(every, itemgetter("language"))}
        stored = {language: await told(cases, vectors) for language, cases in languages.items()}
        for name, extractor in ("no model", ScriptedExtractor()), ("recorded answers", recorded):
            totals = {}
            for language, cases in languages.items():
                counts = await asyncio.gather(
                    *(forgotten(case, cases, stored[language], vectors, extractor) for case in cases)
                )
                totals[language] = sum(counts, Counter())
            results[name] = figures(sum(totals.values(), Counter())) | {
                key: figures(counts) for key, counts in totals.items()
            }
    report(results | {"sentences with no recorded verdict": recorded.unanswered}, options.output)


if __name__ == "__main__":
    asyncio.run(main())
