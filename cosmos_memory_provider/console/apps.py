"""The two ASGI apps: one for signed-in users, and one for the operator, who can open any user or space."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from .._util import checks, tasks
from ..bank import MemoryBank, acting_as
from . import adding, data_pages, forgetting, memories, operating, recalling, subjects
from .protection import SecurityHeaders, TokenGate
from .request import SCOPE_KEY, PageError, PageRequest, Site, from_path

_SHARED_ROUTES = [*recalling.ROUTES, *memories.ROUTES, *forgetting.ROUTES, *data_pages.ROUTES, *subjects.ROUTES]
_USER_ROUTES = [*_SHARED_ROUTES, *recalling.USER_ROUTES, *forgetting.USER_ROUTES, *data_pages.USER_ROUTES]
_SPACE_ROUTES = [*_SHARED_ROUTES, *memories.SPACE_ROUTES]


def for_users(
    bank: MemoryBank, user_id: Callable[[Request], str | Awaitable[str | None] | None], home: str | None
) -> ASGIApp:
    # A bare router leaves `request.app`, and the handling of `user_id`'s exceptions, to the app that mounts it.
    router = _router(*_ASSETS, *_USER_ROUTES)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            found = await tasks.resolved(user_id(Request(scope)))
            if found is None or found == "":
                await PlainTextResponse("Sign in to see your memory.", 401)(scope, receive, send)
                return
            checks.identifier("user_id's result", found)
            scope[SCOPE_KEY] = Site(acting_as(bank, "user"), scope.get("root_path", ""), found, home=home)
        await router(scope, receive, send)

    return SecurityHeaders(app)


def for_operator(bank: MemoryBank, *, namespace: str, token: str, port: int) -> ASGIApp:
    """The bank's own namespace is at the root, and any other under `/in/NAME`, so each tab keeps to its tenant."""
    users = Mount("/users/{user}", _router(*_USER_ROUTES, *adding.ROUTES))
    spaces = Mount("/spaces/{space}", _router(*_SPACE_ROUTES, *adding.ROUTES))
    routes = [*_ASSETS, *operating.ROUTES, *adding.ROUTES, users, spaces]
    pages, missing = _router(*routes), _router()

    async def tenant(scope: Scope, receive: Receive, send: Send) -> None:
        name = from_path(scope["path_params"]["namespace"])
        if is_valid := len(name) <= checks.MAX_ID:
            scope[SCOPE_KEY] = Site(acting_as(bank.in_namespace(name), "operator"), scope["root_path"], None, name)
        await (pages if is_valid else missing)(scope, receive, send)

    router = _router(*routes, Mount("/in/{namespace}", tenant))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope[SCOPE_KEY] = Site(acting_as(bank, "operator"), "", None, namespace)
        await router(scope, receive, send)

    return SecurityHeaders(TokenGate(app, token=token, port=port))


def _router(*routes: BaseRoute) -> Router:
    async def no_such_page(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            response = PageRequest(Request(scope)).refuse(PageError(404, "No such page", "Check the address."))
            await response(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    return Router(routes, redirect_slashes=False, default=no_such_page)


def _asset(name: str, media_type: str) -> Route:
    content = (files(__name__.rpartition(".")[0]) / "static" / name).read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=media_type, headers={"Cache-Control": "private, max-age=300"})

    return Route(f"/{name}", endpoint)


_ASSETS = [_asset("style.css", "text/css"), _asset("icon.svg", "image/svg+xml")]
