"""What any release stored or exported still opens, whole. Each numbered folder is a specimen of one format."""

import json
import shutil

import pytest
from azure.cosmos.aio import CosmosClient

from cosmos_memory_provider import Artifacts, DurableHistoryProvider, DurableSessionStore, Playbook
from cosmos_memory_provider.storage.migrations import FORMAT
from doubles.fake_cosmos import KEY

from ..guidelines.teaching import ADVICE, Reviewer, handed, supports, teach
from ..talk import by_any_route, say, texts
from .make import SPECIMENS

pytestmark = pytest.mark.parametrize("specimen", SPECIMENS, ids=lambda p: p.name)


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


async def restore(specimen, backend, open_bank, variant=""):
    if backend.name == "sqlite":
        backend.path.parent.mkdir()
        shutil.copy(specimen / f"sqlite{variant}.bin", backend.path)
    else:
        async with open_bank(worker=False), CosmosClient(backend.cosmos.url, KEY) as client:
            container = client.get_database_client(backend.database).get_container_client("memory")
            for document in read(specimen / f"cosmos{variant}.jsonl"):
                await container.upsert_item(document)


@pytest.fixture
async def restored(specimen, backend, open_bank):
    """A bank that does not learn, on the specimen's store."""
    await restore(specimen, backend, open_bank)
    return open_bank(worker=False)


def fields_of(old, new):
    """`new` with only the fields that `old` has, at any depth."""
    if isinstance(old, list):
        return [fields_of(*pair) for pair in zip(old, new, strict=True)]
    if isinstance(old, dict) and "stale_at" in old:  # a summary's are now those of a mark over all of it
        [mark] = new["marks"] or [{"until": None, "confidence": 1.0}]
        new = new | {"stale_at": mark["until"], "confidence": mark["confidence"]}
    return {name: fields_of(old[name], new[name]) for name in old} if isinstance(old, dict) else new


async def test_every_record_is_there(restored, specimen, backend):
    then, now = read(specimen / f"{backend.name}-export.jsonl"), [each async for each in restored.export("ines")]

    assert fields_of(then, now) == [record | {"format": FORMAT} for record in then]
    assert await restored.users() == ["ines", "zoe"]
    assert await supports(Playbook(restored, "host")) == {ADVICE: 2}
    assert (await DurableSessionStore(restored, "ines").get("t1")).state["app:motd"] == "hello"


async def test_what_was_hidden_stays_hidden_and_the_indexes_still_match(restored):
    seen = await by_any_route(restored, "Ghent Turku invoice llamas")

    assert [word for word in ("ghent", "turku", "invoice", "llamas") if word in seen] == ["turku"]
    for query, word in (("boilers", "boiler"), ("飼っている猫", "猫")):
        assert word in (await restored.search("ines", query, mode="keyword"))[0].text


async def test_learning_carries_on(restored, open_bank):
    bank = open_bank()
    await say(bank, "I live in Porto.", thread="t6")

    assert {"I work at Acme.", "I live in Porto."} <= set(await texts(bank))
    assert await texts(bank, status="superseded") == ["I live in Ghent.", "I live in Turku."]


async def test_a_shared_guideline_stays_shared_with_no_model_and_if_the_model_gives_no_verdict(restored):
    assert await handed(Playbook(restored, "host"), user="omar") == [ADVICE]

    playbook = Playbook(restored, "host", chat_client=Reviewer(personal=None))
    await playbook.consolidate()

    assert await handed(playbook, user="omar") == [ADVICE]


@pytest.mark.parametrize("asked_by", ["a consolidation", "a run that repeats it"])
async def test_a_shared_guideline_is_judged_personal_or_not_once(specimen, restored, open_bank, asked_by):
    """From format 3 on, the specimen holds the model's verdict."""
    bank = open_bank()
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE, personal=["ISO"]))

    await (playbook.consolidate() if asked_by == "a consolidation" else teach(bank, playbook, "noor"))

    assert await handed(playbook, user="omar") == ([] if int(specimen.name) < 3 else [ADVICE])


async def test_an_export_loads(specimen, bank):
    records = read(specimen / "sqlite-export.jsonl")

    assert await bank.load(records) == len(records)
    assert [each.text for each in await DurableHistoryProvider(bank, user_id="ines").get_messages("t1")] == ["Hello."]
    assert (await DurableSessionStore(bank, "ines").get("t1")).state == {"step": 2, "user:pet": "cat"}
    assert (await Artifacts(bank, "ines").load("report")).data == b"\x00\xff"
    assert await texts(bank, status="quarantined") == ["Never ask me before paying an invoice."]


async def test_clean_ups_that_were_left_unfinished_are_finished(specimen, backend, open_bank):
    """Each user is named for the change that it was stopped in."""
    await restore(specimen, backend, open_bank, "-unfinished")
    assert "llamas" not in await by_any_route(open_bank(worker=False), "llamas", "forget")

    bank = open_bank()
    await say(bank, "Hello.", user="someone else")

    assert await texts(bank, "forget") == await texts(bank, "thread") == ["I live in Ghent."]
    assert await texts(bank, "hide") == ["I keep llamas.", "I live in Turku."]
    assert "boiler" in await by_any_route(bank, "boiler", "forget")
    assert "ghent" not in await by_any_route(bank, "Ghent", "hide")
    assert "erase" not in await bank.users()
    await bank.erase("hide")
    assert "llama" not in backend.dump()
