"""Slow sign-ins, slow masking and other people's clocks."""

import asyncio
import socket
import threading
import time
from types import SimpleNamespace

import pytest
from agent_framework import Agent, tool

from cosmos_memory_provider import (
    ArtifactProvider,
    CosmosMemoryContextProvider,
    CosmosStore,
    DurableHistoryProvider,
    GuidelineProvider,
    MemoryBank,
    Playbook,
    Policy,
    StoreError,
)
from doubles.fake_cosmos import KEY
from doubles.fakes import ScriptedClient, call

from ..marks import on_sqlite
from ..talk import handed, say, session_of


@on_sqlite
async def test_entering_waits_for_a_slow_store_and_tries_the_embedder_meanwhile(bank, open_bank, backend, embedder):
    await bank.remember("ines", "I keep bees.")
    store = backend.store()
    connect = store.open
    embedder.seen.clear()

    async def slowly(dimensions):
        await asyncio.sleep(1)
        assert embedder.seen
        return await connect(dimensions)

    store.open = slowly
    async with open_bank(store, policy=Policy(timeout=0.7, on_outage="raise")) as entered:
        assert "bees" in await handed(entered, "hi")


async def test_a_refused_connection_is_not_waited_for(embedder):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        store = CosmosStore(f"http://127.0.0.1:{unheard.getsockname()[1]}", credential=KEY)
        embedder.delay = 60
        with pytest.raises(StoreError, match="failed"):
            async with asyncio.timeout(20), MemoryBank(store, embedder=embedder, policy=Policy(on_outage="raise")):
                pass


@on_sqlite
@pytest.mark.parametrize("then", ["goes on", "is erased"])
async def test_a_message_that_is_slow_to_mask_holds_up_no_run_and_keeps_its_place(open_bank, then):
    may_finish = threading.Event()

    def mask(text):
        assert "paste" not in text or may_finish.wait(20)
        return text

    bank = open_bank(policy=Policy(mask=mask, timeout=0.5))
    history, client = DurableHistoryProvider(bank, user_id="ines"), ScriptedClient("A", "B")
    agent, session = Agent(client, context_providers=[history]), session_of("ines", "s1")

    await agent.run("a long paste", session=session)
    if then == "is erased":
        await bank.erase("ines")
    await agent.run("b", session=session)
    may_finish.set()
    await bank.flush()

    earlier = ["a long paste", "A"] if then == "goes on" else []
    assert [message.text for message in client.requests[-1]] == [*earlier, "b"]
    assert [message.text for message in await history.get_messages("s1")] == [*earlier, "b", "B"]


@on_sqlite
@pytest.mark.parametrize("before", [29_500, 31_000, 31_990])
async def test_a_secret_is_masked_wherever_it_falls_in_a_long_message(bank, backend, before):
    lines = ["MIIEowIBAAKCAQEAzebra7Qx9vLk2Jw8RtYp4Hn6Bs3Dm5Fg1Zc0XaVeUiOoPqWr"] * 40
    key = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----"])
    filler = ("All is well here.\n" * 2000)[:before]
    history = DurableHistoryProvider(bank, user_id="ines")
    agent = Agent(ScriptedClient(), context_providers=[history])

    await agent.run(f"{filler}\n{key}\n{filler}", session=session_of("ines", "s1"))

    await bank.flush()
    assert (await history.get_messages("s1"))[0].text == f"{filler}\n[secret]\n{filler}"


PROVIDERS = {
    "turn": lambda bank: CosmosMemoryContextProvider(bank=bank),
    "history": DurableHistoryProvider,
    "trajectory": lambda bank: GuidelineProvider(Playbook(bank, "post"), dose="none"),
    "dosed trajectory": lambda bank: GuidelineProvider(Playbook(bank, "post")),
    "artifact": ArtifactProvider,
}


@pytest.mark.parametrize("stores", PROVIDERS)
async def test_counters_decide_what_an_erasure_takes_and_not_clocks(bank, open_bank, monkeypatch, stores):
    await say(bank, "Hello.")
    eraser = open_bank()

    async def erase(seconds_ahead):
        with monkeypatch.context() as patch:
            patch.setattr(
                "cosmos_memory_provider.memory.forgetting.time",
                SimpleNamespace(time=lambda: time.time() + seconds_ahead),
            )
            await eraser.erase("ines")

    @tool
    async def work(erasing: bool) -> str:
        if erasing:
            await erase(-30)
        return "Done."

    async def kept_after(*, erasing):
        saving = [call("artifact_save", name="label", text="Quince Row")] if stores == "artifact" else []
        client = ScriptedClient(call("work", erasing=erasing), *saving)
        agent = Agent(client, tools=[work], context_providers=[PROVIDERS[stores](bank)])
        await agent.run("Send it to Quince Row.", session=session_of("ines"))
        await bank.flush()
        return {item["type"] async for item in bank.export("ines")} - {"event"}

    assert not await kept_after(erasing=True)
    await erase(120)
    assert stores.split()[-1] in await kept_after(erasing=False)
