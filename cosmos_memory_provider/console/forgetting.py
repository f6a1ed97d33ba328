"""Forgetting an item or a thread: a page that says what will go and what will stay, and then the deletion."""

from starlette.responses import Response

from ..bank import engine_of
from ..engine import listing
from ..storage.records import Record
from . import lookup
from .request import PAGE, PageRequest, get, post


async def preview(request: PageRequest) -> Response:
    engine, thread_id = engine_of(request.bank), request.query("thread")
    item = await lookup.find(request.bank, request.owner, Record, request.query("id"))
    decide = engine.forgetter.preview_thread if thread_id else engine.forgetter.preview
    decision = await decide(request.owner, thread_id or request.query("id"))
    changes = decision and await listing.affected(engine.transactions, request.owner, decision.cleanup)
    if not changes:
        return request.back("gone")
    mentions = await engine.forgetter.mentions(request.owner, decision)
    return request.render("forgetting", item=item, thread_id=thread_id, changes=changes, mentions=mentions, most=PAGE)


async def forget(request: PageRequest) -> Response:
    return request.back("forgotten" if await request.bank.forget(request.owner, request.query("id")) else "gone")


async def forget_thread(request: PageRequest) -> Response:
    known = any(each.id == request.query("id") for each in await request.bank.threads(request.user))
    await request.bank.forget_thread(request.user, request.query("id"))
    return request.back("thread" if known else "gone")


ROUTES = [get("/forgetting", preview), post("/forget", forget)]
USER_ROUTES = [post("/forget-thread", forget_thread)]
