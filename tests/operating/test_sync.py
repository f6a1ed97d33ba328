"""A namespace is copied while it is in use, and nobody else's writes are destroyed."""

import asyncio
import json

import pytest
from agent_framework import Message

from cosmos_memory_provider import (
    Artifacts,
    ConfigurationError,
    DurableHistoryProvider,
    MemoryBank,
    MemoryProviderError,
    Playbook,
    Space,
    StoreError,
    Turn,
)
from cosmos_memory_provider.stores.protocol import Delete
from doubles.fakes import ScriptedExtractor, WordEmbedder, homes

from ..guidelines.teaching import ADVICE, TASK, Reviewer, supports, teach
from ..memory.test_restatements import DIAGNOSIS, Reader
from ..sessions.conftest import azurite, open_roomy_bank, storage  # noqa: F401
from ..sessions.test_session_store import put, pytestmark, sessions  # noqa: F401
from ..sessions.test_transfer import LARGE, fill
from ..talk import by_any_route, handed, say, texts
from .test_relearn import waiting_deletion

# ruff: noqa: F811


@pytest.fixture
async def open_source(tmp_path, clock):
    """Makes banks on a SQLite file with another embedder."""
    banks = []

    def make(name="old.db", **options):
        options = {
            "embedder": WordEmbedder(16, "older"),
            "extractor": ScriptedExtractor(*homes("Graz", "Cork")),
        } | options
        banks.append(MemoryBank(tmp_path / name, clock=clock, **options))
        return banks[-1]

    yield make
    for bank in banks:
        await bank.close()


@pytest.fixture
def source(open_source):
    return open_source()


async def everything(bank):
    """Its records, less the log of reads."""
    exports = [*map(bank.export, [*await bank.users(), *await bank.spaces()]), bank.export_app_state()]
    records = [record for export in exports async for record in export]
    return sorted(json.dumps(record) for record in records if record.get("action") not in ("recall", "search"))


@pytest.mark.parametrize("namespace", ["default", "another"])
async def test_every_kind_of_record_arrives_and_leaves(open_roomy_bank, source, backend, namespace, embedder, request):
    target = open_roomy_bank().in_namespace(namespace)
    await fill(source)
    await say(source, "I live in Graz")
    await source.remember(Space("acme"), "Plan: Narwhal", key="plan")
    await teach(source, Playbook(source, "host", chat_client=Reviewer(ADVICE)), "ines", "noor")

    assert await target.sync_from(source) > 10

    playbook = Playbook(target, "host")
    assert await everything(target) == await everything(source)
    assert "Lives in Graz" in await handed(target, "Where do I live?")
    assert [guideline.text for guideline in await playbook.select(TASK)] == [ADVICE]
    assert (await Artifacts(target, "ines", thread_id="s1").load("scan")).data == LARGE
    embedder.seen.clear()
    assert (await target.sync_from(source), embedder.seen) == (0, [])

    await source.erase("ines")
    await source.erase(Space("acme"))
    await target.sync_from(source)

    assert await everything(target) == await everything(source)
    assert not any(word in backend.dump() for word in ("walrus", '"ines"', "graz", "narwhal", "acme", '"data"'))
    assert backend.name == "sqlite" or request.getfixturevalue("storage").sizes() == []
    assert await supports(playbook) == {ADVICE: 1}
    await target.erase("noor")
    assert await supports(playbook) == {}


async def test_a_later_pass_embeds_only_new_text_and_removes_what_went(bank, source, embedder, backend, clock):
    await say(source, "I live in Graz")
    llamas = await source.remember("ines", "Keeps llamas.")
    tea = await source.remember("ines", "Likes tea.")
    await source.remember("ines", "Has a voucher for a zeppelin.", expires_at=clock.now.replace(hour=10))
    assert await source.flush()
    await bank.sync_from(source)
    embedder.seen.clear()

    await say(source, "I live in Cork", "Fine.", thread="t2")
    await source.forget("ines", llamas.id)
    await source.pin("ines", tea.id)
    clock.advance(days=1)
    await source.sweep()
    await bank.sync_from(source)

    assert sorted(embedder.seen) == ["Fine.", "I live in Cork", "Lives in Cork"]
    assert await everything(bank) == await everything(source)
    assert not any(word in backend.dump() for word in ("llama", "zeppelin"))
    assert (await bank.search("ines", "Likes tea.", mode="vector"))[0].id == tea.id


async def test_an_artifact_that_was_deleted_or_saved_anew_follows(bank, source):
    ours, theirs = Artifacts(bank, "ines"), Artifacts(source, "ines")
    for name in ("note", "draft"):
        await theirs.save(name, b"first", mime_type="a/b")
    await bank.sync_from(source)
    for name in ("note", "draft"):
        await theirs.delete(name)
    await theirs.save("note", b"other", mime_type="a/b")

    assert await bank.sync_from(source) == 2

    assert ((await ours.load("note")).data, await ours.load("draft")) == (b"other", None)


async def test_the_store_under_test_can_be_the_source(bank, source):
    await say(bank, "I live in Graz.")

    await source.sync_from(bank)

    assert await everything(source) == await everything(bank) != []


