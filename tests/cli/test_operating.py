"""`relearn`, `sync`, `retention` and `namespaces`, on both stores."""

from datetime import UTC, datetime, timedelta

from cosmos_memory_provider import MemoryBank
from doubles.fakes import ScriptedExtractor, WordEmbedder

from ..marks import on_cosmos
from ..talk import by_any_route, say, texts
from .test_memory_commands import cli, clock  # noqa: F401

# ruff: noqa: F811

APP = """
from datetime import timedelta
from cosmos_memory_provider import Policy, Proposal
from cosmos_memory_provider.testing import ScriptedExtractor

policy = Policy(fact_ttl=timedelta(days=30))
extractor = ScriptedExtractor(Proposal("Plays the oboe.", quote="oboe"))
"""


async def test_relearn_needs_a_model_and_resumes(cli, open_bank, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    bank = open_bank(extractor=ScriptedExtractor())
    for user in ("ines", "noor"):
        await say(bank, "My oboe is old.", user=user)

    assert "needs a model" in (await cli("relearn")).err
    assert (await cli("relearn", "--app", "app.py", "--user", "Ines")).status == 1
    assert (await cli("relearn", "--app", "app.py", "--user", "ines", "--json")).json == {"queued": 2}
    assert (await texts(bank), await texts(bank, "noor")) == (["Plays the oboe."], [])

    await open_bank(worker=False).relearn("noor")
    assert (await cli("relearn", "--app", "app.py", "--resume", "--json")).json == {"queued": 0}
    assert await texts(bank, "noor") == ["Plays the oboe."]


async def test_relearn_counts_one_in_the_singular(cli, bank, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    await bank.remember("ines", "Keeps bees.")
    assert "Queued 1 turn or memory." in (await cli("relearn", "--app", "app.py")).err


async def fill(path, *namespaces):
    for namespace in namespaces:
        async with MemoryBank(path, embedder=WordEmbedder(16, "older"), namespace=namespace) as source:
            await source.remember("ines", "Keeps bees.")


async def test_sync_from_an_empty_namespace_fails_and_names_the_others(cli, bank):
    await fill("old.db", "shop", "club")
    await bank.remember("noor", "Rows.")
    for option in ("--namespace", "--source-namespace"):
        ran = await cli("sync", "old.db", option, "shpo")
        assert (ran.status, ran.out) == (1, "") and "namespace shpo. It has: club, shop." in ran.err
    assert await texts(bank, "noor") == ["Rows."]


async def test_sync_passes_on_the_erasure_of_a_namespaces_last_user(cli, bank):
    await fill("old.db", "default", "club")
    await cli("sync", "old.db")
    assert await texts(bank) == ["Keeps bees."]
    async with MemoryBank("old.db", embedder=WordEmbedder(16, "older")) as source:
        await source.erase("ines")
    assert (await cli("sync", "old.db")).status == 0
    assert await texts(bank) == []


async def test_sync_catches_up_and_names_what_it_left_out(cli, bank):
    assert "no store" in (await cli("sync", "old.db")).err
    await fill("old.db", "shop", "club")

    copied = await cli("sync", "old.db", "--source-namespace", "shop", "--json")
    assert copied.json["changed"] > 0 and "1 other namespace" in copied.err
    assert (await cli("sync", "old.db", "--source-namespace", "shop")).out == "Wrote or deleted 0 records.\n"
    assert await texts(bank) == ["Keeps bees."]
    assert (await cli("namespaces", "--json")).json == ["default"]


@on_cosmos
async def test_sync_between_two_containers_of_one_account(cli, open_bank, backend):
    async with open_bank(backend.store(container="old"), embedder=WordEmbedder(16, "older")) as source:
        await source.remember("ines", "Keeps bees.")

    assert "same namespace of the same store" in (await cli("sync", backend.cosmos.url)).err
    assert (await cli("sync", backend.cosmos.url, "--source-container", "old")).status == 0
    assert await texts(open_bank()) == ["Keeps bees."]


async def test_retention_takes_only_the_lifetimes_that_are_named_and_asks_first(cli, open_bank, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    bank, then = open_bank(extractor=ScriptedExtractor()), datetime.now(UTC) - timedelta(days=40)
    await say(bank, "I keep llamas.", at=then)
    await bank.remember("ines", "Keeps bees.", at=then)

    assert "name the lifetimes" in (await cli("retention", "--yes")).err
    assert (await cli("retention", "--turn-ttl", "30", "--dry-run", "--json")).json["removed"] == 3
    assert "--yes" in (await cli("retention", "--turn-ttl", "30")).err
    assert "3 items to remove" in (await cli("retention", "--turn-ttl", "30", typed="n\n")).err
    assert "llamas" in await by_any_route(bank, "llamas")

    assert (await cli("retention", "--turn-ttl", "30", typed="y\n")).status == 0
    assert "llamas" not in await by_any_route(bank, "llamas")
    assert await texts(bank) == ["Keeps bees."]
    assert (await cli("retention", "--app", "app.py", "--yes", "--json")).json["removed"] == 1
