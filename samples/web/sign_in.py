"""Who sent a request. Put your own sign-in here: the rest of the app needs little but `user_id(request)`."""

import asyncio
import hashlib
import os
import secrets
import sqlite3
import unicodedata
from contextlib import closing

from rendering import page
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

COOKIE = "chat_session"
CLEAR_DRAFTS = {"Clear-Site-Data": '"storage"'}


class AppService:
    """App Service's built-in authentication, which drops this header when a caller sends it."""

    has_form, sign_out, routes = False, "/.auth/logout", ()

    def user_id(self, request: Request) -> str | None:
        return request.headers.get("X-MS-CLIENT-PRINCIPAL-ID")

    def name(self, request: Request) -> str:
        return request.headers.get("X-MS-CLIENT-PRINCIPAL-NAME", "this account")


class Passwords:
    """For trying the sample in one process. Anyone may sign up, and a restart signs everyone out."""

    has_form, sign_out = True, "/sign-out"

    def __init__(self, path: str) -> None:
        self._path = path
        self._signed_in: dict[str, str] = {}
        self.routes = [
            Route("/sign-in", self._form, methods=["GET", "POST"]),
            Route("/sign-up", self._form, methods=["GET", "POST"]),
            Route(self.sign_out, self._sign_out),
        ]

    def user_id(self, request: Request) -> str | None:
        return self._signed_in.get(request.cookies.get(COOKIE, ""))

    def name(self, request: Request) -> str:
        return (self.user_id(request) or "").rpartition("-")[0]

    async def delete(self, user_id: str) -> None:
        self._signed_in = {token: owner for token, owner in self._signed_in.items() if owner != user_id}
        await asyncio.to_thread(self._delete, user_id)

    async def _form(self, request: Request) -> Response:
        signing_up = request.url.path == "/sign-up"
        if request.method != "POST":
            return page(request, "sign_in", signing_up=signing_up)
        async with request.form() as form:
            name, password = " ".join(str(form.get("name", "")).split()), str(form.get("password", ""))
        if not (is_from_our_page(request) and 1 <= len(name) <= 64 and name.isprintable() and len(password) >= 8):
            problem = "Give a name of up to 64 characters, and a password of at least 8."
        elif user_id := await asyncio.to_thread(self._check, name, password, create=signing_up):
            return self._let_in(request, user_id)
        else:
            problem = "That name is taken." if signing_up else "No account has that name and password."
        return page(request, "sign_in", 400, signing_up=signing_up, typed_name=name, problem=problem)

    def _let_in(self, request: Request, user_id: str) -> Response:
        token = secrets.token_urlsafe(32)
        self._signed_in[token] = user_id
        response = RedirectResponse(f"/?{request.url.query}", 303)  # back to the conversation that was open
        response.set_cookie(COOKIE, token, httponly=True, samesite="strict", secure=request.url.scheme == "https")
        return response

    async def _sign_out(self, request: Request) -> Response:
        self._signed_in.pop(request.cookies.get(COOKIE, ""), None)
        return RedirectResponse("/", 303, CLEAR_DRAFTS)

    def _delete(self, user_id: str) -> None:
        with closing(sqlite3.connect(self._path, isolation_level=None)) as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("DELETE FROM accounts WHERE user_id = ?", (user_id,))

    def _check(self, name: str, password: str, *, create: bool) -> str | None:
        def hashed(user_id: str) -> bytes:
            return hashlib.scrypt(password.encode(), salt=user_id.encode(), n=2**14, r=8, p=5)

        name = unicodedata.normalize("NFKC", name).casefold()  # a phone types "Fay" for "fay"
        with closing(sqlite3.connect(self._path, isolation_level=None)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS accounts (name TEXT PRIMARY KEY, user_id TEXT, hash BLOB)")
            if create:
                # The random part keeps a chosen name from ever being the id of someone already in the memory store.
                new_id = f"{name}-{secrets.token_hex(8)}"
                db.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?, ?)", (name, new_id, hashed(new_id)))
            found = db.execute("SELECT user_id, hash FROM accounts WHERE name = ?", (name,)).fetchone()
        user_id, stored = found or ("", b"")
        return user_id if secrets.compare_digest(stored, hashed(user_id)) else None


def choose() -> AppService | Passwords:
    if os.environ.get("WEBSITE_AUTH_ENABLED", "").lower() == "true":
        return AppService()
    if "WEBSITE_SITE_NAME" in os.environ:
        raise SystemExit("Turn on App Service authentication. Without it, anyone could use this app and its model.")
    return Passwords("accounts.db")


def is_from_our_page(request: Request) -> bool:
    """Browsers send cookies with other sites' forms too, but say where a form came from."""
    origin = request.headers.get("Origin")
    return origin is None or origin.partition("://")[2] == request.headers.get("Host")
