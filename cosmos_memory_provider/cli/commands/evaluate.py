"""`cosmos-memory eval`."""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import mean, median
from typing import Any

from ..._util import telemetry
from ..._util.strings import counted
from ...bank import engine_of
from ..arguments import Commands, add_app, command
from ..evaluation.dataset import Dataset, read_dataset
from ..evaluation.grading import CONTEXTS, examine
from ..evaluation.learning import USER, Clock, learn
from ..opening import Services
from ..output import complain, print_json, say, with_progress

Json = dict[str, Any]

_WORST = 3
_FORMAT = """FILE is JSON: {"exchanges": [{"date": "2026-01-05", "user": "...", "assistant": "..."}], "questions":
[{"ask": "...", "needs": ["a fragment|or another"], "answer": "..."}], "asked_at": "2026-07-01"}. The fields assistant,
needs, answer and asked_at are optional."""


def add_to(commands: Commands) -> None:
    parser = command(commands, "eval", evaluate, store=False)
    parser.add_argument("file", type=Path, metavar="FILE", help="one user's conversations, and questions about them")
    parser.epilog = _FORMAT
    add_app(parser, default_embedder="local")


async def evaluate(args: argparse.Namespace, services: Services) -> None:
    """Score memory on your own conversations, in a throwaway store.

    With a chat model, it also answers each question that has an answer, in three ways, and grades the results.
    """
    dataset = read_dataset(args.file)
    if dataset.unknown_fields:
        complain(f"warning: eval does not read {', '.join(dataset.unknown_fields)}. `--help` shows the format.")
    services.use_temporary_store()
    learning, questions = await with_progress("Learning", _recalled(dataset, services))
    answers = None
    if services.chat_client and any(question.answer for question in dataset.questions):
        blocks = [question["block"] for question in questions]
        examined = await with_progress("Answering", examine(services.chat_client, dataset, blocks))
        questions = [question | {"answers": given} for question, given in zip(questions, examined, strict=True)]
        answers = {name: _scored([given[name] for given in examined if name in given]) for name in CONTEXTS}
    results = {
        "evidence": _mean(question["evidence"] for question in questions),
        "block_characters": round(mean(len(question["block"]) for question in questions)),
        "recall_seconds": median(question["seconds"] for question in questions),
        "learning": learning,
        "answers": answers,
        "questions": questions,
    }
    (print_json if args.json else _print)(results)


async def _recalled(dataset: Dataset, services: Services) -> tuple[Json, list[Json]]:
    """What learning took, and each question with its block."""
    clock = Clock(dataset.exchanges[0].date)
    bank = services.bank(create=True, learns=True, clock=clock)
    services.push_async_callback(engine_of(bank).background.jobs.close)  # or closing would go on learning
    await bank.__aenter__()  # loads the embedder, which is no part of the time
    before, began = telemetry.totals.copy(), time.perf_counter()
    await learn(bank, clock, dataset.exchanges)
    used = telemetry.totals - before
    learning = {name: used[name] for name in ("model_calls", "input_tokens", "output_tokens", "failed_turns")}
    spent = {"seconds": time.perf_counter() - began, **learning}
    clock.now, questions = dataset.asked_at, []
    for question in dataset.questions:
        began = time.perf_counter()
        block = (await bank.recall(USER, question.ask)).text
        found = {"evidence": question.evidence_in(block), "missing": question.missing_from(block), "block": block}
        questions.append({"ask": question.ask, "seconds": time.perf_counter() - began, **found})
    return spent, questions


def _scored(answers: list[Json]) -> Json:
    means = {"score": _mean(a["grade"] for a in answers), "input_tokens": _mean(a["input_tokens"] for a in answers)}
    return means | {"graded": len(answers)}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return mean(known) if known else None


def _print(results: Json) -> None:
    questions, size = results["questions"], results["block_characters"]
    say(f"Evidence: {_percent(results['evidence'])}")
    say(f"Block: {size:,} characters, about {size // 4:,} tokens, in {results['recall_seconds'] * 1000:.0f} ms")
    spent = results["learning"]
    calls, failed = counted(spent["model_calls"], "model call"), counted(spent["failed_turns"], "failed turn")
    tokens = f"{spent['input_tokens']:,} input and {spent['output_tokens']:,} output tokens"
    say(f"Learning: {spent['seconds']:.1f} s, {calls}, {tokens}, {failed}")
    for name, scored in (results["answers"] or {}).items():
        cost = f"{scored['graded']} graded, {scored['input_tokens'] or 0:,.0f} input tokens each"
        say(f"Answers with {name.replace('_', ' ')}: {_percent(scored['score'])} ({cost})")
    if not results["answers"]:
        say("Answers: not measured. That needs OPENAI_CHAT_MODEL or CHAT_MODEL, and questions that have an answer.")
    for question in [question for question in sorted(questions, key=_merit) if _merit(question) < (1, 1)][:_WORST]:
        say(f"\nQuestion: {question['ask']}")
        if question["missing"]:
            say(f"Missing: {', '.join(question['missing'])}")
        if ours := question.get("answers", {}).get("memory"):
            say(f"Answer, graded {ours['grade']:g}: {ours['text']}")
        say(question["block"] or "The block is empty.")


def _percent(share: float | None) -> str:
    return "not measured" if share is None else f"{share:.1%}"


def _merit(question: Json) -> tuple[float, float]:
    """Its grade with memory, then its evidence. What was not measured counts as full."""
    grade = question.get("answers", {}).get("memory", {}).get("grade", 1)
    return grade, 1 if question["evidence"] is None else question["evidence"]
