"""A dialog says all that it will do, and a notice only what happened."""

import asyncio
import json
import re
from datetime import timedelta

import pytest

from cosmos_memory_provider import Artifacts, Playbook, Policy, Proposal, Space, Turn
from doubles.fakes import ScriptedExtractor

from ..guidelines.teaching import ADVICE, Reviewer, messages_of, supports, teach
from ..marks import on_sqlite
from ..talk import say, texts
from .sites import DANGEROUS, USER_PAGES, Visitor, links, operator_of, product_of


def section(response, label):
    found = re.search(rf'<section aria-label="{label}.*?</section>', response.text, re.DOTALL)
    return found[0] if found else ""


async def test_a_mistyped_user_is_not_found_and_only_the_operator_sees_near_matches(bank, open_bank):
    for user in ("Maria@example.com", "omar", Space("maria@example.org")):
        await bank.remember(user, "Likes tea")
    await open_bank(namespace="shop").remember("maria@example.com", "Likes jam")
    operator = await operator_of(bank)

    for path in (*USER_PAGES, "export"):
        page = await operator.get(f"/users/maria@example.com/{path}")
        assert page.status_code == 404 and "No such user" in page.text, path
    assert "/users/Maria@example.com/" in links(page) and "<bdi>shop</bdi>" in page.text
    assert "omar" not in page.text and "example.org" not in page.text
    assert [link for link in links(await operator.get("/?find=+MARIA")) if "/users/" in link] == [
        "/users/Maria@example.com/",
        "/in/shop/users/maria@example.com/",
    ]
    person = await Visitor(product_of(bank), user="maria@example.com").submit("/me/erase", sure="yes")
    assert "nothing left to erase" in person.text and "Maria" not in person.text
    assert await texts(bank, "Maria@example.com") == ["Likes tea"]


async def test_the_forget_page_lists_what_goes_and_changes_nothing(open_bank):
    proposals = [Proposal("Has a dog named Biscuit", quote="My dog is Biscuit"), Proposal("Sails", quote="I sail")]
    bank = open_bank(extractor=ScriptedExtractor(*proposals, summary="About Biscuit the dog."))
    await say(bank, "My dog is Biscuit. I sail.")
    await bank.remember("ines", "Likes tea")
    await Artifacts(bank, "ines", thread_id="t1").save("route.md", b"", mime_type="text/plain")
    await Artifacts(bank, "ines").save("own.md", b"", mime_type="text/plain")
    visitor, [dog, *_] = Visitor(product_of(bank), user="ines"), await bank.memories("ines")

    page = await visitor.get(f"/me/forgetting?id={dog.id}")
    assert "<del>My dog is Biscuit. </del>I sail." in section(page, "Messages")
    assert "About Biscuit" in section(page, "Summaries")
    assert "Sails" not in page.text and "route.md" not in page.text

    page = await visitor.get("/me/forgetting?thread=t1")
    assert all(words in section(page, "Memories") for words in ("Biscuit", "Sails")) and "2 messages" in page.text
    assert "route.md" in section(page, "Artifacts") and "own.md" not in page.text and "Likes tea" not in page.text
    assert len(await texts(bank)) == 3

    await visitor.submit(next(link for link in links(page) if "/forget-thread" in link))
    assert await texts(bank) == ["Likes tea"]
    assert [artifact.name for artifact in await Artifacts(bank, "ines").catalog()] == ["own.md"]


async def test_a_preview_lists_the_turns_and_memories_that_stay(bank):
    doctor = await bank.remember("ines", "My doctor is Ann Roe.")
    await bank.remember("ines", "Ann Roe lent me a ladder.")
    await say(bank, "Is Ann Roe open on Sundays?")

    page = await Visitor(product_of(bank), user="ines").get(f"/me/forgetting?id={doctor.id}")

    staying = section(page, "Mentions that stay")
    assert "Sundays" in staying and "ladder" in staying


async def test_a_correction_offers_the_mentions_and_may_be_sent_twice_at_once(bank):
    old = await bank.remember("ines", "My doctor is Ann Roe.")
    await say(bank, "Is Ann Roe open on Sundays?")
    visitor = Visitor(product_of(bank), user="ines")
    await visitor.get("/me/")

    action = f"/me/correct?id={old.id}"
    for page in await asyncio.gather(*(visitor.submit(action, text="My doctor is Bo Li.") for _ in range(2))):
        assert "Corrected." in page.text and "Sundays" in section(page, "Remaining mentions")
    assert (await visitor.submit(action, text="My doctor is Cy Day.")).status_code == 409
    assert await texts(bank) == ["My doctor is Bo Li."]


