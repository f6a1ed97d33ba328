import json
import random
from datetime import timedelta
from itertools import pairwise

import pytest
from agent_framework import Agent, AgentSession, Content, Message, tool
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider import (
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    MissingUserError,
    Policy,
    Proposal,
    StoreError,
)
from cosmos_memory_provider.agents.transcripts import Line, replay
from cosmos_memory_provider.sessions.message_text import reworded
from doubles.fakes import ScriptedClient, ScriptedExtractor, StoringClient, call

from ..marks import on_cosmos, on_sqlite
from ..talk import session_of


@tool
def weather(city: str) -> str:
    """The weather."""
    return "Sunny."


async def run(bank, said, *replies, user="ines", session="s1", tools=(weather,), also=(), **options):
    """One run of a new agent on a new session object, as after a restart. Returns what the model was first sent."""
    client = ScriptedClient(*replies)
    agent = Agent(client, tools=list(tools), context_providers=[DurableHistoryProvider(bank, **options), *also])
    await agent.run(said, session=session_of(user, session))
    return client.requests[0]


async def history(bank, session="s1", **options):
    return await DurableHistoryProvider(bank, user_id="ines", **options).get_messages(session)


def texts(messages):
    return [message.text for message in messages]


def kinds(messages):
    return [content.type for message in messages for content in message.contents]


def dialogue(*said):
    return [Message("assistant" if n % 2 else "user", [text]) for n, text in enumerate(said)]


async def test_a_conversation_resumes_as_it_would_have_gone_on(bank, open_bank):
    picture = Content.from_data(b"\x89PNG\0", "image/png")
    link = Content.from_uri("https://example.com/a.pdf", media_type="application/pdf")
    question = Message("user", [" 今日は?\n\x1b[0m\ud800", picture, link], additional_properties={"n": 2**70})
    replies = [call("weather", city="Graz"), "It is sunny."]
    live, session = ScriptedClient(*replies), AgentSession()
    agent = Agent(live, tools=[weather], name="a", id="a")
    await agent.run(question, session=session)
    await agent.run("Thanks.", session=session)

    await run(bank, question, *replies)
    resumed = await run(open_bank(), "Thanks.")

    def contents(messages):
        return [(m.role, [each.to_dict(exclude={"id"}) for each in m.contents]) for m in messages]

    assert contents(resumed) == contents(live.requests[-1])
    assert resumed[0].additional_properties["n"] == 2**70


async def test_history_is_keyed_by_user_and_session(bank):
    await run(bank, "Mine.")
    assert texts(await run(bank, "Hi.", user="omar")) == texts(await run(bank, "Hi.", session="s2")) == ["Hi."]
    provider = DurableHistoryProvider(bank)
    assert texts(await provider.get_messages("s1", state={"user_id": "ines"})) == ["Mine.", "OK."]
    with pytest.raises(MissingUserError):
        await provider.get_messages("s1")
    with pytest.raises(MissingUserError):
        await run(bank, "Hi.", user=None)


async def test_large_parts_come_back_whole_and_can_be_forgotten(bank, backend):
    picture = Content.from_data(random.Random(1).randbytes(2_500_000), "image/png")
    long = ("天気" + "の" * 400 + "。") * 600 + "\nI live in Graz. The end."
    provider = DurableHistoryProvider(bank, user_id="ines")
    await provider.save_messages("s1", [Message("user", [long, picture])])
    [found] = await history(bank)
    assert (found.text, found.contents[1].uri) == (long, picture.uri)

    await bank.forget("ines", (await bank.remember("ines", "I live in Graz.")).id)
    assert (await history(bank))[0].text == long.replace("I live in Graz. ", "")
    await bank.forget_thread("ines", "s1")
    assert await history(bank) == []
    assert not any(word in backend.dump() for word in ("天気", "graz", "zgf0ytppbwfnzs9wbmc"))


async def test_many_messages_keep_their_order(bank):
    said = [f"Line {n}." for n in range(230)]
    await DurableHistoryProvider(bank, user_id="ines").save_messages("s1", dialogue(*said))
    assert texts(await history(bank)) == said
    assert texts(await history(bank, max_messages=3)) == said[-3:]


