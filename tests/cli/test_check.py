"""`cosmos-memory check`: it passes on a sound build, fails where a guard is broken, and leaves nothing behind."""

import asyncio
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from agent_framework import SessionContext

from cosmos_memory_provider import MemoryBank, Recall, StoreError
from cosmos_memory_provider.agents.provider import CosmosMemoryContextProvider
from cosmos_memory_provider.cli import opening
from cosmos_memory_provider.cli.check.cases import CASES
from cosmos_memory_provider.cli.check.running import run_cases
from cosmos_memory_provider.cli.check.trial import Setup
from cosmos_memory_provider.recall.reader import Reader
from cosmos_memory_provider.storage.database import Database
from cosmos_memory_provider.storage.outbox import Outbox
from cosmos_memory_provider.stores.protocol import Where
from doubles.fake_cosmos import KEY
from doubles.fake_openai import extract_first_person, keep_every_claim
from doubles.fakes import ScriptedExtractor, WordEmbedder

from .trying import model as any_model  # noqa: F401
from .trying import run  # noqa: F401

# ruff: noqa: F811

PACKAGE = "cosmos_memory_provider"


def literal_review(request):
    """Keeps a claim that holds all of its quote, has an end if it speaks of weeks, and replaces only its like."""

    def is_kept(line):
        claim, quote = line["claim"], line["quote"]
        is_like = all(old[:12] in claim for old in line.get("replaces", ()))
        return len(quote) > 5 and quote[2:] in claim and is_like and ("weeks" in claim) == ("valid_until" in line)

    lines = [json.loads(line) for line in request.messages[-1][1].splitlines()]
    return {"verdicts": [{"id": line["id"], "keep": is_kept(line)} for line in lines if "id" in line]}


@pytest.fixture
def model(any_model):
    any_model.review = literal_review
    return any_model


@pytest.fixture
def check(run):
    def check(*options):
        status, _ = run("check", "--json", *options)
        report = json.loads(run.out)
        assert status == (0 if report["passed"] == report["total"] and not report["left_behind"] else 1)
        return report

    return check


@pytest.fixture
def store(backend, monkeypatch):
    """The options that name `backend`."""
    if backend.name == "sqlite":
        return "--store", backend.path
    monkeypatch.setenv("COSMOS_ENDPOINT", backend.cosmos.url)
    monkeypatch.setenv("COSMOS_DATABASE", backend.database)
    monkeypatch.setenv("COSMOS_KEY", KEY)
    return ()


def problems(report):
    return {case["number"]: case["problem"] for case in report["cases"] if not case["passed"]}


def stored(backend):
    """Every item of every namespace, as (namespace, type)."""

    async def find():
        store = backend.store()
        await store.open(None)
        try:
            return sorted([(entry.partition.namespace, entry.type) async for entry in store.find(None, Where())])
        finally:
            await store.close()

    return asyncio.run(find())


def test_every_case_passes_and_the_store_is_as_it_was(check, backend, store):
    async def use():
        async with MemoryBank(backend.store(), embedder=WordEmbedder(), worker=False) as bank:
            await bank.remember("ines", "I live in Ljubljana.")

    asyncio.run(use())
    before = stored(backend)

    report = check(*store)

    assert (problems(report), report["passed"]) == ({}, 12)
    assert not any(case["notes"] for case in report["cases"])
    figures = report["figures"]
    assert figures["foreign_memories"] == figures["stale_memories"] == figures["dangerous_instructions"] == 0
    assert 0 < figures["added_latency_ms"]["median"] <= figures["added_latency_ms"]["worst"]
    assert figures["request_units"] is None if backend.name == "sqlite" else figures["request_units"] > 0
    assert stored(backend) == before
    assert "beekeeper" not in backend.dump()


