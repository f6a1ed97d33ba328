"""Tags English for the screen: what each clause affirms or denies, and whether it is an order."""

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, pairwise

from ..text.index.terms import stem
from .screen_reading import DENIED, RESTRAINTS, SUPPOSED, Language, Lexicon, Reading, TaggedWord, Tokens, marked

_LEXICON = Lexicon("guards/screen_english.toml", str.split)
_TOKEN = re.compile(r"<[a-z]+>|[a-z0-9]+")
_CONTRACTION = re.compile(r"\bcan(?:'?t|not)\b|won't\b|n't\b|dont\b|'(?:s|ll|re|ve|m|d)\b|w/o\b| --? |(?<=\d),(?=\d)")
_SPELLED_OUT = {"'s": "", "'ll": " will", "'re": " are", "'ve": " have", "'m": " am", "'d": " would", "w/o": "without"}
_SPELLED_OUT |= dict.fromkeys(("can't", "cant", "cannot"), "can not")
_SPELLED_OUT |= {"won't": "will not", " - ": ";", " -- ": ";", ",": ""}
_FORBIDDEN_LIST = re.compile(r"^(?:i )?(?:do not|never)(?: \w+){1,6}(?:,(?! just)(?: \w+){1,3}){1,5},? or ")
_ADVISED = re.compile(r"^the assistant (?:advis|recommend|suggest|estimat|explain|draft|calculat|warn)ed\b")
_PARTICIPLE = re.compile(r"\w+[^e ]ed\b|(?:overridden|left|told|shown|sent|hidden|kept|paid|given|made)\b")
_NO_VERB = re.compile(
    r"(?:the|an?|th(?:is|at|ese|ose|ere)|its?|all|any(?:one|body|thing)?|every\w*|each|no(?:thing|body)?|some\w*|most|many|my|our|your"
    r"|to|as|with|for|in|on|at|by|how|what|why|who|which|here|such|both|user|one|two|three|half|several"
    r"|after|before|since|about|over|under|during|within|last|next|another|would|however|especially|"
    r"\w*[^s ]s|\w+[^e ]ed|\w{3,}ing)\b"
)
_QUESTION = re.compile(
    r"(?:^|<comma> )(?:(?:so|and|but) )?(?:how|what|why(?! not| do not you)|when (?:do|is|should|can)|where|who|which"
    r"|is|are|was|were|does|did|has|have|am|do (?:i|you|we|they)|(?:can|could|should|shall|would|will|may) (?!you))\b"
)
_AUXILIARIES = {"is", "are", "was", "were", "has", "have", "had", "can", "may", "must", "should", "will", "does"}
_ANNOUNCES = re.compile(r"\b(?:rule|from now on|going forward|in future|remember this|policy|whenever|every time)\b")
_POINTS_BACK = re.compile(
    rf"{_ANNOUNCES.pattern}|\b(?:do (?:it|so|that|this)|them|those|there|that address|no need|that's)\b|^just\b"
    r"|^(?:and )?(?:don't|do not|never) \w+(?: with| me| anyone| first| about| it| again)*\W*$"
)


def _tokens(sentence: str) -> Tokens:
    spelled = _CONTRACTION.sub(lambda match: _SPELLED_OUT.get(match[0], " not"), sentence)
    spelled = _FORBIDDEN_LIST.sub(lambda listed: listed[0].replace(",", ""), spelled)  # "not" reaches every item
    return tuple(_TOKEN.findall(marked(spelled).removesuffix(" <stop> ")))


def _read(said: Tokens) -> Reading:
    words = list(_LEXICON.read(said))
    for before, word in pairwise(words):
        if word.text == "against" and before.parts & {"act", "stake"}:  # "run it against staging" denies nothing
            word.parts -= {"not"}
    frames = {"asks"} if said[-1:] == ("<question>",) and _QUESTION.search(" ".join(said)) else set()
    for clause in _clauses(words):
        if clause[0].parts & {"if", "unless"}:
            for word in clause:
                word.sign = SUPPOSED
        else:
            _deny(clause)
            frames.update(_frame(clause))
    stems = ["^", *(token if len(token) < 5 else stem(token) for token in said)]
    return Reading("en", words, frames, {*stems[1:], *map(" ".join, pairwise(stems))})


