"""One loopback server that speaks each vendor's protocol, and the framework's real clients pointed at it.

It follows the SDKs' types and refusals that the vendors document or that users report. It has never been compared
with any of the services.
"""

import json
import re
from contextlib import AsyncExitStack

from aiohttp import web

from doubles.fake_openai import FakeCredential, FakeOpenAI, Request
from doubles.fakes import WordEmbedder

_ROUTES = {
    "anthropic": r"/v1/messages",
    "gemini": r"/v1\w*/models/[^/]+:generateContent",
    "gemini embeddings": r"/v1\w*/models/[^/]+:batchEmbedContents",
    "ollama": r"/api/chat",
    "ollama embeddings": r"/api/embed",
    "bedrock": r"/model/[^/]+/converse",
    "bedrock embeddings": r"/model/[^/]+/invoke",
}
_BOUNDS = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems"}


class Services(FakeOpenAI):
    """`FakeOpenAI`, which Foundry and Mistral also speak to, and the vendors that have protocols of their own.

    Every chat request gets `reply`, as text or a dict, unless `refuse` has something against it.
    """

    def __init__(self):
        super().__init__()
        self.dimensions = 64
        self.extraction = lambda request: self.reply

    async def _handle(self, http):
        kind = next((kind for kind, route in _ROUTES.items() if re.fullmatch(route, http.path)), None)
        if not kind:
            response = await super()._handle(http)
            return _as_mistral(response) if http.headers.get("Authorization") == "Bearer mistral" else response
        body = json.loads(await http.content.read())
        request = Request(kind, http.path, dict(http.query), http.headers, body, body.get("model"))
        self.requests.append(request)
        if refusal := self.refuse(request) or _against_the_rules(kind, body):
            return _refusal(kind.split()[0], *refusal)
        text = self.reply if isinstance(self.reply, str) else json.dumps(self.reply)
        return web.json_response(_answer(kind, body, text, WordEmbedder(self.dimensions).vector))


def schema_of(request):
    """The schema that a request holds its model to, from wherever its service looks for one."""
    body = request.body
    match request.kind:
        case "anthropic":
            return body.get("output_config", {}).get("format", {}).get("schema")
        case "gemini":
            return body.get("generationConfig", {}).get("responseJsonSchema")
        case "ollama":
            return body.get("format")
        case "bedrock":
            asked = body.get("outputConfig")
            return asked and json.loads(asked["textFormat"]["structure"]["jsonSchema"]["schema"])
        case "responses":
            return body.get("text", {}).get("format", {}).get("schema")
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


def _against_the_rules(kind, body):
    schema = schema_of(Request(kind, "", {}, {}, body, None))
    if kind in ("anthropic", "bedrock"):
        code = "invalid_request_error" if kind == "anthropic" else "ValidationException"
        if schema and not _claude_takes(schema):
            return 400, code, "output_config.format.schema: Invalid schema"
        roles = [message["role"] for message in body["messages"]]
        if kind == "bedrock" and roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
            return 400, code, "A conversation must alternate between user and assistant roles."
    if kind == "ollama" and isinstance(schema, dict) and schema.get("type") != "object":
        return 500, None, "invalid JSON schema in format"
    if kind == "gemini embeddings" and len(body["requests"]) > 100:
        return 400, "INVALID_ARGUMENT", "at most 100 requests can be in one batch"
    return None


def _claude_takes(schema):
    if _BOUNDS & schema.keys() or ("enum" in schema and isinstance(schema.get("type"), list)):
        return False
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        return False
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")]
    inner += schema.get("$defs", {}).values()
    return all(map(_claude_takes, filter(None, inner)))


def _as_mistral(response):
    body = json.loads(response.text)
    if error := body.get("error"):
        return _refusal("mistral", response.status, error["code"], error["message"])
    return web.json_response({"id": "1"} | body)


