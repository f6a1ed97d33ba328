"""The pages in a real browser."""

import json
from pathlib import Path

from starlette.responses import HTMLResponse

from cosmos_memory_provider import Artifacts, Playbook, Proposal, Space
from doubles.fakes import ScriptedExtractor

from ..marks import on_sqlite
from ..talk import say, texts
from .sites import DANGEROUS, OPERATOR_PAGES, TOKEN, USER_PAGES, console_of, product_of, served

MARKUP = "</textarea></pre>\"'><img id=planted src=x onerror=alert(1)><script>alert(2)</script>{{ 7*7 }}"


async def click(scope, name, role="button"):
    await scope.get_by_role(role, name=name, exact=True).click()


async def noticed(page, text):
    await page.get_by_role("status").filter(has_text=text).wait_for()


async def sign_in(page, url, user):
    await page.context.add_cookies([{"name": "user", "value": user, "url": url}])


async def test_an_operator_views_corrects_forgets_and_erases(page, bank, backend):
    await say(bank, "I live in Lisbon.")
    await bank.remember("ines", "Allergic to peanuts")
    await bank.remember("omar", "Plays the oboe")
    async with served(console_of(bank)) as url:
        assert (await page.goto(url)).status == 401
        await page.goto(f"{url}/?token={TOKEN}")
        assert TOKEN not in page.url
        await click(page, "ines", "link")
        await page.get_by_text("I live in Lisbon.").wait_for()

        await page.get_by_label("What would be recalled?").fill("Where do I live?")
        await click(page, "Recall")
        assert await page.locator("pre").text_content() == (await bank.recall("ines", "Where do I live?")).text

        await click(page, "Memories", "link")
        await click(page.get_by_role("article").filter(has_text="Lisbon"), "Correct")
        await page.get_by_role("textbox").fill("I live in Porto.")
        await click(page, "Save")
        await noticed(page, "Corrected")
        assert "I live in Lisbon." in await page.get_by_label("What it replaced").inner_text()
        assert await texts(bank) == ["Allergic to peanuts", "I live in Porto."]

        await click(page, "Forget")
        await click(page, "Forget for good")
        await noticed(page, "Forgotten")
        assert await texts(bank, status=None) == ["Allergic to peanuts"]

        await click(page, "Export and erase", "link")
        async with page.expect_download() as download:
            await click(page, "Download", "link")
        records = map(json.loads, Path(await (await download.value).path()).read_bytes().splitlines())  # noqa: ASYNC240
        assert [record["text"] for record in records if record["type"] == "memory"] == ["Allergic to peanuts"]

        await click(page, "Erase everything")
        await page.get_by_role("checkbox").check()
        await click(page, "Erase for good")
        await noticed(page, "erased")
    assert await bank.users() == ["omar"]
    assert not any(word in backend.dump() for word in ("lisbon", "porto", "peanuts"))


@on_sqlite
async def test_markup_stays_text_and_fits_a_phone(page, open_bank):
    text = f"Likes {MARKUP} {'w' * 200}"
    bank = open_bank(extractor=ScriptedExtractor(Proposal(text, quote=text), summary=text))
    await say(bank, text, user=MARKUP, thread=MARKUP)
    await bank.remember(MARKUP, f"{DANGEROUS} {MARKUP}")
    await Artifacts(bank, MARKUP).save(MARKUP, b"", mime_type="text/html")
    await Playbook(bank, MARKUP).add(text, task=MARKUP)
    await page.set_viewport_size({"width": 340, "height": 700})

    async def check(*, shows):
        assert not shows or MARKUP in await page.locator("main").inner_text(), page.url
        assert await page.locator("#planted, script").count() == 0
        assert await page.locator("html").evaluate("page => page.scrollWidth") <= 340, page.url

    async with served(console_of(bank)) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await click(page, MARKUP, "link")
        await page.wait_for_url("**/users/*/")
        home = page.url
        for path in OPERATOR_PAGES:
            await page.goto(f"{url}/{path}")
            await check(shows=path not in ("backlog", "namespaces"))
        for path in USER_PAGES:
            await page.goto(home + path)
            if path in ("recall", "search"):
                await page.locator("[name=query]").fill(MARKUP)
                await page.keyboard.press("Enter")
                await page.locator(".row").first.wait_for()
            await check(shows=path not in ("subjects", "audit", "data"))
        for path, name, role in [
            ("threads", "Read", "link"),
            ("threads", "Forget", "button"),
            ("memories", "Forget", "button"),
        ]:
            await page.goto(home + path)
            await click(page, name, role)
            await page.wait_for_url("**/*=*")
            await check(shows=True)
        await page.goto(f"{home[:-1]}x/")
        await check(shows=True)


