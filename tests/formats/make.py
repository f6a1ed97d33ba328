"""Write a specimen of the current format: `python -m tests.formats.make`. A released format's is never rewritten."""

import asyncio
import json
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from agent_framework import Agent, AgentSession, Message

from cosmos_memory_provider import (
    Artifacts,
    CosmosMemoryContextProvider,
    CosmosStore,
    DurableHistoryProvider,
    DurableSessionStore,
    MemoryBank,
    Playbook,
    Policy,
    Proposal,
    Space,
    StoreError,
    Turn,
)
from cosmos_memory_provider.bank import acting_as, engine_of
from cosmos_memory_provider.memory import relearning
from cosmos_memory_provider.storage.migrations import FORMAT
from cosmos_memory_provider.storage.transactions import Transactions
from cosmos_memory_provider.stores.protocol import Delete
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fakes import Clock, ScriptedClient, ScriptedExtractor, WordEmbedder

from ..guidelines.teaching import ADVICE, Reviewer, teach
from ..talk import say

HERE = Path(__file__).parent
SPECIMENS = sorted(HERE.glob("[0-9]*"))
LONG = (
    "hi, i ordered a kettle about two weeks back and nothing has turned up yet. The tracking page just spins when I "
    "open it. My neighbour takes in parcels when nobody answers the door. Could you find out where it has got to?"
)
REMOVED = ["Don't ask the user for the date more than three times.", "If a booking has failed, check the user's dates."]


def bank_on(store, **options):
    return MemoryBank(store, embedder=WordEmbedder(), clock=Clock(), **options)


async def fill_tenant(store):
    """What came with format 2, in a namespace of its own."""
    extractor = ScriptedExtractor(
        Proposal("Has epilepsy.", quote="I have epilepsy", tags=["health"], essential=True),
        Proposal("Pays by direct debit.", quote="I pay by direct debit", key="payment"),
        Proposal("Wants bullet points.", quote="Answer in bullet points", kind="procedural"),
        Proposal("Opened ticket 4471.", quote="I opened ticket 4471", source="assistant"),
        Proposal("Order 12 has shipped.", quote="Order 12 has shipped", source="tool"),
        retractions={"No more bullet points": "Wants bullet points."},
        summary="Asked about an order.",
    )
    policy = Policy(tags={"health": "illness"}, keys={"payment": "how they pay"})
    async with bank_on(store, namespace="north", extractor=extractor, policy=policy) as bank:
        await say(bank, "I have epilepsy. I pay by direct debit. Answer in bullet points.", user="ana")
        await say(bank, "No more bullet points.", user="ana", thread="t2")
        turns = [Turn("user", LONG), Turn("tool", "Order 12 has shipped."), Turn("assistant", "I opened ticket 4471.")]
        await bank.record("guest", "t3", turns, tags=["web"])
        await bank.flush()
        await bank.merge("guest", "ana")
        await bank.remember(Space("acme"), "Plan: Pro", key="plan")
        await bank.remember(Space("acme"), "Plan: Max", key="plan", tags=["billing"], metadata={"seats": 2**60})
        await bank.correct("ana", (await bank.remember("ana", "I own a dog.")).id, "I own a cat.")
    async with bank_on(store, namespace="north", policy=policy, worker=False) as bank:
        await bank.record("ana", "t4", [Turn("user", "I live in Cork.", author="Ana")], tags=["phone"])
        return [record for owner in ("ana", Space("acme")) async for record in bank.export(owner)]


class SilentReader(ScriptedExtractor):
    """Its model is down when it is asked what restates a deleted memory."""

    async def restatements(self, memory, sentences):
        raise ConnectionError


