"""One request for a page: who it is about, its links and its form, and the ways to answer it."""

import base64
import csv
import json
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar
from urllib.parse import quote, unquote, urlencode

from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ..bank import MemoryBank, engine_of
from ..engine import listing
from ..errors import MemoryProviderError
from ..models import Owner, Space
from ..storage.audit import Caller
from ..storage.records import MemoryRecord, Record, ThreadRecord, TurnPart
from ..storage.visibility import VisibleRecords
from . import lookup
from .protection import FormGuard
from .rendering import templates

logger = logging.getLogger(__name__)

T = TypeVar("T")

PAGE = 25
SCOPE_KEY = "cosmos_memory.site"
_LARGEST_FIELD = 256 * 1024
_QUERY_COOKIE = "cosmos_memory_query"
_LARGEST_COOKIE = 3500
_PLACE = ("id", "thread", "turn", "show", "tag", "after", "before", "at", "back", "left")
_OWN_PAGE = re.compile(r"([a-z]+(/\w+)?)?(\?[\w=&%.~+-]*)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Site:
    """The bank and user that a request may reach. `user_id` is None for the operator, who picks a user."""

    bank: MemoryBank
    root: str
    user_id: str | None
    namespace: str = ""
    home: str | None = None


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """Part of a list. `after` is the cursor of the next part, if there is one."""

    items: Sequence[T]
    after: str | None

    @classmethod
    def of(cls, items: Sequence[T], cursor: Callable[[T], str]) -> "Page[T]":
        """Make a page from up to `PAGE + 1` items. The extra item shows that there is a next page."""
        return cls(items[:PAGE], cursor(items[PAGE - 1]) if len(items) > PAGE else None)

    @classmethod
    def within(cls, items: Sequence[T], cursor: Callable[[T], str], after: str | None) -> "Page[T]":
        """Cut the page that follows `after` from a whole list, or the first page if `after` is no longer in it."""
        start = next((number for number, item in enumerate(items, 1) if cursor(item) == after), 0)
        return cls.of(items[start:], cursor)


class PageError(Exception):
    """Raised by a view to show an error page."""

    def __init__(self, status: int, title: str, advice: str) -> None:
        self.status, self.title, self.advice = status, title, advice


def for_path(name: str) -> str:
    """Servers decode %2F before routing and browsers drop "..", so ids are escaped with "~" in place of "%"."""
    return re.sub(r"^\.", "~2E", quote(name, safe="@").replace("~", "%7E").replace("%", "~"))


def from_path(key: str) -> str:
    return unquote(key.replace("~", "%"))


class PageRequest:
    """Wraps a request for a view. Views must take the user or space from `.owner`, never from the query or the form.

    Attributes:
        noun: "user" or "space". Only the operator's requests can be about a space.
        name: That user's id or that space's name. Empty on the pages about a whole namespace.
        user: `name` if it is a user's, and otherwise empty.
        records: Reads that user's or space's records. It is set before the view runs, if there is a `name`.
    """

    records: VisibleRecords

    def __init__(self, request: Request) -> None:
        site: Site = request.scope[SCOPE_KEY]
        self._raw, self.bank, self.namespace, self.home = request, site.bank, site.namespace, site.home
        self.is_operator = site.user_id is None
        self.is_space = self.is_operator and "space" in request.path_params
        self.noun: Literal["user", "space"] = "space" if self.is_space else "user"
        self.name = site.user_id or from_path(request.path_params.get(self.noun, ""))
        self.user = "" if self.is_space else self.name
        self.guard = FormGuard(request, f"{self.noun} {self.name}")
        self.policy = engine_of(site.bank).policy
        self.form = self._kept_form()
        self.left: Sequence[Record] = ()  # the items that still mention what was just forgotten or corrected
        self._root = quote(site.root.rstrip("/"))

    @property
    def owner(self) -> Owner:
        return Space(self.name) if self.is_space else self.name

    @property
    def after(self) -> str | None:
        return self.query("after") or None

    def query(self, name: str) -> str:
        return " ".join(self._raw.query_params.getlist(name))

    def names(self, field: str) -> list[str]:
        """Split a field of the form at its commas. A name that holds one is put in double quotes."""
        rows = csv.reader(self.form.get(field, "").splitlines(), skipinitialspace=True)
        return list(dict.fromkeys(name for row in rows for cell in row if (name := cell.strip())))

    def site_link(self, path: str = "", **query: str | int | None) -> str:
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{self._root}/{path}" + (f"?{given}" if given else "")

    def link_to(self, noun: str, name: str, path: str = "", /, **query: str | int | None) -> str:
        """Return the URL of one of the operator's pages for a user or a space."""
        return self.site_link(f"{noun}s/{for_path(name)}/{path}", **query)

    def link_of(self, owner: Owner, path: str = "", /, **query: str | int | None) -> str:
        return self.link_to("space" if isinstance(owner, Space) else "user", str(owner), path, **query)

    def link_in(self, namespace: str, noun: str = "", name: str = "") -> str:
        """Return the URL of a namespace's first page, or of that of one of its users or spaces."""
        root = self._root if namespace == self.namespace else f"/in/{for_path(namespace)}"
        return f"{root}/{noun}s/{for_path(name)}/" if noun else f"{root}/"

    def link(self, path: str = "", **query: str | int | None) -> str:
        """Return the URL of one of this user's or space's pages."""
        return self.link_to(self.noun, self.name, path, **query) if self.is_operator else self.site_link(path, **query)

    def here(self, path: str) -> str:
        """Return `path` with the current search, tab and page, for a form's `back` parameter."""
        path += f"/{key}" if (key := self._raw.path_params.get("key")) else ""
        kept = urlencode({name: value for name in _PLACE if (value := self.query(name))})
        return f"{path}?{kept}" if kept else path

    @property
    def back_link(self) -> str:
        return self.link(back if _OWN_PAGE.fullmatch(back := self.query("back")) else "")

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        page = templates.get_template(f"{template}.html")
        response = HTMLResponse(page.render(request=self, **values), status)
        self.guard.set_cookie(response)
        return response

    def done(self, notice: str, link: str) -> Response:
        return RedirectResponse(f"{link}{'&' if '?' in link else '?'}done={notice}", 303)

    def back(self, notice: str) -> Response:
        """Redirect to the list that the form was on, and show `notice` there."""
        return self.done(notice, self.back_link)

    def keep_form(self, path: str) -> Response | None:
        """Redirect a posted form to a page that Back can return to. None if nothing was posted, or it is too long.

        The form goes in a cookie for that page alone, which keeps people's words out of addresses and access logs.
        """
        fields = json.dumps({name: value for name, value in self.form.items() if name != "csrf"}, ensure_ascii=False)
        kept = base64.urlsafe_b64encode(fields.encode()).decode()
        if self._raw.method != "POST" or len(kept) > _LARGEST_COOKIE:
            return None
        response = RedirectResponse(link := self.link(f"{path}/{self.guard.key_of(kept)}"), 303)
        secure = self._raw.scope["scheme"] == "https"
        response.set_cookie(_QUERY_COOKIE, kept, max_age=3600, path=link, httponly=True, secure=secure)
        return response

    def _kept_form(self) -> dict[str, str]:
        kept = self._raw.cookies.get(_QUERY_COOKIE, "")
        is_ours = kept and self._raw.path_params.get("key") == self.guard.key_of(kept)
        return json.loads(base64.urlsafe_b64decode(kept)) if is_ours else {}

    def refuse(self, error: PageError) -> Response:
        return self.render("error", error.status, error=error)

    async def read_form(self) -> None:
        if self._raw.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
            try:
                async with self._raw.form(max_part_size=_LARGEST_FIELD) as form:
                    self.form = {name: str(value).replace("\r\n", "\n") for name, value in form.items()}
            except (MultiPartException, HTTPException):  # which one depends on whether an app has mounted us
                raise PageError(413, "Nothing was changed", "That is too much text. Go back and shorten it.") from None
        if not self.guard.accepts(self.form.get("csrf", "")):
            raise PageError(403, "Nothing was changed", "That form is out of date or from another site. Try again.")


View = Callable[[PageRequest], Awaitable[Response]]


def get(path: str, view: View) -> Route:
    return Route(path, _endpoint(view), methods=["GET"])


def post(path: str, view: View) -> Route:
    return Route(path, _endpoint(view), methods=["POST"])


def not_found(what: str) -> PageError:
    return PageError(404, f"No such {what}", "It may have expired or been removed.")


async def _no_such_owner(request: PageRequest) -> Response:
    wanted, request.name = request.name, ""
    similar = (await listing.similar_users(engine_of(request.bank).transactions, wanted, request.noun))[:PAGE]
    return request.render("no_owner", 404, wanted=wanted, similar=similar)


def _endpoint(view: View) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(raw: Request) -> Response:
        request = PageRequest(raw)
        try:
            if raw.method == "POST":
                await request.read_form()
            if request.name:
                request.records = visible = await lookup.records(request.bank, request.owner)
                # A form may arrive just after the erasure that its own first click made.
                if request.is_operator and not (visible.head.user_id or (visible.head.erased and raw.method == "POST")):
                    return await _no_such_owner(request)
                left = await visible.read(Record, list(dict.fromkeys(request.query("left").split()))[: 2 * PAGE])
                request.left = [record for record in left if isinstance(record, MemoryRecord | TurnPart | ThreadRecord)]
            with Caller("console" if request.is_operator else "pages").calling():
                return await view(request)
        except PageError as error:
            return request.refuse(error)
        except (ValueError, csv.Error) as error:
            return request.refuse(PageError(400, "That did not work", f"Go back and check: {error}."))
        except MemoryProviderError as error:
            logger.warning("A memory page failed: %s", error)
            advice = str(error) if request.is_operator else "Try again in a moment."  # it may name paths and accounts
            return request.refuse(PageError(503, "Memory is out of reach", advice))

    return endpoint
