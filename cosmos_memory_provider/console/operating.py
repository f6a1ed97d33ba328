"""The operator's own pages: the users of a namespace, its guidelines, and its backlog."""

from operator import attrgetter

from starlette.responses import RedirectResponse, Response

from ..playbook import Playbook
from .request import PAGE, Page, PageRequest, get, post


async def users(visit: PageRequest) -> Response:
    return visit.render("users", page=Page.of(await visit.bank.users(limit=PAGE + 1, after=visit.after), str))


async def pick(visit: PageRequest) -> Response:
    user_id = visit.query("user")
    return RedirectResponse(visit.user_link(user_id) if user_id else visit.site_link(), 303)


async def guidelines(visit: PageRequest) -> Response:
    agents = await Playbook.agent_ids(visit.bank)
    agent = visit.query("agent") or next(iter(agents), None)
    found = await Playbook(visit.bank, agent).guidelines() if agent else []
    page = Page.within(found, attrgetter("id"), visit.after)
    best = max((each.support for each in found), default=0)
    return visit.render("guidelines", agents=agents, agent=agent, page=page, best=best)


async def backlog(visit: PageRequest) -> Response:
    return visit.render("backlog", status=await visit.bank.status())


async def retry(visit: PageRequest) -> Response:
    await visit.bank.retry()
    return visit.done("retried", visit.site_link("backlog"))


ROUTES = [
    get("/", users),
    get("/pick", pick),
    get("/guidelines", guidelines),
    get("/backlog", backlog),
    post("/retry", retry),
]
