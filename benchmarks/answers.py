"""Answers beside mem0's: `python -m benchmarks.answers STAGE FILE ... --folder FOLDER`, one stage after another.

Each FILE is a talk, in the format of `cosmos-memory eval`. A stage reads what the one before left in FOLDER.

    learn     the same model extracts for us and for mem0, each with its own prompts, a date at a time
    blocks    each question's 4,000 characters from each system, with no model call
    answer    one request for each question and system
    grade     one request for each question, with its answers shuffled and no system named
    report    scores out of 100, the paired difference with its standard error, and prompt tokens

--base-url may hold {stage}, {system} and {talk}, to send each part elsewhere. In grading, the system is "both".
The key, if one is needed, is in BENCHMARK_API_KEY.
"""

import argparse
import asyncio
import json
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import groupby
from pathlib import Path
from statistics import mean, stdev
from typing import Any, cast

from agent_framework import ChatContext, chat_middleware

from cosmos_memory_provider import ChatExtractor, MemoryBank, Policy
from cosmos_memory_provider.cli.evaluation import grading
from cosmos_memory_provider.cli.evaluation.dataset import read_dataset
from cosmos_memory_provider.cli.evaluation.learning import USER, Clock, learn
from cosmos_memory_provider.memory import learner

from .common import PATIENCE, CachedEmbedder, Json, add_endpoint, open_chat, parser, progress, report
from .peers import mem0

SYSTEMS = ("ours", "mem0")
POLICY = Policy(turn_ttl=None, timeout=PATIENCE)


