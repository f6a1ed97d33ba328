"""The pages for a user's threads and artifacts, and for the audit log, export and erase of a user or a space."""

import asyncio
import json
from operator import attrgetter
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from .._util.json_lines import json_line
from ..artifacts import Artifacts
from ..bank import engine_of
from ..engine import explaining, listing, transfer
from ..guidelines.records import Contribution
from ..storage.records import ThreadRecord, TurnPart, thread_key
from . import lookup
from .request import PAGE, Page, PageError, PageRequest, get, not_found, post


async def threads(request: PageRequest) -> Response:
    found = await request.bank.threads(request.user, limit=PAGE + 1, after=request.after)
    page = Page.of(found, attrgetter("id"))

    async def opening(thread_id: str) -> str:
        async for part in request.records.walk(TurnPart, thread_key(thread_id), page=PAGE):
            if part.text.strip():
                return part.text
        return ""

    unnamed = [thread.id for thread in page.items if not thread.summary]
    openings = dict(zip(unnamed, await asyncio.gather(*map(opening, unnamed)), strict=True))
    return request.render("threads", page=page, openings=openings)


async def transcript(request: PageRequest) -> Response:
    if not request.query("id"):
        raise not_found("thread")
    key = thread_key(request.query("id"))
    parts = [part async for part in request.records.walk(TurnPart, key)]
    summary = next((thread for thread in await request.records.read(ThreadRecord, [key]) if thread.text), None)
    # `at` asks for the page that holds one turn.
    start = next((n // PAGE * PAGE for n, part in enumerate(parts) if part.id == request.query("at")), 0)
    after = parts[start - 1].id if start else request.after
    page = Page.within(parts, attrgetter("id"), after)
    engine = engine_of(request.bank)
    shown = {part.id for part in page.items}
    replies = [reply for reply in await explaining.replies(engine, request.records, parts) if reply.part.id in shown]
    handed = await explaining.handed_items(engine, request.records, replies)
    status = 200 if parts or summary else 404
    return request.render("thread", status, page=page, after=after, summary=summary, handed=handed)


async def why(request: PageRequest) -> Response:
    """One reply of a thread, or else its last, with what it was handed."""
    engine, turn = engine_of(request.bank), request.query("turn")
    parts = [part async for part in request.records.walk(TurnPart, thread_key(request.query("thread")))]
    replies = await explaining.replies(engine, request.records, parts)
    if not (reply := next((reply for reply in reversed(replies) if turn in ("", reply.part.id)), None)):
        raise PageError(404, "No such reply", "It may have expired or been forgotten, or never have been stored.")
    handed = (await explaining.handed_items(engine, request.records, [reply]))[reply.part.id]
    text = "".join(part.text for part in parts if part.turn == reply.part.turn)
    return request.render("why", reply=reply.part, text=text, handed=handed)


async def artifacts(request: PageRequest) -> Response:
    catalog = await Artifacts(request.bank, request.user).catalog()
    page = Page.within(catalog, lambda artifact: json.dumps([artifact.thread_id, artifact.name]), request.after)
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
    known = await _artifacts(request).versions(request.query("name"))
    await _artifacts(request).delete(request.query("name"))
    return request.back("deleted" if known else "gone")


async def audit(request: PageRequest) -> Response:
    events = await listing.events(engine_of(request.bank), request.owner, PAGE + 1, request.after, True)
    return request.render("audit", page=Page.of(events, attrgetter("id")))


async def data(request: PageRequest) -> Response:
    agents = [contribution.agent_id async for contribution in request.records.walk(Contribution)]
    return request.render("data", agents=agents)


async def export(request: PageRequest) -> Response:
    engine = engine_of(request.bank)
    if not await transfer.audit_export(engine, request.owner):
        raise PageError(404, "Nothing to download", "Nothing is held about you.")
    lines = (json_line(record) async for record in request.bank.export(request.owner))
    name = f"{'space' if request.is_space else 'memory'}-{request.name[:50]}-{engine.db.now().date()}.jsonl"
    return StreamingResponse(lines, headers=_as_download(name))


async def erase(request: PageRequest) -> Response:
    if request.form.get("sure") != "yes":
        raise PageError(400, "Nothing was erased", "Go back and tick the box to confirm.")
    known = await lookup.exists(request.bank, request.owner)
    await request.bank.erase(request.owner)
    link = request.site_link("spaces" if request.is_space else "", who=request.name if request.is_operator else None)
    return request.done("erased" if known else "none-held", link)


def _artifacts(request: PageRequest) -> Artifacts:
    return Artifacts(request.bank, request.user, thread_id=request.query("thread") or None)


def _as_download(name: str) -> dict[str, str]:
    """Return headers that make a browser save the response as `name`, and never display it."""
    name = "".join(char if char.isalnum() or char in " .-()" else "_" for char in name).strip(" .") or "download"
    plain = name.encode("ascii", "replace").decode().replace("?", "_")
    return {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }


ROUTES = [get("/audit", audit), get("/data", data), get("/export", export), post("/erase", erase)]
USER_ROUTES = [
    get("/threads", threads),
    get("/thread", transcript),
    get("/why", why),
    get("/artifacts", artifacts),
    get("/download", download),
    post("/delete-artifact", delete_artifact),
]