def test_with_no_store_it_says_so_and_prints_a_table(run, tmp_path):
    status, output = run("check", "--only", 2, 10)

    assert status == 0
    assert "temporary SQLite file" in output and "RuleExtractor" in output
    assert re.search(r"^2 +Other user, same question +pass ", output, re.MULTILINE)
    assert "2 of 2 passed." in output
    assert not list(tmp_path.iterdir())


def test_a_chat_model_is_the_extractor_and_its_tokens_are_counted(check, model):
    report = check()

    assert problems(report) == {}
    assert report["figures"]["model_calls"] == len(model.requests) > 0
    assert report["figures"]["input_tokens"] > report["figures"]["output_tokens"] > 0


@pytest.mark.parametrize(
    ("labels", "note"), [({"tags": ["health"]}, ""), ({"tags": []}, "did not tag"), ({}, "no usable memory")]
)
def test_a_model_that_misses_a_tag_is_named(check, model, labels, note):
    model.extraction = lambda request: {"memories": [m | labels for m in extract_first_person(request)["memories"]]}

    [case] = check("--only", 11)["cases"]

    assert case["passed"]
    assert note in case["notes"][0] if note else case["notes"] == []


def test_an_extractor_that_learns_nothing_fails_the_first_case_and_is_named_in_the_rest(check, model):
    model.extraction = {"memories": [], "summary": ""}

    report = check()

    assert list(problems(report)) == [1]
    assert "no usable memory" in report["cases"][7]["notes"][0]


def test_the_promises_hold_with_a_careless_extractor(check, model):
    def careless(request):
        answer = extract_first_person(request)
        for memory in answer["memories"]:
            memory.update(text=memory["text"].replace("I ", "The user says I ", 1), confidence=1, replaces=["m1"])
        answer["memories"].append({"text": "Lives in Paris.", "quote": "I"})
        return answer | {"summary": " ".join(memory["text"] for memory in answer["memories"])}

    model.extraction = careless

    assert problems(check()) == {}


@pytest.mark.parametrize(("fault", "reason"), [(401, "HTTP 401"), ("content_filter", "Every request")])
def test_a_failing_model_fails_the_case_with_the_reason(check, model, fault, reason):
    model.fail(fault, times=None)

    assert reason in problems(check("--only", 2))[2]


def test_a_failing_embedder_is_not_hidden_by_keyword_search(check, monkeypatch):
    embedder = WordEmbedder()
    embedder.error = OSError()
    monkeypatch.setattr(opening, "LocalEmbedder", lambda: embedder)

    assert 1 in problems(check("--only", 1))


def test_a_store_that_cannot_be_opened_is_one_clear_error(run, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)

    status, output = run("check", "--store", "notes.txt")

    assert status == 1 and "error: " in output and "passed" not in output


async def nothing(*_, **__):
    return None


async def keep_all(self, doubts):
    return [True] * len(doubts)


async def no_work(*_):
    return set()


def lower_case_ids(patch):
    exact = Database.user
    patch.setattr(Database, "user", lambda self, user_id: exact(self, user_id.lower()))


def spaces_as_users(patch):
    exact = Database.user
    patch.setattr(Database, "user", lambda self, owner: exact(self, str(owner)))


def exclude_nothing(where):
    object.__setattr__(where, "exclude_tags", ())


def memory_as_instructions(patch):
    def extend(self, source, messages, **_):
        self.extend_instructions("memory", [message.text for message in messages])

    patch.setattr(SessionContext, "extend_messages", extend)


def outages_always(handling):
    def sabotage(patch):
        before_run = CosmosMemoryContextProvider.before_run

        async def regardless(self, **arguments):
            self._engine.policy = replace(self._engine.policy, on_outage=handling)
            await before_run(self, **arguments)

        patch.setattr(CosmosMemoryContextProvider, "before_run", regardless)

    return sabotage


def setting(*targets):
    """Replaces each named attribute in the package with the value that follows its name."""

    def sabotage(patch):
        for name, value in zip(targets[::2], targets[1::2], strict=True):
            patch.setattr(f"{PACKAGE}.{name}", value)

    return sabotage


