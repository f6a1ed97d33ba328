"""A web chat for many users. One agent serves them all, and each can look into their own memory at /memory/."""

import asyncio
import logging
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import sign_in
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from azure.identity.aio import DefaultAzureCredential
from rendering import HEADERS, HERE, page, templates
from replies import Replies, Sent
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cosmos_memory_provider import (
    ChatExtractor,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    MemoryBank,
    StoreError,
    memory_pages,
)

logger = logging.getLogger(__name__)

ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
LONGEST_MESSAGE = 20_000
CONVERSATIONS_A_PAGE = 20


def setting(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise SystemExit(f"Set {name}. README.md lists the settings for Azure, and those for one machine.")
    return value


accounts = sign_in.choose()
templates.env.globals["accounts"] = accounts
closing = AsyncExitStack()

if path := os.environ.get("MEMORY_FILE"):
    client = OpenAIChatCompletionClient(setting("OPENAI_CHAT_MODEL"), api_key=setting("OPENAI_API_KEY"))
    bank = MemoryBank(path, extractor=ChatExtractor(client))
else:
    endpoint, model = setting("FOUNDRY_ENDPOINT"), setting("CHAT_MODEL")
    if key := os.environ.get("FOUNDRY_API_KEY"):
        client = OpenAIChatCompletionClient(model, azure_endpoint=endpoint, api_key=key)
    else:
        credential = DefaultAzureCredential()
        closing.push_async_callback(credential.close)
        client = OpenAIChatCompletionClient(model, azure_endpoint=endpoint, credential=credential)
    bank = MemoryBank.from_env()
closing.push_async_callback(client.client.close)

agent = Agent(
    client,
    instructions="You are a friendly assistant. Answer briefly, in plain text.",
    context_providers=[DurableHistoryProvider(bank, max_messages=40), CosmosMemoryContextProvider(bank=bank)],
)
replies = Replies(agent, bank, timeout=float(os.environ.get("REPLY_TIMEOUT", "60")))


def signed_in(request: Request) -> str:
    if not (user_id := accounts.user_id(request)):
        raise HTTPException(401)  # `ask_to_sign_in` answers it
    return user_id


async def home(request: Request) -> Response:
    user_id = signed_in(request)
    if not ID.fullmatch(thread := request.query_params.get("thread", "")):
        return RedirectResponse(f"/?thread={secrets.token_hex(8)}", 303)
    return page(request, "chat", thread=thread, messages=await replies.conversation(user_id, thread))


async def conversations(request: Request) -> Response:
    user_id = signed_in(request)
    try:
        threads = await bank.threads(user_id, limit=CONVERSATIONS_A_PAGE + 1, after=request.query_params.get("after"))
    except ValueError:  # the conversation that `after` names has been deleted
        return RedirectResponse("/conversations", 303)
    shown = threads[:CONVERSATIONS_A_PAGE]
    # A title is read from the history each time. A copy of it would escape masking and forgetting.
    histories = await asyncio.gather(*(replies.conversation(user_id, thread.id) for thread in shown))
    rows = [(thread, messages[0].text) for thread, messages in zip(shown, histories, strict=True) if messages]
    return page(request, "conversations", rows=rows, after=shown[-1].id if threads != shown else None)


async def chat(request: Request) -> Response:
    if not (user_id := accounts.user_id(request)) or not sign_in.is_from_our_page(request):
        return JSONResponse({"outcome": "signed_out"}, 403)
    async with request.form() as form:
        message_id, text = str(form.get("id", "")), str(form.get("message", "")).strip()
    thread = request.query_params.get("thread", "")
    if not (ID.fullmatch(thread) and ID.fullmatch(message_id) and text):
        return JSONResponse({"error": "Send a thread, an id and a message."}, 400)
    if len(text) > LONGEST_MESSAGE:
        return JSONResponse({"outcome": "too_long"}, 413)
    reply = replies.to(Sent(user_id, thread, message_id, text))
    return StreamingResponse(reply.lines(), headers=HEADERS, media_type="application/x-ndjson")


async def ask_to_sign_in(request: Request, error: Exception) -> Response:
    return page(request, "sign_in", 401)


async def outage(request: Request, error: Exception) -> Response:
    logger.error("A request failed: %s", error)
    return page(request, "outage", 503)


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[None]:
    async with closing, bank:
        yield
        await replies.close()


app = Starlette(
    routes=[
        Route("/", home),
        Route("/conversations", conversations),
        Route("/chat", chat, methods=["POST"]),
        Mount("/static", StaticFiles(directory=HERE / "static")),
        Mount("/memory", memory_pages(bank, user_id=signed_in, home="/conversations")),
        *accounts.routes,
    ],
    exception_handlers={401: ask_to_sign_in, StoreError: outage},
    lifespan=lifespan,
)
