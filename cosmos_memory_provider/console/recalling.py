"""The pages that show what a model would get: the profile, a whole recall, and a search."""

from starlette.responses import Response

from .request import PAGE, PageRequest, get, post


async def profile(request: PageRequest) -> Response:
    # A recall writes an audit event, which would create a user who has no data yet.
    has_memories = bool(await request.bank.memories(request.user, limit=1))
    recalled = (await request.bank.recall(request.user, "")).hits if has_memories else ()
    hits = [hit for hit in recalled if hit.why in ("pinned", "profile")]
    held = await request.bank.memories(request.user, status="quarantined", limit=1)
    return request.render("profile", hits=hits, has_memories=has_memories, held=held)


async def recall(request: PageRequest) -> Response:
    if redirect := request.keep_form("recall"):
        return redirect
    query, budget = request.form.get("query", ""), request.form.get("budget", "").strip()
    if budget and not budget.isdecimal():
        raise ValueError("the budget must be a whole number of characters")
    block = await request.bank.recall(request.user, query, budget=int(budget) if budget else None) if query else None
    return request.render("recall", query=query, budget=budget, block=block)


async def search(request: PageRequest) -> Response:
    if redirect := request.keep_form("search"):
        return redirect
    query, past = request.form.get("query", ""), "past" in request.form
    hits = await request.bank.search(request.user, query, limit=PAGE, past=past) if query else None
    return request.render("search", query=query, past=past, hits=hits)


ROUTES = [
    get("/", profile),
    get("/recall", recall),
    get("/recall/{key}", recall),
    post("/recall", recall),
    get("/search", search),
    get("/search/{key}", search),
    post("/search", search),
]
