"""A web chat for many users. One agent serves them all, and each can look into their own memory at /memory/."""

import asyncio
import logging
import math
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlencode

import sign_in
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from azure.identity.aio import DefaultAzureCredential
from rendering import HEADERS, HERE, page, templates
from replies import NoteEnding, Replies, Sent
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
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
MESSAGES_FOR_THE_MODEL = 40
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
    instructions="You are a friendly assistant. Answer briefly, in plain text. Put code between ``` lines.",
    context_providers=[
        DurableHistoryProvider(bank, max_messages=MESSAGES_FOR_THE_MODEL),
        CosmosMemoryContextProvider(bank=bank, record=lambda session: not session.state.get("private")),
        NoteEnding("ending"),
    ],
)
replies = Replies(agent, bank, timeout=float(os.environ.get("REPLY_TIMEOUT", "60")))


def signed_in(request: Request) -> str:
    if not (user_id := accounts.user_id(request)):
        raise HTTPException(401)  # `ask_to_sign_in` answers it
    return user_id


def sender(request: Request) -> str:
    """Who posts a form. Its page names who it was made for, as someone else may have signed in since."""
    user_id = signed_in(request)
    if not sign_in.is_from_our_page(request) or request.query_params.get("user", user_id) != user_id:
        raise HTTPException(409)  # `wrong_page` answers it
    return user_id


def thread_of(request: Request) -> str:
    if not ID.fullmatch(thread := request.query_params.get("thread", "")):
        raise HTTPException(400, "Name a thread.")
    return thread


async def home(request: Request) -> Response:
    user_id = signed_in(request)
    if not ID.fullmatch(thread := request.query_params.get("thread", "")):
        return RedirectResponse(f"/?thread={secrets.token_hex(8)}", 303)
    waiting = replies.waiting(user_id).get(thread)
    exchanges, failure = await replies.conversation(user_id, thread), await replies.last_failure(user_id, thread)
    return page(request, "chat", thread=thread, exchanges=exchanges, waiting=waiting, failure=failure)


async def private(request: Request) -> Response:
    signed_in(request)
    return page(request, "chat")


async def chat(request: Request) -> Response:
    user_id, is_private = sender(request), request.url.path == "/private"
    async with request.form() as form:
        message_id, text = str(form.get("id", "")), str(form.get("message", ""))
        earlier = tuple(str(said)[:LONGEST_MESSAGE] for said in form.getlist("earlier")[-MESSAGES_FOR_THE_MODEL:])
    if not (ID.fullmatch(message_id) and text.strip()):
        raise HTTPException(400, "Send an id and a message.")
    if len(text) > LONGEST_MESSAGE:
        raise HTTPException(413)
    if is_private:
        reply = replies.to(Sent(user_id, None, message_id, text, earlier))
    else:
        reply = replies.to(Sent(user_id, thread_of(request), message_id, text))
    return StreamingResponse(reply.lines(), headers=HEADERS, media_type="application/x-ndjson")


async def why(request: Request) -> Response:
    """Open the memory page for one reply. Its turn is the one recorded after it ended, and before the next did."""
    user_id, thread = signed_in(request), thread_of(request)
    ends = {exchange.id: exchange.ended_at for exchange in await replies.conversation(user_id, thread)}
    since = ends.get(request.query_params.get("message")) or math.inf
    until = min((end for end in ends.values() if end > since), default=math.inf)
    turns = (reply.turn_id for reply in await bank.explain(user_id, thread) if since <= reply.at.timestamp() < until)
    return RedirectResponse("/memory/why?" + urlencode({"thread": thread, "turn": next(turns, "gone")}), 303)


async def conversations(request: Request) -> Response:
    user_id, after = signed_in(request), request.query_params.get("after")
    waiting = replies.waiting(user_id)
    try:
        threads = await bank.threads(user_id, limit=CONVERSATIONS_A_PAGE + 1, after=after)
    except ValueError:  # the conversation that `after` names has been deleted
        return RedirectResponse("/conversations", 303)
    shown = threads[:CONVERSATIONS_A_PAGE]
    times = dict.fromkeys(() if after else waiting) | {
        thread.id: thread.at for thread in shown if ID.fullmatch(thread.id)
    }
    # A title is read from the history each time. A copy of it would escape masking and forgetting.
    histories = await asyncio.gather(*(replies.conversation(user_id, thread) for thread in times))
    rows = zip(times, times.values(), histories, strict=True)
    return page(request, "conversations", rows=rows, waiting=waiting, after=shown[-1].id if threads != shown else None)


async def delete(request: Request) -> Response:
    user_id, thread = sender(request), thread_of(request)
    await bank.forget_thread(user_id, thread)
    replies.drop(user_id, thread)
    return RedirectResponse("/conversations?deleted", 303)


async def after_erase(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """The memory pages erase all that the bank has. This deals with what only the app and the browser have."""
    response = await call_next(request)
    if request.url.path == "/memory/erase" and response.status_code == 303:
        replies.drop(signed_in(request))
        return RedirectResponse("/erased", 303, sign_in.CLEAR_DRAFTS)
    return response


async def erased(request: Request) -> Response:
    signed_in(request)
    return page(request, "erased")


async def delete_account(request: Request) -> Response:
    user_id = sender(request)
    if not isinstance(accounts, sign_in.Passwords):
        raise HTTPException(404)
    await bank.erase(user_id)
    replies.drop(user_id)
    await accounts.delete(user_id)
    return RedirectResponse("/sign-in?deleted", 303, sign_in.CLEAR_DRAFTS)


async def ask_to_sign_in(request: Request, error: Exception) -> Response:
    return page(request, "sign_in", 401)


async def wrong_page(request: Request, error: Exception) -> Response:
    return page(request, "problem", 409, problem="Nothing was changed, as that page was not opened by this account.")


async def outage(request: Request, error: Exception) -> Response:
    logger.error("A request failed: %s", error)
    return page(request, "problem", 503, problem="Your conversations are out of reach. Try again in a moment.")


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[None]:
    async with closing, bank:
        yield
        await replies.close()


memory = memory_pages(bank, user_id=signed_in, home="/conversations")
app = Starlette(
    routes=[
        Route("/", home),
        Route("/chat", chat, methods=["POST"]),
        Route("/private", private),
        Route("/private", chat, methods=["POST"]),
        Route("/why", why),
        Route("/conversations", conversations),
        Route("/delete", delete, methods=["POST"]),
        Route("/erased", erased),
        Route("/delete-account", delete_account, methods=["POST"]),
        Mount("/static", StaticFiles(directory=HERE / "static")),
        Mount("/memory", memory, middleware=[Middleware(BaseHTTPMiddleware, after_erase)]),
        *accounts.routes,
    ],
    exception_handlers={401: ask_to_sign_in, 409: wrong_page, StoreError: outage},
    lifespan=lifespan,
)
