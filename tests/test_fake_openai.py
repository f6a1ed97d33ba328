"""The OpenAI double, driven by the real SDK under the framework's clients."""

import openai as sdk
import pytest
from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient, OpenAIEmbeddingClient

from cosmos_memory_provider import Batch, ChatExtractor, Turn
from doubles.fake_openai import FakeCredential, FakeOpenAI, ToolCall


@pytest.fixture
def openai():
    with FakeOpenAI() as double:
        yield double


@pytest.fixture(params=["openai", "azure"])
def where(request, openai):
    endpoint = {"base_url": openai.base_url} if request.param == "openai" else {"azure_endpoint": openai.url}
    return {"model": "m", "api_key": "key", **endpoint}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", [OpenAIChatClient, OpenAIChatCompletionClient])
async def test_an_agent_calls_a_tool_and_answers(openai, where, api, stream):
    @tool
    def weather(city: str) -> str:
        return f"Rain in {city}"

    openai.replies = [ToolCall("weather", {"city": "Graz"}), lambda request: f"I hear: {request.messages[-1][1]}"]
    client = api(**where)
    async with client.client:
        run = Agent(client, tools=[weather]).run("Weather?", stream=stream)
        response = await (run.get_final_response() if stream else run)
    assert response.text == "I hear: Rain in Graz"
    assert response.usage_details["input_token_count"] > 0


@pytest.mark.parametrize("api", [OpenAIChatClient, OpenAIChatCompletionClient])
async def test_extractions_are_answered_and_leave_the_script_alone(openai, where, api):
    openai.replies = ["Hello."]
    client = api(**where)
    async with client.client:
        extraction = await ChatExtractor(client).extract(Batch([Turn("user", "Hi. I keep bees.")]))
    assert [proposal.text for proposal in extraction.proposals] == ["I keep bees."]
    assert openai.replies == ["Hello."]


async def test_embeddings_have_the_size_asked_for(where):
    client = OpenAIEmbeddingClient(**where)
    async with client.client:
        [native], [small] = [await client.get_embeddings(["bees"], options=o) for o in ({}, {"dimensions": 8})]
    assert (len(native.vector), len(small.vector)) == (1536, 8)


async def test_faults_reach_the_sdk(openai):
    async with sdk.AsyncOpenAI(base_url=openai.base_url, api_key="key") as client:
        openai.fail(429, times=2)
        await client.embeddings.create(model="m", input="bees")
        assert len(openai.requests) == 3
        openai.fail("content_filter", on="chat")
        with pytest.raises(sdk.BadRequestError, match="filtered"):
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])


async def test_a_token_travels_over_tls(monkeypatch):
    with FakeOpenAI(tls=True) as openai:
        monkeypatch.setenv("SSL_CERT_FILE", openai.ca_file)
        client = OpenAIChatCompletionClient(model="m", azure_endpoint=openai.url, credential=FakeCredential())
        async with client.client:
            await Agent(client).run("Hi")
    assert openai.requests[0].secret == FakeCredential.token
