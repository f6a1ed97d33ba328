"""The routine jobs of an operator, and of a user on their own pages, in a real browser."""

from datetime import timedelta

from cosmos_memory_provider import Playbook, Space, Turn
from doubles.fakes import ScriptedExtractor

from ..guidelines.teaching import ADVICE, Reviewer, teach
from ..marks import on_sqlite
from ..talk import agent_on, handed, say, session_of, texts
from .sites import DANGEROUS, TOKEN, Visitor, console_of, links, operator_of, product_of, served
from .test_browser import click, noticed, sign_in


async def correct(row, text):
    await click(row, "Correct")
    await row.get_by_role("textbox").fill(text)
    await click(row, "Save")
    await noticed(row.page, "Corrected")


@on_sqlite
async def test_what_a_reply_was_handed_is_corrected_and_forgotten_from_its_thread(page, bank):
    for owner, text in [("ines", "Lives in Porto"), ("ines", "Keeps bees"), (Space("acme"), "The plan is Basic")]:
        await bank.remember(owner, text)
    agent, session = agent_on(bank, spaces=[Space("acme")])[0], session_of("ines", "chat")
    for _ in range(2):
        await agent.run("What is the plan?", session=session)

    async def item(text):
        await page.goto(f"{url}/users/ines/thread?id=chat")
        await page.locator("summary").last.click()
        return page.locator("details[open] li").filter(has_text=text)

    async with served(console_of(bank)) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await correct(await item("Porto"), "Lives in Braga")
        await correct(await item("Basic"), "The plan is Enterprise")
        await click(await item("bees"), "Forget")
        await click(page, "Forget for good")
        await noticed(page, "Forgotten")
        assert await (await item("Gone")).count() == 1 and "Corrected" in await (await item("Porto")).inner_text()
    assert await texts(bank, Space("acme")) == ["The plan is Enterprise"]
    assert "Lives in Braga [an operator corrected this" in await handed(bank, "Hello")


@on_sqlite
async def test_a_user_goes_from_their_first_page_to_a_timeline_and_merges_it(page, bank, clock):
    await bank.remember("ines", "The budget is 200k", key="budget", subjects=["Atlas"])
    clock.advance(days=1)
    await bank.remember("ines", "The budget is 150k", key="budget", subjects=["Atlas"])
    await bank.remember("ines", "Owes a forecast", subjects=["Atlas"], valid_until=clock.now + timedelta(days=1))
    await bank.remember("ines", "Works at a bank", subjects=["Work"])
    clock.advance(days=2)

    async def rename(name):
        await click(page, "Rename or merge")
        await page.get_by_label("New name").fill(name)
        await page.keyboard.press("Enter")

    async with served(product_of(bank)) as url:
        await sign_in(page, url, "ines")
        await page.goto(f"{url}/me/")
        await page.get_by_role("link", name="Atlas 2 memories").click()
        await page.get_by_label("Timeline").wait_for()
        ended, current, old = await page.get_by_label("Timeline").get_by_role("listitem").all_inner_texts()
        assert "Ended" in ended and "150k" in current and "3 Mar 2026" in old and "Replaced by" in old
        assert "atlas" not in page.url.lower()
        await rename("Project Atlas")
        await noticed(page, "Renamed")
        await rename("work")
        await page.get_by_text("Merge these subjects?").last.wait_for()
        assert len(await bank.subjects("ines")) == 2
        await click(page, "Merge them")
        await noticed(page, "Merged")
    assert [(subject.name, subject.count) for subject in await bank.subjects("ines")] == [("Work", 3)]
    assert "recall" not in {event.action for event in await bank.audit("ines")}


