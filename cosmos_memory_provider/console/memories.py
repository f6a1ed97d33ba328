"""The pages about a user's memories, and the changes that can be made to one."""

import asyncio
from operator import attrgetter

from starlette.responses import Response

from ..models import Memory, MemoryStatus
from . import lookup
from .request import PAGE, Page, PageRequest, Refusal, get, not_found, post

_TABS = {
    "": "All",
    "fact": "Facts",
    "procedural": "Instructions",
    "episodic": "Episodes",
    "unclassified": "Unclassified",
    "superseded": "Replaced",
}
_VERSIONS_IN_A_LIST = 3
_VERSIONS_ON_ITS_PAGE = 100


async def memories(visit: PageRequest) -> Response:
    show = visit.query("show")
    if show not in _TABS:
        raise not_found("kind of memory")
    page = await (_page(visit, "superseded") if show == "superseded" else _page(visit, "active", show or None))
    versions = await asyncio.gather(
        *(lookup.earlier_versions(visit.bank, visit.user, each, most=_VERSIONS_IN_A_LIST + 1) for each in page.items)
    )
    return visit.render("memories", page=page, versions=versions, most=_VERSIONS_IN_A_LIST, tabs=_TABS, show=show)


async def quarantine(visit: PageRequest) -> Response:
    return visit.render("quarantine", page=await _page(visit, "quarantined"))


async def one(visit: PageRequest) -> Response:
    memory = await _named(visit)
    versions = await lookup.earlier_versions(visit.bank, visit.user, memory, most=_VERSIONS_ON_ITS_PAGE)
    return visit.render("memory", memory=memory, versions=versions)


async def correct(visit: PageRequest) -> Response:
    old = await _active(visit)
    new = await visit.bank.correct(visit.user, old.id, visit.form.get("text", ""))
    if new.status == "quarantined":
        return visit.done("held", visit.link("memory", id=old.id))
    return visit.done("corrected", visit.link("memory", id=new.id))


async def pin(visit: PageRequest) -> Response:
    pinned = visit.form.get("pinned") == "yes"
    await visit.bank.pin(visit.user, (await _active(visit)).id, pinned=pinned)
    return visit.back("pinned" if pinned else "unpinned")


async def restore(visit: PageRequest) -> Response:
    memory = await _named(visit)
    if memory.status != "superseded" and not visit.is_operator:
        raise Refusal(403, "Nothing was changed", "Only a replaced memory can be restored from here.")
    await visit.bank.restore(visit.user, memory.id)
    return visit.back("restored")


async def forget(visit: PageRequest) -> Response:
    if not await visit.bank.forget(visit.user, visit.query("id")):
        raise not_found("memory")
    return visit.back("forgotten")


async def _page(visit: PageRequest, status: MemoryStatus, kind: str | None = None) -> Page[Memory]:
    found = []
    async for memory in lookup.select(
        visit.bank, visit.user, status=status, kind=kind, after=visit.after, newest_first=True, page=PAGE + 1
    ):
        found.append(memory)
        if len(found) > PAGE:
            break
    return Page.of(found, attrgetter("id"))


async def _named(visit: PageRequest) -> Memory:
    if memory := await lookup.find(visit.bank, visit.user, visit.query("id")):
        return memory
    raise not_found("memory")


async def _active(visit: PageRequest) -> Memory:
    """Correcting a quarantined memory would make it a superseded one, which its user could then restore."""
    memory = await _named(visit)
    if memory.status != "active":
        raise Refusal(409, "Nothing was changed", f"That memory is {memory.status}, so it cannot be edited.")
    return memory


ROUTES = [
    get("/memories", memories),
    get("/memory", one),
    get("/quarantine", quarantine),
    post("/correct", correct),
    post("/pin", pin),
    post("/restore", restore),
    post("/forget", forget),
]
