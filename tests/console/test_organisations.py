"""Spaces, tags, keys and metadata in the pages."""

import html
import json
import re

from cosmos_memory_provider import Filter, Policy, Proposal, Space
from doubles.fakes import ScriptedExtractor

from ..marks import on_sqlite
from ..talk import say, texts
from .sites import DANGEROUS, USER_PAGES, Visitor, links, operator_of, product_of

ACME = Space("acme")


def action(response, name):
    return next(link for link in links(response) if f"/{name}?" in link)


async def test_a_space_is_kept_apart_from_the_user_of_the_same_name(bank):
    theirs = await bank.remember("acme", "Plays the oboe")
    operator = await operator_of(bank)
    assert "No spaces" in (await operator.get("/spaces")).text
    assert "No such space" in (await operator.get("/spaces/acme/")).text

    form = {"csrf": await operator.csrf("/spaces"), "space": "acme", "text": "Plan: Pro", "key": "plan"}
    await operator.post("/add", data=form)
    for _ in range(2):
        page = await operator.submit("/spaces/acme/add", text="Plan: Max", key=" plan", tags='billing, "a, b",')
        assert "Saved." in page.text and "Plan: Pro</del>" in page.text
    [plan] = await bank.memories(ACME)
    assert (plan.text, plan.key, plan.tags) == ("Plan: Max", "plan", ("billing", "a, b"))
    assert "/spaces/acme/" in links(await operator.get("/spaces"))
    assert "Plan" not in (await operator.get("/users/acme/memories")).text
    assert "already gone" in (await operator.submit(f"/spaces/acme/forget?id={theirs.id}")).text

    download = await operator.get("/spaces/acme/export")
    assert {json.loads(line)["space"] for line in download.text.splitlines()} == {"acme"}
    assert 'filename="space-acme-' in download.headers["content-disposition"]
    assert (await bank.audit(ACME))[-1].action == "export"

    form = {"csrf": await operator.csrf("/users/acme/data"), "sure": "yes"}
    assert (await operator.post("/spaces/acme/erase", data=form)).status_code == 403
    assert (await operator.submit("/spaces/acme/erase", sure="yes")).url.path == "/spaces"
    assert (await bank.spaces(), await texts(bank, "acme")) == ([], ["Plays the oboe"])


@on_sqlite
async def test_a_space_has_only_its_own_pages_and_every_link_works(bank):
    space = Space("../R&D/大")
    await bank.remember(space, "Plan: Pro", key="plan", tags=["a&b #1"])
    await bank.remember(space, "Plan: Max", key="plan")
    await bank.remember(space, DANGEROUS)
    operator = await operator_of(bank)
    [start] = [link for link in links(await operator.get("/spaces?find=r%26d")) if link.startswith("/spaces/")]

    seen, waiting = set(), [start]
    while waiting:
        seen.add(link := waiting.pop())
        response = await operator.get(link)
        assert response.status_code in (200, 405), link
        waiting += {link for link in links(response) if link.startswith(start)} - seen
    assert seen > {start + page for page in ("memories", "search", "quarantine", "audit", "data")}
    for path in ("recall", "threads", "artifacts"):
        assert (await operator.get(start + path)).status_code == 404
    assert start in links(await operator.get("/spaces", params={"find": "../r&e/大"}))
    assert await bank.users() == []


@on_sqlite
async def test_bad_input_for_a_space_changes_nothing(bank):
    await bank.remember(ACME, "Plan: Pro", key="plan")
    operator = await operator_of(bank)
    for fields in ({"text": " "}, {"key": "k" * 65}, {"tags": "t" * 65}, {"tags": "t" * 200_000}):
        assert (await operator.submit("/spaces/acme/add", **{"text": "Seats: 4", **fields})).status_code == 400
    nameless = {"csrf": await operator.csrf("/spaces"), "space": " ", "text": "Seats: 4"}
    assert (await operator.post("/add", data=nameless)).status_code == 400
    assert (await operator.get(f"/spaces/{'x' * 300}/")).status_code == 400

    held = await operator.submit("/spaces/acme/add", text=DANGEROUS, key="plan")
    assert "so it is in quarantine" in held.text and "replaces any memory that now has the key" in held.text
    assert await texts(bank, ACME) == ["Plan: Pro"]


