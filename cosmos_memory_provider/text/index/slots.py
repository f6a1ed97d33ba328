"""Reads the things that a person has one of (name, home, employer, role), and finds contradictions.

"I live in Graz" fills the slot "home" with "graz", so it contradicts "I live in Oslo". A wrong "they contradict"
retires a true memory, so in doubt two statements do not contradict.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from ..._util import word_lists
from ..sentences import clauses
from .lexicon import COUNTRY, JA_NOT_A_PLACE, JA_OCCUPATION, NOT_A_NAME, NOT_A_PLACE, OCCUPATION
from .pinned_dates import unpinned
from .terms import fold, has_hiragana, terms

_LISTS = word_lists.patterns("text/index/slots.toml")
_LONGEST = 2000
_LEAD = re.compile(rf"^(?:(?:{_LISTS['lead']})(?![a-z])[,:!、]? ?)+", re.IGNORECASE)
_SUBJECT = re.compile(
    r"^(?:(?:the )?user|i|we)(?:'s(?= an? )| |'(?=m|re|ve))|^(?:私|わたし|僕|俺|ユーザー)は、?", re.IGNORECASE
)
_NO_SUBJECT = re.compile(
    r"(?:[a-z]+[^s\W]s|is|no longer|doesn't|can|cannot|can't) (?!is|are)|[^\x00-\x7f]", re.IGNORECASE
)
_OWNER = re.compile(r"^(?:my|our|(?:the )?user's) |^(?:私|わたし|僕|俺|ユーザー)の", re.IGNORECASE)
_FILLER = re.compile(rf" ?\b(?:{_LISTS['filler']})\b")
_AND = re.compile(r",? and (?=(?:now )?(?:lives?|works?|is|am|moved|has|have|likes?)\b)|(?<=[A-Za-z]), (?=an? )")
_UNSURE = re.compile(_LISTS["unsure"], re.IGNORECASE)
_FOR_A_TIME = re.compile(r"\bfor (?:\w+ ){1,3}(?:day|week|month|year)s?\b(?! now)|\bthis (?:week|month|summer|winter)")
_UP_TO_NOW = re.compile(r"(?:'ve|\bha(?:ve|s)) (?:lived|worked|been)|\b(?:moved|relocated|started|joined)(?!.* for )")
_LONG_AGO = re.compile(r"\b(?:moved|relocated|started|joined)\b.* (?:in \d{4}|years ago)|(?:\d{4}年|年前)に.*た")
_SETTLED_IN = re.compile(r"^(?:am|m|is) back in (.+) (?:for good|permanently)", re.IGNORECASE)
_RESIGNED = re.compile(r"^(?:ve |have |has )?(?:(?:left|quit|lost) (?:my|their) job at|resigned from) ", re.IGNORECASE)
_VALUE_END = re.compile(rf"(?<!\bSt)(?<!\bMt)[.!;:(](?: |$)|[(—]| - |,? (?:{_LISTS['after_value']})\b|, (?=[a-z])")
_BE = r"(?:am|m|is|are|re|(?:ve|have|has) been)"
_DID = r"(?:(?:ve|have|has) )?"
_WORK = (
    rf"(?:works?|{_BE} (?:working|employed)|(?:ve|have|has) worked"
    rf"|{_DID}(?:started|began) (?:work|working|a (?:new )?job))"
)
_JA_VALUE = r"(?:[^\W\u3041-\u3096]|[・ ]){1,30}"
_JA_WHEN = r"(?:(?:[先今去昨][週月年日]|\d+[年月日]前?)(?:から|に)?、?|また|再び)?"
_JA_IS = r"(?:です|だ|になりました|になった)"

# Patterns for a statement without its subject: "live in Graz". The first word of a form's name is its slot.
_FORMS = [
    (form, re.compile(pattern, re.IGNORECASE))
    for form, pattern in [
        ("name", r"(?:(?:full|first|real|new) )?name(?: is|'s|:) (.+)"),
        ("name", rf"(?:{_BE} (?:called|named)|{_DID}changed (?:my|their) name to) (.+)"),
        ("name", rf"{_BE} ((?-i:[A-Z][^\W\d]+(?: [A-Z][^\W\d]+){{0,2}}))(?:[.,!]|$| and | from )"),
        (
            "name",
            r"名前は、?(.{1,20}?)(?:です|だ|と(?:いい|言い|申し)ます)|([^はがをの]{1,20}?)と"
            r"(?:申します|いいます|言います)",
        ),
        ("name to use", r"(?:call me|address me as|go(?:es)? by|(?:prefers?|wants?|likes?) to be called) (.+)"),
        ("name to use", r"(?:.{1,4}のことは、?)?([^はがを]{1,20}?)(?:と|って)呼んで"),
        ("home", rf"(?:lives?|resides?|{_BE} (?:living|based|settled)|(?:ve|have|has) lived) in (.+)"),
        ("home", rf"{_DID}(?:moved|relocated)(?: house)?(?: from .{{1,40}}?)? to (.+)"),
        ("home", r"home(?: city)?(?: is|:)(?: in)? (.+)"),
        (
            "home",
            rf"{_JA_WHEN}(?:{_JA_VALUE}から)?({_JA_VALUE})"
            r"(?:[にへで](?:住んで|暮らして)(?:い?ます|い?る|おり|いて)|在住"
            r"|[にへ](?:引っ?越し|移住し|転居し)(?:てき)?(?:まし)?た)",
        ),
        ("home", rf"(?:住まい|自宅)は({_JA_VALUE})(?:です|にあ)"),
        ("employer", rf"{_WORK}(?: as .{{1,50}}?)? (?:at|for|by) (.+)"),
        ("employer", rf"(?:employer(?: is|:)|{_DID}(?:got|took) a new job at) (.+)"),
        ("employer", rf"(?:{_BE} the|(?:{_BE} )?an?) (?:[\w-]+ ){{0,3}}(?:{OCCUPATION})(?: of \w+)? (?:at|for) (.+)"),
        (
            "employer",
            rf"{_JA_WHEN}({_JA_VALUE})(?:[でに](?:{_JA_VALUE}として)?(?:働いて|勤めて|勤務して)(?:い?ます|い?る|おり"
            rf"|いて)|に(?:転職|入社)し(?:まし)?た|で(?:{_JA_VALUE})?(?:{JA_OCCUPATION})をして(?:い?ます|い?る))",
        ),
        ("employer", rf"{_DID}joined (.{{1,50}}?) as an? (?:[\w-]+ ){{0,3}}(?:{OCCUPATION})\b"),
        ("employer", rf"(?:勤務先|勤め先)は({_JA_VALUE})です"),
        (
            "role",
            rf"(?:{_WORK}(?: (?:at|for) .{{1,50}}?)? as|(?:job title|role|occupation|profession)(?: is|:)) "
            r"(?:an? |the )?(.+)",
        ),
        (
            "role",
            rf"(?:{_BE} (?:an?|the)|an?|job is an?|{_DID}(?:became|become) an?"
            rf"|(?:was|got|(?:ve|have|has) been) promoted to) ((?:[\w-]+ ){{0,3}}?(?:{OCCUPATION}))(?:[.,!]|$| "
            r"(?:at|for|in|and|with|by|from|since|of)\b)",
        ),
        (
            "role",
            rf"(?:(?:仕事|職業)は|{_JA_VALUE}で)?((?:{_JA_VALUE})?(?:{JA_OCCUPATION}))"
            rf"(?:{_JA_IS}\W*$|(?:をして|として働いて)(?:い?ます|い?る|おり|いて))",
        ),
    ]
]
_NOT_AN_EMPLOYER = re.compile(_LISTS["not_an_employer"])
_PASTIME = re.compile(_LISTS["pastime"])
_SAME_ROLE = {"developer": "engineer", "programmer": "engineer", "dev": "engineer", "physician": "doctor"}
_NOT = re.compile(
    r"^(?:(?:do|does)(?:n't| not) |no longer |never |(?:ve |have |has )?(?:stopped|quit|given up"
    r"|gave up) (?:being )?)|(?<=^m )(?:not|no longer) |(?:(?<=^am )|(?<=^is ))(?:not|no longer) |(?<=^is)n't"
    r"|(?<=^can)(?:'t|not| no longer)",
    re.IGNORECASE,
)
_JA_NOT = re.compile(r"(?:ません|ない(?:です)?|なくなりました|[やめ辞]めました|[や辞]めた)[よね]?\W*$")
_JA_GRAMMAR = re.compile(r"もう|[はがをの、]|[\u3041-\u3096]{1,12}\W*$")
_FONDNESS = re.compile(r"^(?:(?P<against>hates?|dislikes?|can't stand)|loves?|likes?|enjoys?)\b")
# These only tell a sure contradiction from a likely one. Nothing that is stored depends on them.
_SYMBOL = re.compile(r"(?<![a-z\d])[a-z]{1,3}[+#-]{1,2}(?![a-z\d])")
_PREPOSITION = re.compile(r"\b(?:from|with|before|after|up|down|out|off|over|under)\b(?! now)")
_CHANGE = re.compile(r"\b(?:now|these days|actually|correction|instead|bec[ao]me|promoted|new)\b")
_JUST_A_ROLE = re.compile(r"(?:['’]m|\bam|\bis) an? ", re.IGNORECASE)
_NAMING = re.compile(r"\b(?:named?|called)\b|[\u3041-\u3096]")
_DWELLING = re.compile(r"\b(?:liv(?:e[sd]?|ing)|resides?|based|settled|home|house|relocated|back in)\b|[\u3041-\u3096]")
_ONE_MOVED = re.compile(r"\b(?:i|user)(?:'ve)? (?:\w+ ){0,3}moved\b")
_MOVED_FROM = re.compile(r"\bmoved from (.{1,40}?) to ", re.IGNORECASE)
_PRODUCT = re.compile(r"\b(?!Ma?c[A-Z][a-z])[A-Za-z]{3,}(?:(?<=[a-z])[A-Z]| ?\d{1,2}\b(?! [A-Za-z]))\w*")
_SOFTWARE = re.compile(_LISTS["software"])


@dataclass(frozen=True, slots=True)
class _Statement:
    """A clause without its subject and its negation. `own` is True if it is surely about the user."""

    words: str
    denied: bool
    own: bool


def slots(text: str) -> dict[str, str]:
    """The name, home, employer and role that `text` gives as the user's own and current ones, folded."""
    return {form.split()[0]: value for form, value in _values(text, denied=False).items()}


