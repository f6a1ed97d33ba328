"""The operator's own pages: the users and spaces of a namespace, its guidelines and its backlog."""

from operator import attrgetter
from typing import Literal

from starlette.responses import RedirectResponse, Response

from ..bank import engine_of
from ..engine import listing
from ..guidelines.backlog import count_runs, retry_runs
from ..guidelines.repository import GuidelineRepository
from ..playbook import Playbook
from ..storage.records import State
from .request import PAGE, Page, PageRequest, get, post


async def users(request: PageRequest) -> Response:
    return await _owners(request, "user", await request.bank.users())


async def spaces(request: PageRequest) -> Response:
    return await _owners(request, "space", [space.name for space in await request.bank.spaces()])


async def _owners(request: PageRequest, noun: Literal["user", "space"], names: list[str]) -> Response:
    wanted, transactions = listing.loosely(request.query("find")), engine_of(request.bank).transactions
    found = [name for name in names if name > request.query("after") and wanted in listing.loosely(name)]
    if wanted and not found and not request.after:
        return RedirectResponse(request.link_to(noun, request.query("find")), 303)  # that page has near matches
    anywhere = await listing.similar_users(transactions, wanted, noun, mistyped=False) if wanted else []
    elsewhere = [(name, namespace) for name, namespace in anywhere if namespace != request.namespace]
    return request.render("owners", noun=noun, page=Page.of(found, str), elsewhere=elsewhere[:PAGE])


async def namespaces(request: PageRequest) -> Response:
    return request.render("namespaces", page=Page.within(await request.bank.namespaces(), str, request.after))


async def held(request: PageRequest) -> Response:
    found = await listing.quarantined(engine_of(request.bank).transactions)
    return request.render("held", page=Page.within(found, lambda pair: pair[1].id, request.after))


async def pick(request: PageRequest) -> Response:
    user_id = request.query("user")
    return RedirectResponse(request.link_to("user", user_id) if user_id else request.site_link(), 303)


async def guidelines(request: PageRequest) -> Response:
    agents = await Playbook.agent_ids(request.bank)
    agent = request.query("agent") or next(iter(agents), None)
    stored = await GuidelineRepository(engine_of(request.bank).transactions, agent).read() if agent else {}
    min_users = next((stored[id].min_users for id in sorted(stored, reverse=True) if stored[id].runs), 2)
    found = await Playbook(request.bank, agent, min_users=min_users).guidelines() if agent else []
    page = Page.within(found, attrgetter("id"), request.after)
    best = max((guideline.support for guideline in found), default=0)
    return request.render("guidelines", agents=agents, agent=agent, page=page, best=best, min_users=min_users)


async def approve(request: PageRequest) -> Response:
    await Playbook(request.bank, request.query("agent")).approve(request.query("id"))
    return request.done("approved", request.site_link("guidelines", agent=request.query("agent"), after=request.after))


async def remove(request: PageRequest) -> Response:
    found = await Playbook(request.bank, request.query("agent")).remove(request.query("id"))
    link = request.site_link("guidelines", agent=request.query("agent"), after=request.after)
    return request.done("removed" if found else "gone", link)


async def backlog(request: PageRequest) -> Response:
    transactions = engine_of(request.bank).transactions
    pending, failed = [await count_runs(transactions, state) for state in (State.PENDING, State.FAILED)]
    status, stalls = await request.bank.status(), await listing.stalls(transactions)
    return request.render("backlog", status=status, stalls=stalls, pending_runs=pending, failed_runs=failed)


async def retry(request: PageRequest) -> Response:
    count = await request.bank.retry() + await retry_runs(engine_of(request.bank).transactions)
    return request.done("retried" if count else "none-failed", request.site_link("backlog"))


ROUTES = [
    get("/", users),
    get("/pick", pick),
    get("/spaces", spaces),
    get("/namespaces", namespaces),
    get("/held", held),
    get("/guidelines", guidelines),
    post("/approve", approve),
    post("/remove", remove),
    get("/backlog", backlog),
    post("/retry", retry),
]
