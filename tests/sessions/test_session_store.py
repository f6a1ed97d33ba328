import asyncio
import copy
import json
from datetime import UTC, datetime

import pytest
from agent_framework import Agent, AgentSession, Message
from hypothesis import given, settings
from hypothesis import strategies as st

import cosmos_memory_provider
from cosmos_memory_provider.sessions.message_text import to_json
from doubles.fakes import ScriptedClient

from ..marks import on_sqlite

pytestmark = pytest.mark.filterwarnings("ignore:.*SessionStore.*experimental")


def sessions(bank, user="ines", app_read_only=False):
    return cosmos_memory_provider.DurableSessionStore(bank, user, app_read_only=app_read_only)


async def put(store, session_id, state):
    session = await store.open(session_id)
    session.state.update(state)
    await store.set(session_id, session)
    return session


EVERY_SCOPE = {"step": 3, "user:tone": "dry", "app:motd": "hello", "temp:scratch": "fleeting"}


async def test_a_prefix_says_who_shares_a_key(bank, open_bank, backend):
    session = await put(sessions(bank), "s1", EVERY_SCOPE)
    assert session.state == EVERY_SCOPE and "fleeting" not in backend.dump()

    bank = open_bank()
    assert (await sessions(bank).get("s1")).state == {"step": 3, "user:tone": "dry", "app:motd": "hello"}
    assert (await sessions(bank).open("s2")).state == {"user:tone": "dry", "app:motd": "hello"}
    assert (await sessions(bank, "omar").open("s1")).state == {"app:motd": "hello"}
    assert (await sessions(open_bank(namespace="other")).open("s1")).state == {}
    assert await sessions(bank).get("s2") is await sessions(bank, "omar").get("s1") is None
    assert await bank.users() == ["ines"]


async def test_only_changed_keys_are_written(bank, open_bank):
    await put(sessions(bank), "s1", {"user:a": 0, "user:b": [0], "user:c": 0, "app:a": 0, "app:b": 0, "x": 0, "y": 0})
    here, there = sessions(bank), sessions(open_bank())
    one, two, twin = await here.open("s1"), copy.deepcopy(await there.open("s2")), await there.open("s1")
    one.state.update({"user:a": 1, "app:a": 1, "x": 1})
    del one.state["user:c"]
    two.state["user:b"].append(2)
    two.state["app:b"] = twin.state["y"] = 2
    await asyncio.gather(here.set("s1", one), there.set("s2", two), there.set("s1", twin))
    assert (await here.get("s1")).state == {"user:a": 1, "user:b": [0, 2], "app:a": 1, "app:b": 2, "x": 1, "y": 2}

    await put(there, "s2", {"user:a": 5})
    await here.set("s1", one)
    assert (await here.get("s1")).state["user:a"] == 5


async def test_a_session_made_elsewhere_replaces_its_own_keys_and_removes_no_shared_one(bank):
    await put(sessions(bank), "key", EVERY_SCOPE)
    session = AgentSession(session_id="another id", service_session_id="resp_1")
    session.state = {"other": 1, "user:name": "Ines"}
    await sessions(bank).set("key", session)
    found = await sessions(bank).get("key")
    assert (found.session_id, found.service_session_id) == ("another id", "resp_1")
    assert found.state == {"other": 1, "user:name": "Ines", "user:tone": "dry", "app:motd": "hello"}


async def test_a_session_can_be_stored_under_a_second_id_or_again_after_deletion(bank):
    store = sessions(bank)
    await put(store, "s2", {"old": 1, "step": 9})
    session = await put(store, "s1", {"step": 3, "user:tone": "dry"})
    await store.delete("s1")
    await store.delete("never stored")
    assert await store.get("s1") is None and (await store.open("s1")).state == {"user:tone": "dry"}
    for id in ("s1", "s2"):
        await store.set(id, session)
        assert (await store.get(id)).state == {"step": 3, "user:tone": "dry"}


async def test_app_keys_can_be_read_only(bank):
    await put(sessions(bank, "operator"), "s", {"app:price": 10, "app:plan": "free"})
    store = sessions(bank, app_read_only=True)
    opened = await store.open("s1")
    assert opened.state.pop("app:plan") == "free"
    for session in (opened, AgentSession()):
        session.state.update({"app:price": 0, "app:new": 1, "step": 1})
        await store.set("s1", session)
        assert (await store.get("s1")).state == {"app:price": 10, "app:plan": "free", "step": 1}