@on_sqlite
async def test_a_person_sees_tags_and_keys_but_no_space_or_metadata(bank):
    shared = await bank.remember(Space("ines"), "Plan: Max")
    own = await bank.remember("ines", "Plan: Pro", key="plan", tags=["billing"], metadata={"churn": "<high>"})
    visitor = Visitor(product_of(bank, "/{space}"), user="ines")

    page = (await (await operator_of(bank)).get(f"/users/ines/memory?id={own.id}")).text
    assert "churn" in page and "&lt;high&gt;" in page
    page = (await visitor.get(f"/ines/memory?id={own.id}")).text
    assert all(words in page for words in ("Key: <bdi>plan", "Tag: <bdi>billing", "Added directly"))

    paths = (*USER_PAGES, "export", "memory", "forgetting", "spaces", "spaces/ines/")
    pages = [
        await visitor.get(f"/ines/{path}?id={memory.id}&left={memory.id}") for path in paths for memory in (own, shared)
    ]
    pages += [await visitor.submit(f"/ines/{path}", query="plan", spaces="ines") for path in ("recall", "search")]
    assert not [page.url for page in pages if "churn" in page.text or "Max" in page.text]
    assert (await visitor.submit("/ines/add", space="ines", text="Plan: Free")).status_code == 404


async def test_a_list_stays_narrowed_by_its_tag(bank):
    for text, tags in [("Seats: 4", ["billing"]), ("Seats: 9", ["billing"]), ("Likes tea", [])]:
        await bank.remember("ines", text, key=text[:5], tags=tags)
    operator = await operator_of(bank)

    page = await operator.get(links(await operator.get("/users/ines/memories"), 'class="tag outline"')[0])
    for response in (page, await operator.submit(action(page, "pin"), pinned="yes")):
        assert "Seats: 9" in response.text and "Likes tea" not in response.text
    assert "Seats: 4" in (await operator.get(next(link for link in links(page) if "superseded&tag=" in link))).text
    assert "No memories here have that tag" in (await operator.get("/users/ines/memories?tag=Billing")).text


@on_sqlite
async def test_a_search_of_the_past_offers_a_restore_that_says_what_the_key_does(bank):
    for text in ("Plan: Pro", "Plan: Max"):
        await bank.remember(ACME, text, key="plan")
    operator = await operator_of(bank)

    page = await operator.submit("/spaces/acme/search", query="Pro plan", past="on")
    assert "replaces any memory that now has the key" in page.text and "stays too" not in page.text
    assert 'value="Pro plan"' in (await operator.submit(action(page, "restore"))).text
    assert await texts(bank, ACME) == ["Plan: Pro"]


async def test_recall_shows_what_an_agent_with_that_filter_and_those_spaces_gets(open_bank):
    proposal = Proposal("Has epilepsy", quote="I have epilepsy", tags=["health"])
    app = open_bank(extractor=ScriptedExtractor(proposal), policy=Policy(tags={"health": "illness"}))
    await say(app, "I have epilepsy.")
    await app.remember("ines", "Pays by card", tags=["billing"])
    plan = await app.remember(ACME, "Plan: Pro")
    operator, query = await operator_of(open_bank(worker=False)), "my plan and my epilepsy"

    for fields, where, shown in [
        ({}, None, {"epilepsy", "card", "Pro"}),
        ({"tags": "billing, legal"}, Filter(tags=["billing"]), {"card"}),
        ({"exclude_tags": "health"}, Filter(exclude_tags=["health"]), {"card", "Pro"}),
    ]:
        page = await operator.submit("/users/ines/recall", query=query, spaces="acme, acne", **fields)
        block = html.unescape(re.search(r'<pre class="block">(.*)</pre>', page.text, re.DOTALL)[1])
        assert block == (await app.recall("ines", query, where=where, spaces=[ACME])).text
        assert set(re.findall(r"epilepsy|card|Pro\b", block)) == shown
    assert f"/spaces/acme/memory?id={plan.id}" in links(page)
    assert re.findall(r"has no space .*<bdi>(\w+)", page.text) == ["acne"]
    assert await app.spaces() == [ACME]


async def test_a_person_cannot_change_a_key_that_the_app_set(open_bank, clock):
    proposals = [
        Proposal("Is on the Gold plan", quote="im on the gold plan", key="plan"),
        Proposal("Pays by card", quote="i pay by card", key="payment"),
    ]
    policy = Policy(keys={"plan": "their plan", "payment": "how they pay"})
    bank = open_bank(extractor=ScriptedExtractor(*proposals), policy=policy)
    await say(bank, "im on the gold plan. i pay by card")
    learned = await bank.profile("ines")
    clock.advance(days=1)
    earlier, current = [await bank.remember("ines", text, key="plan") for text in ("Plan: Max", "Plan: Free")]
    visitor = Visitor(product_of(bank), user="ines")

    for memory, change in [(current, "correct"), (earlier, "restore"), (learned["plan"], "restore")]:
        assert (await visitor.submit(f"/me/{change}?id={memory.id}", text="Plan: Max")).status_code == 403
    assert "/correct?" not in (await visitor.get(f"/me/memory?id={current.id}")).text
    await visitor.submit(f"/me/correct?id={learned['payment'].id}", text="Pays by cheque")
    assert sorted(await texts(bank)) == ["Pays by cheque", "Plan: Free"]

    await visitor.submit(f"/me/forget?id={current.id}")
    assert await texts(bank) == ["Pays by cheque"]
