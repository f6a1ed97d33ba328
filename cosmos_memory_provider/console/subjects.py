"""The pages about subjects: the list, one's timeline, and renaming or merging it."""

from operator import attrgetter

from starlette.responses import Response

from .._util import checks
from ..engine import listing
from ..storage.records import MemoryRecord, SubjectRecord, subject_id
from ..storage.subjects import filed_under
from . import lookup
from .request import Page, PageRequest, get, not_found, post


async def subjects(request: PageRequest) -> Response:
    """Exact counts take a reading of every memory, so past `MOST_READ` they must be asked for."""
    if request.query("all"):
        found, has_more = await request.bank.subjects(request.owner), False
    else:
        latest, has_more = await lookup.latest(request.records)
        found = listing.subjects_of(latest, request.records)
    return request.render("subjects", subjects=found, has_more=has_more, most=lookup.MOST_READ)


async def timeline(request: PageRequest) -> Response:
    """The latest first. A long one is read a stretch at a time, and `before` is the id at which the last one ended."""
    subject, visible, before = await _named(request, request.query("id")), request.records, request.query("before")
    checks.page(None, before or None)
    stored = await visible.db.scan(
        MemoryRecord,
        visible.partition,
        filed_under([subject.id]),
        limit=lookup.MOST_READ,
        descending=True,
        after=before or None,
    )
    memories = [memory for memory in map(visible.current, stored) if memory and memory.status != "quarantined"]
    page = Page.within(sorted(memories, key=attrgetter("order"), reverse=True), attrgetter("id"), request.after)
    earlier = stored[-1].id if len(stored) == lookup.MOST_READ else None
    later = await lookup.successors(visible, page.items)
    return request.render("subject", subject=subject, page=page, later=later, earlier=earlier)


async def rename(request: PageRequest) -> Response:
    """A merge cannot be undone, so it is asked about first."""
    subject, into = await _named(request, request.query("id")), request.form.get("into", "").strip()
    others = await request.records.read(SubjectRecord, list({subject_id(into)} - {subject.id}))
    if others and request.form.get("merge") != "yes":
        return request.render("merging", subject=subject, other=others[0])
    await request.bank.rename_subject(request.owner, subject.name, into)
    return request.done("merged" if others else "renamed", request.link("subject", id=subject_id(into)))


async def _named(request: PageRequest, id: str) -> SubjectRecord:
    if found := await request.records.read(SubjectRecord, [id]):
        return found[0]
    raise not_found("subject")


ROUTES = [get("/subjects", subjects), get("/subject", timeline), post("/rename", rename)]
