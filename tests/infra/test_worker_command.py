"""`cosmos-memory worker`, beside apps that leave the learning to it."""

import argparse
import asyncio
import signal
import sys
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest

from cosmos_memory_provider import ConfigurationError, Filter, Policy, Proposal, StandaloneWorker, Turn
from cosmos_memory_provider.cli.commands.worker import add_to
from cosmos_memory_provider.cli.opening import Services
from cosmos_memory_provider.engine import standalone
from doubles.fake_cosmos import KEY
from doubles.fake_openai import FakeOpenAI
from doubles.fakes import Clock, ScriptedExtractor, WordEmbedder

from ..marks import on_cosmos, on_sqlite
from ..talk import texts

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send a process SIGTERM")


@pytest.fixture
def clock():
    return Clock(datetime.now(UTC))


@pytest.fixture
def embedder():
    return WordEmbedder(model="embedding")


@pytest.fixture
def models():
    with FakeOpenAI() as double:
        double.dimensions = 64
        yield double


@pytest.fixture
def arguments(backend, models, monkeypatch):
    settings = {"FOUNDRY_ENDPOINT": models.url, "FOUNDRY_API_KEY": "key", "EMBEDDING_MODEL": "embedding"}
    settings |= {"CHAT_MODEL": "chat", "COSMOS_KEY": KEY, "COSMOS_DATABASE": getattr(backend, "database", "")}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    store = backend.cosmos.url if backend.name == "cosmos" else str(backend.path)
    return ["worker", "--store", store, "--embedder", "azure"]


@pytest.fixture
def once(arguments, capsys, caplog):
    """Runs `--once` on this event loop. Returns its status, and all that it printed or logged."""
    parser = argparse.ArgumentParser()
    add_to(parser.add_subparsers())

    async def once(*options):
        args = parser.parse_args([*arguments, "--once", *options])
        async with Services(args) as services:
            status = await args.run(args, services)
        return status, "".join(capsys.readouterr()) + caplog.text

    return once


@pytest.fixture
async def start(arguments, tmp_path):
    """Starts the command in a process of its own."""
    command = [sys.executable, "-m", "cosmos_memory_provider", *arguments]
    started = []

    async def start(*options):
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        started.append(await asyncio.create_subprocess_exec(*command, *options, cwd=tmp_path, **pipes))
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def ended(process):
    output, _ = await asyncio.wait_for(process.communicate(), 120)
    return process.returncode, output.decode()


async def printed(process, words):
    async with asyncio.timeout(120):
        async for line in process.stdout:
            if words in line.decode():
                return
    pytest.fail(f"The worker ended without printing {words!r}.")


async def test_once_serves_every_user_of_every_namespace(open_bank, once, monkeypatch):
    monkeypatch.setattr(standalone, "GROUP_SIZE", 2)
    shop, clinic = open_bank(worker=False, namespace="shop"), open_bank(worker=False, namespace="clinic")
    users = [f"user{number}" for number in range(9)]
    for user in users:
        await shop.record(user, "t1", [Turn("user", "I keep bees.")])
    await clinic.record(users[0], "t1", [Turn("user", "I row on Sundays.")])

    status, output = await once()

    assert (status, "finished: 10, left: 0" in output) == (0, True), output
    assert [await texts(shop, user) for user in users] == [["I keep bees."]] * len(users)
    assert await texts(clinic, users[0]) == ["I row on Sundays."]


async def test_each_tenants_tags_and_keys_reach_the_worker(open_bank, once, models):
    policy = Policy(tags={"health": "illness, medicine"}, keys={"condition": "their main illness"})
    clinic, shop = open_bank(worker=False, policy=policy).in_namespace("clinic"), open_bank(worker=False)
    for bank in (clinic, shop):
        await bank.record("ines", "t1", [Turn("user", "i've got asthma btw")], tags=["phone"])
    labels = {"tags": ["health"], "key": "condition"}
    models.extraction = {"memories": [{"quote": "i've got asthma", "text": "Has asthma.", **labels}]}

    assert (await once())[0] == 0

    assert set((await clinic.profile("ines"))["condition"].tags) == {"health", "phone"}
    assert await clinic.memories("ines", where=Filter(exclude_tags=["health"])) == []
    assert [(memory.tags, memory.key) for memory in await shop.memories("ines")] == [(("phone",), None)]


@on_sqlite
async def test_once_keeps_to_a_named_namespace_and_fails_if_work_is_left(open_bank, once, models):
    for namespace in ("shop", "clinic"):
        await open_bank(worker=False, namespace=namespace).record("ines", "t1", [Turn("user", "I keep bees.")])
    models.fail(429, times=None, on="chat")

    status, output = await once("--namespace", "shop")

    assert (status, "finished: 0, left: 1" in output, "bees" in output) == (1, True, False), output


@on_sqlite
async def test_expired_text_leaves_the_file_though_nothing_is_pending(open_bank, once, backend, clock):
    clock.advance(days=-2)
    bank = open_bank(worker=False, policy=Policy(episodic_ttl=timedelta(days=1)))
    await bank.remember("ines", "Saw the axolotls.", kind="episodic")
    await bank.close()
    assert "axolotls" in backend.dump()

    assert (await once())[0] == 0
    assert "axolotls" not in backend.dump()


@posix
@on_cosmos
async def test_it_carries_on_through_an_outage_until_it_is_told_to_stop(open_bank, start, cosmos):
    app = open_bank(worker=False)
    await app.record("ines", "t1", [Turn("user", "I keep bees.")])
    cosmos.fail(403, times=None)
    worker = await start("--interval", "1")
    await printed(worker, "is tried again")
    cosmos.heal()
    await printed(worker, "finished: 1")
    await app.record("ines", "t1", [Turn("user", "I row on Sundays.")])
    await printed(worker, "finished: 1")

    worker.send_signal(signal.SIGINT)

    assert await ended(worker) == (0, "Stopped.\n")
    assert sorted(await texts(app)) == ["I keep bees.", "I row on Sundays."]


@posix
@on_cosmos
async def test_sigterm_in_a_model_call_leaves_the_turn_free_for_the_next_learner(open_bank, start, models):
    await open_bank(worker=False).record("ines", "t1", [Turn("user", "I keep bees.")])
    models.fail("hang", times=None, on="chat")
    worker = await start()
    async with asyncio.timeout(120):
        while not any(request.kind == "chat" for request in models.requests):  # noqa: ASYNC110  # another thread's
            await asyncio.sleep(0.05)

    worker.terminate()

    assert await ended(worker) == (0, "Looking for work every 30 s.\nStopped.\n")
    successor = open_bank()  # its clock stands still, so a lease that was not given up would hold it for ever
    assert await successor.flush(10)
    assert await texts(successor) == ["I keep bees."]


@on_sqlite
async def test_a_mistyped_store_is_an_error_and_is_not_created(once, backend):
    with pytest.raises(ConfigurationError):
        await once()

    assert not backend.path.exists()


async def test_the_separate_worker_takes_the_apps_extractor(backend, open_bank, embedder):
    app, extractor = open_bank(worker=False), ScriptedExtractor(Proposal("Hält Bienen", quote="halte Bienen"))
    await app.record("ines", "t", [Turn("user", "Ich halte Bienen.")])

    async with aclosing(StandaloneWorker(backend.store(), embedder, None, extractor=extractor)) as worker:
        await worker.sweep()

    assert await texts(app) == ["Hält Bienen"]
