"""Finds the clauses of other texts that repeat a memory, so that they can be hidden or deleted with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

from ..sentences import Span, clauses
from .terms import terms
from .vocabulary import COMMON, GENERIC, MONTHS, PEOPLE, RELATIONS, SYNONYMS, keys
from .words import Word, content, denied, is_japanese, name_runs, number_words, phrases, plain, read, subject

Reach = Literal["copy", "echo", "reply", "mention"]

_MOST_TERMS = 25
_MOST_PARTS = 40
_FEW_MARKS = 4
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|way|boulevard|blvd|court|place|square|close|terrace"
_FULL_NAME = r"[A-ZÀ-Þ][a-zß-ÿ]{1,30}(?:[ -](?:(?:van|von|de|der) )?[A-ZÀ-Þ][\w']{1,30}){1,3}"
_VALUE = re.compile(
    r"(?<![\w.+-])([\w.+-]{1,64}@[\w.-]{1,80}\w)"
    rf"|\b(\d{{1,5}}[A-Za-z]?,? (?:[A-Z][\w']{{1,30}} ){{1,3}})(?i:{_STREET})\b"
    r"|\b(\d{1,5} [a-z]{3,30} )(?:street|road|avenue|lane|boulevard)\b"
    r"|\b(\w{2,30}(?:straat|strasse|straße|gasse|weg|laan|katu|gatan|gata|veien) \d{1,4})"
    r"|([\u3400-\u9fff]{2}\d{1,2}(?:丁目|-)\d{1,3}(?:番地?|-)\d{1,3})"
    rf"|(?i:\b(?:name is|named|called|i am|user is) )({_FULL_NAME})|\b({_FULL_NAME}) is (?:my|the user)"
    rf"|(?i:\b(?:sister|brother|wife|husband|partner|friend|son|daughter|boss|doctor|therapist|dr\.?)(?: is)?,? )"
    rf"({_FULL_NAME})"
    r"|名前は([\u3400-\u9fff]{2,3} ?[\u3400-\u9fff]{1,3})"
)
_DIGITS = re.compile(r"(?<![0-9])[0-9](?:[ ()-]{0,2}[0-9])*")
_GROUPED_CODE = re.compile(r"\b[A-Z]{2}\d\d(?: [A-Z\d]{1,4}\b){3,8}")  # an IBAN
_NO_IDENTIFIER = re.compile(r"(?:19|20)\d\d(?:-\d\d-\d\d(?: \d\d)?|[ -]+(?:19|20)\d\d)|\d+000")
_HOLDING = re.compile(
    r"(?:\b(?:am|(?:you|we) are|(?:user|he|she) is|been|being|became|as|have|has|went|suffers?|diagnosed with)"
    r"(?: (?!(?:for|to|with|at|about|\w+ing)\b)\w+){0,3}|\b(?:my|y?our)|'s)$"
)
_IMPLICIT = keys("name work")  # "a dog named Rex" is "my dog Rex"


@dataclass(frozen=True)
class TextSignature:
    """The words that identify one memory.

    Each statement is stored as "+" (affirmed) or "-" (denied), whom it is about if not the user, and then its keys. "My
    sister lives in Oslo" is "+sister sister live oslo".
    """

    terms: tuple[str, ...] = ()  # search terms; any text that matches has at least one
    statements: tuple[str, ...] = ()  # the whole memory, then each clause of its source and of itself
    values: tuple[str, ...] = ()  # addresses, long numbers and full names
    names: tuple[str, ...] = ()
    successor: tuple[str, ...] = ()  # the statement that replaced it, if any
    aliases: tuple[tuple[str, str], ...] = ()  # other keys, and the one of its own that each counts as

    @classmethod
    def of(cls, text: str, quote: str = "", *, unless: str = "") -> Self:
        """Build the signature of a memory's `text` and its source `quote`. `unless` is the text that replaced it."""
        words, source = read(text), read(quote)
        said = [words, *_statements(quote), *_statements(text)]
        kept = set(_values(unless))
        return cls(
            terms=_search_terms([*words, *source], f"{text}\n{quote}", set(content(read(unless)))),
            statements=tuple(dict.fromkeys(Statement.of(part).dump() for part in said if content(part)))[:_MOST_PARTS],
            values=tuple(dict.fromkeys(value for value in _values(text) if value not in kept)),
            names=tuple(dict.fromkeys(" ".join(run) for run in name_runs(words))),
            successor=(Statement.of(read(unless)).dump(),) if unless else (),
        )

    def spans(self, text: str, reach: Reach) -> list[Span]:
        """Find the clauses of `text` that repeat the memory, in order. `reach` says how loose a match may be.

        - "copy": the clause says the same, or holds one of `values`. Every other reach includes these.
        - "echo": it mentions one of the memory's names, numbers or rarer words.
        - "reply": as "echo", or it shares any word that is not generic.
        - "mention": as "echo", even if it also states the replacement: "Turku, and no longer Ghent".
        """
        if set(self.terms).isdisjoint(terms(text)):
            return []
        finder = Finder(self)
        return [(start, end) for start, end in clauses(text) if finder.finds(text[start:end], reach)]


