"""A stand-in for OpenAI and Azure OpenAI that speaks HTTP to the real SDK, and one for an Entra credential.

It follows the SDK's types, and has never been compared with either service.
"""

import asyncio
import base64
import itertools
import json
import re
import ssl
import tempfile
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from aiohttp import web
from azure.core.credentials import AccessToken

from .fakes import WordEmbedder

_ROUTE = re.compile(r"(?:/v1|/openai(?:/v1|/deployments/([^/]+))?)/(chat/completions|responses|embeddings)")
_ERRORS = {
    "content_filter": (400, "content_filter", "The prompt was filtered by the content management policy."),
    401: (401, "invalid_api_key", "The key or token was not accepted."),
    404: (404, "DeploymentNotFound", "There is no such deployment."),
    429: (429, "rate_limit_exceeded", "The rate limit was exceeded."),
}


@dataclass
class ToolCall:
    """A reply that calls a tool: `ToolCall("search_memory", {"query": "home"})`."""

    name: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Request:
    """One request as it arrived. `kind` is "chat", "responses" or "embeddings"."""

    kind: str
    path: str
    query: dict
    headers: Mapping
    body: dict
    model: str

    @property
    def secret(self):
        """The key or token that came with it."""
        return self.headers.get("api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")

    @property
    def inputs(self):
        """The texts to embed, or the input items of the Responses API."""
        given = self.body.get("input", [])
        return [given] if isinstance(given, str) else given

    @property
    def messages(self):
        """(role, text) pairs, the same for both chat APIs."""
        pairs = [("system", self.body["instructions"])] if self.body.get("instructions") else []
        for item in self.body.get("messages") or self.inputs:
            item = {"role": "user", "content": item} if isinstance(item, str) else item
            content = item.get("content") or item.get("output") or ""
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            pairs.append((item.get("role") or ("tool" if "output" in item else "assistant"), text))
        return pairs

    @property
    def text(self):
        return "\n".join(text for _, text in self.messages)

    @property
    def limit(self):
        """The most tokens that the answer may have, or None."""
        return self.body.get("max_completion_tokens") or self.body.get("max_output_tokens")

    @property
    def effort(self):
        return self.body.get("reasoning_effort") or self.body.get("reasoning", {}).get("effort")

    @property
    def schema(self):
        """The name of the structured output that was asked for, or None."""
        chat = self.body.get("response_format", {}).get("json_schema")
        return (chat or self.body.get("text", {}).get("format", {})).get("name")


def extract_first_person(request):
    """A valid answer to `ChatExtractor`: each new sentence that starts with "I" or "My" is a fact, word for word."""
    turns = [json.loads(line) for line in request.messages[-1][1].split("\n") if line.startswith("{")]
    sentences = [sentence for turn in turns for sentence in re.split(r"(?<=[.!?])\s+", turn.get("user", ""))]
    usual = {"kind": "fact", "confidence": 0.9, "valid_until": None, "replaces": [], "risky": False}
    facts = [sentence for sentence in sentences if re.match(r"(?:I|My)\b", sentence) and not sentence.endswith("?")]
    return {"memories": [{"quote": fact, "text": fact, **usual} for fact in facts], "summary": ""}


def keep_every_claim(request):
    """A valid answer to `ChatExtractor`'s review."""
    lines = [json.loads(line) for line in request.messages[-1][1].split("\n") if line.startswith("{")]
    return {"verdicts": [{"id": line["id"], "keep": True} for line in lines if "id" in line]}


