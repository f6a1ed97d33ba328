"""Tenants, spaces, tags, keys, sources and retractions, which came with format 2, still mean what they meant."""

import pytest

from cosmos_memory_provider import Filter, Space
from cosmos_memory_provider.storage.migrations import FORMAT

from ..talk import by_any_route, texts
from .make import SPECIMENS
from .test_formats import fields_of, read, restore

pytestmark = pytest.mark.parametrize("specimen", SPECIMENS[1:], ids=lambda p: p.name)

ACME = Space("acme")


@pytest.fixture(params=["opened", "imported"])
async def tenant(request, specimen, backend, open_bank):
    """A bank with the default policy, which does not learn, on the specimen's tenant."""
    if request.param == "opened":
        await restore(specimen, backend, open_bank)
    bank = open_bank(namespace="north", worker=False)
    if request.param == "imported":
        await bank.load(read(specimen / f"{backend.name}-tenant-export.jsonl"))
    return bank


async def test_every_record_is_there(specimen, backend, open_bank):
    await restore(specimen, backend, open_bank)
    bank = open_bank(namespace="north", worker=False)

    then = [each | {"format": FORMAT} for each in read(specimen / f"{backend.name}-tenant-export.jsonl")]
    now = [record for owner in ("ana", ACME) async for record in bank.export(owner)]
    assert fields_of(then, now) == then


async def test_keys_sources_and_metadata_are_kept(tenant):
    memories = {memory.text: memory for memory in await tenant.memories("ana")}
    plan = (await tenant.profile(ACME))["plan"]

    assert (await tenant.users(), await tenant.spaces()) == (["ana"], [ACME])
    assert (plan.text, plan.tags, plan.metadata) == ("Plan: Max", ("billing",), {"seats": 2**60})
    assert (await tenant.profile("ana"))["payment"].text == "Pays by direct debit."
    assert memories["Has epilepsy."].essential
    assert [memories[text].source for text in ("Opened ticket 4471.", "Order 12 has shipped.")] == ["assistant", "tool"]


async def test_what_was_retracted_corrected_or_excluded_stays_out(tenant):
    billing = await tenant.recall("ana", "epilepsy parcels", where=Filter(exclude_tags=["health"]), spaces=[ACME])
    past = [hit.text for owner in ("ana", ACME) for hit in await tenant.search(owner, "dog Pro", past=True, limit=50)]

    assert [word for word in ("epilepsy", "parcels", "debit", "Max") if word in billing.text] == ["debit", "Max"]
    assert await texts(tenant, "ana", "retracted") == ["Wants bullet points."]
    assert "answer in bullet points" not in await by_any_route(tenant, "bullet points", "ana")
    assert [word for word in ("dog", "Plan: Pro") if word in " ".join(past)] == ["Plan: Pro"]


async def test_a_long_turn_is_found_by_its_sentence_and_a_pending_one_keeps_its_tag(tenant, open_bank):
    assert "My neighbour takes in parcels" in (await tenant.recall("ana", "who takes in parcels?")).text

    learner = open_bank(namespace="north")
    await learner.sweep()
    assert await learner.flush()
    assert [each.text for each in await learner.memories("ana", where=Filter(tags=["phone"]))] == ["I live in Cork."]
