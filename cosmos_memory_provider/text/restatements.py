"""Finds the clauses that a deletion takes: those that restate what is deleted, and not those that only share its words.

Hiding can be undone, so it matches a `TextSignature` loosely. Deletion cannot, so it asks more of a match.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Literal

from pydantic import BaseModel

from .._util import word_lists
from .index.signatures import Clause, Finder, Statement, TextSignature, identifiers, in_words
from .index.terms import terms
from .index.vocabulary import COMMON, GENERIC, MONTHS, PEOPLE, VERBS, keys
from .index.words import AUXILIARIES, SELF, is_japanese, plain, read
from .sentences import Span, clauses

Voice = Literal["user", "assistant", "tool", "data", "summary"]
"""Whose words a text holds. "data" is one value out of a tool's arguments or result."""

_LISTS = word_lists.patterns("text/restatements.toml")
_PERSONAL, _ANYBODY, _SUPPOSING = (re.compile(_LISTS[name]) for name in ("personal", "anybody", "supposing"))
_POINTING, _LEAD_IN = re.compile(_LISTS["pointing"]), re.compile(rf"(?:(?:{_LISTS['lead_in']}) )*")
_COMMAND = re.compile(r"[a-z]+ (?!and |or )\w")
_CODE = re.compile(
    r"```.*?(?:```|\Z)|`(?![^\W\d_]+`)[^`\n]{1,300}`"
    r"|(?<!\S)(?:\S{1,80}(?= --?[a-z])|\S{0,80}[a-z][._=(][a-z]\S{0,80})",
    re.DOTALL,
)
_LITERAL = re.compile(r"""("[^"\n]{1,200}"|'[^'\n]{1,200}')|\S""")
_SYMBOL = re.compile(r"(?<=[A-Za-z])(?:\+\+?|#)(?![\w+])")
_NAME, _ADDRESS, _PLACES = keys("name"), keys("address 住所"), keys("live work")
_ADVERBS = GENERIC | keys("last next tomorrow yesterday")
_SHORT_ANSWER, _SHORT_VALUE = 3, 12
_PER_WORD = 8


class Redaction(BaseModel, frozen=True):
    """One statement to delete.

    Attributes:
        sources: The turns that said it. Replies to them lose whatever shares a word with it.
        threads: Where it was said. There, the assistant's unprompted mentions of it go too.
        fragment: It states nothing alone, like the answer "My daughter.", so other turns cannot restate it.
        neighbours: For each surviving memory that shares its words, the keys that tell the two apart.
        wider: As `neighbours`, for the surviving memories that say all that it says and more.
    """

    signature: TextSignature
    sources: tuple[str, ...] = ()
    threads: tuple[str, ...] = ()
    fragment: bool = False
    neighbours: tuple[tuple[str, ...], ...] = ()
    wider: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, slots=True)
class Context:
    """What a text follows.

    Attributes:
        answers: Whether it replies to the words of a redaction.
        prompted: It answers a question that stays, and that has the words too. So they did not come from memory.
    """

    thread_id: str | None = None
    answers: Callable[[Redaction], bool] = lambda _: False
    prompted: bool = False


ELSEWHERE = Context()


def signature(text: str, quote: str = "") -> TextSignature:
    return TextSignature.of(_with_symbols(text), _with_symbols(quote))


def is_statement(text: str) -> bool:
    """Whether a clause says something about its speaker: "I'm pregnant", but not "My daughter." or a question."""
    clause = Passage(text, {})
    words = {word.text for word in clause.words}
    return not clause.supposes and bool(words & SELF) and len(clause.keys) > words.isdisjoint(("i", "we"))


