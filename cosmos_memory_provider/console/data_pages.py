"""The pages about the rest of what is held on a user: threads, artifacts and the audit log; export and erase."""

import json
from collections.abc import AsyncIterator
from operator import attrgetter
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from ..artifacts import Artifacts
from .request import PAGE, Page, PageRequest, Refusal, get, not_found, post


async def threads(visit: PageRequest) -> Response:
    found = await visit.bank.threads(visit.user, limit=PAGE + 1, after=visit.after)
    return visit.render("threads", page=Page.of(found, attrgetter("id")))


async def forget_thread(visit: PageRequest) -> Response:
    await visit.bank.forget_thread(visit.user, visit.query("id"))
    return visit.back("thread")


async def artifacts(visit: PageRequest) -> Response:
    catalog = await Artifacts(visit.bank, visit.user).catalog()
    page = Page.within(catalog, lambda each: json.dumps([each.thread_id, each.name]), visit.after)
    return visit.render("artifacts", page=page)


async def download(visit: PageRequest) -> Response:
    version = visit.query("version")
    artifact = await _artifacts(visit).load(visit.query("name"), version=int(version) if version.isdecimal() else None)
    if artifact is None:
        raise not_found("artifact")
    return Response(artifact.data, headers=_as_download(artifact.name))


async def delete_artifact(visit: PageRequest) -> Response:
    await _artifacts(visit).delete(visit.query("name"))
    return visit.back("deleted")


async def audit(visit: PageRequest) -> Response:
    found = await visit.bank.audit(visit.user, limit=PAGE + 1, after=visit.after, newest_first=True)
    return visit.render("audit", page=Page.of(found, attrgetter("id")))


async def data(visit: PageRequest) -> Response:
    return visit.render("data")


async def export(visit: PageRequest) -> Response:
    records = visit.bank.export(visit.user)
    first = await anext(records, None)  # so that an outage gives an error page and not an empty file

    async def lines() -> AsyncIterator[str]:
        if first is not None:
            yield json.dumps(first) + "\n"
        async for record in records:
            yield json.dumps(record) + "\n"

    return StreamingResponse(lines(), headers=_as_download("memory.jsonl"))


async def erase(visit: PageRequest) -> Response:
    if visit.form.get("sure") != "yes":
        raise Refusal(400, "Nothing was erased", "Go back and tick the box to confirm.")
    await visit.bank.erase(visit.user)
    return visit.done("erased", visit.site_link())


def _artifacts(visit: PageRequest) -> Artifacts:
    return Artifacts(visit.bank, visit.user, thread_id=visit.query("thread") or None)


def _as_download(name: str) -> dict[str, str]:
    """Whatever type its bytes claim to be, a browser saves them and never shows them."""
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
