"""The operator's own pages: the users and spaces of a namespace, its guidelines, and its backlog."""

from operator import attrgetter

from starlette.responses import RedirectResponse, Response

from ..bank import engine_of
from ..guidelines.backlog import count_runs, retry_runs
from ..playbook import Playbook
from ..storage.records import State
from . import memories
from .request import Page, PageRequest, get, post


async def users(request: PageRequest) -> Response:
    return _owners(request, "user", await request.bank.users())


async def spaces(request: PageRequest) -> Response:
    return _owners(request, "space", [space.name for space in await request.bank.spaces()])


def _owners(request: PageRequest, noun: str, names: list[str]) -> Response:
    wanted = request.query("find").strip().casefold()
    found = [name for name in names if name > request.query("after") and wanted in name.casefold()]
    if wanted and not found and not request.after:
        return RedirectResponse(request.link_to(noun, request.query("find")), 303)  # that page has near matches
    return request.render("owners", noun=noun, page=Page.of(found, str))


async def pick(request: PageRequest) -> Response:
    user_id = request.query("user")
    return RedirectResponse(request.link_to("user", user_id) if user_id else request.site_link(), 303)


async def guidelines(request: PageRequest) -> Response:
    agents = await Playbook.agent_ids(request.bank)
    agent = request.query("agent") or next(iter(agents), None)
    found = await Playbook(request.bank, agent).guidelines() if agent else []
    page = Page.within(found, attrgetter("id"), request.after)
    best = max((guideline.support for guideline in found), default=0)
    return request.render("guidelines", agents=agents, agent=agent, page=page, best=best)


async def backlog(request: PageRequest) -> Response:
    transactions = engine_of(request.bank).transactions
    pending, failed = [await count_runs(transactions, state) for state in (State.PENDING, State.FAILED)]
    return request.render("backlog", status=await request.bank.status(), pending_runs=pending, failed_runs=failed)


async def retry(request: PageRequest) -> Response:
    count = await request.bank.retry() + await retry_runs(engine_of(request.bank).transactions)
    return request.done("retried" if count else "none-failed", request.site_link("backlog"))


ROUTES = [
    get("/", users),
    get("/pick", pick),
    get("/spaces", spaces),
    post("/add", memories.add),
    get("/guidelines", guidelines),
    get("/backlog", backlog),
    post("/retry", retry),
]