@dataclass(frozen=True)
class Statement:
    negative: bool
    about: str  # empty for the user
    keys: tuple[str, ...]

    @classmethod
    def of(cls, words: Sequence[Word]) -> Self:
        return cls(any(map(denied, phrases(words))), subject(words) or "", tuple(dict.fromkeys(content(words))))

    @classmethod
    def load(cls, dumped: str) -> Self:
        head, *keys = dumped.split()
        return cls(head[0] == "-", head[1:], tuple(keys))

    def dump(self) -> str:
        return " ".join([f"{'-' if self.negative else '+'}{self.about}", *self.keys])


class Clause:
    def __init__(self, text: str, aliases: Mapping[str, str]) -> None:
        self.words = [replace(word, key=aliases[word.key]) if word.key in aliases else word for word in read(text)]
        self.phrases = phrases(self.words)
        self.keys = content(self.words)
        self._held = set(self.keys)
        self._japanese = " ".join(word.text for word in self.words if is_japanese(word.text))

    def held(self, keys: Sequence[str] | set[str]) -> set[str]:
        return {key for key in keys if key in self._held or (len(key) > 1 and key in self._japanese)}

    def denies(self, keys: set[str]) -> bool:
        return any(not keys.isdisjoint(denied(phrase)) for phrase in self.phrases)

    def about(self, keys: set[str]) -> str:
        """Whom the clause is about where it last uses one of `keys`."""
        current = found = ""
        for phrase in self.phrases:
            current = current if (named := subject(phrase)) is None else named
            found = found if keys.isdisjoint(content(phrase)) else current
        return found

    def declares(self, keys: set[str]) -> bool:
        """Whether somebody is or has one of `keys`: "I am a nurse" or "my dog", but not "I asked a nurse"."""
        return any(
            word.key in keys
            and not word.number
            and _HOLDING.search(" ".join(before.text for before in self.words[max(0, at - 6) : at]))
            for at, word in enumerate(self.words)
        )

    def rearranges(self, keys: Sequence[str]) -> bool:
        """Whether it pairs or ranks `keys` differently: "2 cats" is not in "2 dogs and 3 cats"."""
        pairs = set(pairwise(self.keys))
        counted = {word for number, word in pairs if number.isdigit()}
        if any(a.isdigit() and b in counted and (a, b) not in pairs for a, b in pairwise(keys)):
            return True
        ranks = any(word.text in ("prefer", "prefers", "than") for word in self.words)
        return ranks and any((b, a) in pairs and GENERIC.isdisjoint((a, b)) for a, b in pairwise(keys))

    def owns(self, keys: set[str]) -> bool:
        return any(a.text in ("your", "'s", "their") and b.key in keys for a, b in pairwise(self.words))


class Finder:
    """Tests clauses against one signature, which it parses only once."""

    def __init__(self, signature: TextSignature) -> None:
        self.values, self.aliases = signature.values, dict(signature.aliases)
        self.statements = [Statement.load(statement) for statement in signature.statements]
        self.successor = Statement.load(signature.successor[0]) if signature.successor else None
        self.known = {key for statement in self.statements for key in statement.keys}
        specific = set(self.statements[0].keys) - GENERIC if self.statements else set()
        newer = set(self.successor.keys) if self.successor else set()
        self.reversed = bool(newer) and specific <= newer
        self.excused = set() if self.reversed else newer
        self.own = specific - self.excused
        self.names = [name.split() for name in signature.names]

    def finds(self, text: str, reach: Reach) -> bool:
        clause = Clause(text, self.aliases)
        if self._holds_value(text):
            return True
        if self._states_successor(clause):
            return reach == "mention" and not self.reversed and self.echoes(clause)
        if any(self.copies(clause, statement) for statement in self.statements):
            return True
        if reach == "reply" and clause.held(self.known - GENERIC - self.excused):
            return True
        return reach != "copy" and self.echoes(clause)

    def _holds_value(self, text: str) -> bool:
        if not self.values:
            return False
        spelled, numbers = f" {in_words(text)} ", set(identifiers(plain(text)))
        return any(value in numbers or f" {value} " in spelled for value in self.values)

    def _states_successor(self, clause: Clause) -> bool:
        """Whether the clause states what replaced the memory, and not the memory itself."""
        if not self.successor or not self.statements:
            return False
        old = self.statements[0]
        if self.successor.negative != old.negative and (shared := clause.held(self.own & set(self.successor.keys))):
            return clause.denies(shared) == self.successor.negative
        new = set(self.successor.keys) - self.known - GENERIC
        return bool(new) and clause.held(new) == new

    def copies(self, clause: Clause, statement: Statement) -> bool:
        """Whether the clause says what `statement` says, about the same person."""
        wanted = set(statement.keys)
        held = clause.held(wanted)
        if held == wanted and Statement.of(clause.words) == statement:
            return True
        if not held or clause.denies(held) != statement.negative or clause.rearranges(statement.keys):
            return False
        about = clause.about(held)
        if about not in (statement.about, *wanted) and not (statement.about and (about == "they" or held == wanted)):
            return False
        specific = wanted - GENERIC
        if len(specific) <= 1 and (len(wanted) == 1 or wanted.isdisjoint(RELATIONS)):
            only = specific or wanted
            if set(clause.keys) == wanted or clause.declares(only):
                return True
            if len(wanted) == 1:
                return is_japanese(statement.keys[0]) and set(clause.keys) - GENERIC == only
        named = {key for name in self.names for key in name}
        if held >= (wanted - _IMPLICIT if specific & named and specific - named else wanted):
            return True
        # A clause with most of the memory's words is a copy too, unless it adds a word: then it is another fact.
        part = held & specific
        rest = {key for key in specific - held - MONTHS - PEOPLE if not key.isdigit()}
        most = len(part) > max(1, len(rest)) and bool(part & self.own)
        return most and statement is self.statements[0] and set(clause.keys) - _IMPLICIT <= self.known

    def echoes(self, clause: Clause) -> bool:
        """Whether the clause mentions enough of the memory's names, numbers or rarer words to give it away."""
        held = clause.held(self.own)
        for statement in self.statements:
            specific = set(statement.keys) - GENERIC
            whole = specific if len(specific) > 1 else set(statement.keys)
            if len(whole) > 1 and specific - self.excused and clause.held(whole) == whole:
                return True
        if clause.owns({key for key in held if not key.isdigit()}):
            return True
        surnames = tuple(word.text for word in clause.words if word.name and is_japanese(word.text) and word.text[1:])
        own_names = [name[0] for name in self.names if name[0] in self.own]
        # Japanese has no spaces, so a surname or a district is part of a longer word.
        if any(name.startswith(surnames) or any(len(s) > 2 and s in name for s in surnames) for name in own_names):
            return True
        # The Alder of "Alder Clinic" is not that of "Alder Bank".
        longer = {key for name in self.names if len(name) > 1 for key in name}
        held -= {key for run in name_runs(clause.words) if not self.known.issuperset(run) for key in run} & longer
        if any(set(name) <= held and (len(name) > 1 or name[0] not in COMMON) for name in self.names):
            return True
        marks = {key for key in self.own if distinctive(key)}
        certain = {key for key in marks if key[0].isdigit() or key in longer}
        return bool(held & certain) or len(held & marks) >= (1 if len(marks - certain) <= _FEW_MARKS else 2)


