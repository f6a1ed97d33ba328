"""LoCoMo's answer-accuracy mode: one chat model answers the same questions with each memory, and with none."""

import argparse
import os
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

from openai import AsyncOpenAI

from cosmos_memory_provider.text.index.terms import terms

from . import conversations
from .common import Json, progress
from .peers import mem0

Paper = tuple[Json, dict[str, str]]  # a question, and each memory's block for it

ANSWER = (
    "Answer the question about two people's conversations, in a few words. Lines of memory stand under the date"
    " when they were said: give dates as calendar dates."
)
JUDGE = "Does the given answer state the same fact as the reference, in whatever words? Reply with yes or no alone."


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("answer accuracy", "The endpoint's key, if it needs one, is in ANSWERS_API_KEY.")
    group.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible base URL")
    group.add_argument("--model", help="the model that answers")
    group.add_argument("--judge", metavar="MODEL", help="a model that marks answers; without one, only word F1")
    group.add_argument("--max-tokens", type=int, metavar="N", help="cut each reply short, for a model that rambles")
    group.add_argument("--sample", type=int, metavar="N", help="ask N questions drawn at random, always the same")


async def compare(data: Sequence[Json], options: argparse.Namespace) -> Json:
    return await examine(await prepare(data, options), options)


async def prepare(data: Sequence[Json], options: argparse.Namespace) -> list[Paper]:
    """Each question, with the block that each memory gives for it."""
    data = _sampled(data, options.sample) if options.sample else data
    questions = [question for conversation in data for question in conversation["questions"]]
    memories = {"no_memory": [""] * len(questions), "ours": await _our_blocks(data, options)}
    if options.mem0:
        _, found = mem0.search(options.mem0, data, mem0.ENOUGH_FOR_A_BLOCK)
        pairs = zip(data, found, strict=True)
        memories["mem0"] = [
            mem0.block(conversation, answer["ranked"]) for conversation, answers in pairs for answer in answers
        ]
    return [
        (question, {name: blocks[at] for name, blocks in memories.items()}) for at, question in enumerate(questions)
    ]


async def examine(papers: Sequence[Paper], options: argparse.Namespace) -> Json:
    scores: dict[str, list[Json]] = {}
    async with AsyncOpenAI(base_url=options.endpoint, api_key=os.environ.get("ANSWERS_API_KEY", "none")) as client:
        for number, (question, blocks) in enumerate(papers, 1):
            progress(f"question {number} of {len(papers)}")
            for name, block in blocks.items():
                scores.setdefault(name, []).append(await _score(client, options, question, block))
    results = {name: conversations.percentages(own) for name, own in scores.items()}
    return {"questions": len(papers), "model": options.model, "judge": options.judge} | results


def word_f1(answer: str, reference: str) -> float:
    given, wanted = Counter(terms(answer)), Counter(terms(reference))
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)


async def _score(client: AsyncOpenAI, options: argparse.Namespace, question: Json, block: str) -> Json:
    asked, reference = f"Question: {question['question']}", str(question["answer"])
    answer = await _ask(client, options, options.model, ANSWER, f"{block}\n\n{asked}".strip())
    score = {"word_f1": word_f1(answer, reference)}
    if options.judge:
        verdict = await _ask(
            client, options, options.judge, JUDGE, f"{asked}\nReference: {reference}\nGiven answer: {answer}"
        )
        score["judged_right"] = verdict.strip().lower().startswith("yes")
    return score


async def _ask(client: AsyncOpenAI, options: argparse.Namespace, model: str, instructions: str, text: str) -> str:
    messages: list[Any] = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    limit = {"max_tokens": options.max_tokens} if options.max_tokens else {}
    reply = await client.chat.completions.create(model=model, messages=messages, **limit)
    return reply.choices[0].message.content or ""


async def _our_blocks(data: Sequence[Json], options: argparse.Namespace) -> list[str]:
    blocks = []
    async with conversations.open_bank(options.stores[0], conversations.embedder(options)) as bank:
        for conversation in data:
            progress(f"ours: {conversation['id']}")
            await conversations.record(bank, conversation)
            blocks += [(await bank.recall(conversation["id"], q["question"])).text for q in conversation["questions"]]
    return blocks


def _sampled(data: Sequence[Json], size: int) -> list[Json]:
    every = [(conversation["id"], number) for conversation in data for number in range(len(conversation["questions"]))]
    drawn = set(random.Random(0).sample(every, min(size, len(every))))
    kept = []
    for conversation in data:
        numbered = enumerate(conversation["questions"])
        if questions := [question for number, question in numbered if (conversation["id"], number) in drawn]:
            kept.append(conversation | {"questions": questions})
    return kept
