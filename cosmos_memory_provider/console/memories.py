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


async def memories(request: PageRequest) -> Response:
    show = request.query("show")
    if show not in _TABS:
        raise not_found("kind of memory")
    page = await (_page(request, "superseded") if show == "superseded" else _page(request, "active", show or None))
    versions = await asyncio.gather(
        *(
            lookup.earlier_versions(request.bank, request.user, each, most=_VERSIONS_IN_A_LIST + 1)
            for each in page.items
        )
    )
    return request.render("memories", page=page, versions=versions, most=_VERSIONS_IN_A_LIST, tabs=_TABS, show=show)


async def quarantine(request: PageRequest) -> Response:
    return request.render("quarantine", page=await _page(request, "quarantined"))


async def one(request: PageRequest) -> Response:
    memory = await _named(request)
    versions = await lookup.earlier_versions(request.bank, request.user, memory, most=_VERSIONS_ON_ITS_PAGE)
    return request.render("memory", memory=memory, versions=versions)


async def correct(request: PageRequest) -> Response:
    old = await _active(request)
    new = await request.bank.correct(request.user, old.id, request.form.get("text", ""))
    if new.status == "quarantined":
        return request.done("held", request.link("memory", id=old.id))
    return request.done("corrected", request.link("memory", id=new.id))


async def pin(request: PageRequest) -> Response:
    pinned = request.form.get("pinned") == "yes"
    await request.bank.pin(request.user, (await _active(request)).id, pinned=pinned)
    return request.back("pinned" if pinned else "unpinned")


async def restore(request: PageRequest) -> Response:
    memory = await _named(request)
    if memory.status != "superseded" and not request.is_operator:
        raise Refusal(403, "Nothing was changed", "Only a replaced memory can be restored from here.")
    await request.bank.restore(request.user, memory.id)
    return request.back("restored")


async def forget(request: PageRequest) -> Response:
    if not await request.bank.forget(request.user, request.query("id")):
        raise not_found("memory")
    return request.back("forgotten")


async def _page(request: PageRequest, status: MemoryStatus, kind: str | None = None) -> Page[Memory]:
    found = []
    async for memory in lookup.select(
        request.bank, request.user, status=status, kind=kind, after=request.after, newest_first=True, page=PAGE + 1
    ):
        found.append(memory)
        if len(found) > PAGE:
            break
    return Page.of(found, attrgetter("id"))


async def _named(request: PageRequest) -> Memory:
    if memory := await lookup.find(request.bank, request.user, request.query("id")):
        return memory
    raise not_found("memory")


async def _active(request: PageRequest) -> Memory:
    """Return the memory if it is active. Correcting a quarantined one would supersede it, and so allow a restore."""
    memory = await _named(request)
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
