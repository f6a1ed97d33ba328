"""Each of the framework's clients, through its real SDK, against a loopback server."""

import json
import os
from contextlib import AsyncExitStack

import pytest
from agent_framework import Agent, Message

from cosmos_memory_provider import ChatExtractor, ConfigurationError, CosmosMemoryContextProvider, Playbook, Turn
from cosmos_memory_provider.clients.embedding import get_embeddings
from cosmos_memory_provider.clients.structured import ask_for_json, is_refusal, strict_object
from cosmos_memory_provider.errors import describe
from doubles.fakes import ScriptedClient, WordEmbedder

from ..guidelines.teaching import ADVICE, TASK, messages_of, supports, teach
from ..marks import on_sqlite
from ..talk import session_of, texts
from .services import Services, connect, schema_of

OPENAI = ["openai", "openai completions", "azure", "azure completions", "foundry"]
OTHERS = ["anthropic", "gemini", "ollama", "bedrock", "mistral"]
SAID = "I keep bees in Graz."
ANSWER = {  # to every question that we ask a model
    "memories": [{"quote": SAID, "text": SAID, "kind": "fact", "confidence": 0.9}],
    "summary": "",
    "verdicts": [{"id": 1, "keep": True}],
    "task": TASK,
    "guidelines": [{"advice": ADVICE, "kind": "mistake"}],
}
SCHEMA = strict_object(summary={"type": "string"})
TOO_LONG = {
    "openai": ("context_length_exceeded", "Your input does not fit."),
    "anthropic": ("invalid_request_error", "prompt is too long: 200251 tokens > 200000 maximum"),
    "gemini": (
        "INVALID_ARGUMENT",
        "The input token count (34000) exceeds the maximum number of tokens allowed (32768)",
    ),
    "ollama": (None, "the input length exceeds the context length"),
    "bedrock": ("ValidationException", "Input is too long for requested model."),
    "mistral": ("invalid_request_invalid_args", "Prompt too large for model with 32768 maximum context length"),
}


@pytest.fixture
def server():
    with Services() as services:
        services.reply = ANSWER
        yield services


