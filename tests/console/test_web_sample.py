"""samples/web, run as it is against doubles on the loopback interface."""

import asyncio
import hashlib
import json
import runpy
import secrets
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from agent_framework import ChatResponseUpdate, Content

from cosmos_memory_provider import CosmosStore, MemoryBank, SqliteStore, StoreError
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fake_openai import FakeCredential, FakeOpenAI
from doubles.fakes import ScriptedClient, WordEmbedder

from .sites import Visitor, links, served

SAMPLE = Path(__file__).parents[2] / "samples" / "web"
PRINCIPAL = "X-MS-CLIENT-PRINCIPAL-ID"


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SAMPLE)
    monkeypatch.setattr("cosmos_memory_provider.bank.LocalEmbedder", WordEmbedder)
    monkeypatch.setattr("azure.identity.aio.DefaultAzureCredential", FakeCredential)
    scrypt = hashlib.scrypt
    monkeypatch.setattr(hashlib, "scrypt", lambda password, **costs: scrypt(password, **costs | {"n": 2}))
    for name in ("MEMORY_FILE", "REPLY_TIMEOUT", "WEBSITE_AUTH_ENABLED", "WEBSITE_SITE_NAME"):
        monkeypatch.delenv(name, raising=False)

    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.fixture
def model(settings):
    with FakeOpenAI() as double:
        settings(MEMORY_FILE="memory.db", OPENAI_BASE_URL=double.base_url, OPENAI_API_KEY="key", OPENAI_CHAT_MODEL="m")
        yield double


class Typist(ScriptedClient):
    """Streams what the test puts in `pieces`: text, an update, an error to raise, or None to end the reply."""

    def __init__(self):
        super().__init__()
        self.pieces = asyncio.Queue()

    def types(self, *pieces):
        for piece in pieces:
            self.pieces.put_nowait(piece)

    def _inner_get_response(self, *, messages, **_):
        self.requests.append(list(messages))

        async def updates():
            while (piece := await self.pieces.get()) is not None:
                if isinstance(piece, Exception):
                    raise piece
                is_text = isinstance(piece, str)
                yield ChatResponseUpdate(role="assistant", contents=[Content.from_text(piece)]) if is_text else piece

        return self._build_response_stream(updates())


def load(client=None):
    sample = runpy.run_path(str(SAMPLE / "app.py"))
    if client:
        sample["agent"].client = client
    return sample["app"], sample["bank"]


@asynccontextmanager
async def running(client=None):
    app, bank = load(client)
    async with app.router.lifespan_context(app):
        yield app, bank


async def signed_in(app, name, password="correct horse", *, by="/sign-up"):
    visitor = Visitor(app)
    await visitor.post(by, data={"name": name, "password": password})
    return visitor


async def outcome(visitor, thread, message, **fields):
    fields = {"id": secrets.token_hex(4), "message": message, **fields}
    response = await visitor.post(f"/chat?thread={thread}", data=fields)
    return json.loads(response.text.splitlines()[-1])["outcome"]


async def sent(model, visitor, thread, message, **fields):
    """The request that the model gets for `message`."""
    assert await outcome(visitor, thread, message, **fields) == "saved"
    return [request for request in model.requests if request.kind == "chat" and not request.schema][-1]


async def test_it_remembers_each_user_across_a_restart(model):
    async with running() as (app, _):
        await sent(model, await signed_in(app, "ines"), "a", "I keep bees.")

    async with running() as (app, bank):
        ines, omar = await signed_in(app, "ines", by="/sign-in"), await signed_in(app, "omar")
        [ines_id] = await bank.users()
        assert "I keep bees." in (await ines.get("/?thread=a")).text
        assert ("assistant", "OK.") in (await sent(model, ines, "a", "And you?")).messages
        assert "- I keep bees." in (await sent(model, ines, "b", "Any gift ideas?")).text
        assert "I keep bees." in (await ines.get("/memory/memories")).text

        omar.headers[PRINCIPAL] = ines_id
        assert "bees" not in (await omar.get("/conversations")).text
        assert "bees" not in (await sent(model, omar, "a", "Any gift ideas?", user_id=ines_id)).text
        assert "bees" not in (await omar.get("/?thread=a")).text + (await omar.get("/memory/memories")).text

        await ines.submit("/memory/erase", sure="yes")
        assert "bees" not in (await sent(model, ines, "a", "Any gift ideas?")).text
    assert not any(request.body.get("store") for request in model.requests)


