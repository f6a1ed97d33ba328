"""Requests, replies and refusals, free of the web server."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus
from urllib.parse import unquote


class Refusal(Exception):
    """An error that the service would answer with."""

    def __init__(self, message, status=400, substatus=None):
        super().__init__(message)
        self.status = status
        self.substatus = substatus

    def reply(self):
        names = {status.value: status.phrase.replace(" ", "") for status in HTTPStatus} | {449: "RetryWith"}
        reply = Reply(self.status, {"code": names.get(self.status, "Error"), "message": str(self)})
        if self.substatus is not None:
            reply.headers["x-ms-substatus"] = str(self.substatus)
        if self.status == 429:
            reply.headers["x-ms-retry-after-ms"] = "5"
        return reply


@dataclass
class Reply:
    status: int
    body: object = None
    charge: float = 0.0
    headers: dict = field(default_factory=dict)


@dataclass(eq=False)
class Request:
    """One HTTP request and its outcome. Times are `time.monotonic()`; `status` stays None if nothing was answered."""

    method: str
    path: str
    headers: Mapping = field(repr=False)
    raw: bytes = field(repr=False)
    started: float
    ended: float | None = None
    status: int | None = None
    charge: float = 0.0
    steps: list = field(default_factory=list)  # of a batch that committed: ("patch head", its charge), and so on

    @cached_property
    def segments(self):
        return [unquote(segment) for segment in self.path.split("/") if segment]

    @cached_property
    def kind(self):
        """read, write, batch, query, plan, feed (read feed and change feed), or meta (all that is not about items)."""
        match self.method, self.segments[4:]:
            case "GET", ["docs"]:
                return "feed"
            case "GET", ["docs", _]:
                return "read"
            case "POST", ["docs"] if self.flag("x-ms-cosmos-is-query-plan-request"):
                return "plan"
            case "POST", ["docs"] if self.flag("x-ms-documentdb-isquery"):
                return "query"
            case "POST", ["docs"] if self.flag("x-ms-cosmos-is-batch-request"):
                return "batch"
            case _, ["docs" | "operations", *_]:
                return "write"
        return "meta"

    @property
    def body(self):
        """The JSON that was sent, or None. Parsed on demand, since kept vectors would fill the memory."""
        try:
            return self.json()
        except Refusal:
            return None

    def json(self, expected=object):
        try:
            body = json.loads(self.raw, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            raise Refusal(f"The request body is not valid JSON: {error}") from None
        if not isinstance(body, expected):
            raise Refusal(f"The request body must be a JSON {expected.__name__}.")
        return body

    def flag(self, header):
        return self.headers.get(header, "").lower() == "true"


def _refuse_constant(name):
    raise ValueError(f"{name} is not a JSON number")
