"""Taking out of a lesson whatever could tell one user about another: names, addresses, ids and secrets.

It goes by the run as well as by shape. Where it cannot tell a name from a word, the word goes.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from .._util import word_lists
from ..text.index.terms import STOP_WORDS, fold
from ..text.index.vocabulary import COMMON, VERBS, key, keys
from ..text.index.words import is_japanese, read
from ..text.sentences import sentences
from .records import Trajectory

BLANK = "<value>"

_WORD = re.compile(r"[^\W_\u3000-\u9fff\uac00-\ud7af]+")
_UNSPACED = re.compile("[\u3400-\u9fff]{2,}|[\u30a1-\u30fc]{2,}|[\uac00-\ud7af]{2,}")
_FULL_NAME = re.compile("[\u3400-\u9fff]{3,6}")
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd|court|square|terrace"
_BY_SHAPE = re.compile(
    r"[A-Za-z0-9._+-]{1,64}@[A-Za-z0-9.-]{1,80}[A-Za-z0-9]|(?:https?://|www\.)[!-~]*[A-Za-z0-9/]"
    rf"|\b\d{{1,5}}[a-z]?,? (?:[\w']+ ){{1,3}}(?:{_STREET})\b|\+?\d(?:[ ().-]{{0,2}}\d){{6,}}|\[secret\]",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Za-z0-9]+(?:[-_./:#][A-Za-z0-9]+)*")
_SMALL_NUMBER = re.compile(r"(\d{1,3})(?:-[a-z]{3,})?")  # "50", "24-hour"
_STANDARD = re.compile(r"(?:iso-?)?(?:8601|4217|3166)|(?:rfc-?)?3339|utf-?8|base64|sha-?256|e\.164|v\d")
# Where a name stands, even in lower case.
_NAMED = re.compile(
    r"(?=\b(?:for|with|by|from|dear|i am|i'm|this is|mrs?|ms|dr|account|user|username|login|customer|client|guest"
    r"|patient|member|employee|ref|reference|handle)\.? ([\w']+)(?: (\w+))?)"
)
_PLACED = re.compile(r"(?=\b(?:in|at|near) (\w+))")
_ACTING = re.compile(r"\b(\w{1,40}) (?:here|asked|asks|said|says|wants|wanted|needs|needed|called|wrote|told)\b")
# A field and its value, in JSON that may have been cut short, in a Python repr, or in `name=value` prose.
_FIELD = re.compile(r"""["']?([\w-]{1,60})["']?\s?[:=]\s?("[^"]*"|'[^']*'|\[[^\[\]{}]*\]|[^\s,;{}\[\]]+)""")
_KEY = re.compile(r"""["']([a-z][A-Za-z_]{0,59})["']\s?:""")
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"]{1,60})"|'([^']{1,60})')""")
_CAMEL = re.compile("(?<=[a-z])(?=[A-Z])")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_OPENS = re.compile(r"""(?:^|[:"'(\[]|^\W+)\s*$""")

_LISTS = word_lists.load("guidelines/scrubbing.toml")
_PERSONAL = keys(_LISTS["personal_fields"])
_SETTINGS = keys(_LISTS["setting_fields"])
_ORDINARY = COMMON | VERBS | _PERSONAL | _SETTINGS | keys(_LISTS["tool_words"])


