"""Memory works on the double when it is bent in each way that the emulator's users have reported."""

from datetime import timedelta

import pytest

from cosmos_memory_provider import ConfigurationError, Filter, Policy
from cosmos_memory_provider.stores.cosmos.inspection import connected, shortfalls

from ..marks import on_cosmos
from ..talk import agent_on, handed, session_of, texts

pytestmark = on_cosmos


def refusing(status, *marks):
    return lambda cosmos: cosmos.fail(status, times=None, on=lambda request: any(m in request.raw for m in marks))


def crashing_on_functions_beside_a_vector(cosmos):
    functions = (b"IS_DEFINED", b"IS_BOOL", b"ARRAY_LENGTH", b"ARRAY_CONTAINS(c.", b"EXISTS")
    cosmos.fail(500, times=None, on=lambda r: b"VectorDistance" in r.raw and any(name in r.raw for name in functions))


GAPS = {
    "full-text functions give 400": refusing(400, b"FullTextContains"),
    "full-text functions give 500": refusing(500, b"FullTextContains"),
    "a full-text index gives 400": refusing(400, b"fullTextIndexes"),
    "any search index gives 500": refusing(500, b"fullTextPolicy", b"vectorIndexes"),
    "a second wildcard is refused": refusing(400, b"/embedding/*"),
    "a two-key sort gives 500": refusing(500, b"ORDER BY c.pk"),
    "some filters crash a vector query": crashing_on_functions_beside_a_vector,
    "a batch ignores its conditions": lambda cosmos: setattr(cosmos, "batch_conditions", False),
}


@pytest.mark.parametrize("gap", GAPS)
async def test_an_agent_learns_updates_and_forgets(bank, cosmos, gap):
    GAPS[gap](cosmos)
    for text in ("I live in Ghent.", "I keep bees.", "I live in Turku."):
        await agent_on(bank)[0].run(text, session=session_of("ines"))
        assert await bank.flush(20)

    block = await handed(bank, "Where do I live?")
    assert "Turku" in block and "Ghent" not in block
    assert "bees" in (await bank.search("ines", "bees"))[0].text

    [turku] = [memory for memory in await bank.memories("ines") if "Turku" in memory.text]
    await bank.forget("ines", turku.id)
    assert "Turku" not in await handed(bank, "Where do I live?")
    assert await texts(bank) == ["I keep bees."]


@pytest.mark.parametrize("where", [Filter(exclude_tags=["health"]), Filter(tags=["hobby"]), Filter(subjects=["Hives"])])
async def test_a_filter_that_crashes_a_vector_query_still_holds(bank, cosmos, where):
    await bank.remember("ines", "I keep bees.", tags=["hobby"], subjects=["Hives"])
    await bank.remember("ines", "I am allergic to bees.", tags=["health"])
    await bank.flush()
    crashing_on_functions_beside_a_vector(cosmos)

    for mode in ("vector", "hybrid"):
        assert [hit.text for hit in await bank.search("ines", "bees", mode=mode, where=where)] == ["I keep bees."]
    block = (await bank.recall("ines", "Tell me about bees.", where=where)).text
    assert "I keep bees." in block and "allergic" not in block


async def test_an_expired_turn_that_queries_still_return_is_not_recalled(open_bank, backend, clock):
    bank = open_bank(policy=Policy(turn_ttl=timedelta(days=90)))
    await agent_on(bank)[0].run("The boiler code is on the fridge.", session=session_of("ines"))
    await bank.flush()
    assert "fridge" in await handed(bank, "Where is the boiler code?")

    clock.advance(days=91)  # the double's own clock stays where it was

    assert "fridge" in backend.dump()
    assert "fridge" not in await handed(bank, "Where is the boiler code?")


@pytest.mark.parametrize(("times", "lacks"), [(1, []), (None, ["/terms has no full-text policy and index"])])
async def test_a_container_loses_only_the_index_that_is_refused_twice(open_bank, backend, cosmos, caplog, times, lacks):
    cosmos.fail(500, times=times, on=lambda request: b"fullTextIndexes" in request.raw)
    await open_bank(worker=False).users()

    async with connected(backend.store()) as connection:
        assert shortfalls(connection.properties) == lacks
    assert ("refused some indexes" in caplog.text) == bool(lacks)


async def test_an_account_without_vector_search_gets_no_container(open_bank, cosmos):
    refusing(400, b"vectorEmbeddingPolicy")(cosmos)

    with pytest.raises(ConfigurationError, match=r"EnableNoSQLVectorSearch.*activity id"):
        await open_bank(worker=False).users()