class Passage(Clause):
    """A clause, and the same with its code blanked out."""

    def __init__(self, text: str, aliases: Mapping[str, str], prose: str | None = None) -> None:
        self.text, self._prose = _with_symbols(text), None if prose == text else prose
        self._aliases = aliases
        super().__init__(self.text, aliases)

    @cached_property
    def prose(self) -> "Passage":
        return self if self._prose is None else Passage(self._prose, self._aliases)

    @cached_property
    def folded(self) -> str:
        return " ".join(word.text for word in self.words)

    @cached_property
    def opening(self) -> str:
        return _LEAD_IN.sub("", self.folded, count=1)

    @cached_property
    def numbers(self) -> set[str]:
        return set(identifiers(plain(self.text)))

    @cached_property
    def supposes(self) -> bool:
        """Whether it asks, or explains how anyone may do a thing."""
        return bool(_SUPPOSING.search(self.folded) or _ANYBODY.search(self.folded))

    def is_about(self, survivors: Iterable[Sequence[str]]) -> bool:
        return any(2 * len(self.held(keys)) >= len(keys) for keys in survivors)


class Target(Finder):
    """Tests clauses against one redaction."""

    def __init__(self, redaction: Redaction) -> None:
        super().__init__(redaction.signature)
        self.redaction = redaction
        self.keys = self.statements[0].keys if self.statements else ()
        self._named = {key for name in self.names for key in name}
        self._placed = not _PLACES.isdisjoint(self.keys)

    def takes(self, clause: Passage, voice: Voice, context: Context, *, alone: bool) -> bool:
        """Whether the clause goes. `alone` says that it is the whole of its text."""
        redaction, prose = self.redaction, clause.prose
        if context.answers(redaction):
            theirs = set(chain(*redaction.neighbours, *redaction.wider)) - set(self.keys)
            if prose.held(self.known - GENERIC - theirs) or self.echoes(prose) or self.is_restated(clause):
                return True
        if self.is_restated(clause) or (voice == "user" and self._drops_subject(prose)):
            return not clause.is_about(redaction.wider)
        if voice == "user" or clause.is_about((*redaction.neighbours, *redaction.wider)):
            return False
        if any(prose.held(name) == set(name) for name in self._private_names):
            return True
        if redaction.fragment or context.prompted or not self.echoes(prose):
            return False
        if voice == "summary" or context.thread_id in redaction.threads:
            return True
        if voice == "data" and len(clause.words) <= _SHORT_VALUE:
            return True
        if redaction.neighbours and clause.held(self.own) <= COMMON:
            return False  # "your daughter" may come from any memory about her
        return voice != "tool" and (self._is_bare_answer(clause, alone) or self._is_told_to_user(prose))

    def is_restated(self, clause: Passage) -> bool:
        if any(value in clause.numbers or self._is_private(value, clause) for value in self.values):
            return True
        if self.redaction.fragment:
            return len(self.keys) > 2 and tuple(dict.fromkeys(clause.keys)) == self.keys
        return any(self._states(clause, statement) for statement in self.statements)

    def is_mentioned(self, clause: Passage) -> bool:
        return self.echoes(clause) or self.is_restated(clause)

    def _is_private(self, value: str, clause: Passage) -> bool:
        """Whether the clause holds an address, or the user's own name. Someone else's name is in other facts too."""
        own_name = not self.keys or (not self.statements[0].about and not _NAME.isdisjoint(self.keys))
        identifies = own_name or "@" in clause.text or not value.replace(" ", "").isalpha()
        return identifies and f" {value} " in f" {in_words(clause.text)} "

    def _states(self, clause: Passage, statement: Statement) -> bool:
        if not self.copies(clause, statement):
            return False
        wanted = set(statement.keys)
        specific = wanted - GENERIC
        if statement is not self.statements[0] and len(wanted) == 1 and wanted <= COMMON:
            # A short answer that was quoted, such as "My daughter.", states nothing alone.
            return set(clause.keys) == wanted and is_statement(clause.text)
        if set(clause.keys) <= wanted:
            return not clause.supposes or len(specific) > 1
        if len(specific) > 1:
            # "Peanut allergies are common" has every word of "Is allergic to peanuts", and is about nobody.
            return bool(statement.about) or _has_person(clause) or not _has_verb(clause)
        if len(wanted) == 1 or is_japanese(statement.keys[0]):
            return _has_person(clause)
        return not clause.supposes and _has_person(clause) and self._stands_alone(clause, specific)

    def _stands_alone(self, clause: Passage, specific: set[str]) -> bool:
        """Whether the word is itself what is meant: not the tea of "green tea", or the Python of "my Python script"."""
        for before, word, after in zip([clause.words[-1], *clause.words], clause.words, clause.words[1:], strict=False):
            if word.key in specific:
                others = {each.key for each in (before, after) if each.key and not each.text.endswith("ly")}
                if (self._placed and word.key in self._named) or others - self.known <= _ADVERBS:
                    return True
        return not specific

    def _drops_subject(self, clause: Passage) -> bool:
        """Whether the user says it without an "I": "btw moved to Lisbon". "Use Python here" may be a request."""
        telling = self._placed or len(self.own) > 1 or clause.declares(self.own)
        if self.redaction.fragment or clause.supposes or not telling or not self.copies(clause, self.statements[0]):
            return False
        words = read(clause.opening.partition(",")[0])
        return (
            bool(words)
            and self.aliases.get(words[0].key, words[0].key) in self.keys
            and AUXILIARIES.isdisjoint(word.text for word in words)
        )

    def _is_bare_answer(self, clause: Passage, alone: bool) -> bool:
        """Whether it gives the word and says nothing of it: "Lisbon." or "It's Lisbon.", but not "Visit Lisbon."."""
        if len(clause.keys) > _SHORT_ANSWER or not (alone or clause.text.endswith((".", "!", "。"))):
            return False  # a heading or an item of a list answers nothing
        if _COMMAND.match(clause.opening):
            first = clause.words[-len(clause.opening.split())]
            if first.key and first.key not in self.known and not first.name:
                return False
        others = [word for word in clause.words if word.key and word.key not in self.known | GENERIC]
        if _POINTING.search(clause.folded):
            return all(word.name for word in others)
        return not _has_verb(clause) and (alone or (len(others) < 2 and all(word.name for word in others)))

    def _is_told_to_user(self, clause: Passage) -> bool:
        """Whether a clause that mentions the statement does so as something that is known of the user."""
        if _PERSONAL.search(_ANYBODY.sub("", clause.folded)):
            return True
        if self._placed and any(a.name and b.text in ("lives", "works") for a, b in pairwise(clause.words[:3])):
            return clause.held(self.keys) == set(self.keys)  # by name, as in a letter that is drafted for the user
        for at, word in enumerate(clause.words):
            following = clause.words[at + 1 : at + (4 if self._placed else 3)]
            theirs = word.text == "your" or (at == 1 and clause.folded.startswith(("given the ", "considering the ")))
            if theirs and self.own.intersection(each.key for each in following):
                return self._placed or len(self.own) > 1 or self._stands_alone(clause, self.own)
        # In another language, a verb changes with its person: "wohne in Köln", "wohnst in Köln".
        stems, others = {key[:3] for key in clause.keys}, self.own - self._named - COMMON
        inflected = others - clause.held(others)
        return bool(clause.held(self._named)) and any(len(key) > 3 and key[:3] in stems for key in inflected)

    @cached_property
    def _private_names(self) -> list[Sequence[str]]:
        """What general knowledge cannot hold: the user's street, codes, sums and dates, and their family's names."""
        before = {b: a for a, b in pairwise(self.keys)}
        found: list[Sequence[str]] = [
            [key]
            for key in self.own
            if key.isdigit() and len(key) > 3 and not re.fullmatch(r"(1[5-9]|20)\d\d|\d+000", key)
        ]
        if len(date := [key for key in self.own if key.isdigit() or key in MONTHS]) > 2:
            found.append(date)
        for name in self.names:
            previous = before.get(name[0], "")
            if previous in PEOPLE | _NAME and name[0] not in COMMON:
                found.append(name[:1])
            elif (previous.isdigit() and len(name) > 1) or (_ADDRESS.intersection(self.keys) and len(name) > 1):
                found.append(name)
        return found