@on_sqlite
class TestReplays:
    async def test_a_transcript_is_stored_and_shown_once(self, bank):
        await run(bank, dialogue("Hi."), call("weather", city="Graz"), "Hello.")
        await run(bank, dialogue("Hi.", "Hello.", "My password is hunter2!x"), "Noted.")
        whole = dialogue("Hi.", "Hello.", "My password is hunter2!x", "Noted.", "Bye.")
        assert texts(await run(bank, whole, "Bye!")) == texts(whole)
        spoken = list(filter(None, texts(await history(bank))))
        assert spoken == ["Hi.", "Hello.", "My password is [secret]", "Noted.", "Bye.", "Bye!"]

    async def test_through_the_ag_ui_host(self, bank):
        hosting = pytest.importorskip("agent_framework_ag_ui")
        client = ScriptedClient(call("weather", city="Graz"), "A", "B", "C")
        agent = Agent(client, tools=[weather], context_providers=[DurableHistoryProvider(bank, user_id="ines")])
        transcript = []
        for said in "abc":
            transcript.append({"id": said, "role": "user", "content": said})
            async for event in hosting.AgentFrameworkAgent(agent).run({"thread_id": "s1", "messages": transcript}):
                if event.type == "MESSAGES_SNAPSHOT":
                    transcript = [message.model_dump(by_alias=True, exclude_none=True) for message in event.messages]
        assert len(transcript) == 8
        assert texts(client.requests[-1]) == ["a", "", "", *"AbBc"]
        assert texts(await history(bank)) == ["a", "", "", *"AbBcC"]

    async def test_a_client_may_send_only_the_end_or_edit_it(self, bank):
        await run(bank, "a", "A")
        await run(bank, "b", "B")
        assert texts(await run(bank, dialogue("b", "B", "c"), "C")) == list("aAbBc")
        assert texts(await run(bank, dialogue("a", "A", "d"), "D")) == list("aAd")
        assert texts(await history(bank)) == list("aAbBcCdD")

    async def test_saying_the_same_again_is_no_replay(self, bank):
        for _ in range(3):
            await run(bank, "Yes.")
        await DurableHistoryProvider(bank, user_id="ines").save_messages("s1", dialogue("No.", "OK."))
        assert texts(await history(bank)) == ["Yes.", "OK."] * 3 + ["No.", "OK."]

    async def test_a_request_that_is_sent_again_is_stored_once(self, bank):
        for text in ("Hi.", "Hi.", "Another, with a careless id."):
            await run(bank, Message("user", [text], message_id="1"))
        assert [m.text for m in await history(bank) if m.role == "user"] == ["Hi.", "Another, with a careless id."]

    async def test_an_opening_transcript_and_other_agents_words_are_kept(self, bank):
        await run(bank, dialogue("a", "A", "b"), "B")
        await bank.forget_thread("ines", "another")
        await run(bank, [Message("assistant", ["Draft."], author_name="writer"), Message("user", ["c"])], "C")
        assert texts(await history(bank)) == [*"aAbB", "Draft.", *"cC"]

    @pytest.mark.parametrize("way", ["forget", "forget_thread", "erase"])
    async def test_a_replay_brings_back_nothing_that_was_deleted(self, bank, backend, way):
        await run(bank, "I live in Graz.", "Graz is lovely.")
        memory = await bank.remember("ines", "I live in Graz.")
        await bank.forget("ines", memory.id)
        if way != "forget":
            await (bank.erase("ines") if way == "erase" else bank.forget_thread("ines", "s1"))
        whole = dialogue("I live in Graz.", "Graz is lovely.", "Next.")
        assert texts(await run(bank, whole)) == texts(whole)
        assert texts(await history(bank))[-2:] == ["Next.", "OK."] and "graz" not in backend.dump()


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from("ab"), min_size=2, max_size=12), st.integers(0, 5), st.integers(0, 5))
def test_however_repetitive_a_transcript_is_only_its_question_is_new(said, stored_from, sent_from):
    lines = [Line("assistant" if n % 2 else "user", text, None) for n, text in enumerate(said[: len(said) // 2 * 2])]
    stored, sent = (lines[min(2 * start, len(lines) - 2) :] for start in (stored_from, sent_from))
    assert replay(stored, [*sent, Line("user", "a", None)], len(sent), complete=True).end == len(sent)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(_JSON)
def test_rewording_keeps_the_structure_of_any_call(value):
    contents = [Content.from_function_call("c", "f", arguments=json.dumps({"x": value}))]
    message = Message("assistant", [*contents, Content.from_function_result("c", result=value)]).to_dict()
    assert reworded(message, lambda text, _: text) == message
    asked, answer = Message.from_dict(reworded(message, lambda *_: "#")).contents
    assert (asked.name, asked.call_id, answer.call_id, list(json.loads(asked.arguments))) == ("f", "c", "c", ["#"])


async def test_recalled_blocks_are_not_stored(bank):
    await bank.remember("ines", "I live in Graz.")
    sent = await run(bank, "Where do I live?", also=[CosmosMemoryContextProvider(bank=bank)])
    assert "Graz" in sent[0].text
    await run(bank, [Message("user", [sent[0].text]), Message("user", [f"{sent[0].text}\nAnd now?"])])
    assert texts(await history(bank)) == ["Where do I live?", "OK.", "And now?", "OK."]


@on_sqlite
async def test_the_last_messages_never_split_a_call_from_its_result(bank):
    await run(bank, "Weather?", call("weather", city="Graz"), call("weather", city="Linz"), "Sunny.")
    pair = ["function_call", "function_result"]
    expected = [["text"], ["text"], [*pair, "text"], [*pair, "text"], [*pair, *pair, "text"]]
    for most, wanted in enumerate(expected, 1):
        assert kinds(await history(bank, max_messages=most)) == wanted
    assert kinds(await run(bank, "More.", max_messages=2)) == ["text", "text"]


@pytest.mark.parametrize("most", [10, 15])
async def test_the_window_moves_in_steps_and_keeps_to_its_limit(bank, most):
    requests = []
    for number in range(30):
        replies = [call("weather", city=f"Town {number}")] * (number % 7 == 3)
        requests.append(texts(await run(bank, f"Question {number}.", *replies, f"Answer {number}.", max_messages=most)))

    full = requests[most // 2 :]
    assert all(most // 3 <= len(request) - 1 <= most for request in full)
    assert [request[-2] for request in requests[1:]] == [f"Answer {number}." for number in range(29)]
    kept = [later[: len(earlier)] == earlier for earlier, later in pairwise(full)]
    assert sum(kept) > 0.55 * len(kept)


async def test_retention(bank, backend, clock):
    await run(bank, "Walrus.", retention=timedelta(days=2))
    await run(bank, "Kept.", retention=None)
    clock.advance(days=3000)
    assert texts(await history(bank)) == ["Kept.", "OK."]
    await bank.sweep()
    if backend.name == "cosmos":
        backend.cosmos.advance(2 * 86_400 + 1)
    assert "walrus" not in json.dumps([each async for each in bank.export("ines")]).lower()
    assert backend.name == "sqlite" or "walrus" not in backend.dump()


async def test_secrets_are_masked_everywhere(bank, backend):
    @tool
    def sign_in(password: str) -> dict:
        """Signs in."""
        return {"api_key": "Zq81-vvT0-77aa", "card": 4111111111111111, "order": 7731902}

    await run(bank, "Sign me in.", "What is your password?")
    await run(bank, "tr0ub4dor", call("sign_in", password="tr0ub4dor"), "I used tr0ub4dor.", tools=[sign_in])
    assert not any(secret in backend.dump() for secret in ("tr0ub4dor", "vvt0", "4111111111111111"))
    *_, asked, answer, _ = await history(bank)
    assert asked.contents[0].parse_arguments() == {"password": "[secret]"}
    assert json.loads(answer.contents[0].result) == {"api_key": "[secret]", "card": "[secret]", "order": 7731902}


class TestForgetting:
    async def test_it_reaches_words_echoes_calls_and_results(self, bank, backend):
        @tool
        def profile() -> str:
            """The user's profile."""
            return json.dumps({"city": "Graz", "住所": "私は札幌に住んでいます。", "plan": "gold"})

        said = "I live in Graz. I like tea."
        await run(bank, said, call("weather", city="Graz"), call("profile"), "Graz is sunny.\nAnything else?",
                  tools=[weather, profile])  # fmt: skip
        for fact in ("I live in Graz.", "私は札幌に住んでいます。"):
            await bank.forget("ines", (await bank.remember("ines", fact)).id)
        left = await history(bank)
        assert (left[0].text, left[-1].text, len(left)) == ("I like tea.", "Anything else?", 6)
        assert json.loads(left[4].contents[0].result)["plan"] == "gold"
        assert not any(word in backend.dump() for word in ("graz", "札幌", "u672d"))

    @on_sqlite
    @pytest.mark.parametrize("depth", [40, 480, 600, 5000])
    async def test_a_deeply_nested_result_is_stored_and_can_be_forgotten(self, bank, backend, depth):
        @tool
        def fetch() -> str:
            """A page."""
            return "[" * depth + '"I live in Graz."' + "]" * depth

        await run(bank, "Fetch it.", call("fetch"), "Done.", tools=[fetch])
        await bank.forget("ines", (await bank.remember("ines", "I live in Graz.")).id)
        assert texts(await history(bank)) == ["Fetch it.", "", "", "Done."]
        assert "graz" not in backend.dump()

    @pytest.mark.parametrize("role", ["user", "assistant"])
    async def test_a_forgotten_turn_goes_from_history_too(self, bank, backend, role):
        memory = CosmosMemoryContextProvider(bank=bank)
        await run(bank, "Plan my trip.", "Take the night train. Pack a walrus.", also=[memory])
        word = "trip" if role == "user" else "walrus"
        await bank.flush()
        [hit] = [hit for hit in await bank.search("ines", word, mode="keyword") if hit.kind == "turn"]
        await bank.forget("ines", hit.id)
        assert word not in backend.dump() and len(await history(bank)) == 2

    async def test_a_restatement_in_other_words_goes(self, open_bank, backend):
        proposals = [Proposal("Is vegetarian.", quote=q) for q in ("I'm vegetarian", "vegetarian food is all we cook")]
        bank = open_bank(extractor=ScriptedExtractor(*proposals))
        for said in ("I'm vegetarian.", "At home vegetarian food is all we cook."):
            await run(bank, said, also=[CosmosMemoryContextProvider(bank=bank)])
            await bank.flush()
        [memory] = await bank.memories("ines")
        await bank.forget("ines", memory.id)
        assert "vegetarian" not in backend.dump()

    async def test_sealed_reasoning_goes_with_the_words_beside_it(self, bank):
        thought = Content.from_text_reasoning(text="", protected_data="gAAAAB3xQ9zLk2Vb7Yt1Rr8Ww5Ee4Uu6Ii0Oo")
        await run(bank, "I live in Graz.", thought)
        assert (await history(bank))[1].contents[0].protected_data == thought.protected_data
        await bank.forget("ines", (await bank.remember("ines", "I live in Graz.")).id)
        assert texts(await history(bank)) == ["[forgotten]"]

    async def test_forgetting_a_thread_reaches_what_a_search_quoted_elsewhere(self, bank, backend):
        memory = CosmosMemoryContextProvider(bank=bank, tools=True)
        await run(bank, "Tell me of the zoo walrus.", also=[memory], session="old")
        await bank.flush()
        await run(bank, "Look it up.", call("memory_search", query="zoo"), "Done.", also=[memory])
        assert "walrus" in (await history(bank))[2].contents[0].result
        await bank.forget_thread("ines", "old")
        assert await history(bank, "old") == [] and len(await history(bank)) == 4
        assert "walrus" not in backend.dump()

    async def test_the_agents_own_forget_leaves_a_history_that_a_model_accepts(self, bank, backend):
        fact = await bank.remember("ines", "I am allergic to peanuts.")
        client = ScriptedClient(call("memory_forget", item_id=fact.id), "I forgot the peanuts.")
        providers = [DurableHistoryProvider(bank, max_messages=1), CosmosMemoryContextProvider(bank=bank, tools=True)]
        agent, session = Agent(client, context_providers=providers), session_of("ines", "s1")
        [request] = (await agent.run("Drop the peanuts thing.", session=session)).user_input_requests
        await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)
        assert kinds(client.requests[-1]) == ["function_call", "function_result"]
        assert await bank.memories("ines") == [] and "peanut" not in backend.dump()
        assert kinds(await run(bank, "Hi.")) == ["text", "function_call", "function_result", "text", "text"]

    @pytest.mark.parametrize("way", ["forget", "forget_thread", "erase"])
    async def test_a_run_in_flight_is_stored_unless_its_thread_has_gone(self, bank, open_bank, backend, way):
        fact, other = await bank.remember("ines", "I live in Graz."), open_bank()

        async def deleting(_):
            await getattr(other, way)("ines", *{"forget": [fact.id], "forget_thread": ["s1"], "erase": []}[way])
            return "A walrus!"

        said = Message("user", ["My walrus.", Content.from_data(bytes(30_000), "image/png")])
        await run(bank, said, call("weather", city="Walrus"), deleting)
        assert [word in backend.dump() for word in ("walrus", "zgf0ytppbwfnzs9wbmc")] == [way == "forget"] * 2
        assert bool(await history(bank)) == (way == "forget")


@on_sqlite
async def test_an_approval_outlives_a_restart(bank):
    paid = []

    @tool(approval_mode="always_require")
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "Paid."

    def agent(*replies):
        return Agent(ScriptedClient(*replies), tools=[pay], context_providers=[DurableHistoryProvider(bank)])

    session = session_of("ines", "s1")
    [request] = (await agent(call("pay", amount=5)).run("Pay.", session=session)).user_input_requests
    session = AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))
    await agent("Done.").run(Message("user", [request.to_function_approval_response(True)]), session=session)
    assert paid == [5]
    assert kinds(await run(bank, "Hi.")) == ["text", "function_call", "function_result", "text", "text"]


@on_sqlite
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("per_call", [False, True])
@pytest.mark.parametrize("kind", [ScriptedClient, StoringClient])
async def test_every_way_of_running_stores_and_sends_each_message_once(bank, kind, per_call, stream):
    client, session = kind(call("weather", city="Graz"), "A", "B"), session_of("ines", "s1")
    options = {"require_per_service_call_history_persistence": per_call}
    options["default_options"] = {"store": kind is StoringClient}
    agent = Agent(client, tools=[weather], context_providers=[DurableHistoryProvider(bank)], **options)
    for said in "ab":
        result = agent.run(said, session=session, stream=stream)
        await (result.get_final_response() if stream else result)
    assert texts(await history(bank)) == ["a", "", "", "A", "b", "B"]
    assert texts(client.requests[-1]) == (["b"] if kind is StoringClient else ["a", "", "", "A", "b"])


@on_cosmos
async def test_an_outage_costs_a_run_its_history_and_loses_no_message(bank, open_bank, cosmos):
    strict = open_bank(policy=Policy(on_outage="raise"))
    await run(strict, "a", "A")
    await history(bank)
    cosmos.fail(403, times=None)
    assert texts(await run(bank, "b", "B")) == ["b"]
    with pytest.raises(StoreError):
        await run(strict, "c")
    cosmos.heal()
    assert await bank.flush()
    assert texts(await history(bank)) == list("aAbB")


@on_sqlite
@pytest.mark.parametrize(
    "option", [{"max_messages": 0}, {"retention": 30}, {"retention": timedelta(0)}, {"user_id": 1}]
)
def test_bad_options_are_named(bank, option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        DurableHistoryProvider(bank, **option)
