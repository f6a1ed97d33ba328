"""The operator's own pages: the users of a namespace, its guidelines, and its backlog."""

from operator import attrgetter

from starlette.responses import RedirectResponse, Response

from ..playbook import Playbook
from .request import PAGE, Page, PageRequest, get, post


async def users(request: PageRequest) -> Response:
    return request.render("users", page=Page.of(await request.bank.users(limit=PAGE + 1, after=request.after), str))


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
    return request.render("backlog", status=await request.bank.status())


async def retry(request: PageRequest) -> Response:
    await request.bank.retry()
    return request.done("retried", request.site_link("backlog"))


ROUTES = [
    get("/", users),
    get("/pick", pick),
    get("/guidelines", guidelines),
    get("/backlog", backlog),
    post("/retry", retry),
]
