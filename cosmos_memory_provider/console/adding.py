"""An operator adds a memory for a user, or to a space."""

from starlette.responses import Response

from ..models import Space
from . import lookup
from .request import PageError, PageRequest, post


async def add(request: PageRequest) -> Response:
    """Add to the open user or space, or to the space that the form names, which need not exist yet."""
    form, bank = request.form, request.bank
    owner = request.owner if request.name else Space(form.get("space", "").strip())
    key, subject, tags = form.get("key", "").strip(), form.get("subject", "").strip(), request.names("tags")
    if not form.get("text", "").strip():
        raise PageError(400, "Nothing was added", "Go back and write what agents should know.")
    visible = await lookup.records(bank, owner)
    keys = lookup.misspelt([key], {*await bank.profile(owner), *request.policy.keys}) if key else {}
    misspelt = await lookup.misspelt_tags(visible, tags)
    if (keys or misspelt) and "spelling" not in form:
        return request.render("spelling", keys=keys, tags=misspelt)
    if form.get("spelling") == "known":
        key, tags = keys.get(key, key), [misspelt.get(tag, tag) for tag in tags]
    new = await bank.remember(
        owner, form.get("text", ""), key=key or None, tags=tags, subjects=[subject] if subject else []
    )
    notice = "saved-held" if new.status == "quarantined" else "saved"
    return request.done(notice, request.link_of(owner, "memory", id=new.id))


ROUTES = [post("/add", add)]
