"""The pages for a user's threads, artifacts and audit log, and for export and erase."""

import json
from collections.abc import AsyncIterator
from operator import attrgetter
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from ..artifacts import Artifacts
from .request import PAGE, Page, PageRequest, Refusal, get, not_found, post


async def threads(request: PageRequest) -> Response:
    found = await request.bank.threads(request.user, limit=PAGE + 1, after=request.after)
    return request.render("threads", page=Page.of(found, attrgetter("id")))


async def forget_thread(request: PageRequest) -> Response:
    await request.bank.forget_thread(request.user, request.query("id"))
    return request.back("thread")


async def artifacts(request: PageRequest) -> Response:
    catalog = await Artifacts(request.bank, request.user).catalog()
    page = Page.within(catalog, lambda each: json.dumps([each.thread_id, each.name]), request.after)
    return request.render("artifacts", page=page)


async def download(request: PageRequest) -> Response:
    version = request.query("version")
    artifact = await _artifacts(request).load(
        request.query("name"), version=int(version) if version.isdecimal() else None
    )
    if artifact is None:
        raise not_found("artifact")
    return Response(artifact.data, headers=_as_download(artifact.name))


async def delete_artifact(request: PageRequest) -> Response:
    await _artifacts(request).delete(request.query("name"))
    return request.back("deleted")


async def audit(request: PageRequest) -> Response:
    found = await request.bank.audit(request.user, limit=PAGE + 1, after=request.after, newest_first=True)
    return request.render("audit", page=Page.of(found, attrgetter("id")))


async def data(request: PageRequest) -> Response:
    return request.render("data")


async def export(request: PageRequest) -> Response:
    records = request.bank.export(request.user)
    first = await anext(records, None)  # so that an outage gives an error page and not an empty file

    async def lines() -> AsyncIterator[str]:
        if first is not None:
            yield json.dumps(first) + "\n"
        async for record in records:
            yield json.dumps(record) + "\n"

    return StreamingResponse(lines(), headers=_as_download("memory.jsonl"))


async def erase(request: PageRequest) -> Response:
    if request.form.get("sure") != "yes":
        raise Refusal(400, "Nothing was erased", "Go back and tick the box to confirm.")
    await request.bank.erase(request.user)
    return request.done("erased", request.site_link())


def _artifacts(request: PageRequest) -> Artifacts:
    return Artifacts(request.bank, request.user, thread_id=request.query("thread") or None)


def _as_download(name: str) -> dict[str, str]:
    """Return headers that make a browser save the response as `name`, and never display it."""
    name = "".join(each if each.isalnum() or each in " .-()" else "_" for each in name).strip(" .") or "download"
    plain = name.encode("ascii", "replace").decode().replace("?", "_")
    return {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }


ROUTES = [
    get("/threads", threads),
    post("/forget-thread", forget_thread),
    get("/artifacts", artifacts),
    get("/download", download),
    post("/delete-artifact", delete_artifact),
    get("/audit", audit),
    get("/data", data),
    get("/export", export),
    post("/erase", erase),
]
