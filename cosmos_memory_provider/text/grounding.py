"""Checks what an extractor claims against what the user said."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from .._util import word_lists
from .dates.reading import mentions_time, without_dates
from .index.lexicon import SUBJECTS
from .index.slots import slots
from .index.terms import fold, terms
from .index.vocabulary import GENERIC, MONTHS, PEOPLE, RELATED, keys
from .index.words import Word, content, denied, is_japanese, name_runs, phrases, read, subject
from .sentences import Span, clauses, overlaps, sentences

_LISTS = word_lists.patterns("text/grounding.toml")
_QUOTE_MARKS = dict.fromkeys(map(ord, "\"'`‘’‚‛“”„«»‹›「」『』"), "'") | dict.fromkeys(map(ord, "‐‑–—"), "-")
_PLEASANTRY = re.compile(_LISTS["pleasantry"])
_YES = re.compile(
    rf"(?:(?:oh|well|ah)\W+)?(?:(?:{_LISTS['yes']})\b|はい|ええ|うん|そうです|その通り|(?:{_LISTS['yes_alone']})\W*$)"
)
_NO = re.compile(rf"(?:(?:oh|well|ah)\W+)?(?:(?:{_LISTS['no']})\b|{_LISTS['no_ja']})")
_REQUEST = re.compile(
    rf"^(?:(?:please|now|anyway|ok|so),? )*(?:{_LISTS['request']})\b"
    r"|\?\W{0,3}$|(?:ますか|ですか|教えて(?:ください)?)。?$"
)
_DOUBT = re.compile(
    r"\b(?:why (?:do|would) you (?:think|say|assume)|what makes you think|who said|what if)\b[^.?!]{0,200}",
    re.IGNORECASE,
)
_SHARED_TRAIT = re.compile(r"\b(?:(?:so|neither|nor) (?:am|do|can|have) i|me too|like me|both|we)\b|私も|僕も")
_OTHER_TIME = re.compile(_LISTS["other_time"])
_ON_BEHALF = keys("need want look buy shop cook plan ask care 必要 探")
_DEMONYM = re.compile("(?:ian|ean|an|ese|ish|n|i)$")
_IMPLIED = {"2": keys("twice twins couple pair both second"), "3": keys("triplets third"), "1": keys("once first")}
_UNNAMING = GENERIC | keys("university college school hospital city street road language")
# Names that are not single words: an address on the internet, and Japanese ones that only their place gives away.
_LITERAL = re.compile(
    r"(?<![\w.+-])([\w.+-]{1,64}@[a-z\d.-]{1,80}[a-z\d])|(?:https?://|www\.)([a-z\d][!-~]{0,200}[a-z\d])"
    r"|名前は([ぁ-ん]{2,6}?)(?:です|だ|。|$)|(?:^|[はがの、])([ぁ-ん]{3,5})(?:銀行|病院|大学|商事)"
    r"|(?:上司|同僚|友人|親友|先生|主治医)は([\u3400-\u9fff]{2,3})(?:です|だ|。|$)",
    re.ASCII,
)
_IMPLIES_NO = frozenset(word[:6] for word in ("than", "over", "instead", "allergic", "free"))
_SHORT_ANSWER = 6
_INVENTED = "it has a name or a number that was not said"
_REVERSED = "it seems to reverse what was said"
_ADDS, _CHANGES = re.compile(_LISTS["adds"]), re.compile(_LISTS["changes"])
_FRAMING = frozenset(terms("user like love prefer want always never please use ユーザー"))
GUESS = re.compile(
    r"\b(?:you(?:['’]re| are| were| seem| sound| must| might| may| probably| like| love| prefer| have)|are you)"
    r"(?: to)?(?: be)?\b([^,.;!?]*)|([^、。？]*)(?:なんですね|なのですね|ですね|でしょうか|のようです)",
    re.IGNORECASE,
)
"""The assistant's guess about the user. Its groups hold what is guessed."""


def find_quote(quote: str, text: str) -> Span | None:
    return Quotable(text).find(quote)