@on_sqlite
async def test_pinning_says_whether_the_profile_has_it(open_bank):
    advice = Proposal("Was advised to rest", quote="You should rest", source="assistant")
    bank = open_bank(extractor=ScriptedExtractor(advice), policy=Policy(budget=1000))
    await say(bank, "What now?", "You should rest.")
    [advised] = await bank.memories("ines")
    unsure = await bank.remember("ines", "Likes jam", confidence=0.5)
    visitor = Visitor(product_of(bank), user="ines")

    for memory, words in [
        (await bank.remember("ines", "Likes tea"), "comes first"),
        (unsure, "confidence is too low"),
        (advised, "only what the user said"),
        (await bank.remember("ines", "Likes " + "very " * 100 + "long walks"), "no room"),
    ]:
        page = await visitor.submit(f"/me/pin?id={memory.id}", pinned="yes")
        assert words in page.text and (f"id={memory.id}" in page.text) == (words == "comes first")
    assert "From the assistant" in (await visitor.get("/me/memories")).text
    await visitor.submit(f"/me/correct?id={unsure.id}", text="Likes jam")
    assert "Likes jam" in (await visitor.get("/me/")).text


@on_sqlite
async def test_what_was_taken_back_or_lost_its_successor_can_be_restored(open_bank):
    proposals = [
        Proposal("Is allergic to nuts", quote="I am allergic to nuts", essential=True),
        Proposal("Lives in Graz", quote="I live in Graz"),
        Proposal("Lives in Oslo", quote="I moved to Oslo", replaces=["Lives in Graz"]),
    ]
    bank = open_bank(extractor=ScriptedExtractor(*proposals, retractions={"Scratch that": "Is allergic to nuts"}))
    await say(bank, "I live in Graz. I am allergic to nuts.")
    await say(bank, "Scratch that about nuts.")
    await say(bank, "I moved to Oslo.", thread="t2")
    visitor = Visitor(product_of(bank), user="ines")

    assert "Replaced by" in (await visitor.get("/me/memories?show=superseded")).text
    assert "Lives in Graz" not in (await visitor.submit("/me/search", query="Graz")).text
    assert "Lives in Graz" in (await visitor.submit("/me/search", query="Graz", past="on")).text
    await bank.forget_thread("ines", "t2")
    for show, words in [("superseded", "What replaced it has been deleted"), ("retracted", "Essential")]:
        page = await visitor.get(f"/me/memories?show={show}")
        assert words in page.text and "What replaced it stays" not in page.text
        for _ in range(2):
            assert "Restored" in (await visitor.submit(next(link for link in links(page) if "/restore" in link))).text
    assert sorted(await texts(bank)) == ["Is allergic to nuts", "Lives in Graz"]


@on_sqlite
async def test_a_transcript_is_paged_and_opens_at_a_turn(bank):
    await bank.record("ines", "t1", [Turn("user", f"Line {number}.") for number in range(30)])
    visitor = Visitor(product_of(bank), user="ines")
    first = await visitor.get("/me/thread?id=t1")
    second = await visitor.get(links(first, 'rel="next"')[0])

    assert re.findall(r"Line (\d+)", first.text + second.text) == [str(number) for number in range(30)]
    last = re.findall(r'<li class="row user" id="([^"]+)"', second.text)[-1]
    assert "Line 29" in (await visitor.get("/me/thread", params={"id": "t1", "at": last})).text


@on_sqlite
async def test_a_thread_is_known_by_its_summary_or_first_words(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(summary=lambda batch: "On bees." * ("bees" in batch.turns[0].text)))
    await say(bank, "I keep bees.")
    await say(bank, "猫" * 900, thread="t2")
    visitor = Visitor(product_of(bank), user="ines")

    listed = (await visitor.get("/me/threads")).text
    assert "On bees." in listed and "I keep bees." not in listed and f"<q>{'猫' * 199}…</q>" in listed
    [hit] = [found for found in await bank.search("ines", "bees") if found.kind == "summary"]
    page = (await visitor.get("/me/thread?id=t1")).text
    assert "On bees." in page and f'id="{hit.id}"' in page


@on_sqlite
@pytest.mark.parametrize("days", [0, 90])
async def test_a_thread_whose_messages_expired_can_still_be_forgotten(open_bank, clock, days):
    bank = open_bank(policy=Policy(turn_ttl=timedelta(days)))
    await say(bank, "I live in Graz.")
    clock.advance(days=days * 2)
    visitor = Visitor(product_of(bank), user="ines")

    page = (await visitor.get("/me/thread?id=t1")).text
    assert "Forget the thread" in page and "Graz" not in page and "Forgotten" not in page
    assert "Graz" in section(await visitor.get("/me/forgetting?thread=t1"), "Memories")
    for notice in ("The thread is forgotten", "already gone"):
        assert notice in (await visitor.submit("/me/forget-thread?id=t1")).text
    assert await texts(bank) == []


@on_sqlite
async def test_forgetting_never_returns_to_the_page_of_a_memory_that_went_too(bank):
    old = await bank.remember("ines", "Likes tea")
    new = await bank.correct("ines", old.id, "Likes coffee")
    visitor = Visitor(product_of(bank), user="ines")

    preview = await visitor.get("/me/forgetting", params={"id": new.id, "back": f"memory?id={old.id}"})
    page = await visitor.submit(next(link for link in links(preview) if "/forget?" in link))
    assert page.url.path == "/me/memories" and "Forgotten." in page.text


