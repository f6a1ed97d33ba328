"""Forgetting an item or a thread: a page that says what will go and what will stay, and then the deletion."""

from typing import Any
from urllib.parse import urlencode

from starlette.responses import Response

from ..bank import engine_of
from ..engine import listing
from ..memory.provenance import Decision
from ..sessions.records import Version
from ..storage.records import MemoryRecord, Record, SubjectRecord, ThreadRecord, TurnPart
from .request import PAGE, PageRequest, get, post

_Changes = list[tuple[Record, Record | None]]


async def preview(request: PageRequest) -> Response:
    thread_id, back = request.query("thread"), request.query("back")
    item = next(iter(await request.records.read(Record, [request.query("id")])), None)
    decision, changes = await _plan(request, thread_id)
    if not changes:
        # A mention that was forgotten from this page may have taken the page's own item with it.
        return request.back("forgotten" if request.query("done") == "mention" else "gone")
    mentions = await engine_of(request.bank).forgetter.mentions(request.owner, decision)

    # `then` is the page that follows the deletion. It offers the mentions again, unless it is another preview.
    is_going = any(left is None and back.startswith(f"memory?id={old.id}") for old, left in changes)
    then = "memories" if is_going else back
    if mentions and not _is_preview(back):
        then += ("&" if "?" in then else "?") + urlencode({"left": " ".join(hit.id for hit in mentions[:PAGE])})

    others = _grouped([(old, left) for old, left in changes if not item or old.id != item.id], thread_id)
    return request.render(
        "forgetting", item=item, thread_id=thread_id, mentions=mentions, then=then, most=PAGE, **others
    )


async def forget(request: PageRequest) -> Response:
    found = await request.bank.forget(request.owner, request.query("id"))
    return request.back("mention" if _is_preview(request.query("back")) else "forgotten" if found else "gone")


async def forget_thread(request: PageRequest) -> Response:
    _, changes = await _plan(request, request.query("id"))  # its memories and artifacts may outlive its messages
    await request.bank.forget_thread(request.user, request.query("id"))
    return request.back("thread" if changes else "gone")


async def _plan(request: PageRequest, thread_id: str) -> tuple[Decision | None, _Changes]:
    """Work out what forgetting the thread, or else the item that the request names, would change."""
    engine = engine_of(request.bank)
    decide = engine.forgetter.preview_thread if thread_id else engine.forgetter.preview
    decision = await decide(request.owner, thread_id or request.query("id"))
    return decision, await listing.affected(engine.transactions, request.owner, decision.cleanup) if decision else []


def _grouped(changes: _Changes, thread_id: str) -> dict[str, Any]:
    """Sort the changes into the preview's sections."""
    texts = [(old, getattr(left, "text", "")) for old, left in changes]
    turns = [(old, left) for old, left in texts if isinstance(old, TurnPart)]
    return {
        "messages": sum(old.thread_id == thread_id and old.part == 0 for old, _ in turns),
        "cut": [(old.text, left.strip()) for old, left in turns if old.thread_id != thread_id and left != old.text],
        "memories": [old for old, left in changes if isinstance(old, MemoryRecord) and left is None],
        "subjects": [old.name for old, left in changes if isinstance(old, SubjectRecord) and left is None],
        "summaries": [old.text for old, left in texts if isinstance(old, ThreadRecord) and old.text and not left],
        "artifacts": list(dict.fromkeys(old.name for old, _ in changes if isinstance(old, Version))),
        "types": {old.type for old, left in changes if not (left and isinstance(old, SubjectRecord))},
    }


def _is_preview(page: str) -> bool:
    return page.startswith("forgetting")


ROUTES = [get("/forgetting", preview), post("/forget", forget)]
USER_ROUTES = [post("/forget-thread", forget_thread)]
