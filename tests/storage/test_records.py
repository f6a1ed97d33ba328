"""What a type of record must declare, and what the head knows of deletions."""

import pytest

from cosmos_memory_provider import DurableSessionStore
from cosmos_memory_provider.storage import head
from cosmos_memory_provider.storage.records import RECORD_TYPES, Record, ThreadScoped
from cosmos_memory_provider.stores.protocol import Delete, Partition, Where

from ..talk import say


@pytest.mark.parametrize(
    ("base", "declared", "fix"),
    [
        (Record, {}, "origin"),
        (RECORD_TYPES["state"], {}, "origin"),
        (ThreadScoped, {"origin": "words"}, "after"),
        (Record, {"origin": "thread"}, "ThreadScoped"),
        (Record, {"origin": "none", "searched": True}, "search_text and visible_text"),
        (Record, {"origin": "none", "type": "turn"}, "taken"),
    ],
)
def test_a_type_that_could_outlive_a_deletion_cannot_be_defined(base, declared, fix):
    with pytest.raises(TypeError, match=fix):
        type("Daydream", (base,), {"__module__": __name__, "type": "daydream"} | declared)
    assert "daydream" not in RECORD_TYPES


async def test_a_word_finds_its_other_forms_and_no_other_word(bank):
    for text in ("I collect movies.", "We agreed on Friday.", "I own a car."):
        await bank.remember("ines", text)

    found = [
        [hit.text for hit in await bank.search("ines", word, mode="keyword")] for word in ("movie", "agree", "care")
    ]
    assert found == [["I collect movies."], ["We agreed on Friday."], []]


async def remove_audit_log(backend):
    store, partition = backend.store(), Partition.of("user", "default", "ines")
    await store.open(None)
    events = await store.scan(partition, Where(["audit"]), limit=90)
    await store.commit(partition, [Delete(event.id) for event in events], now=0)
    await store.close()


@pytest.mark.parametrize(
    ("forgotten", "saved"), [(["t2"], True), (["t2", "t3"], True), (["t1", "t2"], False), (["t2", "t3", "t4"], False)]
)
async def test_the_head_alone_decides_a_late_write_and_assumes_the_worst_past_its_list(
    bank, backend, monkeypatch, forgotten, saved
):
    monkeypatch.setattr(head, "MOST_DELETIONS", 2)
    await say(bank, "Hello.")
    await bank.forget_thread("ines", "t1")
    sessions = DurableSessionStore(bank, "ines")
    session = await sessions.open("t1")
    await sessions.set("t1", session)
    for thread in forgotten:
        await bank.forget_thread("ines", thread)
    await remove_audit_log(backend)

    session.state["step"] = 2
    await sessions.set("t1", session)

    assert ('"step"' in backend.dump()) == saved


async def test_erase_takes_the_list_of_deletions(bank, backend):
    memory = await bank.remember("ines", "I keep llamas.")
    await bank.forget("ines", memory.id)
    assert memory.id in backend.head()

    await bank.erase("ines")
    assert memory.id not in backend.dump()