@pytest.fixture
async def clients(server, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "BEDROCK_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_", "MISTRAL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("MISTRAL_SDK_TELEMETRY", "false")
    async with AsyncExitStack() as stack:
        yield lambda name: connect(name, server.url, stack)


async def ask(client, schema=SCHEMA):
    messages = [Message("system", ["Sum up."]), Message("user", [SAID])]
    return await ask_for_json(client, messages, name="summary", schema=schema, read=dict)


def refusing(words, message, *, status=400, code="invalid_request_error"):
    """Refuse each request whose body has `words` in it."""
    return lambda request: (status, code, message) if words in json.dumps(request.body) else None


@on_sqlite
@pytest.mark.parametrize("name", OPENAI + OTHERS)
async def test_a_client_learns_and_embeds_at_the_first_try(name, clients, server, open_bank, caplog):
    chat, embedder = await clients(name)
    bank = open_bank(extractor=ChatExtractor(chat), embedder=embedder or WordEmbedder())
    playbook, agent_model = Playbook(bank, "host", chat_client=chat), ScriptedClient("Nice.", "In Graz.")
    agent = Agent(agent_model, context_providers=[CosmosMemoryContextProvider(bank=bank)])
    caplog.set_level("INFO", "cosmos_memory_provider.clients")

    await agent.run(SAID, session=session_of("ines"))
    await teach(bank, playbook, "ines")
    await agent.run("Where are my bees?", session=session_of("ines"))

    assert await texts(bank) == [SAID]
    assert any(SAID in message.text for message in agent_model.requests[1])
    assert await supports(playbook) == {ADVICE: 1}
    chats = [request for request in server.requests if "embeddings" not in request.kind]
    assert {request.effort for request in chats} == {"low" if name in OPENAI else None}
    assert all(schema_of(request)["type"] == "object" for request in chats)
    assert {request.body.get("store") for request in chats} == {False if name in OPENAI else None}
    assert (len(chats) < len(server.requests)) == bool(embedder)
    assert "refused" not in caplog.text and "embedder failed" not in caplog.text


@pytest.mark.parametrize("name", ["gemini", "bedrock"])
async def test_many_texts_keep_their_order(name, clients, server):
    _, embedder = await clients(name)
    said = [f"bee{n} hive{n}" for n in range(101 if name == "gemini" else 12)]
    assert [embedding.vector for embedding in await get_embeddings(embedder, said)] == list(
        map(WordEmbedder(64).vector, said)
    )
    assert len(server.requests) == (2 if name == "gemini" else 12)


async def test_a_batch_that_is_too_large_is_split(clients, server):
    _, embedder = await clients("mistral")
    too_large = 400, "3210", "Too many tokens overall, split into more batches."
    server.refuse = lambda request: too_large if len(request.inputs) > 3 else None
    answer = await get_embeddings(embedder, list("abcdefghi"))
    assert len(answer) == 9 and answer.usage["input_token_count"]
    assert [len(request.inputs) for request in server.requests] == [9, 5, 3, 3, 3]

    server.refuse = refusing("", "Unknown model.")
    with pytest.raises(Exception, match="Unknown model"):
        await get_embeddings(embedder, list("abc"))
    assert len(server.requests) == 6


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
async def test_claude_gets_only_the_schema_keywords_that_it_takes(name, clients, server):
    chat, _ = await clients(name)
    item = strict_object(
        maximum={"type": "number", "maximum": 1}, key={"type": ["string", "null"], "enum": ["a", None]}
    )
    await ask(chat, strict_object(found={"type": "array", "maxItems": 3, "items": item}) | {"$defs": {"Item": item}})
    [request] = server.requests
    taken = strict_object(maximum={"type": "number"}, key={"enum": ["a", None]})
    assert schema_of(request) == strict_object(found={"type": "array", "items": taken}) | {"$defs": {"Item": taken}}


@pytest.mark.parametrize(
    ("name", "words", "status", "message", "keeps_schema"),
    [
        ("azure completions", '"json_schema"', 400, "'json_schema' is not supported with this model.", False),
        ("openai completions", '"response_format"', 400, "This response_format type is unavailable now", False),
        ("openai completions", '"response_format"', 422, "No.", False),
        ("openai completions", '"json_schema"', 500, "response_format.type: should be 'text' or 'json_object'", False),
        ("anthropic", '"output_config"', 400, "'claude-3-haiku' does not support output format.", False),
        ("bedrock", '"outputConfig"', 400, "This model doesn't support the outputConfig field.", False),
        ("gemini", '"responseMimeType"', 400, "JSON mode is not enabled for this model", False),
        ("azure completions", '"store"', 400, "Unrecognized request argument supplied: store", True),
        ("openai completions", '"store"', 400, "Bad request.", True),
        ("azure completions", "max_completion", 400, "Unrecognized request argument: max_completion_tokens", True),
        ("azure completions", "effort", 400, "Unrecognized request argument supplied: reasoning_effort", True),
        ("openai", "effort", 400, "Unsupported parameter: 'reasoning.effort' is not supported with this model.", True),
        ("openai completions", "effort", 400, '"llama3" does not support thinking', True),
        ("foundry", "effort", 422, "No.", True),
        ("bedrock", "4096", 400, "The maximum tokens you requested exceeds the model limit of 2048.", True),
        ("openai completions", "4096", 400, "The maximum context length is 4096. (4096 in the completion)", True),
        ("bedrock", '"system"', 400, "This model doesn't support system messages.", True),
        ("gemini", '"systemInstruction"', 400, "Developer instruction is not enabled for this model", True),
    ],
)
async def test_what_a_service_refuses_is_not_sent_again(name, words, status, message, keeps_schema, clients, server):
    chat, _ = await clients(name)
    server.refuse = refusing(words, message, status=status, code="ValidationException")
    assert await ask(chat) == ANSWER
    assert len(server.requests) > 1
    server.requests.clear()

    assert await ask(chat) == ANSWER
    [request] = server.requests
    sent = json.dumps(request.body)
    assert "Sum up." in sent and SAID in sent
    assert bool(schema_of(request)) == keeps_schema
    assert ("JSON Schema" in sent and "summary" in sent) != keeps_schema
    assert ("store" in request.body) == (name in OPENAI and words != '"store"')


HIGHER = "Could not finish the message because max_tokens or model output limit was reached. Please try again with higher max_tokens."  # noqa: E501
DRAFT = json.dumps({"memories": [], "summary": "a draft"})


@pytest.mark.parametrize("name", ["openai", "azure completions", "foundry"])
@pytest.mark.parametrize("way", ["hidden", "mid-answer", "in its text", "with no opening tag", "400"])
async def test_the_limit_rises_for_a_model_that_thinks_and_is_remembered(name, way, clients, server):
    chat, _ = await clients(name)
    server.thinking = {"hidden": 6000, "mid-answer": 4090}.get(way, 0)
    if way == "400":
        server.refuse = lambda request: (400, None, HIGHER) if request.limit < 6000 else None
    elif not server.thinking:
        opening = "<think>" if way == "in its text" else ""
        server.reply = f"{opening}Perhaps {DRAFT}. {'Hmm. ' * 4800}\n</think>\n{json.dumps(ANSWER)}"
    assert await ask(chat) == await ask(chat) == ANSWER
    assert [request.limit for request in server.requests] == [4096, 8192, 8192]
    assert all(schema_of(request) and request.effort == "low" for request in server.requests)


async def test_the_limit_rises_as_far_as_the_guides_advise_and_no_further(clients, server):
    chat, _ = await clients("openai completions")
    server.thinking = 25_000
    assert await ask(chat) == ANSWER
    server.thinking = 100_000
    with pytest.raises(ValueError, match="cut off"):
        await ask(chat)
    assert [request.limit for request in server.requests] == [4096, 8192, 16384, *[32768] * 4]


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "invalid_value", "max_tokens is too large. This model supports at most 7000 completion tokens."),
        (400, "context_length_exceeded", "This model's maximum context length is 8192 tokens."),
        (413, "rate_limit_exceeded", "Request too large."),
        (400, None, "No."),
    ],
)
async def test_a_raised_limit_that_is_too_large_comes_down(refusal, clients, server):
    chat, _ = await clients("openai completions")
    server.thinking, server.refuse = 6000, lambda request: refusal if request.limit > 7000 else None
    assert await ask(chat) == await ask(chat) == ANSWER
    assert [request.limit for request in server.requests] == [4096, 8192, 6144, 6144]

    server.thinking = 9000
    with pytest.raises(ValueError, match="3 attempts: the last was cut off"):
        await ask(chat)
    assert server.requests[-1].limit == 6144


