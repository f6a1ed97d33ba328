"""The FastAPI app. A request is authorized, then read within its limit, then checked against its grant."""

import logging
import traceback
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from fastapi import FastAPI, Request, Response, Security
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from .._util import checks, tasks
from .._util.json_lines import json_line
from .._version import __version__
from ..bank import MemoryBank
from ..errors import Forbidden, StoreError, describe
from ..storage.audit import Caller
from .grants import Authorize, Grant
from .verbs import VERBS, Verb

logger = logging.getLogger(__name__)

MAX_BODY = 1024 * 1024
_JSON = "application/json"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_ERRORS = {
    401: "Send a valid key or token, as `Authorization: Bearer TOKEN`.",
    403: "The grant does not cover this request.",
    413: f"A body may have at most {MAX_BODY} bytes. Send fewer turns or less text at a time.",
    415: f"Send a JSON object, with `Content-Type: {_JSON}`.",
    422: "An argument is missing or wrong.",
    500: "The server failed, and its log says why.",
    503: "A service that this needs is not answering, and the server's log says why. Try again.",
}
_Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]


class Error(BaseModel):
    """What went wrong, and how to fix it."""

    detail: str


class _Route(APIRoute):
    """Hands the endpoint the bare request. FastAPI would parse a body before its sender is known, and coerce types."""

    def get_route_handler(self) -> _Endpoint:
        return self.endpoint


def application(bank: MemoryBank, authorize: Authorize) -> FastAPI:
    app = FastAPI(
        title="cosmos-memory",
        version=__version__,
        description=f"Long-term memory for agents. A request's body may have at most {MAX_BODY} bytes.",
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
    )

    @app.get("/healthz", operation_id="healthz")
    async def healthz() -> dict[str, str]:
        """Whether the server is up. It needs no grant, and does not ask the store."""
        return {"status": "ok"}

    @app.exception_handler(404)
    @app.exception_handler(405)
    async def no_such_verb(request: Request, error: HTTPException) -> Response:
        advice = f"Send POST /v1/VERB, where VERB is one of {', '.join(verb.name for verb in VERBS)}."
        return JSONResponse({"detail": advice}, error.status_code, error.headers)

    for verb in VERBS:
        app.router.add_api_route(
            f"/v1/{verb.name}",
            _endpoint(verb, bank, authorize),
            methods=["POST"],
            route_class_override=_Route,
            name=verb.name,
            operation_id=verb.name,
            description=verb.description,
            dependencies=[Security(HTTPBearer())],
            openapi_extra={"requestBody": {"required": verb.needs_body}},
            response_model=verb.returns,
            responses={status: {"model": Error, "description": advice} for status, advice in _ERRORS.items()},
        )
    return app


def _endpoint(verb: Verb, bank: MemoryBank, authorize: Authorize) -> _Endpoint:
    async def endpoint(request: Request) -> Response:
        request = _limited(request)
        try:
            if not (grant := await tasks.resolved(authorize(request))):
                raise HTTPException(401, _ERRORS[401], {"WWW-Authenticate": "Bearer"})
            checks.instance("authorize's result", grant, Grant, "a Grant or None")
            with Caller("http").calling():
                return await _answer(verb, bank, grant, request)
        except HTTPException:
            raise
        except ClientDisconnect:
            return Response(status_code=400)
        except StoreError as error:
            logger.error("%s failed: %s", verb.name, error)
            raise HTTPException(503, _ERRORS[503], {"Retry-After": "5"}) from None
        except Exception as error:  # noqa: BLE001  # the server would log its message, which may quote a user or a token
            logger.error(
                "%s failed: %s\n%s", verb.name, describe(error), "".join(traceback.format_tb(error.__traceback__))
            )
            raise HTTPException(500, _ERRORS[500]) from None

    endpoint.__annotations__["request"] = verb.body  # for the OpenAPI document
    return endpoint


async def _answer(verb: Verb, bank: MemoryBank, grant: Grant, request: Request) -> Response:
    try:
        verb.check(grant)
        result = await verb.call(bank, grant, await _arguments(verb, request))
    except Forbidden as error:
        raise HTTPException(403, str(error)) from None
    except (ValueError, TypeError) as error:
        if type(error) not in (ValueError, TypeError):  # the bank's checks raise no subclass
            raise
        raise HTTPException(422, str(error)) from None
    if isinstance(result, AsyncIterator):
        return StreamingResponse(_array(result), headers=_HEADERS, media_type=_JSON)
    return Response(verb.result.dump_json(result), headers=_HEADERS, media_type=_JSON)


def _limited(request: Request) -> Request:
    """`request` with a body that refuses to be read past the limit, whatever length it declares."""
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > MAX_BODY:
            raise HTTPException(413, _ERRORS[413])
        return message

    return Request(request.scope, receive)


async def _arguments(verb: Verb, request: Request) -> BaseModel:
    body = await request.body()
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content_type != _JSON and (body or verb.needs_body):  # a browser sends JSON across sites only if CORS allows it
        raise HTTPException(415, _ERRORS[415])
    try:
        return verb.body.model_validate_json(body if body or verb.needs_body else "{}")
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}" for fault in error.errors()[:5])
        raise ValueError(f"{'; '.join(faults)}. {verb.name} takes {', '.join(verb.body.model_fields)}.") from None


async def _array(records: AsyncIterator[dict[str, Any]]) -> AsyncIterator[str]:
    """A JSON array with a record on each line. One that a failure cuts short does not parse."""
    separator = ""
    yield "["
    async for record in records:
        yield separator + json_line(record)
        separator = ","
    yield "]"
