"""The pages that show what a model would get: the profile, a whole recall, and a search.

Queries are posted, which keeps people's words out of addresses and access logs.
"""

from starlette.responses import Response

from ..models import Recall
from .request import PAGE, PageRequest, get, post


async def profile(request: PageRequest) -> Response:
    # A recall writes an audit event, which would create a user who has no data yet.
    has_memories = bool(await request.bank.memories(request.user, limit=1))
    recall = await request.bank.recall(request.user, "") if has_memories else Recall()
    hits = [hit for hit in recall.hits if hit.why in ("pinned", "profile")]
    held = await request.bank.memories(request.user, status="quarantined", limit=1)
    return request.render("profile", hits=hits, has_memories=has_memories, held=held)


async def recall(request: PageRequest) -> Response:
    query, budget = request.form.get("query", ""), request.form.get("budget", "").strip()
    if budget and not budget.isdecimal():
        raise ValueError("the budget must be a whole number of characters")
    block = await request.bank.recall(request.user, query, budget=int(budget) if budget else None) if query else None
    return request.render("recall", query=query, budget=budget, block=block)


async def search(request: PageRequest) -> Response:
    query = request.form.get("query", "")
    hits = await request.bank.search(request.user, query, limit=PAGE) if query else None
    return request.render("search", query=query, hits=hits)


ROUTES = [
    get("/", profile),
    get("/recall", recall),
    post("/recall", recall),
    get("/search", search),
    post("/search", search),
]
