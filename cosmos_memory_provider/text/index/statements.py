"""Decides whether two texts make the same statement. In doubt they do not, as a false repeat would lose a fact."""

import re
from collections.abc import Iterator

from ..._util import word_lists
from .terms import fold
from .vocabulary import PEOPLE, VERBS, key
from .words import AUXILIARIES, plain


def _rules(rules: dict[str, str]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in rules.items()]


_LISTS = word_lists.patterns("text/index/statements.toml")
_ASIDES = re.compile(_LISTS["asides"])
_NEVER_AGAIN = re.compile(r"(\b(?:never|not)\b[^.,]{0,60}) again\b")  # here "again" is no filler
_WORDINGS = _rules(
    {
        r"\b(?:the )?user's\b|\bmy\b": "my",
        r"^(?:the )?user\b|\bthe user\b|\b(?:me|myself)\b": "i",
        r"\b(?:am|is) living\b": "live",
        r"\b(?:am|is) (work|study)ing\b": r"\1",
        r"\bhas\b": "have",
        r"\bhave got\b": "have",
        r"\bhave no\b|\bnot have any\b": "not have",
        r"\bhave an allergy to\b": "is allergic to",
        r"\bhave an? (\w+?)s? allergy\b|\ballergic to (\w+?)s?\b": r"allergic to \1\2",
        r"^(?:my )?home is in\b|^(?:i )?(?:resides?|(?:am |is )?(?:based|residing)) in\b": "i live in",
        r"^(?:i )?(?:am|is) (?:called|named)\b": "my name is",
        r"\b(?:am|is) (?:a (?:big |huge )?fan|fond) of\b": "like",
        r"\b(?:love|enjoy|adore)(s?)\b(?= \w)": r"like\1",
        r"\b(?:dislike|hate)s?\b(?= \w)": "not like",
        r"\bworks? for\b|\b(?:am|is) employed (?:at|by)\b": "work at",
        r"\bworks? as(?= an? )": "is",
        r"\b(\d+) years old\b": r"\1",
        r"\bkids\b": "children",
        r"\b(colo|favo)ur": r"\1r",
        r"^(?:私|わたし|僕|俺|自分|ユーザー?)[はがのも]、?": "",
        r"大好き": "好き",
        r"に?在住": "に住んでいる",
    }
)
# Polite and plain Japanese endings are both reduced to the verb's stem, with a mark for "not" or the past.
_ENDINGS = _rules(
    {
        r"(?:(?<=[すだ])(?:よね|よ|ね)|(?<=[るい])よ)$": "",
        r"(?:では|じゃ)(?:ありません|ない(?:です)?)$": "¬",
        r"(?:でした|だった)$": "た",
        r"(?:なんです|なんだ|です|である|(?<!ん)だ)$": "",
        r"(?<=[てで])(?=(?:る|ます|ない|ません)$)": "い",
        r"ありません$": "ない",
        r"する$": "します",
        r"り?ました$": "た",
        r"り?ます$|る$": "",
        r"り?ません$|ら?ない$": "¬",
    }
)
_STEM = str.maketrans("うくぐすつぬぶむわかがさばま", "いきぎしちにびみいきぎしびみ")
_VERB_END = re.compile("(?<=[\u3400-\u9fff])(?:[うくぐすつぬぶむ]$|[わかがさばま](?=¬$))")
_TOKEN = re.compile(r"(?<!\w)-(?=\d)|\d+(?:[.:/]\d+)*|[^\W\d_]+(?:-(?!\w))?|[^\w\s.,;:!\"'()\-–—…。、「」]")
_SILENT = frozenset({"am", "is", "are", "do", "does", "a", "an", "the"})
_BEFORE_VERB = frozenset({"i", "and", "but", "not", "never", "always", "usually", "often", "only"})
_BEFORE_OBJECT = frozenset({"a", "an", "the", "their", "to", "at", "in"})
_LETTERED = frozenset({"plan", "vitamin", "type", "option", "group", "grade", "class", "room", "block", "hepatitis"})


def gist(text: str) -> str:
    """A canonical form of `text`, equal for texts that differ only in person, filler or politeness."""
    folded = fold(plain(text))
    said = " ".join(_ASIDES.sub(" ", _NEVER_AGAIN.sub(r"\1 anymore", folded)).split()).strip(" ,、")
    for pattern, replacement in _WORDINGS:
        said = pattern.sub(replacement, said)
    tokens = _TOKEN.findall(" ".join(_plain_ending(part.strip()) for part in re.split("[。!]", said)))
    return " ".join(_canonical(tokens)) or folded


def repeats(a: str, b: str) -> bool:
    """Whether `a` and `b` make the same statement."""
    return gist(a) == gist(b)


def _plain_ending(sentence: str) -> str:
    head, tail = sentence[:-16], sentence[-16:]
    tail = _VERB_END.sub(lambda end: end[0].translate(_STEM), tail) if not tail.endswith(("ます", "です")) else tail
    for pattern, replacement in _ENDINGS:
        tail = pattern.sub(replacement, tail)
    return head + _VERB_END.sub(lambda end: end[0].translate(_STEM), tail)


def _canonical(tokens: list[str]) -> Iterator[str]:
    own = {"i", "my"} if any(key(token) in PEOPLE for token in tokens[:3]) else {"i", "my", "their"}
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token in own:
            # "User likes Ana" needs no subject, but in "Ana likes me" the user is part of what is said.
            if before and before not in _BEFORE_VERB and (token == "i" or before in AUXILIARIES):
                yield "i"
        elif token == "a" and (before in _LETTERED or (before not in AUXILIARIES and after in ("", *AUXILIARIES))):
            yield token
        elif token not in _SILENT:
            known = key(token) in VERBS and (not before or before in _BEFORE_VERB) and after not in AUXILIARIES
            yield _bare(token) if known or before == "i" or (not before and after in _BEFORE_OBJECT) else token


def _bare(verb: str) -> str:
    """Remove the third-person ending of a verb. Pass only verbs, or "Andreas" would become "Andrea"."""
    return re.sub(r"(?:(?<=[sc]h)|(?<=ss)|(?<=[xo]))es$|(?<![su])s$", "", re.sub("(?<=..)ies$", "y", verb))