def contradicts(a: str, b: str) -> bool:
    """Whether two statements about the user surely exclude each other. Their order does not matter."""
    return Claims(a).contradict(Claims(b))


class Claims:
    """What a text says about the user, read once so that it can be compared with many others."""

    def __init__(self, text: str) -> None:
        self._held, self._denied = _values(text, denied=False), _values(text, denied=True)
        self._claim, self._marks = _claim(text), (symbols(text), _PREPOSITION.findall(fold(text)))
        self._is_a_change = bool(_CHANGE.search(fold(text)))
        self._is_just_a_role = bool(_JUST_A_ROLE.search(text)) and "employer" not in self._held
        self._origin = fold(match[1]) if (match := _MOVED_FROM.search(text)) else ""
        self._sure = {form for form, value in self._held.items() if _is_sure(form, value, text)}

    def contradict(self, other: "Claims") -> bool:
        """They do if they fill one slot differently, or if one denies just what the other says."""
        forms = self._sure & other._sure
        if (self._is_just_a_role or other._is_just_a_role) and not (self._is_a_change or other._is_a_change):
            forms.discard("role")  # a nurse may be a writer too
        for a, b in ((self, other), (other, self)):
            if a._denied and a._denied.items() <= b._held.items():
                return True
            if a._origin and "home" in a._held and "home" in b._held:
                # Leaving Graz ends living in Graz. Leaving Jenkins does not.
                forms = forms - {"home"} if _differ("home", a._origin, b._held["home"]) else forms | {"home"}
        if any(_differ(form, self._held[form], other._held[form]) for form in forms):
            return True
        mine, theirs = self._claim, other._claim
        return bool(mine and theirs and mine[0] == theirs[0] and mine[1] != theirs[1] and self._marks == other._marks)