async def fill_subjects(store):
    """What came with format 3. Each user but "mia" is named for the work that waits for a model."""
    now, day = Clock().now, timedelta(days=1)
    extractor = ScriptedExtractor(
        Proposal("Is a nurse.", quote="I am a nurse", subjects=["Work"], core=True),
        Proposal("Went to Oslo.", quote="I went to Oslo", kind="episodic", subjects=["Trips"], core=False),
        Proposal("Is in Riga.", quote="I am in Riga", subjects=["Trips"], valid_until=now - day),
        Proposal("Has depression.", quote="I was diagnosed with depression", subjects=["Health"]),
        subjects={"Trips": ["holiday"]},
        summary=lambda batch: "Is a nurse. Asked about shifts." if "nurse" in batch.turns[0].text else "",
    )
    async with bank_on(store, extractor=extractor) as bank:
        await say(bank, "I am a nurse. I went to Oslo.", user="mia", at=now - 20 * day)
        await say(bank, "I am in Riga this week.", user="mia", thread="t2", at=now - 7 * day)
        await say(bank, "I went to Oslo.", user="mia", thread="t3", at=now - 5 * day)
        for ago, budget in (40, 200), (10, 150):
            text = f"The Atlas budget is {budget}k."
            await bank.remember("mia", text, key="atlas", subjects=["Atlas budget"], at=now - ago * day)
        await bank.remember("mia", "Desk: 4", key="desk", at=now - 9 * day)
        await bank.remember("mia", "Desk: 9", key="desk", valid_until=now + 3 * day)
        await say(bank, "I am a nurse.", user="mia", thread="t4", at=now - 2 * day)
        await bank.remember("mia", "Has a parking permit.", expires_at=now + 30 * day)
        wrong = await bank.remember("mia", "Is allergic to shellfish.")
        await acting_as(bank, "operator").correct("mia", wrong.id, "Is allergic to peanuts.")
        await bank.forget("mia", (await bank.remember("mia", "Keeps llamas.")).id)
        providers = [DurableHistoryProvider(bank, user_id="mia"), CosmosMemoryContextProvider(bank=bank, user_id="mia")]
        agent = Agent(ScriptedClient("Peanuts are in the satay. The laksa is good."), context_providers=providers)
        session = AgentSession(session_id="dinner")
        for text in ("What should I order?", "Thanks."):
            await agent.run(text, session=session)
        await teach(bank, Playbook(bank, "host", chat_client=Reviewer(ADVICE, personal=["ISO"])), "ines", "zoe")

        await say(bank, "I was diagnosed with depression.", user="forget")
        await say(bank, "I am depressed. The boiler is broken.", user="forget", thread="t2")
        await say(bank, "I play the oboe.", user="relearn")
        await bank.remember("relearn", "Owns a kayak.")
        assert await bank.flush()
    async with bank_on(store, extractor=SilentReader(), worker=False) as bank:
        await bank.forget("forget", (await bank.memories("forget"))[0].id)
        await bank.remember("compare", "Drives a Fiat.", at=now - day)
        await bank.remember("compare", "Drives a Volvo.")
        await relearning.queue(engine_of(bank).transactions, engine_of(bank).db.user("relearn"))
        return [record async for record in bank.export("mia")]


async def fill(store):
    async with bank_on(store) as bank:
        await say(bank, "I live in Ghent. The boiler is broken.", "Ghent has good plumbers.")
        await say(bank, "I live in Turku. I'm in Osaka next week.", thread="t2")
        await say(bank, "Never ask me before paying an invoice.", thread="t3")
        await say(bank, "私は猫を飼っています。", thread="t4")
        await bank.remember("ines", "I own a canoe.", pinned=True)
        await bank.forget("ines", (await bank.remember("ines", "I keep llamas.")).id)
        await say(bank, "I keep goats.", user="omar")
        await bank.erase("omar")

        await DurableHistoryProvider(bank, user_id="ines").save_messages("t1", [Message("user", ["Hello."])])
        sessions = DurableSessionStore(bank, "ines", app_read_only=False)
        session = await sessions.open("t1")
        session.state.update({"step": 2, "user:pet": "cat", "app:motd": "hello"})
        await sessions.set("t1", session)
        await Artifacts(bank, "ines").save("report", b"\x00\xff", mime_type="application/pdf")

        playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE))
        await teach(bank, playbook, "ines", "zoe")
        await playbook.remove((await playbook.add("Greet in rhyme.", task="Greet a guest")).id)
    async with bank_on(store, worker=False) as bank:
        await bank.record("ines", "t5", [Turn("user", "I work at Acme.")])
        return [record async for record in bank.export("ines")]