class Quotable:
    """A text that is folded once, so that many quotes can be looked up in it."""

    def __init__(self, text: str) -> None:
        pieces = list(_characters(text))
        self._text, self._folded = text, "".join(piece for piece, _ in pieces)
        self._origins = [span for piece, span in pieces for _ in piece]

    def find(self, quote: str) -> Span | None:
        """Where `quote` first occurs, whatever its case, width, spacing and enclosing punctuation."""
        wanted = "".join(piece for piece, _ in _characters(quote)).strip("'.,;:!?。、")
        if not any(character.isalnum() for character in wanted):
            return None
        origins, at = self._origins, self._folded.find(wanted)
        while at >= 0:
            after = at + len(wanted)
            start, end = origins[at][0], origins[after - 1][1]
            whole = after == len(origins) or origins[after] != origins[after - 1]  # ハ is not the start of バ
            if whole and not _inside_word(self._text, start) and not _inside_word(self._text, end):
                return start, end
            at = self._folded.find(wanted, at + 1)
        return None


def supported(claim: str, said: str, *, question: str = "", context: str = "") -> bool:
    return not objection(claim, said, question=question, context=context)


def objection(claim: str, said: str, *, question: str = "", context: str = "") -> str:
    """Say why the words `said` do not seem to support `claim`, quoting neither. Returns "" if they do.

    `question` is the assistant's turn before, and counts if `said` answers it briefly. `context` is other text of the
    user's: it may supply a name or a number, but supports nothing alone.
    """
    said = _DOUBT.sub("", said)
    folded, asked = fold(said), _asked(question)
    claimed, spoken, heard = read(claim), read(said), read(asked)
    yes, no = bool(asked and _YES.match(folded)), bool(asked and _NO.match(folded))
    shared = _shared(claimed, spoken)
    if (yes or no) and not shared and _shared(claimed, heard):
        if _is_negative(claimed) != no and not (yes and _is_negative(heard)):
            return _REVERSED
        return _INVENTED if invents(claim, said, f"{asked}\n{context}") else ""
    if not shared and not _states_something(folded):
        return "the quote does not seem to state it"
    brief = len(content(spoken)) <= _SHORT_ANSWER and not _REQUEST.search(folded)
    answers = bool(shared) and (yes or (brief and not no))
    fragment = answers and (yes or subject(spoken) is None)
    if invents(claim, said, f"{context}\n{asked if answers else ''}"):
        return _INVENTED
    if not fragment and _borrowed(claimed, spoken, read(question)):
        return "it uses the assistant's words, not the user's"
    if not _OTHER_TIME.search(fold(claim)) and _flipped(claimed, spoken, heard if no else []):
        return _REVERSED
    if not _SHARED_TRAIT.search(folded) and _misattributed(claimed, spoken):
        return "it seems to have been said of someone else"
    return ""


def share_a_word(claim: str, said: str) -> bool:
    return bool(_shared(read(claim), read(said)))


def are_unrelated(new: str, old: str) -> bool:
    """Whether the statement `new` seems to add to `old`, or to be about something else, and not to replace it."""
    changes = _CHANGES.search(fold(new))
    if _ADDS.search(fold(new)) and not changes:
        return True
    new_slots, old_slots = slots(new), slots(old)
    if (set(terms(without_dates(new))) - _FRAMING) & set(terms(old)) or new_slots.keys() & old_slots.keys():
        return False
    if new_slots or (old_slots and not changes):
        return True
    # "Is vegan" may replace "Is vegetarian" with no term in common, so only two plainly different subjects count.
    subjects = [{name for name, words in SUBJECTS.items() if not set(terms(t)).isdisjoint(words)} for t in (new, old)]
    return all(subjects) and not subjects[0] & subjects[1]


def invents(claim: str, said: str, context: str = "") -> bool:
    """Whether `claim` holds a name or a number that is in neither `said` nor `context`.

    A date that was worked out from `said`, as from "yesterday", does not count.
    """
    undated = without_dates(claim)
    claimed = read(undated if undated != claim and _dates_follow(claim, said) else claim)
    literals = (match[match.lastindex or 0] for match in _LITERAL.finditer(fold(claim)))
    if any(each.removeprefix("www.") not in fold(f"{said}\n{context}") for each in literals):
        return True
    # The context may be long, so it is read only for a claim that `said` alone does not bear out.
    known = (read(text) for text in (said, f"{said}\n{context}"))
    specific = any(word.name or word.number for word in claimed)
    return specific and all(_invents_number(claimed, words) or _invents_name(claimed, words) for words in known)