def symbols(text: str) -> list[str]:
    """The words of `text` that differ from others only by a sign, as "C++" and "C#" do. Search terms drop the sign."""
    return _SYMBOL.findall(fold(text))


def _is_sure(form: str, value: str, text: str) -> bool:
    """False if the words may fill no slot at all: "I'm Celiac" and "We moved to Terraform"."""
    if form == "name":
        return bool(_NAMING.search(fold(text)))
    if form == "name to use":
        return not re.fullmatch(r"\w{3,6}day", value)  # "call me Monday"
    if form == "home" and not _DWELLING.search(fold(text)):
        is_product = _SOFTWARE.search(value) or any(fold(p) in value for p in _PRODUCT.findall(text))
        return bool(_ONE_MOVED.search(fold(text))) and not is_product
    return True


def _statements(text: str) -> Iterator[_Statement]:
    text = " ".join(unicodedata.normalize("NFKC", unpinned(text)[:_LONGEST]).replace("’", "'").split())
    for start, end in clauses(text):
        clause = _LEAD.sub("", text[start:end])
        if not _is_current(clause):
            continue
        bare = _SUBJECT.sub("", clause, count=1)
        own = bare != clause or bool(_NO_SUBJECT.match(bare))
        parts = _AND.split(_OWNER.sub("", bare, count=1))
        # In "My sister is a nurse and lives in Oslo", the second verb is the sister's too.
        for part in parts if own or parts[0].lower().startswith("name") else parts[:1]:
            words = _RESIGNED.sub("no longer works at ", _FILLER.sub("", _SETTLED_IN.sub(r"lives in \1", part)).strip())
            positive = _NOT.sub("", words, count=1)
            yield _Statement(positive, positive != words or bool(_JA_NOT.search(words)), own)