@pytest.mark.parametrize("change", [{"app:price": 0}, {"app:new": 1}, None], ids=["changed", "added", "removed"])
async def test_by_default_a_change_to_an_app_key_raises_and_stores_nothing(bank, change):
    await put(sessions(bank, "operator"), "s", {"app:price": 10})
    store = cosmos_memory_provider.DurableSessionStore(bank, "ines")
    session = await put(store, "s1", {"step": 1})
    await store.set("copy", AgentSession.from_dict(session.to_dict()))  # it holds the key, unchanged

    session.state = {"step": 2} | ({"app:price": 10} | change if change else {})
    for changed in (session, AgentSession.from_dict(session.to_dict())) if change else (session,):
        with pytest.raises(ValueError, match="app_read_only=False"):
            await store.set("s1", changed)

    assert (await store.get("s1")).state == {"app:price": 10, "step": 1}


async def test_values_come_back_as_given(bank):
    state = {"big": 2**70 + 1, "float": 1.0, "none": None, "a/b?#": {"日本": ["\ud800\0"]}, "pw": "password: hunter2!x"}
    state |= {f"user:{n}": n for n in range(120)}
    session = await put(sessions(bank), "s1", state)
    found = (await sessions(bank).get("s1")).state
    assert found == state and isinstance(found["float"], float)
    session.state.clear()
    await sessions(bank).set("s1", session)
    assert (await sessions(bank).get("s1")).state == {}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from('\\"\udc00')))
def test_any_text_survives_as_storable_json(text):
    assert json.loads(to_json(text).encode()) == json.loads(json.dumps(text))


@on_sqlite
@pytest.mark.parametrize(
    "value", [{1}, b"x", object(), [datetime.now(UTC)], float("nan"), {"a": {1: 2}}, "x" * 1_500_000], ids=type
)
async def test_a_value_that_cannot_be_stored_is_refused_by_name(bank, value):
    with pytest.raises((TypeError, ValueError), match="user:odd"):
        await put(sessions(bank), "s1", {"user:fine": 1, "user:odd": value})
    assert (await sessions(bank).open("s1")).state == {}
    await put(sessions(bank), "s1", {"temp:odd": value})


async def test_the_frameworks_own_history_resumes(bank, open_bank):
    session = await sessions(bank).open("s1")
    await Agent(ScriptedClient("Hello.")).run("Hi.", session=session)
    await sessions(bank).set("s1", session)
    client = ScriptedClient()
    await Agent(client).run("Again.", session=await sessions(open_bank()).get("s1"))
    assert [message.text for message in client.requests[0]] == ["Hi.", "Hello.", "Again."]


async def test_a_session_read_before_an_erase_brings_nothing_back(bank, open_bank, backend):
    store = sessions(bank)
    session = await put(store, "s1", {"note": "walrus", "user:pet": "walrus", "app:motd": "hello"})
    await open_bank().erase("ines")
    session.state["user:pet"] += "es"
    for _ in range(2):
        await store.set("s1", session)
    assert "walrus" not in backend.dump() and await bank.users() == []
    assert (
        (await put(store, "s1", {"new": 1})).state == (await store.get("s1")).state == {"app:motd": "hello", "new": 1}
    )


@pytest.mark.parametrize("stored_before", [True, False])
async def test_forgetting_a_thread_takes_its_session_and_no_other(bank, backend, stored_before):
    store = sessions(bank)
    await put(store, "s0", {"user:tone": "dry"})
    doomed, spared = await store.open("s1"), await store.open("s2")
    doomed.state["note"], spared.state["note"] = "walrus", "otter"
    if stored_before:
        await store.set("s1", doomed)
    await bank.forget_thread("ines", "s1")
    await bank.forget("ines", (await bank.remember("ines", "I live in Graz.")).id)
    await store.set("s1", doomed)
    await store.set("s2", spared)
    assert await store.get("s1") is None and "walrus" not in backend.dump()
    assert (await store.get("s2")).state == {"note": "otter", "user:tone": "dry"}


@pytest.mark.parametrize(
    "value",
    [{"type": "message", "text": "hi"}, [{"last": {"type": "message", "role": "user"}}], {"type": "~message"}],
)
async def test_json_that_looks_like_a_type_of_the_framework_comes_back_as_given(bank, value):
    await put(sessions(bank), "s1", {"app:event": value, "real": [Message("user", ["Hi."])]})

    assert (await sessions(bank, "noor").open("s2")).state == {"app:event": value}
    assert (await sessions(bank).get("s1")).state["real"][0].text == "Hi."
