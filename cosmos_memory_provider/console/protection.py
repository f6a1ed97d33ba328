"""Security headers, CSRF protection for forms, and the console's access token."""

import hmac
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_FORM_COOKIE = "cosmos_memory_forms"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # or Back would show what was just forgotten
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with "no-referrer", browsers would blank the Origin of our own forms
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class SecurityHeaders:
    """Adds our headers to every response that does not set them itself."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._app(scope, receive, send_with_headers)


class FormGuard:
    """Issues and checks CSRF tokens. It keeps no state, so any replica can check any form.

    The token also covers whose page it is, so a page left open by one person cannot act on the next to sign in.
    """

    def __init__(self, request: Request, owner: str) -> None:
        self._request = request
        self._secret = request.cookies.get(_FORM_COOKIE) or secrets.token_urlsafe(32)
        self.token = self.token_for(owner)

    def token_for(self, owner: str) -> str:
        return hmac.new(self._secret.encode(), owner.encode(), "sha256").hexdigest()

    def key_of(self, text: str) -> str:
        """A name for `text` that only this browser and user give it, and that does not reveal it."""
        return hmac.new(self.token.encode(), text.encode(), "sha256").hexdigest()[:16]

    def accepts(self, token: str) -> bool:
        return self._is_same_origin() and _equal(token, self.token)

    def set_cookie(self, response: Response) -> None:
        if self._request.cookies.get(_FORM_COOKIE) != self._secret:
            secure = self._request.scope["scheme"] == "https"
            response.set_cookie(_FORM_COOKIE, self._secret, httponly=True, samesite="lax", secure=secure)

    def _is_same_origin(self) -> bool:
        # Sibling domains and other ports can set our cookie, so check the origin that the browser reports too.
        headers = self._request.headers
        if site := headers.get("sec-fetch-site"):
            return site == "same-origin"
        return "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")


class TokenGate:
    """Admits only the browser that opened the console's link, by exchanging the link's token for a cookie."""

    def __init__(self, app: ASGIApp, *, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._cookie = f"cosmos_memory_console_{port}"  # cookies ignore ports, and two consoles may be open

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._route(HTTPConnection(scope))(scope, receive, send)

    def _route(self, request: HTTPConnection) -> ASGIApp:
        if not _is_loopback(request.headers.get("host", "")):
            return PlainTextResponse("The console answers only at 127.0.0.1 and localhost.", 400)
        if _equal(request.query_params.get("token", ""), self._token):
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="strict")
            return response
        if _equal(request.cookies.get(self._cookie, ""), self._token):
            return self._app
        return PlainTextResponse("Open the link that `cosmos-memory console` printed. It changes at each start.", 401)


def _is_loopback(host: str) -> bool:
    """Check the Host header against DNS rebinding. Any port is allowed, so that tunnels work."""
    try:
        return urlsplit(f"//{host}").hostname in ("127.0.0.1", "localhost")
    except ValueError:
        return False


def _equal(given: str, expected: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, expected)