def _is_current(clause: str) -> bool:
    if _UNSURE.search(clause) or _LONG_AGO.search(clause.lower()):
        return False
    return not _FOR_A_TIME.search(clause) or bool(_UP_TO_NOW.search(clause.lower()))


def _values(text: str, *, denied: bool) -> dict[str, str]:
    found = {}
    for statement in _statements(text):
        if statement.denied != denied:
            continue
        words = statement.words
        if denied:  # `_FORMS` knows only the affirmative of a Japanese verb
            words = re.sub(r"^もう|(?<=[にで])はもう|(?<=[にで])は", "", words).replace("ません", "ます")
        for form, pattern in _FORMS:
            if (match := pattern.match(words)) and (value := _value(form, match[match.lastindex or 0])):
                found[form] = value
    return found


def _value(form: str, words: str) -> str:
    """Return the value that `words` starts with, or "" if it does not fit the slot: "Irish" is no name."""
    words = _VALUE_END.split(words, maxsplit=1)[0].strip(" .,!\"'「」")
    value = fold(words).removeprefix("the ")
    if not value or len(value.split()) > 6:
        return ""
    if form == "role":
        return "" if _PASTIME.search(value) else value
    # A value in lower case counts only if it is one word ("graz") or starts like a city ("new york").
    is_lower_case = words.removeprefix("the ")[0].islower()
    if is_lower_case and (" " in words or value.endswith("ing")) and not re.match("(?:new|san|los|hong) ", value):
        return ""
    if form.startswith("name"):
        return "" if NOT_A_NAME.fullmatch(value.split()[0]) or "'s" in value else value
    if form == "employer":
        return "" if _NOT_AN_EMPLOYER.fullmatch(value) else value
    return "" if NOT_A_PLACE.search(value) or JA_NOT_A_PLACE.search(value) else value


def _differ(form: str, a: str, b: str) -> bool:
    if (max(a) < "\u3000") != (max(b) < "\u3000"):  # perhaps one name in two scripts
        return False
    if not a.isascii() and (a in b or b in a):
        return False
    first, second = ([_SAME_ROLE.get(word, word) for word in re.findall(r"\w+", _plain(value))] for value in (a, b))
    if set(first) <= set(second) or set(second) <= set(first):
        return False
    for short, long in ((first, second), (second, first)):
        initials = "".join(word[0] for word in long)
        if len(long) > 1 and "".join(short) in (initials, initials + "c", "".join(long)):
            return False
    if form != "home":
        return True
    # A town may lie in a country, and a ward in a town.
    return a.partition(",")[0] != b.partition(",")[0] and _scale(a) == _scale(b)


def _plain(value: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", value))


def _scale(place: str) -> str:
    if COUNTRY.fullmatch(place):
        return "country"
    return "district" if re.search(r"^[^都府県市]+[区町]$|\b(?:street|road|avenue|district)\b", place) else "town"


def _claim(text: str) -> tuple[tuple[str, ...], bool] | None:
    """Return the terms of a statement about the user and whether it is denied, or None if `text` is not just one."""
    statements = list(_statements(text))
    if len(statements) != 1 or not statements[0].own:
        return None
    words, denied = fold(statements[0].words), statements[0].denied
    if re.match(r"(?:was|were|had|did|used|will|would|could)\b|\w+[^e]ed\b", words):
        return None
    if has_hiragana(words):
        if re.search(r"(?:でした|かった|ていました|だった)\W*$", words):
            return None
        against = bool(re.search("嫌い|苦手", words))
        core = _JA_GRAMMAR.sub("", re.sub("大?(?:嫌い|好き)|苦手", "好", words).replace("辞め", "やめ"))
        return None if (against and denied) or not core else ((core,), denied or against)
    if fondness := _FONDNESS.match(words):
        if fondness["against"] and denied:
            return None
        words, denied = "like" + words[fondness.end() :], denied or bool(fondness["against"])
    claim = tuple(terms(re.sub(r"^(?:m|re|ve) (?:got )?|\bany\b", "", words)))
    return (claim, denied) if claim else None