async def test_a_whole_answer_that_is_padded_up_to_the_limit_is_read(clients, server):
    chat, _ = await clients("openai completions")
    server.reply = json.dumps(ANSWER) + " " * 20_000
    assert await ask(chat) == ANSWER and len(server.requests) == 1


@pytest.mark.parametrize("name", ["azure", "azure completions"])
async def test_a_filters_verdict_that_the_framework_cannot_parse_is_still_a_refusal(name, clients, server):
    chat, _ = await clients(name)
    server.refuse = refusing("", "It is on a blocklist.", code="content_filter")
    with pytest.raises(Exception) as caught:  # whatever the framework makes of it
        await ask(chat)
    assert is_refusal(caught.value) and len(server.requests) == 1
    assert describe(caught.value).endswith("(HTTP 400, content_filter)")


async def test_one_stray_400_changes_nothing(clients, server):
    chat, _ = await clients("openai")
    server.refuse = lambda _: (400, None, "Could not reach the store.") if len(server.requests) == 1 else None
    await ask(chat)
    await ask(chat)
    assert [request.body for request in server.requests] == [server.requests[0].body] * 3


async def test_a_boto_that_has_no_structured_output_gets_plain_json(clients, server, monkeypatch):
    chat, _ = await clients("bedrock")
    converse = chat._bedrock_client.meta.service_model.operation_model("Converse")
    monkeypatch.delitem(converse.input_shape.members, "outputConfig")
    assert await ask(chat) == ANSWER
    [request] = server.requests
    assert "JSON Schema" in request.body["system"][0]["text"]


async def test_a_server_that_ignores_the_schema_is_told_it(clients, server):
    chat, _ = await clients("openai completions")
    server.reply = lambda request: ANSWER if json.dumps(SCHEMA) in request.text else "They keep bees."
    assert await ask(chat) == ANSWER


