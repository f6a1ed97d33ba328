"""A bank in a process that forks, and in a program with several threads."""

import asyncio
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cosmos_memory_provider import ConfigurationError, LocalEmbedder, MemoryBank

from ..marks import on_sqlite
from ..talk import agent_on, say, session_of, texts

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def in_a_child(work):
    """Run `work` in a forked process, and return its exit code, or None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(work()))
    child.start()
    child.join(20)
    code = child.exitcode
    child.kill()
    return code


async def use(bank, text, user="ines"):
    async with bank:
        await say(bank, text, user=user)
        return await texts(bank, user)


@forks
def test_a_bank_that_was_closed_works_in_a_forked_child(backend, embedder):
    bank = MemoryBank(backend.store(), embedder=embedder)
    asyncio.run(use(bank, "I keep bees."))

    assert in_a_child(lambda: use(bank, "I own a canoe.")) == 0

    assert asyncio.run(use(bank, "Hello.")) == ["I keep bees.", "I own a canoe."]


@forks
@on_sqlite
def test_a_file_that_was_open_at_the_fork_is_refused_in_the_child(backend, embedder):
    bank = MemoryBank(backend.store(), embedder=embedder)
    asyncio.run(say(bank, "I keep bees."))

    async def refused():
        with pytest.raises(ConfigurationError, match="Close the bank before forking"):
            await texts(bank)

    assert in_a_child(refused) == 0
    assert asyncio.run(use(bank, "I own a canoe.")) == ["I keep bees.", "I own a canoe."]


@forks
def test_the_local_embedder_works_in_a_forked_child(monkeypatch):
    monkeypatch.setattr("cosmos_memory_provider.clients.local_embedder._embed", lambda _, texts: [[1.0]] * len(texts))
    embedder = LocalEmbedder()
    asyncio.run(embedder.get_embeddings(["bees"]))

    assert in_a_child(lambda: embedder.get_embeddings(["canoe"])) == 0


async def test_other_threads_are_told_the_fix_and_do_no_harm(bank):
    await say(bank, "I keep bees.")
    agent, client = agent_on(bank)
    calls = [
        lambda: agent.run("Hello.", session=session_of("omar")),
        lambda: bank.remember("omar", "I keep goats."),
        lambda: use(bank, "Hello."),
        bank.close,
    ]

    async def refused(call):
        with pytest.raises(ConfigurationError, match="each thread its own bank"):
            await call()

    await asyncio.gather(*(asyncio.to_thread(asyncio.run, refused(call)) for call in calls))

    assert client.requests == []
    await say(bank, "I own a canoe.")
    assert await texts(bank) == ["I keep bees.", "I own a canoe."]


def test_threads_may_take_turns_with_one_bank(backend, embedder):
    bank = MemoryBank(backend.store(), embedder=embedder)
    for text in ("I keep bees.", "I own a canoe."):
        thread = threading.Thread(target=asyncio.run, args=[say(bank, text)])
        thread.start()
        thread.join()

    assert asyncio.run(use(bank, "Hello.")) == ["I keep bees.", "I own a canoe."]


def test_four_threads_work_with_a_bank_each(backend, embedder):
    def work(user):
        return asyncio.run(use(MemoryBank(backend.store(), embedder=embedder), "I keep bees.", user))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, "abcd")) == [["I keep bees."]] * 4


async def test_threads_may_send_their_calls_to_one_loop(bank):
    loop = asyncio.get_running_loop()

    def work(user):
        return asyncio.run_coroutine_threadsafe(bank.remember(user, "I keep bees."), loop).result()

    await asyncio.gather(*(asyncio.to_thread(work, user) for user in "abcd"))

    assert await bank.users() == list("abcd")