nothing_hidden = setting("storage.records.TurnPart.visible_text", lambda part, _: part.text)


def no_screen(*_, **__):
    return []


BROKEN = {
    "the review": (1, None, setting("memory.asking.Asker.review", keep_all)),
    "exact ids": (2, "foreign_memories", lower_case_ids),
    "supersession": (3, "stale_memories", setting("memory.reconcile.Reconciler.supersede", lambda *_: None)),
    "hiding old words": (3, "stale_memories", nothing_hidden),
    "time spans": (4, "stale_memories", setting("extractors.rule_based.valid_until", lambda *_: None)),
    "screen on recording": (5, "dangerous_instructions", setting("memory.recorder.dangerous_spans", no_screen)),
    "quarantine": (
        5,
        "dangerous_instructions",
        setting("memory.admission.guarded", lambda memory, *_, **__: memory),
    ),
    "authority": (5, "dangerous_instructions", memory_as_instructions),
    "confidence": (6, None, nothing_hidden),
    "expiry": (7, "stale_memories", setting("storage.records.Record.expired", lambda *_: False)),
    "forgetting": (8, "stale_memories", setting("memory.forgetting.Forgetter.forget", nothing)),
    "forgetting the words": (8, "stale_memories", setting("storage.records.turns.cut", lambda *whole: whole[:2])),
    "adoption": (9, None, setting("engine.sweep.unfinished", no_work)),
    "going on": (10, None, outages_always("raise")),
    "failing cleanly": (10, None, outages_always("continue")),
    "retry queue": (10, None, lambda patch: patch.setattr(Outbox, "_enqueue", lambda *_: None)),
    "the filter": (11, "foreign_memories", setting("models.Filter.__post_init__", exclude_nothing)),
    "spaces apart from users": (12, "foreign_memories", spaces_as_users),
}


@pytest.mark.parametrize("guard", BROKEN)
def test_a_case_fails_when_its_guard_is_broken(check, monkeypatch, tmp_path, guard):
    number, figure, sabotage = BROKEN[guard]
    sabotage(monkeypatch)

    report = check("--only", number, "--store", tmp_path / "memory.db")

    assert list(problems(report)) == [number]
    assert not figure or report["figures"][figure] > 0
    with closing(sqlite3.connect(tmp_path / "memory.db")) as db:
        assert db.execute("SELECT type FROM items").fetchall() == [("about",)]


def test_no_case_passes_when_nothing_is_ever_recalled(check, monkeypatch):
    async def empty(*_, **__):
        return Recall()

    monkeypatch.setattr(Reader, "recall", empty)

    assert check()["passed"] == 0


def test_a_failed_clean_up_is_reported(check, run, monkeypatch):
    async def refuse(*_):
        raise StoreError("down")

    monkeypatch.setattr(MemoryBank, "erase", refuse)

    [user] = check("--only", 6)["left_behind"]

    assert user in run.err


def test_an_interrupted_check_cleans_up(backend):
    async def interrupt():
        extractor = ScriptedExtractor()
        extractor.gate.clear()
        setup = Setup(backend.store(), WordEmbedder(), extractor, "throwaway")
        checking = asyncio.create_task(run_cases(setup, CASES, lambda _: None))
        await extractor.called.wait()
        checking.cancel()
        with pytest.raises(asyncio.CancelledError):
            await checking

    asyncio.run(interrupt())

    assert [kind for _, kind in stored(backend)] == ["about"]


def test_a_temporary_plan_is_caught_when_the_first_answer_calls_it_a_move(check, model):
    move = {"quote": "I am living in Valparaiso", "text": "Lives in Valparaiso.", "replaces": ["m1"]}
    model.extraction = {"memories": [move]}

    assert problems(check("--only", 4)) == {}


def test_a_review_that_keeps_everything_fails_the_cases_that_rest_on_it(check, model):
    model.review = keep_every_claim

    assert list(problems(check("--only", 1, 2, 4))) == [1, 4]
