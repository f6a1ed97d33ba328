"""Recording labelled conversations through the public API, and measuring how much of the evidence comes back.

A conversation is `{"id", "messages": [{"id", "session", "at", "speaker", "text"}], "questions": [{"question",
"evidence": [message ids]}]}`. The bank is never shown anything of a question but its words.

The policy is the default, except that nothing is extracted and turns never expire.
"""

import argparse
import json
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from itertools import groupby
from pathlib import Path
from statistics import mean

from cosmos_memory_provider import MemoryBank, Policy, Turn

from .common import STORES, CachedEmbedder, Embedder, Json, empty_store, progress

POLICY = Policy(extract=False, turn_ttl=None)
PATIENCE = 3600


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


def evidence(conversation: Json, question: Json) -> list[Json]:
    return [message for message in conversation["messages"] if message["id"] in question["evidence"]]


def in_block(conversation: Json, question: Json, block: str) -> float:
    return mean(_squeezed(message["text"]) in _squeezed(block) for message in evidence(conversation, question))


def percentages(scores: Sequence[Json]) -> Json:
    return {metric: round(100 * mean(score[metric] for score in scores), 1) for metric in scores[0]}


def grouped(scores: Sequence[Json], labels: Sequence[str]) -> Json:
    """`percentages` for each label."""
    pairs = list(zip(labels, scores, strict=True))
    return {label: percentages([score for own, score in pairs if own == label]) for label in sorted(set(labels))}


def _turn(message: Json) -> Turn:
    speaker, at = message["speaker"], datetime.fromisoformat(message["at"])
    is_role = speaker in ("user", "assistant")
    author = None if is_role else speaker
    return Turn(speaker if is_role else "user", message["text"], at=at, author=author, id=message["id"])


def _squeezed(text: str) -> str:
    return " ".join(text.split())
