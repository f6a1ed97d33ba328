"""Taking out of a lesson what code can tell by its shape: addresses, numbers, codes and the run's own ids.

Names and circumstances are for the model to find. See `sharing.py`.
"""

import re
import unicodedata
from collections.abc import Iterable

from ..text.index.terms import fold
from .records import Trajectory

BLANK = "<value>"

_BY_SHAPE = re.compile(
    r"[A-Za-z0-9._+-]{1,64}@[A-Za-z0-9.-]{1,80}[A-Za-z0-9]|(?:https?://|www\.)[!-~]*[A-Za-z0-9/]"
    r"|\+?\d(?:[ ().-]{0,2}\d){6,}|\[secret\]",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Za-z0-9]+(?:[-_./:#][A-Za-z0-9]+)*")
_SMALL_NUMBER = re.compile(r"(\d{1,3})(?:-[a-z]{3,})?")  # "50", "24-hour"
_STANDARD = re.compile(r"(?:iso-?)?(?:8601|4217|3166)|(?:rfc-?)?3339|utf-?8|base64|sha-?256|e\.164|v\d")
_KEY = re.compile(r"""["']([a-z]\w{0,59})["']\s?:""")


class Scrubber:
    """Knows the particulars of one run. `ids` are its user's and its thread's."""

    def __init__(self, run: Trajectory, ids: Iterable[str]) -> None:
        self._ids = sorted((id for id in ids if len(id) > 1), key=len, reverse=True)
        self._tool_words = {fold(name) for step in run.steps for name in (step.tool, *_KEY.findall(step.arguments))}
        self._all = fold("\n".join(run.texts()))
        self._all_joined = _joined(self._all)
        self._numbers_said = set(re.findall(r"\d+", fold(run.task)))

    def __call__(self, text: str) -> str:
        """`text` with each particular replaced by `BLANK`."""
        text = unicodedata.normalize("NFKC", text)
        text = _BY_SHAPE.sub(BLANK, "".join(character for character in text if unicodedata.category(character) != "Cf"))
        for id in self._ids:
            text = re.sub(rf"(?<![a-z0-9_<]){re.escape(id)}(?![a-z0-9_>])", BLANK, text, flags=re.IGNORECASE)
        return re.sub(rf"{BLANK}(?:[ ,.'_-]{{0,2}}{BLANK})+", BLANK, _CODE.sub(self._code, text))

    def _code(self, match: re.Match[str]) -> str:
        """Something with digits. Small numbers stay unless the task has them: they are limits and rules."""
        code = fold(match[0])
        if not any(map(str.isdigit, code)) or code in self._tool_words or _STANDARD.fullmatch(code):
            return match[0]
        if small := _SMALL_NUMBER.fullmatch(code):
            return BLANK if small[1] in self._numbers_said else match[0]
        numbers = re.findall(r"\d{3,}", code)
        held = code in self._all or any(number in self._all for number in numbers)
        return BLANK if held or (len(code) > 4 and _joined(code) in self._all_joined) else match[0]


def _joined(text: str) -> str:
    return "".join(filter(str.isalnum, text))
