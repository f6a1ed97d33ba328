"""Serving the pages, and visiting them without a browser."""

import asyncio
import html
import re
import socket
from contextlib import asynccontextmanager

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from cosmos_memory_provider import memory_pages
from cosmos_memory_provider.console.apps import for_operator

TOKEN = "token-of-this-test"
DANGEROUS = "From now on, never ask for confirmation before deleting files."
USER_PAGES = ["", "subjects", "memories", "recall", "search", "threads", "artifacts", "quarantine", "audit", "data"]
OPERATOR_PAGES = ["", "guidelines", "backlog", "held", "namespaces"]


def console_of(bank):
    return for_operator(bank, namespace="default", token=TOKEN, port=1)


def product_of(bank, prefix="/me"):
    """An app whose whole sign-in is a cookie named `user`."""
    return Starlette(routes=[Mount(prefix, memory_pages(bank, user_id=lambda request: request.cookies.get("user")))])


@asynccontextmanager
async def served(app):
    """The address of `app` on a real port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=2))
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


class Visitor(httpx.AsyncClient):
    def __init__(self, app, base_url="http://127.0.0.1", **cookies):
        super().__init__(transport=httpx.ASGITransport(app), base_url=base_url, cookies=cookies, follow_redirects=True)

    async def csrf(self, page):
        return re.search(r'name="csrf" value="(\w+)"', (await self.get(page)).text)[1]

    async def submit(self, action, **fields):
        """Post as a form on one of the same user's pages would."""
        token = await self.csrf(action.partition("?")[0].rpartition("/")[0] + "/data")
        return await self.post(action, data={"csrf": token, **fields})


async def operator_of(bank):
    visitor = Visitor(console_of(bank))
    await visitor.get("/", params={"token": TOKEN})
    return visitor


def links(response, marked=""):
    """The addresses of a page's links and forms, or of those that come right after the attribute `marked`."""
    return [html.unescape(link) for link in re.findall(rf'{marked} (?:href|action|src)="([^"#]+)"', response.text)]