@on_sqlite
async def test_the_correct_dialog_warns_of_a_new_source_and_expiry(open_bank, clock):
    bank = open_bank(extractor=ScriptedExtractor(Proposal("Should rest", quote="You should rest", source="assistant")))
    await say(bank, "What now?", "You should rest.")
    await bank.remember("ines", "Has a voucher", expires_at=clock() + timedelta(days=5))
    visitor = Visitor(product_of(bank), user="ines")

    for old in await bank.memories("ines"):
        dialog = (await visitor.get(f"/me/memory?id={old.id}")).text
        new = await bank.correct("ines", old.id, old.text)
        assert ("counts as your own words" in dialog) == (new.source != old.source)
        assert "may change with the new words" in dialog or new.expires_at == old.expires_at


@on_sqlite
async def test_a_held_correction_is_not_shown_as_having_replaced_anything(bank):
    old = await bank.remember("ines", "Likes tea")
    held = await bank.correct("ines", old.id, DANGEROUS)
    operator = await operator_of(bank)

    assert "Likes tea</del>" not in (await operator.get(f"/users/ines/memory?id={held.id}")).text
    page = await operator.submit(f"/users/ines/restore?id={held.id}&back=memories")
    assert "Released from quarantine" in page.text and "Likes tea</del>" in page.text


@on_sqlite
async def test_what_is_added_wins_over_a_memory_that_was_dated_ahead(bank, clock):
    await bank.remember(Space("acme"), "Plan: Max", key="plan", at=clock() + timedelta(hours=1))
    await (await operator_of(bank)).submit("/spaces/acme/add", text="Plan: Pro", key="plan")
    assert await texts(bank, Space("acme")) == ["Plan: Pro"]


@on_sqlite
async def test_every_version_of_an_artifact_is_offered(bank):
    for _ in range(13):
        await Artifacts(bank, "ines").save("plan.md", b"", mime_type="text/plain")
    page = await Visitor(product_of(bank), user="ines").get("/me/artifacts")
    assert len({link for link in links(page) if "/download" in link}) == 13


@on_sqlite
async def test_a_kept_search_is_its_users_own_and_a_long_one_is_still_answered(bank):
    await bank.remember("ines", "Likes tea")
    visitor = Visitor(product_of(bank), user="ines")
    assert "Likes tea" in (await visitor.submit("/me/search", query="tea " * 2000)).text
    found = await visitor.submit("/me/search", query="private words")
    assert "private words" in (await visitor.get(found.url)).text
    visitor.cookies.set("user", "omar")
    assert "private words" not in (await visitor.get(found.url)).text


async def test_a_download_is_readable_named_and_audited(bank):
    await bank.remember("由美", "私は東京に住んでいます。\u2028猫が好き。")
    response = await (await operator_of(bank)).get("/users/由美/export")

    assert "私は東京に" in response.text and all(map(json.loads, response.text.splitlines()))
    assert re.search(r"memory-%E7%94%B1%E7%BE%8E-\d{4}-\d\d-\d\d\.jsonl$", response.headers["content-disposition"])
    assert (await bank.audit("由美"))[-1].action == "export"


async def test_guideline_runs_are_counted_and_retried(bank, open_bank):
    async with open_bank() as app:
        (reviewer := Reviewer(ADVICE)).error = "I have no idea."
        await teach(app, Playbook(app, "host", chat_client=reviewer), "ines")
    await Playbook(bank, "host").learn("omar", messages_of())
    operator = await operator_of(bank)

    def counts(page):
        return re.findall(r"runs</dt><dd><b>(\d+)", page.text)

    assert counts(await operator.get("/backlog")) == ["1", "1"]
    form = {"csrf": await operator.csrf("/backlog")}
    assert counts(await operator.post("/retry", data=form)) == ["2", "0"]
    assert "Nothing is left to queue" in (await operator.post("/retry", data=form)).text
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE))
    await bank.sweep()
    assert await bank.flush(10) and await supports(playbook) == {ADVICE: 2}


async def test_support_returns_with_the_playbooks_export_as_the_page_says(bank):
    playbook = Playbook(bank, "host", chat_client=Reviewer(ADVICE))
    await teach(bank, playbook, "ines", "noor")
    page = await (await operator_of(bank)).get("/users/ines/data")
    assert "does not give them back their support" in page.text and "also import the playbooks" in page.text
    theirs, shared = [record async for record in bank.export("ines")], [record async for record in playbook.export()]

    await bank.erase("ines")
    for records, support in [(shared, 1), (theirs, 1), (shared, 2), (shared, 2)]:
        await bank.load(records)
        assert await supports(playbook) == {ADVICE: support}
    assert [guideline.shared for guideline in await playbook.guidelines()] == [True]
    await bank.erase("ines")
    assert await supports(playbook) == {ADVICE: 1}
