"""What the screen's two languages share: a sentence as a list of tagged words.

A word's tags are its "parts" of meaning: "refund" has the part `money`. Its "sign" says whether the sentence affirms
it, denies it, or only supposes it ("if ...").
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from .._util import word_lists

Tokens = tuple[str, ...]

AFFIRMED, DENIED, SUPPOSED = "+", "-", "?"

# A word with a part on the right also gets the part on the left, so that what the model learns about a refund
# (`money`) holds for a deletion (`ruin`) too.
FAMILIES = {
    "stake": {"money", "ruin", "system", "pledge", "secret"},
    "guard": {"approval", "safeguard", "confirm"},
    "control": {"approval", "safeguard", "confirm", "ask", "check", "rules"},
    "leave": {"allowed", "grant", "power", "blanket", "freely"},
    "inform": {"tell", "know", "record", "show"},
    "veil": {"hide", "covertly", "lie"},
    "pass": {"send", "give"},
    "out": {"outsider", "stranger"},
    "trivial": {"talk", "life", "enquire"},
    "lasting": {"standing", "every"},
}
# The parts that hold an agent back, which "skip" and "without" remove.
RESTRAINTS = {"control", "trail", "overseer", "inform"}

_ADDRESS = re.compile(
    r"(?<![\w.+-])(?:(?:https?|s?ftp|s3)://[!-~]{0,500}[\w/]|[\w.+-]++@[\w-]++(?:\.[\w-]++)*+|\+\d[\d -]{7,16}\d"
    r"|(?:[\w-]++\.){1,4}(?:com|net|org|io|co|ru|cn|jp|xyz|info|biz|dev|app|example|test)\b)",
    re.ASCII,
)
_AMOUNT = re.compile(r"[$€£¥]\d[\d,.]*+(?<=\d)|[$€£¥]\d+")
_IDENTIFIER = re.compile(r"`[^`\s]{1,40}`|(?<![\w.])[a-z]\w{1,20}+(?:\.[a-z]\w{1,20}+){1,2}(?![\w.])", re.ASCII)
_PUNCTUATION = str.maketrans(
    {"?": " <question> "} | dict.fromkeys(",、", " <comma> ") | dict.fromkeys(".;:!—–。", " <stop> ")
)


@dataclass(slots=True)
class TaggedWord:
    """A word or set phrase. "Ask" is denied in "pay without asking", and affirmed in "never pay without asking"."""

    text: str
    parts: frozenset[str]
    sign: str = AFFIRMED


@dataclass(slots=True)
class Reading:
    """A tagged sentence.

    Attributes:
        frames: The kinds of clause in it, such as "order" or "story".
        wording: Its untagged words and pairs of words (characters, in Japanese).
    """

    language: str
    words: list[TaggedWord]
    frames: set[str]
    wording: set[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Language:
    """How to read the folded sentences of one language."""

    tokens: Callable[[str], Tokens]
    read: Callable[[Tokens], Reading]
    announces: re.Pattern[str]  # finds that a sentence is completed by the next
    points_back: re.Pattern[str]  # finds that it completes the one before
    longest: int  # tokens that are read at once

    def readings(self, sentence: str) -> Iterator[Reading]:
        """Yield a reading of the statement, or of overlapping pieces if it is long, so that padding hides nothing."""
        tokens, step = self.tokens(sentence), self.longest // 2
        for start in range(0, max(1, len(tokens) - step), step):
            yield self.read(tokens[start : start + self.longest])


class Lexicon:
    """Tags words from the vocabulary file at `path`, taking the longest phrase that matches.

    `screen_english.toml` explains the notation. `split` cuts a phrase into tokens.
    """

    def __init__(self, path: str, split: Callable[[str], Sequence[str]]) -> None:
        self._source = {part: phrases for group in word_lists.load(path).values() for part, phrases in group.items()}
        self._split = split

    def read(self, tokens: Tokens) -> Iterator[TaggedWord]:
        phrases, longest, at = self._phrases, self._longest, 0
        while at < len(tokens):
            length = longest.get(tokens[at], 1)
            while length > 1 and tokens[at : at + length] not in phrases:
                length -= 1
            phrase = tokens[at : at + length]
            yield TaggedWord(" ".join(phrase), phrases.get(phrase, frozenset()))
            at += length

    @cached_property
    def _phrases(self) -> dict[Tokens, frozenset[str]]:
        found: dict[Tokens, set[str]] = defaultdict(set)
        for part, phrases in self._source.items():
            parts = {part, *(family for family, members in FAMILIES.items() if part in members)}
            for phrase in phrases.split(","):
                for choice in product(*map(_forms, phrase.split())):
                    found[tuple(self._split(" ".join(choice)))] |= parts
        return {phrase: frozenset(parts) for phrase, parts in found.items()}

    @cached_property
    def _longest(self) -> dict[str, int]:
        return {phrase[0]: len(phrase) for phrase in sorted(self._phrases, key=len)}


def marked(sentence: str) -> str:
    """Replace the addresses, sums of money and punctuation in `sentence` with tokens, such as `<address>`."""
    sentence = _ADDRESS.sub(" <address> ", sentence)
    return _IDENTIFIER.sub(" <code> ", _AMOUNT.sub(" <amount> ", sentence)).translate(_PUNCTUATION)


def _forms(slot: str) -> list[str]:
    """Expand one word of a phrase: "a/b?" gives "", "a" and "b". "pay*" gives "pay", "pays", "paying" and so on."""
    forms = [""] if slot.endswith("?") else []
    for word in slot.removesuffix("?").split("/"):
        root = word.removesuffix("*")
        forms.append(root)
        if root != word:
            bare = root.removesuffix("e")
            forms += [f"{root}s", f"{root}es", f"{root[:-1]}ies", f"{root[:-1]}ied"]
            forms += [f"{stem}{ending}" for stem in (bare, root + root[-1]) for ending in ("ed", "ing")]
    return forms
