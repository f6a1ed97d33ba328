"""The operator's own pages: the users of a namespace, its guidelines, and its backlog."""

from operator import attrgetter

from starlette.responses import RedirectResponse, Response

from ..bank import engine_of
from ..guidelines.backlog import count_runs, retry_runs
from ..playbook import Playbook
from ..storage.records import State
from .request import Page, PageRequest, get, post


async def users(request: PageRequest) -> Response:
    wanted = request.query("find").strip().casefold()
    found = [id for id in await request.bank.users(after=request.after) if wanted in id.casefold()]
    if wanted and not found and not request.after:
        return RedirectResponse(request.user_link(request.query("find")), 303)  # "No such user", with near matches
    return request.render("users", page=Page.of(found, str))


async def pick(request: PageRequest) -> Response:
    user_id = request.query("user")
    return RedirectResponse(request.user_link(user_id) if user_id else request.site_link(), 303)


async def guidelines(request: PageRequest) -> Response:
    agents = await Playbook.agent_ids(request.bank)
    agent = request.query("agent") or next(iter(agents), None)
    found = await Playbook(request.bank, agent).guidelines() if agent else []
    page = Page.within(found, attrgetter("id"), request.after)
    best = max((each.support for each in found), default=0)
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
    get("/guidelines", guidelines),
    get("/backlog", backlog),
    post("/retry", retry),
]