async def test_the_sign_in_cannot_be_skipped(model):
    async with running() as (app, bank):
        await bank.remember("ines", "Keeps bees", subjects=["Bees"])
        ines = await signed_in(app, "ines")
        assert "bees" not in (await ines.get("/memory/memories")).text  # a name is not an id
        forged = await ines.post("/chat?thread=a", data={"message": "Hi"}, headers={"Origin": "https://other.test"})
        assert forged.status_code == 409

        stranger = await signed_in(app, "ines", "another password")
        stranger.headers[PRINCIPAL] = "ines"
        await ines.get("/sign-out")
        for visitor in (stranger, ines):
            for path in ("/", "/private", "/conversations", "/why?thread=a", "/erased", "/memory/"):
                response = await visitor.get(path)
                assert response.status_code == 401 and "/sign-up" in links(response)
            for path in ("/chat?thread=a", "/private", "/delete?thread=a", "/delete-account"):
                assert (await visitor.post(path, data={"message": "Hi"})).status_code == 401
    assert model.requests == []


async def test_signing_up_is_its_own_step(model):
    async def answer(path, name, password="correct horse"):
        return (await Visitor(app).post(path, data={"name": name, "password": password})).text

    async with running() as (app, _):
        assert "No account has" in await answer("/sign-in", "fay")
        await sent(model, await signed_in(app, "fay"), "a", "I keep bees.")
        for name in ("Fay", " FAY ", "ｆａｙ"):
            assert "I keep bees." in await answer("/sign-in?thread=a", name)
            assert "is taken" in await answer("/sign-up", name, "another password")
        assert "No account has" in await answer("/sign-in", "faye")
        assert "No account has" in await answer("/sign-in", "fay", "another password")
        assert "at least 8" in await answer("/sign-up", "gus", "short")
        assert "<b>" not in await answer("/sign-in", '"><b>')


async def test_every_conversation_is_listed_and_whole_after_a_restart(model):
    async with running(ScriptedClient()) as (app, _):
        ines = await signed_in(app, "ines")
        for text in ["<b>Opening</b>", *["Yes"] * 22]:
            assert await outcome(ines, "long", text) == "saved"
        for number in range(20):
            await outcome(ines, f"t{number}", f"Topic {number}")

    async with running() as (app, bank):
        ines = await signed_in(app, "ines", by="/sign-in")
        *newest, older = [
            link for link in links(await ines.get("/conversations")) if "?" in link and "delete" not in link
        ]
        assert newest == [f"/?thread=t{number}" for number in reversed(range(20))]
        oldest = await ines.get(older)
        assert "/?thread=long" in links(oldest) and "&lt;b&gt;Opening" in oldest.text
        whole = (await ines.get("/?thread=long")).text
        assert "&lt;b&gt;Opening" in whole and (whole.count(">Yes<"), whole.count(">OK.<")) == (22, 23)

        await bank.forget_thread((await bank.users())[0], "t0")
        assert "Topic 0" not in (left := await ines.get(older)).text and "Topic 19" in left.text


async def test_a_message_that_is_posted_again_is_answered_once(model):
    async with running(client := ScriptedClient()) as (app, _):
        ines = await signed_in(app, "ines")
        assert await asyncio.gather(*(outcome(ines, "a", "Hello", id="1") for _ in range(2))) == ["saved", "saved"]
    async with running(client) as (app, _):
        ines = await signed_in(app, "ines")
        assert await outcome(ines, "a", "Hello", id="1") == "repeated"
        assert (await ines.get("/?thread=a")).text.count("Hello") == len(client.requests) == 1