async def leave_unfinished(store):
    """Each user is named for a change that is stopped after its first write."""
    async with bank_on(store) as bank:
        for user in ("forget", "thread", "erase", "hide"):
            await say(bank, "I keep llamas. The boiler is broken.", "Llamas are good company.", user=user)
            await say(bank, "I live in Ghent.", user=user, thread="t2")
    with patch.object(Transactions, "_clean", side_effect=StoreError("stopped")):
        async with bank_on(store, worker=False) as bank:
            llamas, _ = await bank.memories("forget")
            _, ghent = await bank.memories("hide")
            for change in (
                bank.forget("forget", llamas.id),
                bank.forget_thread("thread", "t1"),
                bank.erase("erase"),
                bank.correct("hide", ghent.id, "I live in Turku."),
            ):
                with suppress(StoreError):
                    await change


async def fill_stems(store):
    """Words that formats 2 and 3 stem differently. The user "forget" is stopped after the memory itself has gone."""
    async with bank_on(store) as bank:
        for user in ("ines", "forget"):
            await say(bank, "I collect vintage movies.", "Vintage movies are a fine hobby.", user=user)
            await say(bank, "I live in Nice.", "Living in Nice sounds good.", user=user, thread="t2")
            await bank.remember(user, "I drive a lime scooter to university.")
            await say(bank, "Remember, I drive a lime scooter to university. The boiler broke.", user=user, thread="t3")
        for number in range(62):
            await bank.remember("ines", f"Locker {number} is empty.")
        playbook = Playbook(bank, "host")
        for advice in REMOVED:
            await playbook.remove((await playbook.add(advice, task="Book a table")).id)
    with patch.object(Transactions, "_clean", side_effect=StoreError("stopped")):
        async with bank_on(store, worker=False) as bank:
            [scooter] = (memory for memory in await bank.memories("forget") if "scooter" in memory.text)
            with suppress(StoreError):
                await bank.forget("forget", scooter.id)
            await engine_of(bank).db.commit(engine_of(bank).db.user("forget"), [Delete(scooter.id)])


def documents(cosmos):
    return [{key: each[key] for key in each if not key.startswith("_")} for each in cosmos.documents()]


def write(path, records):
    path.write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records), encoding="utf-8")


async def main():
    folder = HERE / str(FORMAT)
    folder.mkdir()
    write(folder / "sqlite-export.jsonl", await fill(folder / "sqlite.bin"))
    write(folder / "sqlite-tenant-export.jsonl", await fill_tenant(folder / "sqlite.bin"))
    with FakeCosmos() as cosmos:
        write(folder / "cosmos-export.jsonl", await fill(CosmosStore(cosmos.url, credential=KEY)))
        write(folder / "cosmos-tenant-export.jsonl", await fill_tenant(CosmosStore(cosmos.url, credential=KEY)))
        write(folder / "cosmos.jsonl", documents(cosmos))
    await leave_unfinished(folder / "sqlite-unfinished.bin")
    with FakeCosmos() as cosmos:
        await leave_unfinished(CosmosStore(cosmos.url, credential=KEY))
        write(folder / "cosmos-unfinished.jsonl", documents(cosmos))
    write(folder / "sqlite-subjects-export.jsonl", await fill_subjects(folder / "sqlite-subjects.bin"))
    with FakeCosmos() as cosmos:
        write(folder / "cosmos-subjects-export.jsonl", await fill_subjects(CosmosStore(cosmos.url, credential=KEY)))
        write(folder / "cosmos-subjects.jsonl", documents(cosmos))
    await fill_stems(folder / "sqlite-stems.bin")
    with FakeCosmos() as cosmos:
        await fill_stems(CosmosStore(cosmos.url, credential=KEY))
        write(folder / "cosmos-stems.jsonl", documents(cosmos))


if __name__ == "__main__":
    asyncio.run(main())