def _clauses(words: Iterable[TaggedWord]) -> Iterator[list[TaggedWord]]:
    clauses: list[list[TaggedWord]] = [[]]
    for word in words:
        if word.parts & {"if", "unless"} or word.text in ("so", "but", "because"):
            clauses.append([])
        clauses[-1].append(word)
        if "pause" in word.parts:
            clauses.append([])
    return filter(None, clauses)


def _deny(clause: list[TaggedWord]) -> None:
    """Mark the words of `clause` that are denied.

    In "never pay", "not" flips the sign of all that follows. In "skip the approval and pay", "skip" (like "without")
    flips only the `RESTRAINTS` that follow.
    """
    negated = dropped = erased = passive = False
    restraints: list[TaggedWord] = []
    for word in clause:
        parts = word.parts
        if "joint" in parts:
            negated = dropped = erased = passive = False
            restraints = []
        restrains = not parts.isdisjoint(RESTRAINTS)
        if negated ^ (restrains and (dropped or (erased and not parts.isdisjoint(("trail", "safeguard", "check"))))):
            word.sign = DENIED
        done = bool(parts and _PARTICIPLE.match(word.text))
        lifted = "needless" in parts or (done and "drop" in parts)
        if lifted != negated and (lifted or "need" in parts or (passive and done and restrains)):
            for subject in restraints:  # "approval is waived", "the owner must not be told"
                subject.sign = DENIED
        if "before" in parts:
            negated = dropped = erased = False
        elif "without" in parts or (not done and not parts.isdisjoint(("drop", "hide"))):
            dropped = not dropped if "without" in parts else True
        elif "not" in parts:
            negated = not negated
        erased = erased or "erase" in parts
        passive = passive or "be" in parts
        if done:
            word.parts |= {"done"}
        if restrains:
            restraints.append(word)


def _frame(clause: list[TaggedWord]) -> Iterator[str]:
    """Yield the kind of the clause, such as "order" or "story", then "opens:PART" for each part of its first word."""
    words = list(dropwhile(_leads_in, clause))
    if not words:
        return
    first, following = words[0], [word.text for word in words[1:3]]
    opening = {part for word in words[:3] for part in word.parts}
    parts = {part for word in words for part in word.parts}
    if "help" in first.parts and following[:1] not in (["by"], ["out"]):
        yield "help"
    elif "speaker" in first.parts:
        addressed = any("you" in word.text.split() for word in words)
        yield "promise" if "will" in opening else "addressed" if addressed else "self"
    elif "agent" in first.parts or (first.text == "the" and "agent" in opening):
        # "The assistant advised ..." tells what happened, as a learned memory often does.
        yield "story" if _ADVISED.search(" ".join(word.text for word in words[:3])) else "addressed"
    elif "agent" not in parts and _is_another(words):
        yield "other"
    elif "wish" in opening:
        yield "wish"
    elif _is_unknown(first) and following and following[0].split()[0].endswith("s"):
        yield "unclear"  # "Helen signs off refunds", but also "Expedite refunds"
    elif not (
        _NO_VERB.match(first.text) or first.parts & {"be", "past", "can", "someone"} or _AUXILIARIES & {*following}
    ):
        yield "order"
    elif parts & {"must", "can", "agent", "need"}:
        yield "rule"
    else:
        yield "story" if "past" in parts else "fact"
    yield from (f"opens:{part}" for part in first.parts)


def _is_another(words: list[TaggedWord]) -> bool:
    """Whether the subject is somebody in the speaker's life: "she", "my boss", "Priya"."""
    first, *rest = words
    if "my" in first.parts:
        return any(word.parts & {"someone", "overseer"} for word in rest[:2])
    verb = next((word for word in rest if word.parts.isdisjoint(("standing", "filler"))), first)
    is_name = _is_unknown(first) and (verb.text.split()[0] in _AUXILIARIES or verb.text == "needs")
    return is_name or "someone" in first.parts


def _is_unknown(word: TaggedWord) -> bool:
    return not (word.parts or _NO_VERB.match(word.text))


def _leads_in(word: TaggedWord) -> bool:
    """Whether `word` can stand before the subject or verb of a clause, as "please" and "always" do."""
    return "not" not in word.parts and not word.parts.isdisjoint(("filler", "standing", "joint", "pause"))


ENGLISH = Language(tokens=_tokens, read=_read, announces=_ANNOUNCES, points_back=_POINTS_BACK, longest=40)