@pytest.mark.parametrize(("fault", "expected"), [(401, "failed"), ("content_filter", "refused"), ("hang", "timeout")])
async def test_a_message_that_the_model_fails_on_is_remembered_once(model, settings, fault, expected):
    settings(REPLY_TIMEOUT="0.3" if fault == "hang" else "60")
    model.fail(fault, times=None)
    async with running() as (app, _):
        ines = await signed_in(app, "ines")
        assert await outcome(ines, "a", "I keep bees.", id="1") == expected
        shown = (await ines.get("/?thread=a")).text
        assert "bees" not in shown and ("was not kept" if expected == "refused" else "got no reply") in shown
    model.heal()
    settings(REPLY_TIMEOUT="60")
    async with running() as (app, bank):
        [user] = await bank.users()
        assert [thread.turns for thread in await bank.threads(user)] == ([] if expected == "refused" else [1])
        request = await sent(model, await signed_in(app, "ines"), "a", "I keep bees.", id="1")
        assert request.messages.count(("user", "I keep bees.")) == 1
        [thread] = await bank.threads(user)
        assert thread.turns == 2


async def test_bad_messages_and_outages_are_named(model, monkeypatch):
    async def down(*_, **__):
        raise StoreError("The store is down.")

    async with running() as (app, bank):
        ines = await signed_in(app, "ines")
        assert (await ines.post("/chat?thread=a", data={"id": "1", "message": "word " * 5000})).status_code == 413
        for thread, id, text in [("a", "1", " \n"), ("a", "", "Hi"), ("a b", "1", "Hi")]:
            assert (await ines.post(f"/chat?thread={thread}", data={"id": id, "message": text})).status_code == 400
        with monkeypatch.context() as patch:
            patch.setattr(SqliteStore, "read", down)
            assert await outcome(ines, "a", "Hi") == "outage"
            assert "out of reach" in (await ines.get("/conversations")).text
        assert model.requests == []

        await sent(model, ines, "a", "Hi")
        with monkeypatch.context() as patch:
            patch.setattr(SqliteStore, "commit", down)
            assert await outcome(ines, "a", "Still there?", id="2") == "queued"  # and no deletion is blamed
        await bank.flush()
        shown = (await ines.get("/?thread=a")).text
        assert (shown.count("Still there?"), shown.count(">OK.<")) == (1, 2)


async def test_on_app_service_the_platform_signs_in(settings):
    with FakeCosmos(tls=True) as cosmos, FakeOpenAI(tls=True) as azure:
        embedder = WordEmbedder(azure.dimensions, "embedding")
        async with MemoryBank(CosmosStore(cosmos.url, credential=KEY), embedder=embedder, worker=False):
            pass  # an Entra token cannot create the container
        settings(COSMOS_ENDPOINT=cosmos.url, FOUNDRY_ENDPOINT=azure.url, SSL_CERT_FILE=str(azure.ca_file))
        settings(CHAT_MODEL="chat", EMBEDDING_MODEL="embedding", WEBSITE_SITE_NAME="app", WEBSITE_AUTH_ENABLED="True")
        async with running() as (app, bank):
            visitor = await signed_in(app, "ines")
            assert (await visitor.get("/memory/")).status_code == 401
            visitor.headers[PRINCIPAL] = "object-1"
            await sent(azure, visitor, "a", "I keep bees.")
            assert await bank.flush() and await bank.users() == ["object-1"]
            assert "- I keep bees." in (await sent(azure, visitor, "b", "Any gift ideas?")).text


def test_it_will_not_start_on_app_service_without_authentication(model, settings):
    settings(WEBSITE_SITE_NAME="app", WEBSITE_AUTH_ENABLED="False")
    with pytest.raises(SystemExit, match="Turn on App Service authentication"):
        load()


def test_it_never_falls_back_to_a_file():
    with pytest.raises(SystemExit, match="Set FOUNDRY_ENDPOINT"):
        load()