async def test_a_deletion_that_the_source_has_not_finished_is_obeyed(bank, open_source, backend, monkeypatch):
    source = open_source(worker=False)
    llamas = await source.remember("ines", "Keeps llamas.")
    await bank.sync_from(source)
    store = await source._engine.db.store()
    commit = store.commit

    async def failing(partition, writes, **options):
        if any(isinstance(write, Delete) for write in writes):
            raise StoreError("down")
        await commit(partition, writes, **options)

    monkeypatch.setattr(store, "commit", failing)
    with pytest.raises(StoreError):
        await source.forget("ines", llamas.id)
    await bank.sync_from(open_source(worker=False))

    assert "llama" not in backend.dump()


async def test_the_targets_own_readings_lose_a_thread_that_the_source_forgot(bank, source, backend):
    for thread in ("my-divorce", "garden"):
        await say(source, "I live in Graz", thread=thread)
    await bank.sync_from(source)
    for thread in ("my-divorce", "garden"):
        await bank.recall("ines", "Where do I live?", thread_id=thread)
    assert await bank.flush()

    await source.forget_thread("ines", "my-divorce")
    await bank.sync_from(source)

    assert [event.thread_id for event in await bank.audit("ines") if event.action == "recall"] == [None, "garden"]
    assert "divorce" not in backend.dump()
    assert await bank.sync_from(source) == 0


@pytest.mark.parametrize("restating", [[], ["am depressed"]])
@pytest.mark.parametrize("target_asks", [False, True])
async def test_a_deletion_that_waits_for_the_model_goes_along(open_bank, open_source, backend, restating, target_asks):
    reader = Reader(DIAGNOSIS, words=restating)
    source = open_source(extractor=reader)
    target = open_bank(extractor=Reader(words=restating), worker=target_asks)
    await waiting_deletion(source, reader)

    await target.sync_from(source)
    if target_asks:
        assert await target.flush()
    else:
        assert "depress" not in await by_any_route(target, "I am depressed")
    reader.fault = None
    assert await source.flush()
    await target.sync_from(source)

    assert await everything(target) == await everything(source)
    assert "diagnosed" not in backend.dump()
    assert ("am depressed" in await by_any_route(target, "I am depressed")) != bool(restating)


WRITES = {
    "record": lambda bank, _: bank.record("ines", "t9", [Turn("user", "Hello.")]),
    "new user": lambda bank, _: bank.remember("zoe", "Likes tea."),
    "pin": lambda bank, memory: bank.pin("ines", memory.id),
    "forget": lambda bank, memory: bank.forget("ines", memory.id),
    "erase": lambda bank, _: bank.erase("ines"),
    "history": lambda bank, _: DurableHistoryProvider(bank, user_id="ines").save_messages(
        "s", [Message("user", ["Hi"])]
    ),
    "state": lambda bank, _: put(sessions(bank), "s1", {"app:motd": "hello"}),
    "guideline": lambda bank, _: Playbook(bank, "host").add("Ring first.", task="Confirm a visit"),
}


@pytest.mark.parametrize("write", WRITES)
async def test_a_target_that_anything_else_has_written_to_is_refused(bank, source, write):
    await say(source, "I live in Graz")
    await bank.sync_from(source)
    await WRITES[write](bank, (await bank.memories("ines"))[0])
    assert await bank.flush()
    await source.remember("ana", "Keeps bees.")
    before = await everything(bank)

    with pytest.raises(ConfigurationError, match="empty store or namespace"):
        await bank.sync_from(source)

    assert await everything(bank) == before


async def test_so_is_a_copy_of_another_source_and_the_source_itself(bank, open_bank, source, open_source):
    await source.remember("ines", "Keeps bees.")
    await bank.sync_from(source)

    with pytest.raises(ConfigurationError):
        await bank.sync_from(open_source("empty.db"))
    with pytest.raises(ValueError, match="same namespace"):
        await bank.sync_from(open_bank())
    with pytest.raises(TypeError, match="MemoryBank"):
        await bank.sync_from("old.db")
    assert await texts(bank) == ["Keeps bees."]


async def test_what_the_target_learns_from_pending_turns_gives_way_to_the_sources(open_bank, open_source):
    target, source = open_bank(extractor=ScriptedExtractor(*homes("Graz"))), open_source(worker=False)
    await source.record("ines", "t1", [Turn("user", "I live in Graz")])
    await target.sync_from(source)
    assert await target.flush()
    assert await texts(target) == ["Lives in Graz"]

    await open_source().sweep()
    await target.sync_from(source)

    assert await everything(target) == await everything(source)


async def test_a_pass_that_fails_is_resumed(bank, source, embedder):
    await say(source, "I live in Graz")
    await bank.users()
    embedder.error = OSError()
    with pytest.raises(MemoryProviderError, match="embedder is down"):
        await bank.sync_from(source)

    embedder.error = None
    await bank.sync_from(source)

    assert await everything(bank) == await everything(source)


async def test_the_switch_over_under_writes(open_bank, source):
    target = open_bank(worker=False)

    async def client(user):
        for number in range(12):
            await say(source, f"I live in {('Graz', 'Cork')[number % 2]}", user=user, thread=f"t{number}")
            if number % 5 == 3:
                await (source.erase(user) if user == "zoe" else source.forget_thread(user, f"t{number - 1}"))

    clients = asyncio.gather(*map(client, ("ines", "noor", "zoe")))
    while not clients.done():
        await target.sync_from(source)
    await clients
    assert await source.flush()
    await target.sync_from(source)

    assert await everything(target) == await everything(source)
    await say(
        switched := open_bank(extractor=ScriptedExtractor(*homes("Graz", "Cork"))), "I live in Graz", thread="new"
    )
    assert await texts(switched) == ["Lives in Graz"]
