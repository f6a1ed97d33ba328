"""The Jinja environment, with the filters that templates share. It escapes every value."""

import json
import re
from datetime import UTC, datetime
from difflib import SequenceMatcher

from jinja2 import Environment, PackageLoader, StrictUndefined

from .._util.strings import counted
from ..storage.records import subject_id

# Control characters, and those that reorder text, could make a memory read as something that it is not.
_MISLEADING = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _shown(value: object) -> object:
    return _MISLEADING.sub("\ufffd", value) if type(value) is str else value


def _day(moment: datetime) -> str:
    moment = moment.astimezone(UTC)
    return f"{moment.day} {moment:%b %Y}"


def _minute(moment: datetime) -> str:
    return f"{_day(moment)}, {moment.astimezone(UTC):%H:%M} UTC"


def _indented(text: str) -> str:
    return json.dumps(json.loads(text), indent=2, ensure_ascii=False)


def _pieces(text: str, left: str) -> list[tuple[str, bool]]:
    """`text` in pieces, each with whether it is missing from `left`."""
    runs = [re.findall(r"[A-Za-z]+|.", words, re.DOTALL) for words in (text, left)]
    steps = SequenceMatcher(None, runs[0], runs[1], autojunk=False).get_opcodes()
    return [("".join(runs[0][start:end]), step != "equal") for step, start, end, *_ in steps if start < end]


templates = Environment(
    loader=PackageLoader(__name__.rpartition(".")[0]),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    day=_day, minute=_minute, counted=counted, indented=_indented, pieces=_pieces, subject_id=subject_id
)
