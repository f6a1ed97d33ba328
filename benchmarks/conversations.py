"""Recording labelled conversations through the public API, and measuring how much of the evidence comes back.

A conversation is `{"id", "messages": [{"id", "session", "at", "speaker", "text"}], "questions": [{"question",
"evidence": [message ids]}]}`. The bank is never shown anything of a question but its words.

The policy is the default, except that nothing is extracted and turns never expire.
"""

import argparse
import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from itertools import groupby
from pathlib import Path
from statistics import mean

from agent_framework import Agent, AgentSession

from cosmos_memory_provider import CosmosMemoryContextProvider, MemoryBank, Policy, Turn
from doubles.fakes import ScriptedClient

from .common import PATIENCE, STORES, CachedEmbedder, Embedder, Json, empty_store, progress, report

POLICY = Policy(extract=False, turn_ttl=None)


def add_data(parser: argparse.ArgumentParser, name: str) -> None:
    variable = f"{name.upper()}_PATH"
    parser.add_argument(
        f"--{name}", type=Path, default=os.environ.get(variable), metavar="FILE", help=f"the data; or set {variable}"
    )


def add_options(parser: argparse.ArgumentParser, stores: Sequence[str] = STORES) -> None:
    parser.add_argument("--stores", nargs="+", choices=STORES, default=stores, help="cosmos is the double")
    parser.add_argument("--cache", type=Path, metavar="FILE", help="keep embeddings here, for quicker runs")
    parser.add_argument("--embedder", metavar="NAME", help="a BERT model on Hugging Face; give it its own --cache")
    parser.add_argument("--first", type=int, metavar="N", help="measure only the first N users")


def embedder(options: argparse.Namespace) -> CachedEmbedder:
    return CachedEmbedder(options.cache, options.embedder)


def read(options: argparse.Namespace, name: str) -> list[Json]:
    """The data that `add_data` asked for. Without it the benchmark is skipped, which is no failure."""
    path = getattr(options, name)
    if not path or not path.is_file():
        progress(
            f"Skipped: no {name} data. Pass --{name} or set {name.upper()}_PATH; see docs/reference/performance.md."
        )
        print(json.dumps({"skipped": f"no {name} data"}))
        raise SystemExit(0)
    return json.loads(path.read_text(encoding="utf-8"))


@asynccontextmanager
async def open_bank(
    store: str, embedder: Embedder, clock: Callable[[], datetime] | None = None
) -> AsyncIterator[MemoryBank]:
    with empty_store(store) as opened:
        async with MemoryBank(opened, embedder=embedder, policy=POLICY, clock=clock) as bank:
            yield bank


async def record(bank: MemoryBank, conversation: Json) -> None:
    """One user for the conversation, and one thread for each of its sessions."""
    for session, messages in groupby(conversation["messages"], lambda message: message["session"]):
        await bank.record(conversation["id"], session, map(_turn, messages))
    if not await bank.flush(PATIENCE):
        raise TimeoutError(f"{conversation['id']} was not learned in time")


async def measure(bank: MemoryBank, conversation: Json) -> list[Json]:
    """For each question, the share of its evidence among the first ten hits and, whole, in the block."""
    user, scores = conversation["id"], []
    for question in conversation["questions"]:
        hits = await bank.search(user, question["question"])
        block = (await bank.recall(user, question["question"])).text
        found = {(hit.thread_id, _squeezed(hit.text)) for hit in hits}
        top = [
            (message["session"], _squeezed(message["text"])) in found for message in evidence(conversation, question)
        ]
        scores.append({"top_10": mean(top), "block": in_block(conversation, question, block)})
    return scores


async def scored(store: str, data: Sequence[Json], options: argparse.Namespace) -> list[Json]:
    """`measure` for every question of `data`, in a new store."""
    scores = []
    async with open_bank(store, embedder(options)) as bank:
        for conversation in data:
            progress(f"{store}: {conversation['id']}")
            await record(bank, conversation)
            scores += await measure(bank, conversation)
    return scores


async def handed(bank: MemoryBank, user: str, question: str) -> tuple[str, str]:
    """The blocks that a real `Agent` is handed in a new session: for `question`, and then for a vague follow-up."""
    client, session = ScriptedClient(), AgentSession()
    agent = Agent(client, context_providers=[CosmosMemoryContextProvider(bank=bank, user_id=user, read_only=True)])
    await agent.run(question, session=session)
    first = client.block
    await agent.run("Tell me more.", session=session)
    return first, client.block


def evidence(conversation: Json, question: Json) -> list[Json]:
    return [message for message in conversation["messages"] if message["id"] in question["evidence"]]


def in_block(conversation: Json, question: Json, block: str) -> float:
    return mean(_squeezed(message["text"]) in _squeezed(block) for message in evidence(conversation, question))


def percentages(scores: Sequence[Json]) -> Json:
    return {metric: round(100 * mean(score[metric] for score in scores), 1) for metric in scores[0]}


def summary(data: Sequence[Json], scores: Sequence[Json], *fields: str) -> Json:
    """`percentages` over all the questions, and by each of their `fields`, of which one may be "conversation"."""
    questions = [question | {"conversation": talk["id"]} for talk in data for question in talk["questions"]]
    results = percentages(scores)
    for field in fields:
        groups: dict[str, list[Json]] = {}
        for question, score in zip(questions, scores, strict=True):
            groups.setdefault(question[field], []).append(score)
        results[f"by_{field}"] = {label: percentages(groups[label]) for label in sorted(groups)}
    return results


def report_on_stores(data: Sequence[Json], options: argparse.Namespace, field: str) -> None:
    results = {store: summary(data, asyncio.run(scored(store, data, options)), field) for store in options.stores}
    report({"questions": sum(len(conversation["questions"]) for conversation in data)} | results, options.output)


def _turn(message: Json) -> Turn:
    speaker, at = message["speaker"], datetime.fromisoformat(message["at"])
    is_role = speaker in ("user", "assistant")
    author = None if is_role else speaker
    return Turn(speaker if is_role else "user", message["text"], at=at, author=author, id=message["id"])


def _squeezed(text: str) -> str:
    return " ".join(text.split())
