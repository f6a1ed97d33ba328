"""The pages that show what a model would get: the profile, a whole recall, and a search."""

from starlette.responses import Response

from ..engine import listing
from ..models import Filter, Recall, Space
from ..storage.records import MemoryRecord
from . import lookup
from .request import PAGE, PageRequest, get, post


async def profile(request: PageRequest) -> Response:
    held = await request.bank.memories(request.user, status="quarantined", limit=1)
    latest, has_more = await lookup.latest(request.records)
    subjects = listing.subjects_of(latest, request.records)
    shown = {"profile": await lookup.profile(request.records), "subjects": subjects, "has_more": has_more}
    return request.render("profile", has_memories=bool(latest), held=held, most=lookup.MOST_READ, **shown)


async def recall(request: PageRequest) -> Response:
    if redirect := request.keep_form("recall"):
        return redirect
    query, budget = request.form.get("query", ""), request.form.get("budget", "").strip()
    if budget and not budget.isdecimal():
        raise ValueError("the budget must be a whole number of characters")
    where, spaces, block = None, [], Recall()
    if request.is_operator:
        tags, excluded = request.names("tags"), request.names("exclude_tags")
        where = Filter(tags=tags, exclude_tags=excluded) if tags or excluded else None
        spaces = [Space(name) for name in request.names("spaces")]
    if query:
        size = int(budget) if budget else None
        block = await request.bank.recall(request.user, query, budget=size, where=where, spaces=spaces)
    found: dict[str, tuple[MemoryRecord, Space | None]] = {}
    misspelt: dict[str, str] = {}
    for space in (*spaces, None):
        visible = await lookup.records(request.bank, space or request.user)
        misspelt |= await lookup.misspelt_tags(visible, [*where.tags, *where.exclude_tags] if where else [])
        memories = await lookup.memories(visible, (hit.id for hit in block.hits))
        found |= {id: (memory, space) for id, memory in memories.items()}
    unknown = [space.name for space in spaces if not await lookup.exists(request.bank, space)]
    return request.render("recall", query=query, block=block, found=found, unknown=unknown, misspelt=misspelt)


async def search(request: PageRequest) -> Response:
    if redirect := request.keep_form("search"):
        return redirect
    query, past = request.form.get("query", ""), "past" in request.form
    hits = await request.bank.search(request.owner, query, limit=PAGE, past=past) if query else []
    found = await lookup.memories(request.records, (hit.id for hit in hits))
    later = await lookup.successors(request.records, found.values())
    return request.render("search", query=query, past=past, hits=hits, found=found, later=later)


ROUTES = [get("/search", search), get("/search/{key}", search), post("/search", search)]
USER_ROUTES = [get("/", profile), get("/recall", recall), get("/recall/{key}", recall), post("/recall", recall)]
