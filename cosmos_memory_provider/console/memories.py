"""The pages about a user's or a space's memories, and the changes that can be made to one."""

import asyncio
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, cast

from starlette.responses import Response

from .._util import checks
from ..bank import engine_of
from ..engine import listing
from ..guards.apply import masked
from ..memory.repository import MemoryRepository
from ..models import Filter, Kind, MemoryStatus
from ..storage.records import MemoryRecord
from ..text.index.terms import fold
from . import lookup
from .request import PAGE, Page, PageError, PageRequest, get, not_found, post

_KINDS = {"fact": "Facts", "procedural": "Instructions", "episodic": "Episodes", "unclassified": "Unclassified"}
_PAST = {"ended": "Ended", "superseded": "Replaced", "retracted": "Taken back"}
_TABS = {"": "Current", **_KINDS, **_PAST}
_VERSIONS_IN_A_LIST = 3
_VERSIONS_ON_ITS_PAGE = 100


async def memories(request: PageRequest) -> Response:
    show, tag = request.query("show"), request.query("tag").strip() if request.is_operator else ""
    if show not in _TABS:
        raise not_found("kind of memory")
    where = Filter(tags=[tag] if tag else [], kinds=[cast(Kind, show)] if show in _KINDS else [])
    page = await _page(request, cast(MemoryStatus, show) if show in _PAST else "active", where)
    related = await _related(request, page.items, _VERSIONS_IN_A_LIST + 1)
    return request.render("memories", page=page, most=_VERSIONS_IN_A_LIST, tabs=_TABS, show=show, tag=tag, **related)


async def quarantine(request: PageRequest) -> Response:
    return request.render("quarantine", page=await _page(request, "quarantined"))


async def one(request: PageRequest) -> Response:
    memory = await _named(request)
    return request.render("memory", memory=memory, **await _related(request, [memory], _VERSIONS_ON_ITS_PAGE))


async def correct(request: PageRequest) -> Response:
    text, forgetter = request.form.get("text", ""), engine_of(request.bank).forgetter
    if not text.strip():
        raise PageError(400, "Nothing was changed", "Go back and write what is true. To remove a memory, forget it.")
    await _protect_the_apps_key(request)
    try:
        new = await request.bank.correct(request.owner, (await _active(request)).id, text)
    except (PageError, ValueError):
        # The first click of two may have corrected it, even while this one was under way.
        successors = await request.records.read(MemoryRecord, [(await _named(request)).replaced_by or ""])
        if not successors or fold(successors[0].text) != fold(masked(text, request.policy)):
            raise
        new = successors[0].public(successors[0].at)
    if new.status == "quarantined":
        return request.done("held", request.link("memory", id=request.query("id")))
    if new.id == request.query("id"):
        return request.done("reworded", request.link("memory", id=new.id))
    decision = await forgetter.preview(request.owner, request.query("id"), asks=False)
    left = [hit.id for hit in await forgetter.mentions(request.owner, decision) if hit.id != new.id]
    return request.done("corrected", request.link("memory", id=new.id, left=" ".join(left[:PAGE])))


async def pin(request: PageRequest) -> Response:
    pinned = request.form.get("pinned") == "yes"
    memory = await request.bank.pin(request.owner, (await _active(request)).id, pinned=pinned)
    if not pinned:
        return request.back("unpinned")
    if memory.confidence < request.policy.min_confidence:
        return request.back("pinned-unsure")
    if memory.source != "user":
        return request.back("pinned-hearsay")
    if request.is_space:
        return request.back("pinned-space")
    profile = await lookup.profile(await lookup.records(request.bank, request.user))
    return request.back("pinned" if any(shown.id == memory.id for shown in profile) else "pinned-no-room")


async def restore(request: PageRequest) -> Response:
    memory = await _named(request)
    if memory.status == "quarantined" and not request.is_operator:
        raise PageError(403, "Nothing was changed", "A memory cannot be released from quarantine here.")
    if memory.status != "active":
        await _protect_the_apps_key(request)
        await request.bank.restore(request.owner, memory.id)
    if memory.confidence < request.policy.min_confidence:
        return request.back("restored-unsure")
    return request.back("released" if memory.status == "quarantined" else "restored")


async def _page(request: PageRequest, status: MemoryStatus, where: Filter | None = None) -> Page[MemoryRecord]:
    checks.page(None, request.after)
    transactions, owner = engine_of(request.bank).transactions, request.owner
    found = await listing.memories(transactions, owner, status, PAGE + 1, request.after, True, where)
    return Page.of(found, attrgetter("id"))


async def _related(request: PageRequest, shown: Sequence[MemoryRecord], most: int) -> dict[str, Any]:
    """What each memory replaced, in order, and by id the memories that replaced them."""
    versions = await asyncio.gather(*(lookup.earlier_versions(request.records, memory, most) for memory in shown))
    return {"versions": versions, "later": await lookup.successors(request.records, shown)}


async def _named(request: PageRequest) -> MemoryRecord:
    if found := await request.records.read(MemoryRecord, [request.query("id")]):
        return found[0]
    raise not_found("memory")


async def _protect_the_apps_key(request: PageRequest) -> None:
    """Refuse a user's change to a key that the app has set, such as their plan. They may still forget it."""
    if request.is_operator or not (memory := await _named(request)).key:
        return
    holders = await MemoryRepository(request.records.db, request.records.partition).with_keys([memory.key])
    if memory.is_app_key or any(holder.is_app_key and request.records.current(holder) for holder in holders):
        raise PageError(403, "Nothing was changed", "The app sets this, so it cannot be changed here.")


async def _active(request: PageRequest) -> MemoryRecord:
    """Return the memory if it is active. Correcting a quarantined one would supersede it, and so allow a restore."""
    memory = await _named(request)
    if memory.status != "active":
        raise PageError(409, "Nothing was changed", "Only a current memory can be corrected or pinned.")
    return memory


ROUTES = [
    get("/memories", memories),
    get("/memory", one),
    get("/quarantine", quarantine),
    post("/correct", correct),
    post("/pin", pin),
    post("/restore", restore),
]
SPACE_ROUTES = [get("/", memories)]