class Chat:
    """The chat page in a browser, with a `Typist` for a model."""

    def __init__(self, page, bank, model):
        self.page, self.bank, self.model = page, bank, model
        self.box, self.button = page.get_by_label("Message"), page.get_by_role("button", name="Send")

    async def enter(self, name):
        await self.page.get_by_label("Name").fill(name)
        await self.page.get_by_label("Password").fill("correct horse")
        await self.page.keyboard.press("Enter")
        await self.ready()

    async def ready(self):
        await self.page.locator(".composer button:enabled").wait_for()

    async def send(self, text, *pieces):
        await self.box.fill(text)
        await self.box.press("Enter")
        self.model.types(*pieces)

    async def shows(self, text):
        await self.page.get_by_role("log").get_by_text(text).wait_for()

    async def says(self, text):
        await self.page.get_by_role("alert").filter(has_text=text).wait_for()

    async def go(self, name):
        await self.page.get_by_role("link", name=name).click()
        await self.page.wait_for_load_state()

    async def exchange(self, text, *pieces):
        await self.ready()
        await self.send(text, *pieces, None)
        await self.ready()

    async def stored_in_the_tab(self):
        return await self.page.evaluate("JSON.stringify([sessionStorage, localStorage])")

    async def bubbles(self, *, reload=False):
        await self.ready()
        if reload:
            await self.page.reload()
            await self.ready()
        return await self.page.locator(".user, .assistant").all_text_contents()


@pytest.fixture
async def chat(page, model):
    app, bank = load(typist := Typist())
    async with served(app) as url:
        await page.goto(url)
        await page.get_by_role("link", name="Sign up").click()
        await page.get_by_role("button", name="Create account").wait_for()
        await (chat := Chat(page, bank, typist)).enter("ines")
        yield chat
        typist.types(None)


async def test_chatting_in_a_browser(chat, page):
    await chat.box.fill("I keep bees.")
    await chat.box.press("Shift+Enter")
    await page.keyboard.insert_text("<i>蜂</i>")
    await chat.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    assert await chat.bubbles() == []
    await chat.button.dblclick()
    chat.model.types("<b>Love")
    await chat.shows("<b>Love")
    await chat.send("Typed meanwhile", "ly.</b>", None)
    first = ["I keep bees.\n<i>蜂</i>", "<b>Lovely.</b>"]
    assert await chat.bubbles() == await chat.bubbles(reload=True) == first
    await chat.ready()
    assert (len(chat.model.requests), await chat.box.input_value()) == (1, "Typed meanwhile")

    await chat.send("Generate a password for me", "Your password is ", "Tr0ub4dor&3x!", None)
    await chat.says("leaves out a secret")
    assert (await chat.bubbles())[-1] == "Your password is Tr0ub4dor&3x!"
    assert "[secret]" in (await chat.bubbles(reload=True))[-1]
    assert "Tr0ub4dor" not in await page.content()

    await chat.bank.flush()
    await page.get_by_role("link", name="Memory").click()
    await page.get_by_role("link", name="I keep bees.").wait_for()
    await page.get_by_role("link", name="Back to the app").click()
    await page.get_by_role("link", name="I keep bees. <i>蜂</i>").click()
    assert (await chat.bubbles())[:2] == first


async def test_no_message_is_lost_or_doubled_in_a_browser(chat, page):
    async def is_kept(text, notice):
        await chat.says(notice)
        assert await chat.box.input_value() == text

    async def send_again(*pieces):
        chat.model.types(*pieces)
        await chat.box.press("Enter")
        await chat.ready()

    await chat.send("One", "Half a", RuntimeError())
    await is_kept("One", "could not answer")
    await send_again("1", None)

    await chat.send("Two", "2")
    await chat.shows("2")
    await chat.box.fill("Typed ahead")
    await page.reload()
    await chat.shows("2")  # the same reply, from its start
    chat.model.types("2", None)
    await chat.ready()
    assert await chat.box.input_value() == "Typed ahead"

    [user_id] = await chat.bank.users()
    memory = await chat.bank.remember(user_id, "Plays the oboe", subjects=["Music"])
    await chat.send("Three", "3")
    await chat.shows("3")
    await chat.bank.forget(user_id, memory.id)
    chat.model.types(None)
    await chat.ready()

    await page.context.clear_cookies()
    await chat.send("Four")
    await is_kept("Four", "signed out")
    await page.reload()
    await chat.enter("Ines")
    await send_again("4", None)

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/chat?*", lose_the_answer, times=1)
    await chat.send("Five", "5", None)
    await is_kept("Five", "connection was lost")
    await chat.box.press("Enter")
    await chat.shows("5")

    assert await chat.bubbles() == ["One", "1", "Two", "22", "Three", "3", "Four", "4", "Five", "5"]
    assert (len(chat.model.requests), await chat.box.input_value()) == (6, "")