@on_sqlite
async def test_a_person_reaches_only_their_own_memory(page, bank):
    theirs = await bank.remember("omar", "Plays the oboe")
    await bank.remember("ines", "Allergic to peanuts")
    await bank.remember("ines", DANGEROUS)
    async with served(product_of(bank)) as url:
        await sign_in(page, url, "ines")
        for path in ("?user=omar", "memories?user=omar", f"memory?id={theirs.id}", "users/omar/memories"):
            await page.goto(f"{url}/me/{path}")
            assert "oboe" not in await page.content()

        await click(page, "Quarantine", "link")
        await page.get_by_role("button", name="Discard", exact=True).wait_for()
        assert await page.get_by_role("button", name="Release").count() == 0

        await click(page, "Export and erase", "link")
        await click(page, "Erase everything")
        await page.get_by_role("checkbox").check()
        await sign_in(page, url, "omar")  # in another tab, say
        await click(page, "Erase for good")
        await page.get_by_role("heading", name="Nothing was changed").wait_for()
    assert await texts(bank, "omar") == ["Plays the oboe"]


@on_sqlite
async def test_another_origin_cannot_post_even_with_the_forms_token(page, bank):
    await bank.remember("ines", "Allergic to peanuts")
    async with served(product_of(bank)) as url:
        await sign_in(page, url, "ines")
        await page.goto(f"{url}/me/data")
        token = await page.locator("[name=csrf]").input_value()
        fields = f"<input name=csrf value={token}><button name=sure value=yes>Go</button>"
        form = f'<form method=post action="{url}/me/erase">{fields}</form>'
        async with served(HTMLResponse(form)) as elsewhere:
            await page.goto(elsewhere)
            await click(page, "Go")
            await page.get_by_role("heading", name="Nothing was changed").wait_for()
    assert await texts(bank) == ["Allergic to peanuts"]


@on_sqlite
async def test_the_keyboard_is_enough(page, bank):
    await bank.remember("ines", "Likes tea")

    async def tab_to(label):
        for _ in range(30):
            await page.keyboard.press("Tab")
            if await page.locator(":focus").all_inner_texts() == [label]:
                return await page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {label}")

    async with served(product_of(bank)) as url:
        await sign_in(page, url, "ines")
        await page.goto(f"{url}/me/memories")
        await tab_to("Correct")
        await page.keyboard.press("Escape")
        assert await page.get_by_role("dialog").count() == 0
        await page.reload()
        await tab_to("Correct")
        await page.keyboard.press("ControlOrMeta+a")
        await page.keyboard.type("Likes coffee")
        await tab_to("Save")
        await noticed(page, "Corrected")
    assert await texts(bank) == ["Likes coffee"]


@on_sqlite
async def test_back_searches_and_double_clicks_keep_the_place(page, bank):
    await bank.remember("Ines@example.com", "My doctor is Ann Roe.")
    await bank.remember("Ines@example.com", "Likes tea")
    await say(bank, "Is Ann Roe open on Sundays?", user="Ines@example.com")

    async def double_click(name):
        """Send the form twice, as the browser does when the first answer is slow."""
        button = page.get_by_role("button", name=name, exact=True)
        action, fields = await button.evaluate("b => [b.form.action, Object.fromEntries(new FormData(b.form))]")
        await page.request.post(action, form=fields)
        await button.click()

    async with served(console_of(bank)) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await page.get_by_label("User id").fill("ines@exmaple.com")
        await click(page, "Search")
        await page.get_by_role("heading", name="No such user").wait_for()
        await click(page, "Ines@example.com", "link")

        for message in ("お茶は好き? tea", "Who is my doctor?"):
            await page.get_by_label("What would be recalled?").fill(message)
            await click(page, "Recall")
            await page.locator("pre").wait_for()
        await click(page, "Likes tea", "link")
        await page.get_by_role("heading", name="Memory").wait_for()
        for message in ("Who is my doctor?", "お茶は好き? tea"):
            await page.go_back()
            assert await page.get_by_label("What would be recalled?").input_value() == message

        await click(page, "Likes tea", "link")
        await click(page, "Correct")
        await page.get_by_role("textbox").fill("Likes coffee")
        await double_click("Save")
        await noticed(page, "Corrected")

        await click(page, "Memories", "link")
        await page.get_by_label("Search for").fill("doctor")
        await click(page, "Search")
        await click(page.get_by_role("listitem").filter(has_text="My doctor"), "Forget")
        assert "Sundays" in await page.get_by_label("Mentions that stay").inner_text()
        await double_click("Forget for good")
        await noticed(page, "already gone")
        assert await page.get_by_label("Search for").input_value() == "doctor" and "doctor" not in page.url

        mentions = page.get_by_label("Remaining mentions").get_by_role("listitem")
        await click(mentions.filter(has_text="Sundays"), "Forget this too")
        await click(page, "Forget for good")
        await noticed(page, "Forgotten")
        assert await page.get_by_label("Search for").input_value() == "doctor"
        assert "Roe" not in await page.content()
        assert await texts(bank, "Ines@example.com") == ["Likes coffee"]

        await click(page, "Export and erase", "link")
        await click(page, "Erase everything")
        await page.get_by_role("checkbox").check()
        await double_click("Erase for good")
        await noticed(page, "nothing left to erase")