def _statements(text: str) -> Iterator[list[Word]]:
    """Yield the words of each clause that states something. "Great!" and "Yesterday," are skipped."""
    for start, end in clauses(text):
        words = read(text[start:end])
        opening = text[end - 1] == "," and len(content(words)) <= 2 and subject(words) is None
        if set(content(words)) - GENERIC and not opening:
            yield words


def distinctive(key: str) -> bool:
    if key[0].isdigit():
        return len(key) > 2 and not re.fullmatch(r"20[2-9]\d|100", key)
    return key not in COMMON and (len(key) > 2 or is_japanese(key))


def _values(text: str) -> Iterator[str]:
    text = plain(text)
    yield from (in_words(match[match.lastindex or 0]) for match in _VALUE.finditer(text))
    yield from identifiers(text)
    if not content(read(text)) and len(whole := in_words(text)) > 5:
        yield whole  # with no word to go by, as in a sentence all in hiragana


def identifiers(text: str) -> Iterator[str]:
    """Yield each long number. A phone number is cut to its last nine digits, to match with any country code."""
    for match in _DIGITS.finditer(text):
        digits = re.sub(r"\D", "", match[0])
        if len(digits) >= 6 and not _NO_IDENTIFIER.fullmatch(match[0]):
            yield digits[-9:] if 10 <= len(digits) <= 12 else digits


def in_words(text: str) -> str:
    return " ".join(word.text for word in read(text) if word.text[0].isalnum())


def _search_terms(words: Sequence[Word], text: str, excused: set[str]) -> tuple[str, ...]:
    """Choose the terms to search for copies by: the most distinctive first, then other spellings of them."""
    specific = [word for word in words if word.key and (word.name or word.key not in GENERIC)]
    specific.sort(key=lambda word: (word.key in excused, not (word.name or word.number), word.key in COMMON))
    numbers = [n for run in _DIGITS.findall(plain(text)) if len(n := re.sub(r"\D", "", run)) > 6]
    # However a phone number is grouped or prefixed, one of these is likely to be a term.
    found = [form for n in numbers[:2] for form in (n, n[-10:], f"0{n[-10:]}", f"0{n[-9:]}", n[-4:], n[-3:])]
    found += [term for code in _GROUPED_CODE.findall(text) for term in terms(code.replace(" ", ""))]
    found += [term for word in specific for term in terms(word.text)[:1]]
    found += [term for term in terms(text) if term not in GENERIC] or terms(text)
    found += [spelled for word in specific if word.number for spelled in number_words(word.text)]
    found += [f"{word.text[:-3]}k" for word in specific if word.number and word.text.endswith("000")]
    wanted = {word.key for word in specific}
    found += [term for other, key in SYNONYMS.items() if key in wanted for term in terms(other)[:1]]
    return tuple(dict.fromkeys(found))[:_MOST_TERMS]