class FakeOpenAI:
    """Both services for the length of a `with` block. Every setting may be changed while it serves.

    A reply is text, a dict (sent as JSON text), a `ToolCall`, a list of those, or a function of the `Request` that
    returns one. Streaming follows the request.

    Attributes:
        url: An Azure endpoint. `base_url` is the same server as OpenAI's `base_url`.
        ca_file: With `tls`, the certificate to trust: put its path in SSL_CERT_FILE before making a client.
        requests: Every `Request`, in order of arrival.
        replies: Given in turn to chat requests other than `ChatExtractor`'s. `reply` answers once they have run out.
        extraction: The reply to `ChatExtractor`, and `review` the reply when it has its proposals reviewed.
        dimensions: The size of a vector when the request names none. Texts that share words are near.
        models: If set, any other model or deployment is 404.
        secrets: If set, any other key or token is 401.
        delay: Seconds that each request waits before it is served.
        thinking: The tokens that the model spends unseen before it writes. With its text, they count against the
            request's limit, and the answer is cut off there.
        refuse: A function of the `Request` that returns None, or the (status, code, message) to refuse it with.
    """

    def __init__(self, *replies, port=0, tls=False):
        self.port, self.tls, self.ca_file = port, tls, None
        self.requests, self.replies = [], list(replies)
        self.reply, self.extraction, self.review = "OK.", extract_first_person, keep_every_claim
        self.dimensions, self.delay, self.thinking = 1536, 0.0, 0
        self.models = self.secrets = None
        self.refuse = lambda request: None
        self._faults, self._numbers = [], itertools.count(1)

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def base_url(self):
        return f"{self.url}/v1"

    def fail(self, fault, *, times=1, on=None):
        """Strike coming requests. The SDK tries a 429, a 5xx or a dropped connection three times in all.

        Args:
            fault: An HTTP status, "content_filter" (a 400), "disconnect" or "hang" (until `heal()`).
            times: How many requests to strike; None means all until `heal()`.
            on: A kind of request, or a predicate on the `Request`.
        """
        self._faults.append({"effect": fault, "times": times, "on": on})

    def heal(self):
        self._faults = []

    def __enter__(self):
        ready = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), name="openai", daemon=True)
        self._thread.start()
        self._stop = ready.result()
        return self

    def __exit__(self, *_):
        if self._thread.is_alive():
            self._stop()
            self._thread.join()

    async def _serve(self, ready):
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        with tempfile.TemporaryDirectory() as folder:
            try:
                server = web.Server(self._handle, handler_cancellation=True, access_log=None)
                context = self._certify(Path(folder)) if self.tls else None
                listener = await loop.create_server(server, "127.0.0.1", self.port, ssl=context, backlog=1024)
            except Exception as error:  # noqa: BLE001 - raised again in the thread that waits
                ready.set_exception(error)
                return
            self.port = listener.sockets[0].getsockname()[1]
            ready.set_result(lambda: loop.call_soon_threadsafe(stopping.set))
            await stopping.wait()
            listener.close()
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()
            await asyncio.sleep(0)  # Lets the aborted sockets close.

    def _certify(self, folder):
        import trustme  # Slow to import, and seldom needed.

        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
        self.ca_file = str(folder / "ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        return context

    async def _handle(self, http):
        if http.method != "POST" or not (route := _ROUTE.fullmatch(http.path)):
            return _error(404, "404", "The double does not serve this request.")
        body, kind = json.loads(await http.content.read()), route[2].partition("/")[0]
        request = Request(kind, http.path, dict(http.query), http.headers, body, route[1] or body.get("model"))
        self.requests.append(request)
        await asyncio.sleep(self.delay)
        fault = self._fault(request)
        while fault == "hang" and self._faults:  # noqa: ASYNC110 - healed from another thread
            await asyncio.sleep(0.02)
        if fault == "disconnect":
            http.transport.abort()
            return web.Response()
        if fault not in (None, "hang"):
            return _error(*_ERRORS.get(fault, (fault, str(fault), "An injected fault.")))
        if refusal := self.refuse(request):
            return _error(*refusal)
        if route[1] and "api-version" not in request.query:
            return _error(404, "404", "A deployment's path needs an api-version.")
        return self._embeddings(request) if kind == "embeddings" else self._chat(request)

    def _fault(self, request):
        if self.secrets is not None and request.secret not in self.secrets:
            return 401
        if self.models is not None and request.model not in self.models:
            return 404
        for fault in self._faults:
            on = fault["on"]
            if fault["times"] != 0 and (on(request) if callable(on) else on in (None, request.kind)):
                fault["times"] = fault["times"] and fault["times"] - 1
                return fault["effect"]
        return None

    def _embeddings(self, request):
        texts, size = request.inputs, request.body.get("dimensions", self.dimensions)
        if not 0 < len(texts) <= 2048 or not all(texts):
            return _error(400, "invalid_input", "The input is 1 to 2,048 texts, none of them empty.")
        if "dimensions" in request.body and ("ada" in request.model or not 0 < size <= self.dimensions):
            return _error(400, "invalid_value", "This model does not support that value of dimensions.")
        data = []
        for index, text in enumerate(texts):
            vector = np.array(WordEmbedder(size).vector(text))
            vector = (vector / np.linalg.norm(vector)).astype("<f4")
            packed = request.body.get("encoding_format") == "base64"
            embedding = base64.b64encode(vector.tobytes()).decode() if packed else vector.tolist()
            data.append({"object": "embedding", "index": index, "embedding": embedding})
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), _tokens(request.text))
        return web.json_response({"object": "list", "model": request.model, "data": data, "usage": usage})

    def _chat(self, request):
        if request.schema in ("extraction", "review"):
            reply = getattr(self, request.schema)
        else:
            reply = self.replies.pop(0) if self.replies else self.reply
        reply = reply(request) if callable(reply) else reply
        parts = reply if isinstance(reply, list) else [reply]
        calls = [
            {"id": f"call_{next(self._numbers)}", "name": part.name, "arguments": json.dumps(part.arguments)}
            for part in parts
            if isinstance(part, ToolCall)
        ]
        text = "".join(p if isinstance(p, str) else json.dumps(p) for p in parts if not isinstance(p, ToolCall))
        shape = _completion if request.kind == "chat" else _response
        room = 4 * max(request.limit - self.thinking, 0) if request.limit else len(text)
        whole, events = shape(request, next(self._numbers), text[:room], calls, cut_off=room < len(text))
        if not request.body.get("stream"):
            return web.json_response(whole)
        lines = [f"data: {json.dumps(event)}\n\n" for event in events]
        return web.Response(text="".join([*lines, "data: [DONE]\n\n"]), content_type="text/event-stream")


