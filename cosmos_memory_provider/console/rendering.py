"""The Jinja environment, with the labels and filters that templates share. It escapes every value."""

import re
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

NOTICES = {
    "corrected": "Corrected.",
    "held": "That wording would widen what an agent may do, so it is in quarantine. The memory is unchanged.",
    "pinned": "Pinned. It now comes first in the profile.",
    "unpinned": "Unpinned.",
    "restored": "Restored. It can be recalled again.",
    "forgotten": "Forgotten, along with the words that carried it.",
    "thread": "The thread is forgotten.",
    "deleted": "Deleted, with all its versions.",
    "erased": "Everything was erased.",
    "retried": "Queued again. The app or a worker will learn them.",
}
KINDS = {
    "fact": "Fact",
    "procedural": "Instruction",
    "episodic": "Episode",
    "unclassified": "Unclassified",
    "turn": "Excerpt",
    "summary": "Summary",
}

# Control characters, and those that reorder text, could make a memory read as something that it is not.
_MISLEADING = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _shown(value: object) -> object:
    return _MISLEADING.sub("\ufffd", value) if type(value) is str else value


def _day(moment: datetime) -> str:
    moment = moment.astimezone(UTC)
    return f"{moment.day} {moment:%b %Y}"


def _minute(moment: datetime) -> str:
    return f"{_day(moment)}, {moment.astimezone(UTC):%H:%M} UTC"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


templates = Environment(
    loader=PackageLoader(__name__.rpartition(".")[0]),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(day=_day, minute=_minute, counted=_counted)
templates.globals["KINDS"] = KINDS
