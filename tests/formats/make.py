"""Write a specimen of the current format: `python -m tests.formats.make`. A released format's is never rewritten."""

import asyncio
import json
from pathlib import Path

from agent_framework import Message

from cosmos_memory_provider import (
    Artifacts,
    CosmosStore,
    DurableHistoryProvider,
    DurableSessionStore,
    MemoryBank,
    Playbook,
    Turn,
)
from cosmos_memory_provider.storage.records import FORMAT

from ..fake_cosmos import KEY, FakeCosmos
from ..fakes import Clock, WordEmbedder
from ..guidelines.teaching import ADVICE, Reviewer, teach
from ..talk import say

HERE = Path(__file__).parent


def bank_on(store, **options):
    return MemoryBank(store, embedder=WordEmbedder(), clock=Clock(), **options)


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
        sessions = DurableSessionStore(bank, "ines")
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


def write(path, records):
    path.write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records), encoding="utf-8")


async def main():
    folder = HERE / str(FORMAT)
    folder.mkdir()
    write(folder / "sqlite-export.jsonl", await fill(folder / "sqlite.bin"))
    with FakeCosmos() as cosmos:
        write(folder / "cosmos-export.jsonl", await fill(CosmosStore(cosmos.url, credential=KEY)))
        documents = [{key: each[key] for key in each if not key.startswith("_")} for each in cosmos.documents()]
        write(folder / "cosmos.jsonl", documents)


if __name__ == "__main__":
    asyncio.run(main())