def _tokens(text):
    return len(text) // 4 + 1


def _pieces(text):
    return re.findall(r"\S+\s*|\s+", text)


def _error(status, code, message):
    error = {"code": code, "message": message, "type": None, "param": None}
    if code == "content_filter":
        verdicts = {"jailbreak": {"filtered": True, "detected": True}}
        error["innererror"] = {"code": "ResponsibleAIPolicyViolation", "content_filter_result": verdicts}
        if "blocklist" in message:  # Azure's older form, which the framework cannot parse
            verdicts["custom_blocklists"] = [{"filtered": True, "id": "ours"}]
    return web.json_response({"error": error}, status=status, headers={"retry-after-ms": "1"})


def _completion(request, number, text, calls, *, cut_off):
    """A chat completion, and the same as chunks."""
    head = {"id": f"chatcmpl-{number}", "created": int(time.time()), "model": request.model}
    used, made = _tokens(request.text), _tokens(text)
    usage = {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made}
    tools = [
        {"index": n, "id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": c["arguments"]}}
        for n, c in enumerate(calls)
    ]
    end = {"index": 0, "finish_reason": "length" if cut_off else "tool_calls" if calls else "stop"}
    message = {"role": "assistant", "content": text or None} | ({"tool_calls": tools} if tools else {})
    deltas = [{"role": "assistant"}, *({"content": p} for p in _pieces(text)), *({"tool_calls": [t]} for t in tools)]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [end | {"delta": {}}]})
    if request.body.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    whole = head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    return whole, [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]


def _response(request, number, text, calls, *, cut_off):
    """An answer of the Responses API, and the same as events. No conversation is kept between requests."""
    used, made = _tokens(request.text), _tokens(text)
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}] if text else []
    items += [call | {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"]} for call in calls]
    whole = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "completed",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "metadata": {},
        "output": [item | {"status": "completed"} for item in items],
        "usage": {"input_tokens": used, "output_tokens": made, "total_tokens": used + made},
    }
    whole["usage"] |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    if cut_off:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(whole["output"]):
        said, at = item["type"] == "message", {"output_index": index, "item_id": item["id"]}
        events.append(("output_item.added", at | {"item": item | ({"content": []} if said else {"arguments": ""})}))
        if said:
            events += [("output_text.delta", at | {"content_index": 0, "delta": p}) for p in _pieces(text)]
        else:
            events.append(("function_call_arguments.delta", at | {"delta": item["arguments"]}))
        events.append(("output_item.done", at | {"item": item}))
    events.append(("completed", {"response": whole}))
    return whole, [{"type": f"response.{name}", "sequence_number": n, **rest} for n, (name, rest) in enumerate(events)]


class FakeCredential:
    """An async Entra credential that asks nobody. Set `error` to make signing in fail."""

    token = "not-a-real-token"

    def __init__(self):
        self.scopes, self.error, self.closed = [], None, False

    async def get_token(self, *scopes, **_):
        self.scopes += scopes
        if self.error:
            raise self.error
        return AccessToken(self.token, int(time.time()) + 3600)

    async def close(self):
        self.closed = True

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.close()
