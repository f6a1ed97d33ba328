"""`doctor` passes a sound deployment, and names the fix for each way of breaking one."""

import json
import re
import sqlite3

import azure.identity.aio
import pytest
from azure.core.exceptions import ClientAuthenticationError

from cosmos_memory_provider import MemoryBank
from cosmos_memory_provider.stores.cosmos import documents, queries
from cosmos_memory_provider.stores.cosmos.container import definition
from doubles.fake_openai import FakeCredential
from doubles.fakes import WordEmbedder

from ..azure_account import account
from ..stores.test_emulator_gaps import crashing_on_functions_beside_a_vector
from .azure_commands import cli_fixture  # noqa: F401


@pytest.fixture
def empty(monkeypatch):
    with account(monkeypatch, keys=False) as deployed:
        yield deployed


@pytest.fixture
async def sound(empty):
    await empty.deploy()
    return empty


@pytest.fixture
def troubles(cli):
    """All but the passes, as {check: "result: detail fix"}."""

    async def run(*options):
        ran = await cli("doctor", "--json", *options)
        found = [finding for finding in json.loads(ran.out) if finding["result"] != "ok"]
        assert ran.status == any(finding["result"] == "fail" for finding in found)
        assert all(finding["fix"] for finding in found if finding["result"] != "skip")
        return {finding["check"]: "{result}: {detail} {fix}".format(**finding) for finding in found}

    return run


async def test_a_sound_deployment_passes_and_is_left_as_it_was(sound, cli):
    ran = await cli("doctor")
    assert ran.status == 0 and "0 failed, 0 warned, 0 skipped" in ran.out, ran.out
    assert sound.cosmos.documents() == []
    extraction, preamble = sound.sent("chat")
    assert "long-term memory" in extraction.text and "untrusted reference data" in preamble.text


async def test_with_nothing_set_it_names_every_setting(troubles, monkeypatch):
    assert "COSMOS_ENDPOINT, FOUNDRY_ENDPOINT, EMBEDDING_MODEL, CHAT_MODEL" in (await troubles())["settings"]


async def test_it_creates_no_container(empty, troubles):
    found = await troubles()
    assert list(found) == ["store"] and "azd up" in found["store"]
    assert all(request.method == "GET" for request in empty.cosmos.requests)


async def test_a_failed_sign_in(sound, troubles, monkeypatch):
    credential = FakeCredential()
    credential.error = ClientAuthenticationError("Nobody is signed in.")
    monkeypatch.setattr(azure.identity.aio, "DefaultAzureCredential", lambda: credential)
    found = await troubles()
    assert set(found) == {"sign-in", "embedding model", "extraction", "preamble"}
    assert all("az login" in finding for finding in found.values()), found


@pytest.mark.parametrize(
    ("status", "on", "check", "advice"),
    [(401, None, "sign-in", "COSMOS_KEY"), (403, "meta", "roles", "may not read"), (403, "batch", "roles", "write")],
)
async def test_a_refusal_by_cosmos(sound, troubles, status, on, check, advice):
    sound.cosmos.fail(status, times=None, on=on)
    found = await troubles()
    assert list(found) == [check] and advice in found[check]


async def test_it_prints_the_services_whole_message(sound, cli):
    sound.cosmos.full_text = False
    assert "The service said: (BadRequest) SC2005: The full-text functions" in (await cli("doctor")).out


async def test_it_prints_what_the_service_charged(sound, cli):
    out = (await cli("doctor")).out
    figures = re.search(r"([\d.]+) request units to store .*, ([\d.]+) to recall .*, ([\d.]+) with", out).groups()
    write, recall, filtered = map(float, figures)
    stored, *searches, _, _ = [request for request in sound.cosmos.requests if request.kind != "meta"][-9:]
    assert write == pytest.approx(stored.charge / len(stored.body), abs=0.06)
    assert recall == pytest.approx(sum(request.charge for request in searches[:3]), abs=0.06)
    assert filtered == pytest.approx(sum(request.charge for request in searches[3:]), abs=0.06)
    assert b"c.body.tags" in searches[-1].raw