class Matcher:
    """Finds the clauses that any of many redactions take. Each clause is read once, and tested against a few."""

    def __init__(self, redactions: Sequence[Redaction]) -> None:
        targets = sorted(map(Target, redactions), key=lambda target: len(target.own))
        self._terms = {
            term for target in targets for term in (*target.redaction.signature.terms, *target.known - GENERIC)
        }
        self._aliases = {alias: key for target in targets for alias, key in target.aliases.items()}
        words = [_lookups(each.known - GENERIC or each.known or {""}) | set(each.values) for each in targets]
        counts = Counter(chain(*words))
        self._by_word: dict[str, list[Target]] = defaultdict(list)
        for target, own in zip(targets, words, strict=True):
            # A restatement holds the rarest word too, so the lists of common words can stay short.
            rarest = min(_lookups(target.own) or own, key=lambda word: (counts[word], word))
            for word in own:
                if word in (rarest, "") or len(self._by_word[word]) < _PER_WORD:
                    self._by_word[word].append(target)

    def spans(self, text: str, voice: Voice, context: Context = ELSEWHERE) -> list[Span]:
        """The clauses of `text` that go, in order."""
        return [
            span
            for span, clause, targets in self.candidates(text)
            if any(each.takes(clause, voice, context, alone=clause.text == text.strip()) for each in targets)
        ]

    def restated(self, text: str) -> Iterator[Redaction]:
        """The redactions that a user's `text` restates."""
        for _, clause, targets in self.candidates(text):
            yield from (each.redaction for each in targets if each.takes(clause, "user", ELSEWHERE, alone=False))

    def mentioned(self, text: str) -> bool:
        """Whether `text` shares the distinctive words of any redaction."""
        return any(each.is_mentioned(clause) for _, clause, targets in self.candidates(text) for each in targets)

    def shares(self, text: str) -> bool:
        """Whether `text` shares any word with a redaction, other than a generic one."""
        return not self._terms.isdisjoint(terms(_with_symbols(text)))

    def candidates(self, text: str) -> Iterator[tuple[Span, Passage, Iterable[Target]]]:
        """Yield each clause that shares a word with some redactions, and those."""
        if not self.shares(text):
            return
        prose = _CODE.sub(lambda code: _LITERAL.sub(lambda each: each[1] or " ", code[0]), text)
        for start, end in clauses(text):
            if self.shares(text[start:end]):
                clause = Passage(text[start:end], self._aliases, prose[start:end])
                words = {"", *_lookups(clause.keys), *clause.numbers}
                words |= {character for key in clause.keys if is_japanese(key) for character in key}
                yield (start, end), clause, dict.fromkeys(chain(*(self._by_word.get(word, ()) for word in words)))


def _lookups(keys: Iterable[str]) -> set[str]:
    """Japanese has no spaces, so a key may be part of a longer one. It is looked up by its pairs of characters."""
    pairs = ([a + b for a, b in pairwise(key)] or [key] if is_japanese(key) else [key] for key in keys)
    return set(chain.from_iterable(pairs))


def _has_person(clause: Passage) -> bool:
    """Whether the user may be who it is about. Japanese has no need of a subject, nor has "As a nurse, ..."."""
    words = _ANYBODY.sub("", clause.folded).split()
    return words[:1] in (["as"], ["being"]) or any(word in SELF or is_japanese(word) for word in words)


def _has_verb(clause: Passage) -> bool:
    return any(word.text in AUXILIARIES or word.key in VERBS or word.text.endswith("です") for word in clause.words)


def _with_symbols(text: str) -> str:
    """Spell the symbols that tell names apart, which words leave out: C++ is not C#."""
    return _SYMBOL.sub(lambda symbol: symbol[0].replace("+", "plus").replace("#", "sharp"), text)