async def test_an_unknown_client_gets_every_option_until_it_refuses_one():
    class Picky(ScriptedClient):
        def _inner_get_response(self, *, options, **kwargs):
            sent.append(set(options) & {"store", "response_format"})
            if "store" in options:
                raise TypeError("create() got an unexpected keyword argument 'store'")
            return super()._inner_get_response(options=options, **kwargs)

    sent, client = [], Picky(*[json.dumps(ANSWER)] * 2)
    assert await ask(client) == await ask(client) == ANSWER
    assert sent == [{"store", "response_format"}, {"response_format"}, {"response_format"}]


@pytest.mark.parametrize("name", TOO_LONG)
async def test_only_a_fault_of_the_input_is_a_refusal_and_no_error_quotes_it(name, clients, server):
    chat, _ = await clients(name)
    code, message = TOO_LONG[name]
    server.refuse = refusing("", f"{message} {SAID}", code=code)
    with pytest.raises(Exception, match="bees") as caught:
        await ask(chat)
    assert is_refusal(caught.value) and len(server.requests) == 1
    assert describe(caught.value).endswith(f"(HTTP 400, {code})" if code else "(HTTP 400)")

    server.refuse = refusing("", f"Token tenant does not match. {SAID}", code=code and "TenantMismatch")
    with pytest.raises(ConfigurationError, match="HTTP 400, TenantMismatch" if code else "HTTP 400") as caught:
        await ask(chat)
    assert not is_refusal(caught.value) and "bees" not in describe(caught.value)

    server.refuse = refusing("", SAID, status=403, code=SAID)
    with pytest.raises(Exception, match="bees") as caught:
        await ask(chat)
    assert not is_refusal(caught.value) and "HTTP 403" in describe(caught.value)
    assert "bees" not in describe(caught.value)


async def learns_after_a_restart(open_bank, clock, chat):
    clock.advance(hours=1)  # past any lease that closing cut short
    bank = open_bank(extractor=ChatExtractor(chat))
    playbook = Playbook(bank, "host", chat_client=chat)
    await bank.sweep()
    assert await bank.flush(10)
    assert await texts(bank) == [SAID]
    assert await supports(playbook) == {ADVICE: 1}


async def test_work_waits_while_every_request_gets_400(clients, server, open_bank, clock):
    chat, _ = await clients("azure")
    bank = open_bank(extractor=ChatExtractor(chat))
    playbook = Playbook(bank, "host", chat_client=chat)
    server.refuse = refusing("", "Token tenant does not match resource tenant.", code="TenantMismatch")
    await bank.record("ines", "t", [Turn("user", SAID)])
    await playbook.learn("ines", messages_of())

    with pytest.raises(ConfigurationError, match="tenant"):
        await bank.flush(10)
    status = await bank.status()
    assert status.pending and not status.failures and "HTTP 400, TenantMismatch" in status.last_error
    assert SAID in str(await bank.recall("ines", "Where are my bees?"))
    assert all(request.body["store"] is False for request in server.requests)

    await bank.close()
    server.refuse = lambda request: None
    await learns_after_a_restart(open_bank, clock, chat)


@on_sqlite
@pytest.mark.parametrize("error", [ValueError("model must be a non-empty string"), AttributeError("choices")])
async def test_work_waits_while_the_client_itself_fails(error, open_bank, clock):
    chat = ScriptedClient(*[error] * 100)
    bank = open_bank(extractor=ChatExtractor(chat))
    await Playbook(bank, "host", chat_client=chat).learn("ines", messages_of())
    with pytest.raises(ConfigurationError):
        await bank.flush(10)
    await bank.record("ines", "t", [Turn("user", SAID)])
    with pytest.raises(ConfigurationError):
        await bank.flush(10)

    await bank.close()
    await learns_after_a_restart(open_bank, clock, ScriptedClient(*[json.dumps(ANSWER)] * 10))


async def test_ollama_is_asked_for_room_for_the_prompt_unless_its_context_is_set(clients, server, monkeypatch):
    chat, _ = await clients("ollama")
    await ask(chat)
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "32768")
    await ask(chat)
    assert [request.body["options"].get("num_ctx") for request in server.requests] == [16384, None]