class Scrubber:
    """Knows the particulars of one run. `ids` are its user's and its thread's."""

    def __init__(self, run: Trajectory, ids: Iterable[str]) -> None:
        self._anywhere: set[str] = set()  # words that go in any case
        self._capitalised: set[str] = set()  # everyday words that go only where they look like a name
        self._phrases = {fold(id) for id in ids if len(id) > 1 and not _is_ordinary(id)}
        texts = [unicodedata.normalize("NFKC", text) for text in run.texts()]
        said = fold(f"{run.task}\n{run.feedback}")
        fields = [field for text in texts for field in _fields(text)]
        tools = {fold(step.tool) for step in run.steps}
        keys_sent = (name for step in run.steps for name in _KEY.findall(step.arguments))
        settings = (value for name, value in fields if name[-1:] and key(name[-1]) in _SETTINGS)
        self._vocabulary = tools | {word for text in (*tools, *keys_sent, *settings) for word in _words(text)}
        self._all = fold("\n".join(texts))
        self._all_joined = _joined(self._all)
        self._said = set(_words(said))

        for text in texts:
            self._names_in(text)
            self._values(match[0].partition("@")[0] for match in _BY_SHAPE.finditer(text) if "@" in match[0])
        self._names_by_position(said, fold("\n".join([said, run.answer, *(step.result for step in run.steps)])))
        self._values(ids)
        self._values(value for name, value in fields if name[-1:] and key(name[-1]) in _PERSONAL)
        # What the user said and a tool was then given is data, whatever its field is called and however it is typed.
        sent = "\n".join(_KEY.sub("", step.arguments) for step in run.steps)
        self._note(word for word in _words(sent) if word in self._said and word not in self._vocabulary)
        self._phrases |= {part for part in _UNSPACED.findall(sent) if part in said}
        for text in texts:
            self._respellings(text)

    def __call__(self, text: str) -> str:
        """`text` with each particular replaced by `BLANK`."""
        text = unicodedata.normalize("NFKC", text)
        text = "".join(character for character in text if unicodedata.category(character) != "Cf")
        pieces = _BY_SHAPE.sub(BLANK, text)
        for phrase in sorted(self._phrases, key=len, reverse=True):
            pieces = re.sub(rf"(?<![a-z0-9<]){re.escape(phrase)}(?![a-z0-9>])", BLANK, pieces, flags=re.IGNORECASE)
        text = BLANK.join(_WORD.sub(self._word, _CODE.sub(self._code, piece)) for piece in pieces.split(BLANK))
        return re.sub(rf"{BLANK}(?:[ ,.'_-]{{0,2}}{BLANK})+", BLANK, text)

    def _code(self, match: re.Match[str]) -> str:
        """Something with digits. Small numbers stay unless they are the user's: they are a tool's limits."""
        code = fold(match[0])
        if not any(map(str.isdigit, code)) or code in self._vocabulary or _STANDARD.fullmatch(code):
            return match[0]
        if small := _SMALL_NUMBER.fullmatch(code):
            return BLANK if small[1] in self._said or small[1] in self._anywhere else match[0]
        numbers = re.findall(r"\d{3,}", code)
        held = code in self._all or any(number in self._all for number in numbers)
        return BLANK if held or (len(code) > 4 and _joined(code) in self._all_joined) else match[0]

    def _word(self, match: re.Match[str]) -> str:
        return BLANK if self._is_particular(match) else match[0]

    def _names_in(self, text: str) -> None:
        for quoted in _QUOTED.finditer(_KEY.sub("", text)):
            self._note(word for word in _words(quoted[1] or quoted[2]) if word in self._said - self._vocabulary)
        for start, end in sentences(text):
            for match in _WORD.finditer(text, start, end):
                word = _bare(match[0])
                if match[0].islower() or not match[0][0].isupper() or word in self._vocabulary or len(word) < 2:
                    continue
                opens = _OPENS.search(text[max(start, match.start() - 4) : match.start()])
                if not (_is_ordinary(word) and (opens or match[0].isupper())):
                    self._note([word], named=True)
        named = [word.text for word in read(text) if word.name and word.text not in self._vocabulary]
        self._phrases |= set(filter(is_japanese, named))
        self._note(word for word in named if not is_japanese(word))

    def _names_by_position(self, said: str, spoken: str) -> None:
        placed = _words(" ".join([*chain(*_NAMED.findall(spoken)), *_PLACED.findall(said)]))
        self._note(word for word in placed if word not in self._vocabulary and not word.isdigit())
        acting = set(_words(" ".join(_ACTING.findall(said)))) - self._vocabulary - STOP_WORDS
        self._note(acting, named=True)

    def _respellings(self, text: str) -> None:
        """A lesson about a format shows a name in that format: "mark price", "anasilva", "asilva", "Mueller"."""
        words = [match for match in _WORD.finditer(text) if not match[0].isdigit()]
        spelled = (match[0].casefold().translate(_UMLAUTS) for match in words if _bare(match[0]) in self._anywhere)
        self._note(map(_bare, spelled))
        names = filter(self._is_particular, words)
        for one, other in pairwise(names):
            if text[one.end() : other.start()] in (" ", "-", ".", "_"):
                first, last = _bare(one[0]), _bare(other[0])
                self._phrases.add(f"{first} {last}")
                self._note([first + last, last + first, first[0] + last, first + last[0], last + first[0]])

    def _is_particular(self, match: re.Match[str]) -> bool:
        word = _bare(match[0])
        return (match[0][0].isupper() and word in self._capitalised) or (word in self._anywhere and not word.isdigit())

    def _values(self, values: Iterable[str]) -> None:
        for value in values:
            words = _words(value)
            self._note(words, named=True)
            self._phrases |= set(_UNSPACED.findall(value))
            if _FULL_NAME.fullmatch(whole := value.strip("\"' ")):  # nothing shows where the family name ends
                self._phrases |= {whole[:2], whole[:3], whole[-2:]}
            if len(words) > 1 or is_japanese(value):
                self._phrases.add(fold(value).strip("\"'[] "))

    def _note(self, words: Iterable[str], *, named: bool = False) -> None:
        for word in words:
            if word.isdigit() or not (_is_ordinary(word) or len(word) < 2):
                self._anywhere.add(word)
            elif named and len(word) > 1:
                self._capitalised.add(word)


def _fields(text: str) -> Iterator[tuple[list[str], str]]:
    """The words of each field's name, and its value."""
    for name, value in _FIELD.findall(text):
        yield _words(_CAMEL.sub(" ", name)), value


def _words(text: str) -> list[str]:
    return [_bare(word) for word in _WORD.findall(unicodedata.normalize("NFKC", text))]


def _joined(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _bare(word: str) -> str:
    return "".join(
        character for character in unicodedata.normalize("NFD", word.casefold()) if not unicodedata.combining(character)
    )


def _is_ordinary(word: str) -> bool:
    return word in STOP_WORDS or key(word) in _ORDINARY
