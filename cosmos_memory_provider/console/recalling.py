"""The pages that show what a model would get: the profile, a whole recall, and a search.

Queries are posted, which keeps people's words out of addresses and access logs.
"""

from starlette.responses import Response

from ..models import Recall
from .request import PAGE, PageRequest, get, post


async def profile(visit: PageRequest) -> Response:
    # A recall is audited, and a mere look must not put a user on record who has nothing.
    has_memories = bool(await visit.bank.memories(visit.user, limit=1))
    recall = await visit.bank.recall(visit.user, "") if has_memories else Recall()
    hits = [hit for hit in recall.hits if hit.why in ("pinned", "profile")]
    held = await visit.bank.memories(visit.user, status="quarantined", limit=1)
    return visit.render("profile", hits=hits, has_memories=has_memories, held=held)


async def recall(visit: PageRequest) -> Response:
    query, budget = visit.form.get("query", ""), visit.form.get("budget", "").strip()
    if budget and not budget.isdecimal():
        raise ValueError("the budget must be a whole number of characters")
    block = await visit.bank.recall(visit.user, query, budget=int(budget) if budget else None) if query else None
    return visit.render("recall", query=query, budget=budget, block=block)


async def search(visit: PageRequest) -> Response:
    query = visit.form.get("query", "")
    hits = await visit.bank.search(visit.user, query, limit=PAGE) if query else None
    return visit.render("search", query=query, hits=hits)


ROUTES = [
    get("/", profile),
    get("/recall", recall),
    post("/recall", recall),
    get("/search", search),
    post("/search", search),
]