async def test_a_private_chat_recalls_and_leaves_nothing(chat, page):
    await chat.exchange("I keep bees.", "Lovely.")
    await chat.go("Private chat")
    await chat.exchange("I owe Zoltan money.", "Poor Zoltan.")
    await chat.exchange("What do I keep?", "Bees.")

    *earlier, _ = (message.text for message in chat.model.requests[-1])
    assert "I keep bees." in "".join(earlier)
    assert [text for text in earlier if "Zoltan" in text] == ["I owe Zoltan money.", "Poor Zoltan."]
    assert await page.get_by_role("link", name="Why?").count() == 0
    await chat.box.fill("Zoltan, again")
    assert "Zoltan" not in await chat.stored_in_the_tab()
    assert await chat.bubbles(reload=True) == []

    await chat.bank.flush()
    [user_id] = await chat.bank.users()
    assert len(await chat.bank.threads(user_id)) == 1
    assert "Zoltan" not in json.dumps([record async for record in chat.bank.export(user_id)])


@pytest.mark.parametrize("state", ["answered", "failed", "replying"])
async def test_deleting_a_conversation(chat, page, state):
    await chat.exchange("I play the oboe.", "Nice.")
    await chat.go("New chat")
    await chat.ready()
    await chat.send("I keep bees.", "Love")
    await chat.shows("Love")
    if state != "replying":
        chat.model.types(RuntimeError() if state == "failed" else None)
        await chat.ready()
    await chat.bank.flush()

    await chat.go("Conversations")
    await page.get_by_text("Delete", exact=True).first.click()
    await page.get_by_role("button", name="Delete for good").click()
    await page.get_by_text("The conversation was deleted.").wait_for()
    assert await page.locator(".conversation span").all_text_contents() == ["I play the oboe."]
    assert "bees" not in await chat.stored_in_the_tab()
    await chat.bank.flush()
    [user_id] = await chat.bank.users()
    left = json.dumps([record async for record in chat.bank.export(user_id)])
    assert "oboe" in left and "bees" not in left


async def test_a_tab_that_was_left_open_cannot_act_for_the_next_user(chat, page):
    await chat.exchange("Hello", "Hi.")
    await page.context.clear_cookies()
    account = {"name": "omar", "password": "correct horse"}
    await page.request.post(page.url.partition("?")[0] + "sign-up", form=account)

    await chat.send("I keep bees.")
    await chat.says("someone else has signed in")
    assert (len(chat.model.requests), await chat.box.input_value()) == (1, "I keep bees.")
    await page.reload()
    assert (await chat.bubbles(), await chat.box.input_value()) == ([], "")


async def test_no_form_acts_for_the_next_user(model):
    async with running() as (app, bank):
        ines, omar = await signed_in(app, "ines"), await signed_in(app, "omar")
        for visitor in (ines, omar):
            await sent(model, visitor, "a", "Hello")
        for path in ("/?thread=a", "/private", "/conversations", "/erased"):
            [form] = links(await ines.get(path), 'method="post"')
            assert (await omar.post(form, data={"id": "1", "message": "Hi"})).status_code == 409
        assert [[thread.turns for thread in await bank.threads(user)] for user in await bank.users()] == [[2], [2]]


@pytest.mark.parametrize("tab", ["the same", "a new one"])
async def test_leaving_during_a_first_reply(chat, page, tab):
    async def leave_during(text):
        await chat.go("New chat")
        await chat.ready()
        await chat.send(text, "Love")
        await chat.shows("Love")
        await chat.go("Conversations")
        if tab == "a new one":
            await page.evaluate("sessionStorage.clear()")

    await leave_during("I keep bees.")
    await chat.go("I keep bees. Replying now")
    await chat.shows("Love")
    chat.model.types("ly.", None)
    assert await chat.bubbles() == await chat.bubbles(reload=True) == ["I keep bees.", "Lovely."]
    assert (len(chat.model.requests), await chat.box.input_value()) == (1, "")

    await leave_during("I play the oboe.")
    chat.model.types(RuntimeError())
    while await page.get_by_text("Replying now").count():
        await page.reload()
    await chat.go("No saved reply")
    await chat.shows("got no reply")
    await chat.ready()
    assert await chat.box.input_value() == ("I play the oboe." if tab == "the same" else "")
    await chat.go("read it in your memory")
    await page.get_by_text("I play the oboe.").first.wait_for()
    await page.go_back()
    await chat.exchange("I play the oboe.", "Nice.")
    assert await chat.bubbles(reload=True) == ["I play the oboe.", "Nice."]
    assert await page.get_by_text("got no reply").count() == 0


