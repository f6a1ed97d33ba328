"""Splits a text into words, and finds which are names and numbers, which are denied, and whom they are about."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby

from ..sentences import sentences
from .terms import STOP_WORDS, stem
from .vocabulary import COMMON, FILLER, LOANWORDS, PEOPLE, VERBS, key, spellings

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {
    **{word: n for n, word in enumerate(_UNITS.split())},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
    **{digit: n for n, digit in enumerate("〇一二三四五六七八九")},
}
_SCALES = {"dozen": 12, "hundred": 100, "k": 1000, "thousand": 1000, "grand": 1000, "million": 10**6, "billion": 10**9}
_SCALES |= {"十": 10, "百": 100, "千": 1000, "万": 10**4, "億": 10**8}
_UNIT, _TEN, _SCALE = "|".join(_UNITS.split()), "|".join(_TENS.split()), "dozen|hundred|thousand|million|billion"
_SMALL = rf"(?:(?:{_TEN})(?:[ -](?:{'|'.join(_UNITS.split()[1:10])})\b)?|{_UNIT})\b"
_NUMBER = re.compile(
    rf"\b(?:{_SMALL}|a(?= (?:{_SCALE})\b))(?: (?:{_SCALE})\b(?: (?:and )?{_SMALL})?){{0,4}}"
    rf"|(?<![a-z\d.])\d{{1,12}}(?:\.\d{{1,6}})?(?:k\b| (?:{_SCALE}|grand)\b|(?:[百千万億]\d{{0,4}}){{1,4}})"
    r"|(?<![\u3400-\u9fff])[〇一二三四五六七八九十百千][〇一二三四五六七八九十百千万億]{0,11}(?=[人匹歳才円年月日時回個台本階つ])",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ACCENTS = re.compile("(?<=[A-Za-z])[\u0300-\u036f]+")
_CONTRACTIONS = [
    (re.compile(pattern, re.IGNORECASE), full)
    for pattern, full in {
        r"\bcan(?:'?t|not)\b": "can not",
        r"\bcan not (?:stand|bear)\b": "hate",
        r"\bwon't\b": "will not",
        r"\bstop(?= \w+ing\b)": "no longer",
        r"n't\b|(?:(?<=\bdo)|(?<=\bdoes)|(?<=\bdid)|(?<=\bis))nt\b": " not",
        r"(?<=\bi)'?m\b": " am",
        r"(?<=\w)'re\b": " are",
        r"(?<=\w)'ve\b": " have",
        r"(?<=\w)'ll\b": " will",
        r"(?<=\w)'d\b": " would",
        r"(?:(?<=\bit)|(?<=\bhe)|(?<=\bshe)|(?<=\bthat)|(?<=\bwhat)|(?<=\bname))'s\b": " is",
    }.items()
]

_KANJI, _KATAKANA, _HIRAGANA = "\u3005\u3400-\u9fff", "\u30a1-\u30fa\u30fc", "\u3041-\u3096"
_APART = "アレルギー|在住|出身|勤務先?|現在|最近|毎[日朝週]|電話|番号|私(?!立)|僕|大?好(?=[きみむん])"
_TOKEN = re.compile(
    rf"{_APART}|(?:(?!{_APART})[{_KANJI}])+|(?:(?!{_APART})[{_KATAKANA}])+|[{_HIRAGANA}]+"
    r"|'s\b|\d+(?:\.\d+)?|[,;:、?]"
    rf"|(?:[^\W\d_{_KANJI}{_KATAKANA}{_HIRAGANA}]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff\u0e31-\u0e4e])+"
)
_KANA = re.compile(f"[{_HIRAGANA}]+")
_KANA_NOUN = re.compile(rf"(?:^[はがをの]|^)([{_HIRAGANA}]{{2,8}}?)(?:[がを]$|さん|ちゃん|くん|といいます)")
_KANA_NOT = re.compile("ない|ません|なかった|なくな|やめ")
_JAPANESE = re.compile(f"[{_KANJI}{_KATAKANA}{_HIRAGANA}]")
_BEFORE_NAME = re.compile(
    r"(?:\b(?:(?:lives?|living|based) in|moved to|works? at|name is|named) |名前は|[妹姉兄弟娘妻夫犬猫]の(?=..?は))$"
)
_AFTER_NAME = re.compile("さん|くん|ちゃん|様|氏|に住|に引っ越|に勤|で働|で暮|に?在住|の?出身|とい[うい]|と申")
_TOPIC = ("は", "が", "も")
_DIVISION = re.compile("(?<=..)[都府県市区]$")
_PLACE = re.compile(".{2}(?:[都府県市区町村駅]|大学|病院|銀行|商事)$")

SELF, AUXILIARIES = spellings("self"), spellings("auxiliaries")
_NOT, _DISLIKE, _BREAKS = spellings("not"), spellings("dislike"), spellings("breaks")
_GRAMMAR = STOP_WORDS | SELF | _NOT | _BREAKS | {"'s", "longer", "anymore"}


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # folded
    key: str  # what it is compared by; empty for grammar
    name: bool = False

    @property
    def number(self) -> bool:
        return self.text[0].isdigit()


def plain(text: str) -> str:
    """`text` in one width, with contractions spelled out and numbers in digits. Case is kept."""
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    for pattern, full in _CONTRACTIONS:
        text = pattern.sub(full, text)
    return _NUMBER.sub(_in_digits, _THOUSANDS.sub("", text))


def read(text: str) -> list[Word]:
    """The words of `text`, in order. A semicolon ends each sentence."""
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", plain(text))))
    return [word for start, end in sentences(text) for word in (*_sentence(text[start:end]), Word(";", ""))]


def content(words: Sequence[Word]) -> list[str]:
    """Return the keys of `words` in order, without grammar and filler."""
    return [word.key for word in words if word.key and (word.name or word.key not in FILLER)]


def phrases(words: Sequence[Word]) -> list[list[Word]]:
    """Split `words` at punctuation and conjunctions. A "not" applies only within its phrase."""
    found: list[list[Word]] = [[]]
    for word, following in zip(words, [*words[1:], None], strict=False):
        restarts = word.text == "and" and following and content(found[-1][-2:]) and _opens(following, found[-1])
        if word.text in _BREAKS or restarts:
            found.append([])
        else:
            found[-1].append(word)
    return [phrase for phrase in found if phrase]


def denied(phrase: Sequence[Word]) -> list[str]:
    """Return the keys that a phrase denies, the nearest to its "not" first. Empty if it denies nothing."""
    nots = [at for at, word in enumerate(phrase) if _negates(word)]
    if not nots or any(word.text in ("only", "wait", "forget") for word in phrase[nots[0] + 1 : nots[0] + 2]):
        return []
    if is_japanese(phrase[nots[0]].text):
        return content(phrase[: nots[-1] + 1])[::-1]
    if len(nots) == 2 and (phrase[nots[1]].text == "without" or phrase[nots[1]].text in _DISLIKE):
        return []
    return content(phrase[nots[0] :])


def subject(words: Sequence[Word]) -> str | None:
    """Whom the words are about: "" for the user, a key for somebody else, None if they do not say."""
    for at, word in enumerate(words):
        after = [following.text for following in words[at + 1 : at + 5]]
        if word.text in ("he", "she") or (word.text in ("his", "her") and at == 0):
            return "they"
        if word.key in PEOPLE or (word.name and at == 0 and after[:1] != [";"] and not is_japanese(word.text)):
            marked = any(text.endswith(_TOPIC) for text in after[:3]) or "".join(after).startswith(_TOPIC)
            if is_japanese(word.text) and not marked:
                return None
            joined = any(later.text in ("i", "me", "we", "us", "you", "私") for later in words[at + 1 : at + 8])
            return "" if joined else word.key
        if word.text in SELF and word.text not in ("my", "our", "your") and after[:1] not in (["'s"], ["の"]):
            return ""
        if (word.key in VERBS and word.key not in FILLER) or word.text in AUXILIARIES:
            break
    return None


def is_japanese(text: str) -> bool:
    return bool(_JAPANESE.match(text))


def _opens(word: Word, phrase: Sequence[Word]) -> bool:
    if word.text in SELF:
        return phrase[-1].key not in PEOPLE or len(phrase) > 3  # "my wife and I" is one subject
    return word.text in AUXILIARIES or word.text in ("he", "she") or word.key in VERBS or _negates(word)


def _negates(word: Word) -> bool:
    return word.text in _NOT or word.text in _DISLIKE or bool(_KANA_NOT.search(word.text))


def _sentence(text: str) -> Iterator[Word]:
    tokens = list(_TOKEN.finditer(text))
    shouted = text.isupper() and len(tokens) > 1
    for at, token in enumerate(tokens):
        word, following = token[0].casefold(), tokens[at + 1][0] if at + 1 < len(tokens) else ""
        if _KANA.fullmatch(word):
            if (noun := _KANA_NOUN.match(word)) and noun[1] not in SELF and not noun[1].endswith(("の", "こと")):
                yield Word(noun[1], noun[1])
            yield Word(word, "")
        elif word[0].isdigit():
            yield Word(word, word.lstrip("0") or "0")
        elif word in _DISLIKE:
            yield Word(word, key("like"))
        elif word in ("moved", "relocated") and following == "to":
            yield Word(word, key("live"))
        elif word in _GRAMMAR and not (at and not shouted and token[0] in ("A", "US", "IT", "Will")):
            yield Word(word, "")
        elif is_japanese(word):
            yield Word(word, key(_DIVISION.sub("", word)), _japanese_name(token))
        elif at == 0:
            yield Word(word, key(word), token[0][0].isupper() and _opening_name(word, following))
        else:
            capital = not shouted and not token[0].islower() and token[0].lower() != token[0]
            yield Word(word, key(word), capital or (key(word) not in COMMON and _introduced(token)))


def _opening_name(word: str, following: str) -> bool:
    # Every sentence starts with a capital, so its first word is a name only if a verb follows: "Ana lives ...".
    if key(word) in COMMON or key(word) in VERBS or word.endswith(("ing", "tion", "ment", "ness", "ity", "ies", "ly")):
        return False
    conjugated = key(following) in VERBS and following.endswith(("s", "ed")) and following.islower()
    return following in AUXILIARIES or following in ("'s", "resident", "native", "based") or conjugated


def _japanese_name(token: re.Match[str]) -> bool:
    if key(token[0]) in LOANWORDS:
        return False
    if "\u30a1" <= token[0][0] <= "\u30fc":
        return len(token[0]) > 1
    return bool(_PLACE.search(token[0]) or _AFTER_NAME.match(token.string, token.end())) or _introduced(token)


def _introduced(token: re.Match[str]) -> bool:
    return bool(_BEFORE_NAME.search(token.string[max(0, token.start() - 12) : token.start()].lower()))


def _in_digits(match: re.Match[str]) -> str:
    total = group = last = Decimal(0)
    for part in re.findall(r"[\d.]+|[a-z]+|\w", match[0].lower()):
        if (scale := _SCALES.get(part, 0)) >= (10**4 if is_japanese(part) else 1000):
            total, group, last = total + ((group + last) or 1) * scale, Decimal(0), Decimal(0)
        elif scale:
            group, last = group + (last or 1) * scale, Decimal(0)
        elif part in _VALUES:
            last = last * (10 if is_japanese(part) or part == "〇" else 1) + _VALUES[part]
        elif part[0].isdigit():
            last = Decimal(part)
    return f"{(total + group + last).normalize():f}"


def number_words(digits: str) -> list[str]:
    """Return the search term of a small number's first word: "42" gives ["forty"]."""
    start = f"{digits[0]}0" if len(digits) == 2 and digits > "20" else digits
    return [stem(word) for word, value in _VALUES.items() if str(value) == start and word.isascii()]


def name_runs(words: Sequence[Word]) -> list[list[str]]:
    """The keys of each name, such as "Alder Bank"."""
    return [[word.key for word in run] for name, run in groupby(words, lambda word: word.name) if name]