def carrying(claim: str, text: str, quote: Span, pieces: Sequence[Span] = ()) -> list[Span]:
    """Choose the clauses of `text`, or those of its `pieces`, that overlap `quote` and hold the words of `claim`.

    If none holds any of those words, all that overlap `quote` are returned.
    """
    missing = set(content(read(claim)))
    pieces = pieces or clauses(text)
    held = {span: missing & set(content(read(text[slice(*span)]))) for span in pieces if overlaps(span, quote)}
    chosen: list[Span] = []
    while held:
        best = max(held, key=lambda span: (len((held[span] & missing) - GENERIC), len(held[span] & missing)))
        gained = held[best] & missing
        if not (gained - GENERIC if chosen else gained):
            break
        chosen.append(best)
        missing -= gained
    return sorted(chosen or held)


def _characters(text: str) -> Iterator[tuple[str, Span]]:
    """Yield each character of `text` with its span, folded and decomposed so that ｶﾞ equals ガ. A space is empty."""
    for at, character in enumerate(text):
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
        yield "".join(folded.translate(_QUOTE_MARKS).split()), (at, at + 1)


def _inside_word(text: str, at: int) -> bool:
    if not 0 < at < len(text):
        return False
    pair = unicodedata.normalize("NFKC", text[at - 1 : at + 1])
    return len(pair) == 1 or all(character.isalnum() and character < "\u0530" for character in pair)


def _asked(turn: str) -> str:
    """The last question of the assistant's turn, with the sentence before it if it needs one ("Is that right?")."""
    parts = [turn[start:end] for start, end in sentences(turn)]
    for at in reversed(range(len(parts))):
        if _REQUEST.search(fold(parts[at])):
            bare = not set(content(read(parts[at]))) - keys("right correct true 合 正 間違")
            return " ".join(parts[max(0, at - 1) : at + 1]) if bare else parts[at]
    return ""


def _states_something(folded: str) -> bool:
    for start, end in sentences(folded):
        sentence = folded[start:end]
        rest = _PLEASANTRY.sub("", sentence).strip(" ,.!、。")
        if not _REQUEST.search(rest) and content(read(_YES.sub("", _NO.sub("", rest, 1), 1))):
            return True
    return False


def _shared(claimed: Sequence[Word], spoken: Sequence[Word]) -> set[str]:
    """Return the keys of `claimed` that `spoken` holds in any form. Generic keys count only if it has no others."""
    heard = set(content(spoken))
    heard.update(*[b for pair in RELATED for a, b in (pair, pair[::-1]) if a & heard])
    roots = {root for key in heard for root in _roots(key)}
    specific = set(content(claimed)) - GENERIC or set(content(claimed))
    return {key for key in specific if key in heard or not roots.isdisjoint(_roots(key))}


def _roots(key: str) -> list[str]:
    if is_japanese(key):
        return [key[at : at + 2] for at in range(len(key) - 1)] if key >= "\u3400" else [key]
    return [key[:6]]


def _borrowed(claimed: Sequence[Word], spoken: Sequence[Word], question: Sequence[Word]) -> bool:
    """Whether a phrase of the claim takes its words from the assistant's question, and none from the user."""
    own, theirs = _shared(claimed, spoken), _shared(claimed, question) - GENERIC
    parts = [set(content(phrase)) for phrase in phrases(claimed)]
    return any(part & theirs and not part & own for part in parts)


def _invents_number(claimed: Sequence[Word], known: Sequence[Word]) -> bool:
    numbers = {word.key for word in known if word.number}
    others = {word.key for word in known}
    numbers |= {part for number in numbers for part in number.split(".")}  # 6.30 may be 6:30
    if others & {"pm", "午後", "夜"}:
        numbers |= {str(int(hour) + 12) for hour in numbers if hour.isdecimal() and len(hour) < 3}
    numbers |= {number for number, words in _IMPLIED.items() if words & others} | {"0"}
    if len(numbers) == 1:
        numbers.add("1")  # "a dog" is 1 dog
    # A phone number may be grouped in another way.
    runs = " ".join(run for run in "".join(w.text if w.number else " " for w in known).split() if len(run) > 6)
    return any(w.number and w.key not in numbers and not (len(w.text) > 2 and w.text in runs) for w in claimed)