class Talk:
    """One file, and its part of the folder. Each stage is a method, and what it returns is kept under its name."""

    def __init__(self, path: Path, options: argparse.Namespace) -> None:
        self.name, self.data, self._options = path.stem, read_dataset(path), options
        self._folder = options.folder / self.name

    async def run(self, stage: str, system: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        result = json.dumps(await getattr(self, stage)(system), indent=1, ensure_ascii=False)
        (self._folder / f"{stage}-{system}.json").write_text(result, encoding="utf-8")
        progress(f"Done: {stage}-{system}-{self.name}")

    def kept(self, stage: str, system: str) -> Any:
        return json.loads((self._folder / f"{stage}-{system}.json").read_bytes())

    async def learn(self, system: str) -> Json:
        store, embedder = self._folder / system, self._options.embedder
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir()
        if system == "mem0":
            chat = {"url": self._url("learn", system), "model": self._options.model, "patience": PATIENCE}
            used = await self._mem0("learn", folder=str(store), embedder=embedder, batches=[*self._batches()], **chat)
            return used | {"embedder": embedder}
        tokens: list[int] = []

        @chat_middleware
        async def count(context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
            await call_next()
            tokens.append((cast(Any, context.result).usage_details or {}).get("input_token_count", 0))

        clock = Clock(self.data.exchanges[0].date)
        async with (
            self._chat("learn", system, middleware=[count]) as client,
            _bank(store, embedder, clock, extractor=ChatExtractor(client)) as bank,
        ):
            await learn(bank, clock, self.data.exchanges, patience=PATIENCE)
            status = await bank.status()
        counts = {"calls": len(tokens), "prompt_tokens": sum(tokens)}
        return counts | {"embedder": embedder, "failed_turns": status.failed, "quarantined": status.quarantined}

    async def blocks(self, system: str) -> list[Json]:
        asks, embedder = [question.ask for question in self.data.questions], self.kept("learn", system)["embedder"]
        with tempfile.TemporaryDirectory() as copy:  # recall writes to a store, and time expires things
            shutil.copytree(self._folder / system, copy, dirs_exist_ok=True)
            if system == "mem0":
                found = await self._mem0("search", folder=copy, embedder=embedder, questions=asks, limit=200)
                blocks = list(map(packed, found))
            else:
                async with _bank(Path(copy), embedder, Clock(self.data.asked_at), worker=False) as bank:
                    blocks = [(await bank.recall(USER, ask)).text for ask in asks]
        return [
            {"ask": question.ask, "evidence": question.evidence_in(block), "block": block}
            for question, block in zip(self.data.questions, blocks, strict=True)
        ]

    async def answer(self, system: str) -> list[Json]:
        rows, today = self.kept("blocks", system), self.data.asked_at
        async with self._chat("answer", system) as client:
            replies = await asyncio.gather(*(grading.answer(client, row["ask"], row["block"], today) for row in rows))
        return [row | reply for row, reply in zip(rows, replies, strict=True)]

    async def grade(self, system: str) -> list[Json]:
        rows = {name: self.kept("answer", name) for name in SYSTEMS}
        questions = {at: question for at, question in enumerate(self.data.questions) if question.answer}
        answers = {at: {name: rows[name][at]["text"] for name in SYSTEMS} for at in questions}
        async with self._chat("grade", system) as client:
            grades = await asyncio.gather(*(grading.grade(client, questions[at], answers[at]) for at in questions))
        return [
            {"ask": question.ask, "kind": question.kind or "other", "reference": question.answer}
            | {name: rows[name][at] | {"grade": graded[name]} for name in SYSTEMS}
            for (at, question), graded in zip(questions.items(), grades, strict=True)
        ]

    def _batches(self) -> Iterator[Json]:
        """Each date's messages, split where they pass the size of one of our batches."""
        for _, exchanges in groupby(self.data.exchanges, lambda exchange: exchange.date.date()):
            batch: Json = {"messages": []}
            size = 0
            for exchange in exchanges:
                length = len((exchange.user + exchange.assistant).encode())
                if size and size + length > learner.BATCH_BYTES:
                    yield batch
                    batch, size = {"messages": []}, 0
                size += length
                batch["at"] = exchange.date.isoformat()
                batch["messages"] += [{"role": r, "content": getattr(exchange, r)} for r in ("user", "assistant")]
            yield batch

    def _url(self, stage: str, system: str) -> str:
        return self._options.base_url.format(stage=stage, system=system, talk=self.name)

    def _chat(self, stage: str, system: str, **options: Any) -> AbstractAsyncContextManager[Any]:
        return open_chat(self._url(stage, system), self._options.model, **options)

    async def _mem0(self, verb: str, **task: object) -> Any:
        return await asyncio.to_thread(mem0.run, self._options.mem0, verb, **task)


def _bank(folder: Path, embedder: str | None, clock: Clock, **options: Any) -> MemoryBank:
    vectors = CachedEmbedder(model=embedder)
    return MemoryBank(folder / "memory.db", embedder=vectors, policy=POLICY, clock=clock, **options)


def packed(lines: Sequence[str]) -> str:
    """As many of `lines` as fit the budget, in their order. Nothing is charged for a frame."""
    block = ""
    for line in lines:
        if len(block) + len(line) <= POLICY.budget:
            block += f"{line}\n"
    return block.rstrip()


def scores(rows: Sequence[Json]) -> Json:
    """The standard error treats the questions as a random sample. It leaves out the model's own variation."""
    ahead = [100 * (row["ours"]["grade"] - row["mem0"]["grade"]) for row in rows]
    return {
        "questions": len(rows),
        **{name: round(100 * mean(row[name]["grade"] for row in rows), 1) for name in SYSTEMS},
        "difference": round(mean(ahead), 1),
        "standard_error": round(stdev(ahead) / len(ahead) ** 0.5, 1) if len(ahead) > 1 else None,
    }


def summary(talks: Sequence[Talk]) -> Json:
    graded = {talk.name: talk.kept("grade", "both") for talk in talks}
    rows = [row for own in graded.values() for row in own]
    kinds = sorted({row["kind"] for row in rows})
    return scores(rows) | {
        "by_talk": {name: scores(own) for name, own in graded.items()},
        "by_kind": {kind: scores([row for row in rows if row["kind"] == kind]) for kind in kinds},
        "prompt_tokens": {
            name: {
                "learning": sum(talk.kept("learn", name)["prompt_tokens"] for talk in talks),
                "answering": sum(row[name]["input_tokens"] for row in rows),
            }
            for name in SYSTEMS
        },
        "learning": {talk.name: {name: talk.kept("learn", name) for name in SYSTEMS} for talk in talks},
    }


async def main(argv: Sequence[str] | None = None) -> None:
    arguments = parser(__doc__)
    arguments.add_argument("stage", choices=["learn", "blocks", "answer", "grade", "report"])
    arguments.add_argument("talks", nargs="+", type=Path, metavar="FILE")
    arguments.add_argument("--folder", type=Path, required=True, help="where the stores and each stage's results go")
    add_endpoint(arguments)
    arguments.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, help="run the stage for these")
    arguments.add_argument("--embedder", metavar="NAME", help="learn with this BERT model, of 384 dimensions")
    arguments.add_argument("--mem0", type=Path, default=Path(".venv-mem0"), help="its environment, made if missing")
    options = arguments.parse_args(argv)
    if options.stage in ("learn", "answer", "grade") and not (options.base_url and options.model):
        arguments.error(f"{options.stage} needs --base-url and --model")
    talks = [Talk(path, options) for path in options.talks]
    if options.stage == "report":
        return report(summary(talks), options.output)
    if options.stage == "learn" and "mem0" in options.systems:
        mem0.python_in(options.mem0)  # installs it once, before the talks run side by side
    systems = ["both"] if options.stage == "grade" else options.systems
    await asyncio.gather(*(talk.run(options.stage, system) for talk in talks for system in systems))
    return None


if __name__ == "__main__":
    vars(learner)["EXTRACT_SECONDS"] = PATIENCE  # or a slow endpoint would be given smaller batches
    asyncio.run(main())