@on_sqlite
async def test_an_operator_finds_a_user_of_another_tenant_and_adds_a_memory(page, bank):
    shop = bank.in_namespace("shop/ü")
    await bank.remember("omar", "Likes tea")
    await shop.remember("josé@example.com", "Plan: Basic", key="plan", tags=["billing"])
    await shop.remember("josé@example.com", DANGEROUS)
    async with served(console_of(bank)) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await page.get_by_label("User id").fill("jose")
        await click(page, "Search")
        await page.get_by_role("link", name="josé@example.com").click()
        await click(page, "Add a memory")
        for name, value in {"text": "Plan: Pro", "key": "Plan", "tags": "Billing"}.items():
            await page.locator(f"[popover] [name={name}]").fill(value)
        await click(page, "Add it")
        await click(page, "Yes, use that")
        await noticed(page, "Saved")

        await click(page, "Held back", "link")
        await click(page, "Review", "link")
        await page.get_by_role("button", name="Release", exact=True).wait_for()
        await click(page, "Namespaces", "link")
        await click(page, "default", "link")
        await page.get_by_role("link", name="omar").wait_for()
    [plan] = await shop.memories("josé@example.com")
    assert (plan.text, plan.key, plan.tags) == ("Plan: Pro", "plan", ("billing",)) and await bank.users() == ["omar"]
    assert "Plan: Pro [an operator added this]" in await handed(shop, "Hello", "josé@example.com")


@on_sqlite
async def test_a_guideline_waits_under_the_apps_min_users_and_is_approved_and_removed(page, bank, open_bank):
    playbook = Playbook(bank, "booker", chat_client=Reviewer(ADVICE), min_users=3)
    await teach(bank, playbook, "ines", "omar")
    async with served(console_of(open_bank(worker=False))) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await click(page, "Guidelines", "link")
        await page.get_by_text("Waiting for approval or 3 users").wait_for()
        await click(page, "Approve")
        await click(page, "Approve it")
        await noticed(page, "Approved")
        assert [guideline.shared for guideline in await playbook.guidelines()] == [True]
        await click(page, "Remove")
        await click(page, "Remove it")
        await noticed(page, "Removed")
    assert await playbook.guidelines() == []


async def test_another_process_sees_why_learning_fails_until_it_stops(open_bank, backend):
    extractor = ScriptedExtractor()
    extractor.error = ConnectionError("while reading: my-private-words")
    app, console = open_bank(extractor=extractor), open_bank(worker=False)
    await app.record("ines", "t1", [Turn("user", "I keep bees.")])
    await app.sweep()
    operator = await operator_of(console)
    page = (await operator.get("/backlog")).text
    assert all(words in page for words in ("ConnectionError", "ines", "since 3 Mar 2026")) and "No failures" not in page
    assert "ConnectionError" in (await console.status()).last_error and "private" not in backend.dump()

    extractor.error = None
    assert await app.flush(10)
    await open_bank(worker=False).record("ines", "t1", [Turn("user", "And ducks.")])
    assert (await console.status()).last_error is None and "No failures" in (await operator.get("/backlog")).text


async def test_a_users_correction_has_a_users_rights_and_asks_no_model(open_bank):
    class Finder(ScriptedExtractor):
        asked = 0

        async def restatements(self, memory, sentences):
            self.asked += 1
            return [False] * len(sentences)

    bank = open_bank(extractor=(finder := Finder()))
    await say(bank, "Any tips for Porto?", "Porto is lovely in spring.")
    home = await bank.remember("ines", "Lives in Porto", tags=["home"])
    await Visitor(product_of(bank), user="ines").submit(f"/me/correct?id={home.id}", text="Lives in Braga")
    [stored] = [record async for record in bank.export("ines") if record.get("text") == "Lives in Braga"]
    assert not stored.get("explicit") and not finder.asked
    assert "Lives in Braga [the user corrected this" in await handed(bank, "Hello")


@on_sqlite
async def test_pages_say_what_is_misspelt_partly_counted_or_erased(bank, monkeypatch):
    monkeypatch.setattr("cosmos_memory_provider.console.lookup.MOST_READ", 3)
    for number in range(5):
        await bank.remember("ines", f"Ran {number} laps", tags=["health"], subjects=["Sport"])
    operator = await operator_of(bank)
    assert "Did you mean the tag" in (await operator.submit("/users/ines/recall", exclude_tags="Health")).text
    assert "counted in the latest 3" in (await operator.get("/users/ines/")).text
    every = await operator.get("/users/ines/subjects?all=yes")
    newer = await operator.get(next(link for link in links(every) if "subject?" in link))
    older = await operator.get(links(newer, 'rel="next"')[0])
    assert "5 memories" in every.text and "Ran 2" in newer.text and "Ran 0" in older.text and "Ran 2" not in older.text
    assert "Everything about ines was erased" in (await operator.submit("/users/ines/erase", sure="yes")).text
    assert (await operator.get(f"/in/{'n' * 300}/")).status_code == 404