@on_sqlite
async def test_forgetting_a_mention_first_does_not_claim_that_the_memory_went(page, bank):
    await bank.remember("ines", "My doctor is Ann Roe.")
    await say(bank, "Is Ann Roe open on Sundays?")
    async with served(product_of(bank)) as url:
        await sign_in(page, url, "ines")
        await page.goto(f"{url}/me/memories")
        await click(page, "Forget")
        await click(page, "Forget this too")
        await page.locator("blockquote").filter(has_text="Sundays").wait_for()
        await click(page, "Forget for good")
        await noticed(page, "is still here")
        assert await page.get_by_text("Ann Roe").all_inner_texts() == ["My doctor is Ann Roe."]

        await click(page, "Forget for good")
        await noticed(page, "Forgotten")
        await page.get_by_role("heading", name="No memories yet").wait_for()


@on_sqlite
async def test_fields_and_labels_line_up_on_a_phone(page, bank):
    await bank.remember("ines", "Likes tea", tags=["w" * 30, "x" * 30])
    await page.set_viewport_size({"width": 390, "height": 800})

    async def left_edges(selector):
        return [(await element.bounding_box())["x"] for element in await page.locator(selector).all()]

    async with served(console_of(bank)) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await page.goto(f"{url}/users/ines/memories")
        assert [min(await left_edges(".tag"))] == await left_edges(".headline")
        await page.goto(f"{url}/users/ines/recall")
        message, budget, spaces, tags, excluded = await left_edges(".ask label")
        assert message == budget == tags < spaces == excluded
        await page.goto(f"{url}/users/ines/data")
        await click(page, "Erase everything")
        assert await left_edges("[popover]") == [16]


@on_sqlite
async def test_an_operator_keeps_a_space_from_a_phone(page, bank):
    await bank.remember("acme", "Plays the oboe")
    await page.set_viewport_size({"width": 390, "height": 800})

    async def add(text, key="", tags=""):
        for label, value in [("What should agents know?", text), ("Key", key), ("Tags", tags)]:
            await page.get_by_label(label).fill(value)
        await click(page, "Add it")
        await noticed(page, "Saved")

    async with served(console_of(bank)) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await click(page, "Spaces", "link")
        await click(page, "New space")
        await page.get_by_role("dialog").get_by_label("Name").fill("acme")
        await add("Ask Ann Roe before any refund.", tags=f"billing, {'w' * 64}")
        await click(page, "Memories", "link")
        await click(page, "Add a memory")
        await add("The account manager is Ann Roe.", key="manager")

        await click(page, "Correct")
        await page.get_by_role("textbox").fill("The account manager is Bo Li.")
        await click(page, "Save")
        await noticed(page, "Corrected")
        assert (await bank.profile(Space("acme")))["manager"].text == "The account manager is Bo Li."
        assert await page.locator("html").evaluate("page => page.scrollWidth") <= 390
        await click(page.get_by_label("Remaining mentions"), "Forget this too")
        await click(page, "Forget for good")
        await noticed(page, "Forgotten")
        assert await texts(bank, Space("acme")) == ["The account manager is Bo Li."]

        await click(page, "Export and erase", "link")
        await click(page, "Erase everything")
        assert "in the space acme" in await page.get_by_role("dialog").inner_text()
        await page.get_by_role("checkbox").check()
        await click(page, "Erase for good")
        await page.get_by_role("heading", name="No spaces").wait_for()
    assert await texts(bank, "acme") == ["Plays the oboe"]