async def test_a_container_of_format_1_passes_with_a_warning(empty, troubles):
    body = definition("memory", 512)
    del body["indexingPolicy"]["compositeIndexes"], body["indexingPolicy"]["excludedPaths"][1]
    del body["indexingPolicy"]["includedPaths"][8:]
    await empty.deploy(body)
    found = await troubles()
    assert list(found) == ["filters", "sorting"] and all(finding.startswith("warn") for finding in found.values())


async def test_a_container_with_other_policies(empty, troubles):
    body = definition("memory", 256)
    del body["defaultTtl"], body["indexingPolicy"]["fullTextIndexes"], body["indexingPolicy"]["includedPaths"][7]
    await empty.deploy(body)
    found = await troubles()
    assert all(fault in found["container"] for fault in ("time to live is off", "/terms", "/at/? is not indexed"))
    assert "EMBEDDING_DIMENSIONS=256" in found["vectors"]
    assert empty.cosmos.documents() == []


async def test_no_full_text_search_is_only_a_warning(sound, troubles):
    sound.cosmos.full_text = False
    found = await troubles()
    assert set(found) == {"hybrid search", "keyword search", "long queries", "server ranking"}
    assert all(finding.startswith("warn") for finding in found.values())


async def test_a_filter_that_crashes_vector_search_is_only_a_warning(sound, troubles):
    crashing_on_functions_beside_a_vector(sound.cosmos)
    found = await troubles()
    assert list(found) == ["filtered search"] and found["filtered search"].startswith("warn")


@pytest.mark.parametrize(("level", "faults"), [("Eventual", ["consistency"]), ("Strong", [])])
async def test_the_accounts_consistency_level(sound, troubles, level, faults):
    sound.cosmos.consistency = level
    assert list(await troubles()) == faults


async def test_wrong_answers_are_noticed_as_well_as_refusals(sound, troubles, monkeypatch):
    operation, best = documents.operation, queries._best
    monkeypatch.setattr(documents, "operation", lambda *given: operation(*given)[:2])  # as if conditions were ignored
    monkeypatch.setattr(queries, "_best", lambda query, probe, top, order="": best(query, probe, top, "c.at ASC"))
    found = await troubles()
    assert found["transactions"].startswith("fail") and found["vector search"].startswith("fail")
    assert "another answer" in found["hybrid search"]
    assert sound.cosmos.documents() == []


@pytest.mark.parametrize(
    ("fault", "on", "check", "advice"),
    [
        ("content_filter", lambda request: request.schema, "extraction", "jailbreak"),
        ("content_filter", lambda request: "⟦Memory" in request.text, "preamble", "jailbreak"),
        (404, "embeddings", "embedding model", "EMBEDDING_MODEL"),
        (403, "embeddings", "embedding model", "OpenAI User"),
        (410, "embeddings", "embedding model", "retired"),
        (429, "embeddings", "embedding model", "quota"),
    ],
)
async def test_a_model_that_fails(sound, troubles, fault, on, check, advice):
    sound.openai.fail(fault, times=None, on=on)
    found = await troubles()
    assert list(found) == [check] and advice in found[check]


async def test_a_model_that_cannot_write_json(sound, troubles):
    sound.openai.extraction = "Sure!"
    assert "structured output" in (await troubles())["extraction"]


async def test_a_sqlite_store_and_the_wrong_embedder(troubles, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 51, 3))
    assert "There is no store" in (await troubles("--store", "memory.db"))["store"]
    async with MemoryBank(tmp_path / "memory.db", embedder=WordEmbedder(), worker=False):
        pass
    assert list(await troubles("--store", "memory.db")) == ["chat model"]
    assert "vectors of words" in (await troubles("--store", "memory.db", "--embedder", "other"))["vectors"]


async def test_a_sqlite_that_has_the_wal_reset_bug(troubles, tmp_path, monkeypatch):
    async with MemoryBank(tmp_path / "memory.db", embedder=WordEmbedder(), worker=False):
        pass
    mended, faulty = [(3, 44, 6), (3, 50, 7), (3, 52, 0)], [(3, 44, 5), (3, 45, 9), (3, 51, 2)]
    for version in (*mended, *faulty):
        monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
        assert ("sqlite" in await troubles("--store", "memory.db")) == (version in faulty)
