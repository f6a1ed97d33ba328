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
    """Streams what the test puts in `pieces`: text, an error to raise, or None to end the reply."""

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
                yield ChatResponseUpdate(role="assistant", contents=[Content.from_text(piece)])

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
        assert forged.status_code == 403

        stranger = await signed_in(app, "ines", "another password")
        stranger.headers[PRINCIPAL] = "ines"
        await ines.get("/sign-out")
        for visitor in (stranger, ines):
            for path in ("/", "/conversations", "/memory/"):
                response = await visitor.get(path)
                assert response.status_code == 401 and "/sign-up" in links(response)
            assert (await visitor.post("/chat?thread=a", data={"message": "Hi"})).status_code == 403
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
        *newest, older = [link for link in links(await ines.get("/conversations")) if "?" in link]
        assert newest == [f"/?thread=t{number}" for number in reversed(range(20))]
        oldest = await ines.get(older)
        assert links(oldest)[-1] == "/?thread=long" and "&lt;b&gt;Opening" in oldest.text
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


@pytest.mark.parametrize(("fault", "expected"), [(401, "failed"), ("content_filter", "failed"), ("hang", "timeout")])
async def test_a_message_that_the_model_fails_on_is_remembered_once(model, settings, fault, expected):
    settings(REPLY_TIMEOUT="0.3" if fault == "hang" else "60")
    model.fail(fault, times=None)
    async with running() as (app, _):
        ines = await signed_in(app, "ines")
        assert await outcome(ines, "a", "I keep bees.", id="1") == expected
        assert "bees" not in (await ines.get("/?thread=a")).text
    model.heal()
    settings(REPLY_TIMEOUT="60")
    async with running() as (app, bank):
        [user] = await bank.users()
        assert [thread.turns for thread in await bank.threads(user)] == [1]
        request = await sent(model, await signed_in(app, "ines"), "a", "I keep bees.", id="1")
        assert request.messages.count(("user", "I keep bees.")) == 1
        [thread] = await bank.threads(user)
        assert thread.turns == 2


async def test_bad_messages_and_outages_are_named(model, monkeypatch):
    async def down(*_, **__):
        raise StoreError("The store is down.")

    async with running() as (app, bank):
        ines = await signed_in(app, "ines")
        assert await outcome(ines, "a", "word " * 5000) == "too_long"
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

    async def bubbles(self, *, reload=False):
        await self.ready()
        if reload:
            await self.page.reload()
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
    await chat.says("masked in the saved copy")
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
    await is_kept("Two\n\nTyped ahead", "connection was lost")
    await chat.box.press("Enter")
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