def _refusal(vendor, status, code, message):
    body = {
        "anthropic": {"type": "error", "error": {"type": code, "message": message}},
        "gemini": {"error": {"code": status, "status": code, "message": message}},
        "ollama": {"error": message},
        "bedrock": {"message": message},
        "mistral": {"object": "error", "type": code, "message": message, "code": "3051"},
    }[vendor]
    return web.json_response(body, status=status, headers={"x-amzn-ErrorType": code} if vendor == "bedrock" else {})


def _answer(kind, body, text, vector):
    match kind:
        case "anthropic":
            head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
            return head | {
                "content": [{"type": "text", "text": text}],
                "usage": {"input_tokens": 9, "output_tokens": 9},
            }
        case "gemini":
            return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]}
        case "ollama":
            return {"model": "m", "message": {"role": "assistant", "content": text}, "done_reason": "stop"}
        case "bedrock":
            return {"output": {"message": {"role": "assistant", "content": [{"text": text}]}}, "stopReason": "end_turn"}
        case "gemini embeddings":
            texts = [item["content"]["parts"][0]["text"].partition("| query: ")[2] for item in body["requests"]]
            return {"embeddings": [{"values": vector(given)} for given in texts]}
        case "ollama embeddings":
            return {"model": "m", "embeddings": [vector(given) for given in body["input"]]}
    return {"embedding": vector(body["inputText"]), "inputTextTokenCount": 9}


async def connect(name, url, stack: AsyncExitStack):
    """The chat client and the embedding client (or None) of `name`. The SDKs are slow to import, so each waits."""
    match name:
        case "openai" | "openai completions" | "azure" | "azure completions":
            from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient, OpenAIEmbeddingClient

            where = {"azure_endpoint": url} if "azure" in name else {"base_url": f"{url}/v1"}
            kinds = OpenAIChatCompletionClient if "completions" in name else OpenAIChatClient, OpenAIEmbeddingClient
            clients = [kind(model="m", api_key="key", **where) for kind in kinds]
            for client in clients:
                stack.push_async_callback(client.client.close)
            return clients
        case "foundry":
            from agent_framework_foundry import FoundryChatClient, FoundryEmbeddingClient

            chat = FoundryChatClient(model="m", project_endpoint=url, credential=FakeCredential())
            embedder = FoundryEmbeddingClient(model="m", endpoint=f"{url}/v1", api_key="key")
            stack.push_async_callback(chat.client.close)
            stack.push_async_callback(embedder.close)
            return chat, embedder
        case "anthropic":
            from agent_framework_anthropic import AnthropicClient

            chat = AnthropicClient(model="m", api_key="key", base_url=url)
            stack.push_async_callback(chat.anthropic_client.close)
            return chat, None
        case "gemini":
            from agent_framework_gemini import GeminiChatClient, GeminiEmbeddingClient
            from google import genai

            sdk = genai.Client(api_key="key", vertexai=False, http_options={"base_url": url})
            stack.push_async_callback(sdk.aio.aclose)
            return GeminiChatClient(model="m", client=sdk), GeminiEmbeddingClient(client=sdk)
        case "ollama":
            from agent_framework_ollama import OllamaChatClient, OllamaEmbeddingClient

            return OllamaChatClient(model="m", host=url), OllamaEmbeddingClient(model="m", host=url)
        case "bedrock":
            import boto3
            from agent_framework_bedrock import BedrockChatClient, BedrockEmbeddingClient

            keys = {"aws_access_key_id": "key", "aws_secret_access_key": "secret"}
            sdk = boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=url, **keys)
            stack.callback(sdk.close)
            return BedrockChatClient(model="m", client=sdk), BedrockEmbeddingClient(model="m", client=sdk)
    from agent_framework_mistral import MistralChatClient, MistralEmbeddingClient

    clients = [
        kind(model="m", api_key="mistral", server_url=url) for kind in (MistralChatClient, MistralEmbeddingClient)
    ]
    for client in clients:
        stack.push_async_callback(client.close)
    return clients