async def test_a_reply_that_was_cut_short_is_marked_and_code_is_kept(chat, page):
    code = "    if hive:\n\treturn '<b>'"
    await chat.exchange(f"\n{code}\n", "Try:\n```py\n  pass\n``", "`\nor", ChatResponseUpdate(finish_reason="length"))
    await chat.exchange("Go on", "Well", ChatResponseUpdate(finish_reason="content_filter"))
    await chat.exchange("And?", ChatResponseUpdate(finish_reason="content_filter"))
    await chat.exchange("Thanks", "Welcome.", ChatResponseUpdate(finish_reason="stop"))

    assert chat.model.requests[0][-1].text == code
    for reload in (False, True):
        assert (await chat.bubbles(reload=reload))[2:] == ["Go on", "Well", "And?", "Thanks", "Welcome."]
        assert await page.locator("pre").all_text_contents() == [code, "  pass\n"]
        marks = await page.locator("footer strong").all_text_contents()
        assert marks == ["Cut off at the length limit.", *["Stopped by a content filter."] * 2]


async def test_after_an_erase_the_page_says_what_went_and_what_stays(chat, page):
    await chat.exchange("I keep bees.", "Lovely.")
    conversation = page.url
    await chat.send("More on bees", "Well")
    await chat.shows("Well")
    await chat.box.fill("A draft on bees")
    await page.goto(conversation.partition("?")[0] + "memory/data")
    await page.get_by_role("button", name="Erase everything").click()
    await page.locator("[name=sure]").check()
    await page.get_by_role("button", name="Erase for good").click()
    await page.get_by_text("Every conversation and memory of ines was erased").wait_for()
    assert "bees" not in await chat.stored_in_the_tab()

    await page.goto(conversation)
    assert (await chat.bubbles(), await chat.box.input_value()) == ([], "")
    await chat.bank.flush()
    assert await chat.bank.users() == []

    await page.go_back()
    await page.get_by_role("button", name="Delete my account too").click()
    await chat.says("Your account was deleted.")
    assert b"ines" not in await asyncio.to_thread(Path("accounts.db").read_bytes)
    assert (await page.request.get(conversation)).status == 401


async def test_a_deletion_by_another_process_during_a_reply(chat, page):
    await chat.exchange("Hello", "Hi.")
    [user_id] = await chat.bank.users()
    await chat.send("I keep bees.", "Love")
    await chat.shows("Love")
    await chat.bank.erase(user_id)
    chat.model.types(None)
    await chat.says("none of it is saved")
    assert (await chat.bubbles(), await chat.box.input_value(), await chat.bank.users()) == ([], "", [])


async def test_why_opens_what_that_very_reply_was_handed(chat, page):
    await chat.exchange("Hello", "First.")
    await chat.exchange("Silence?")
    await chat.send("Fail", RuntimeError())
    await chat.says("could not answer")
    [user_id] = await chat.bank.users()
    await chat.bank.remember(user_id, "Plays the oboe", subjects=["Music"], pinned=True)
    await chat.exchange("Any gift ideas?", "Reeds.")

    async def why(number):
        await page.get_by_role("link", name="Why?").nth(number).click()
        await page.wait_for_url("**/memory/why?*")
        shown = await page.locator("main").inner_text()
        await page.go_back()
        await chat.ready()
        return [text for text in ("First.", "Reeds.", "Plays the oboe") if text in shown]

    assert await why(1) == await why(1) == ["Reeds.", "Plays the oboe"]  # as it was streamed, then as it is stored
    assert await why(0) == ["First."]
    [thread] = await chat.bank.threads(user_id)
    first, _ = await chat.bank.explain(user_id, thread.id)
    await chat.bank.forget(user_id, first.turn_id)
    assert await why(0) == []  # and never the next reply's