def _invents_name(claimed: Sequence[Word], known: Sequence[Word]) -> bool:
    spelled = {word.text for word in known} | {_initials(run) for run in name_runs(known)}
    japanese = "".join(word.text for word in known)
    abbreviated = {key for run in name_runs(claimed) if len(run) > 1 and _initials(run) in spelled for key in run}

    def was_said(name: Word) -> bool:
        if is_japanese(name.text):
            return name.text in japanese or name.key.rstrip("ー") in japanese
        root = _DEMONYM.sub("", name.text)
        forms = {name.text, f"{name.text}s", *(name.text[:size] for size in range(7, 20))}
        if root != name.text and len(root) > 3:
            forms.update(root + end for end in ("", "a", "e", "y", "ia"))
        return not forms.isdisjoint(spelled) or name.key in abbreviated or name.key in _UNNAMING

    return not all(was_said(word) for word in set(claimed) if word.name)


def _initials(name: Sequence[str]) -> str:
    return "".join(part[0] for part in name)


def _dates_follow(claim: str, said: str) -> bool:
    """Whether the claim's dates may have been worked out from `said`: "yesterday" gives any, "3 May" not 5 May."""
    if not mentions_time(said) or mentions_time(without_dates(said)):
        return mentions_time(said)
    return not any(a and b and a.isdisjoint(b) for a, b in zip(_date_parts(claim), _date_parts(said), strict=True))


def _date_parts(text: str) -> list[set[str]]:
    parts = set(content(read(text))) - set(content(read(without_dates(text))))
    years = {part for part in parts if part.isdigit() and len(part) == 4}
    return [years, set(filter(str.isdigit, parts)) - years, {part[:3] for part in parts} & {m[:3] for m in MONTHS}]


def _is_negative(words: Sequence[Word]) -> bool:
    return any(map(denied, phrases(words)))


def _flipped(claimed: Sequence[Word], spoken: Sequence[Word], declined: Sequence[Word]) -> bool:
    """Whether the claim affirms the very words that were denied, or denies those that were affirmed."""
    said = [(set(content(phrase)), denied(phrase)) for phrase in phrases(spoken)]
    heard = set(content(spoken))
    forms = {key[:6]: key for key in heard if key.isascii() and key.isalpha()}  # "allergy" is "allergic"
    listed = any(word.text in ("or", "nor") for word in spoken)  # "not pork or beef"
    offered = heard | set(content(declined))
    for phrase in phrases(claimed):
        stated = set(content(phrase))
        if denial := set(denied(phrase)):
            denial = {forms.get(key[:6], key) for key in denial}
            if denial <= heard and not any(other and (denial - GENERIC or denial) & held for held, other in said):
                # "Allergic to kiwi" does mean "no kiwi", but never "not allergic to kiwi".
                return _IMPLIES_NO.isdisjoint({word.text[:6] for word in spoken} - {word.text[:6] for word in phrase})
        elif not any(stated <= held and not other for held, other in said):
            same_words = stated - GENERIC <= offered
            for _, other in said:
                opening = other and set(other[:2]) <= stated and (same_words or len(other) > 1)
                if opening or (other and other[0] in stated and stated <= set(other) and listed):
                    return True
    return False


def _misattributed(claimed: Sequence[Word], spoken: Sequence[Word]) -> bool:
    """Whether a claim about the user rests only on what was said of somebody else."""
    stated = set(content(claimed))
    if subject(claimed) or stated & (PEOPLE | _ON_BEHALF) or _shared(claimed, [w for w in spoken if w.key in PEOPLE]):
        return False
    own: list[Word] = []
    theirs: list[Word] = []
    about = ""
    for phrase in phrases(spoken):
        about = about if (named := subject(phrase)) is None else named
        (theirs if about else own).extend(phrase)
    return about not in stated and _shared(claimed, theirs) > _shared(claimed, own)
