"""Promise 1: every read and write names one user in one namespace."""

import asyncio
from contextvars import ContextVar

import pytest
from agent_framework import AgentSession

from cosmos_memory_provider import MissingUserError, Turn

from ..talk import agent_on, by_any_route, handed, say, session_of, texts

PETS = {"kai": "ferret", "kai.berg": "gecko", "Kai": "parrot", "kai#1": "rabbit", "kai/1": "tortoise", "kai_1": "goat"}
PETS |= {"kai ": "hamster", "ｋａｉ": "canary", "' OR 1=1 --": "donkey", "k" * 256: "alpaca"}


async def test_lookalike_ids_under_one_session_id_stay_apart(bank):
    agent, _ = agent_on(bank)
    for user, pet in PETS.items():
        await agent.run(f"My pet is a {pet}.", session=session_of(user, "shared"))
    assert await bank.flush()
    assert await bank.users() == sorted(PETS)

    await bank.erase("kai")

    for user, pet in PETS.items():
        seen = await by_any_route(bank, "What is my pet?", user)
        assert [name for name in PETS.values() if name in seen] == ([] if user == "kai" else [pet])


async def test_one_provider_serves_interleaved_users(bank):
    current = ContextVar("user", default=None)

    async def slowly(messages):
        await asyncio.sleep(0.01)
        return "OK."

    agent, client = agent_on(bank, *[slowly] * 40, user_id=lambda session: current.get())

    async def visit(number):
        current.set(f"user{number}")
        await agent.run(f"My locker is number {7000 + number}.")
        await agent.run(f"Which is my locker, as user {7000 + number}?")

    await asyncio.gather(*map(visit, range(20)))
    with pytest.raises(MissingUserError):
        await agent.run("My locker is number 1.")

    assert await bank.flush()
    assert len(client.requests) == 40
    for request in client.requests:
        assert len({word[:4] for message in request for word in message.text.split() if word.startswith("70")}) == 1
    assert [await texts(bank, f"user{n}") for n in range(20)] == [
        [f"My locker is number {7000 + n}."] for n in range(20)
    ]
    assert len(await bank.users()) == 20


@pytest.mark.parametrize(
    ("user_id", "state"),
    [
        (None, {}),
        (None, {"user_id": "ana"}),
        (None, {"cosmos_memory": {"user_id": ""}}),
        (None, {"cosmos_memory": {"user_id": 7}}),
        (None, {"cosmos_memory": {"user_id": "x" * 257}}),
        (None, {"cosmos_memory": {"user_id": "ana"}, "mine": {"user_id": "ben"}}),
        ("ana", {"mine": {"user_id": "ben"}}),
        (lambda session: None, {"cosmos_memory": {"user_id": "ben"}}),
    ],
)
async def test_a_run_without_one_clear_user_fails_before_the_model(bank, user_id, state):
    agent, client = agent_on(bank, source_id="mine", user_id=user_id)
    session = AgentSession()
    session.state.update(state)

    with pytest.raises(MissingUserError):
        await agent.run("I keep bees.", session=session)

    assert client.requests == []


async def test_guests_may_run_without_memory(bank):
    async def nobody(session):
        return None

    agent, client = agent_on(bank, user_id=nobody, on_missing_user="skip", tools=True)

    assert (await agent.run("I keep bees.")).text == "OK."
    assert await bank.flush()
    assert await bank.users() == []
    assert not client.options[0].get("tools")


async def test_namespaces_share_nothing(open_bank):
    shop, clinic = open_bank(namespace="shop"), open_bank(namespace="clinic")
    await say(clinic, "I have asthma.")

    assert await handed(shop, "Do I have asthma?") == ""
    await shop.erase("ines")
    assert await texts(clinic) == ["I have asthma."]


async def test_an_id_is_no_key_to_another_users_memory(bank):
    memory = await bank.remember("ana", "I keep bees.")

    assert not await bank.forget("ben", memory.id)
    with pytest.raises(ValueError, match="memory_id"):
        await bank.correct("ben", memory.id, "I keep wasps.")
    with pytest.raises(ValueError, match="memory_id"):
        await bank.restore("ben", memory.id)
    assert await texts(bank, "ana") == ["I keep bees."]


@pytest.mark.parametrize("user_id", ["", None, 7, "x" * 257, "\ud800"])
async def test_a_bad_user_id_is_refused_by_name(bank, user_id):
    for call in (bank.record(user_id, "t", [Turn("user", "Hi")]), bank.recall(user_id, "Hi"), bank.erase(user_id)):
        with pytest.raises((ValueError, TypeError), match="user_id"):
            await call
