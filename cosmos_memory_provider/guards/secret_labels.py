"""Finds the secrets that are known by a label, such as "password" in "my password is hunter2".

A label has one of four kinds, which decides what its value may look like: "password", "phrase", "code" or "key".
"""

import re
from collections.abc import Iterator

from .._util.word_lists import any_of
from ..text.sentences import Span
from . import secret_words as words
from .secret_words import LISTS, MASK, is_name, is_talk, looks_made_up, names_a_variable, trimmed


def _named_groups(labels: dict[str, list[str]]) -> str:
    """Build a pattern that matches any label, in a group that is named after its kind."""
    return "|".join(f"(?P<{kind}>{any_of(patterns)})" for kind, patterns in labels.items())


_LABEL = re.compile(
    rf"(?:(?<![a-z])|(?-i:(?=[A-Z][a-z])|(?<=PG)))(?:{_named_groups(LISTS['labels'])})(?![a-z])",
    re.IGNORECASE | re.ASCII,
)
_OTHER_LABEL = re.compile(_named_groups(LISTS["other_labels"]), re.IGNORECASE)
_OTHER_SENSE = re.compile(
    rf"(?:(?<![a-z])(?:{any_of(LISTS['other_senses'])})|{any_of(LISTS['other_senses_ja'])})[ _-]?$", re.IGNORECASE
)

# What joins a label to the value after it.
_OWNER = r"(?: (?:for|to|on|of|at|in|i|we|you|that|which)(?: [^\s,;:=]{1,60}+){1,7}?)?"
_LINK = re.compile(
    r"(?P<assigned>(?:_?(?:prod|dev|test|staging|\d))?"
    r"(?:: ?[&\w\[\]]{1,30}(?= =))?[\"'\]*]{0,2} {0,30}(?:=>|[:?]?=(?!=)|===?(?= ?[\"'`])) {0,3}"
    r"|\"?\s{1,40}value[:=] ?)"
    rf"|(?:{_OWNER}(?:,? (?:is|was|are|will be|would be|should be|remains)|'s)"
    r"(?: (?:now|still|just|actually|simply|currently|always|probably|literally|set to|changed to|reset to)){0,2}"
    rf"(?: ?[:,-]|\.\.\.)?\s{{1,4}}|{_OWNER}[\"'*]{{0,2}} ?:(?!:)(?:\*\*(?= ))?(?: {{0,2}}\n{{1,2}}| {{0,30}})"
    r"| ?(?:は|が|って)[、:]?\s{0,3})",
    re.IGNORECASE,
)
_LOOSE_LINK = re.compile(
    rf"(?P<is>{any_of(LISTS['other_links'])})|{_OWNER}(?: has been \w+)? (?:to|as) | ?===? ?"
    r"|,? (?:[-—] |it's |it is )?| ?を ?|(?=[「『])|(?:[\"'], ?|\()(?=[\"'])",
    re.I,
)
_CHANGED = re.compile(r"\b(?:chang|set|reset|updat|switch)", re.IGNORECASE)

# The value, and what may follow it.
_VALUE = re.compile(
    r"[bfr]?\"(?![\s,;)])([^\"\n]{1,200})\"|[bfr]?'(?![\s,;)])([^'\n]{1,200})'(?![\w\[])|`([^`\n]{1,200})`"
    r"|「([^」\n]{1,200})」|『([^』\n]{1,200})』"
    r"|([!-~\u00c0-\u024f\u0400-\u04ff]{1,1000})"
)
_DIGITS = re.compile(r"\d{3,10}(?:[ -]\d{3,4}){0,2}(?![\w/%]|[.,:-]\d)|\d(?:[ -]\d){2,7}(?!\w)", re.ASCII)
_WORDS = re.compile(r"[a-z]{2,20}(?: (?!(?:and|but|so|if|please)\b)[a-z]{1,20}){2,23}", re.IGNORECASE)
_KANA = re.compile(r"([ぁ-んァ-ヶー]{2,20}?[0-9]*|[一-鿿ぁ-んァ-ヶー]{1,10}[0-9]{2,8})(?=です|だよ|だ。|。|$)")
_SEED = re.compile(r"[a-z]{3,8}(?: [a-z]{3,8}){11,23}(?= ?(?:$|[\r\n.,]))")
_CLAUSE_ENDS = re.compile(
    r" ?(?:$|[\r\n.,;!)。、]|で(?!ハッシュ|管理|保存|暗号|生成)|だ|に"
    r"|(?:and|but|so|if|btw|by the way|for|please|now|lol|thanks)\b| *#)",
    re.I,
)
_CODE_AFTER = re.compile(r"!?\((?:[\s)\"'*&{\[]|$|[A-Za-z_]{2})|\[[\w\"':]|<[A-Za-z&]|:\s| (?:[=|+?{]|&&)|,\r?(?:\n|$)")
_CODE_BEFORE = re.compile(
    r"(?:\w\(|\{)(?:[^)}\n\"']|\"[^\"\n]*\"|'[^'\n]*')*+$"  # in brackets, and not in a string
    r"|(?:\b(?:self|this|const|let|var|val|final|String)[. ]|->|[$@])\w*$"
)

# A value that is not next to its label, or comes before it.
_REST_OF_SENTENCE = re.compile(
    r"(?![_.\"'(A-Za-z]| (?:reset|policy|manager|field|hash|file|id|name)\b)(?:[^\n.。]|\.(?=\S)){0,60}"
)
_INTRODUCED = re.compile(r"(?:\b(?:is|was|be|it's|its|try|tried|typed|use|to)|\d,|[:はか、]) ?[\"'`「]?$")
_VALUE_FIRST = re.compile(
    r"(?<!\S)[\"'`]?([!-~]{3,100}?)[\"'`]? (?:is|was|as) (?:my|our|the|his|her|their|your) (?:[\w'-]{1,20} ){0,3}$"
    r"|(?<![!-~])([!-~]{3,100})」? ?[がを](?:[^\s、。]{1,12}の|新しい)?$",
    re.IGNORECASE,
)


def find_labels(text: str) -> list[re.Match[str]]:
    return [*_LABEL.finditer(text), *_OTHER_LABEL.finditer(text)]


def by_label(text: str) -> Iterator[Span]:
    found = (0, 0)
    for label in find_labels(text):
        within = found[0] <= label.start() and label.end() < found[1]
        if within or has_another_sense(text, label):
            continue
        if span := _value_after(text, label) or _value_before(text, label):
            found = span
            yield span
        yield from _values_near(text, label)


def has_another_sense(text: str, label: re.Match[str]) -> bool:
    """Whether the word before `label` changes its meaning, as in "partition key". A password is always a password."""
    qualified = _OTHER_SENSE.search(text, max(0, label.start() - 14), label.start())
    return qualified is not None and "word" not in label[0].lower()


def _values_near(text: str, label: re.Match[str]) -> Iterator[Span]:
    """Find what can only be a secret in the rest of the sentence: "my password, the old one, was Elm#2031"."""
    rest = _REST_OF_SENTENCE.match(text, label.end())
    last = rest.end() if rest else 0
    for near in words.NEAR.finditer(text, label.end(), last + 102):
        start, end = trimmed(text, near.span())
        if start > last:
            break
        value, introduced = text[start:end], _INTRODUCED.search(text, max(0, start - 8), start) is not None
        if label.lastgroup == "code":
            secret = introduced and label[0].lower() != "pin" and re.fullmatch(r"\d{4,8}|\d{4}-\d{4}", value)
        elif label.lastgroup == "key":
            secret = label[0].lower() not in ("key", "キー") and words.RANDOM.search(value)
        else:
            mixed = introduced or re.search(r"\d[A-Za-z]|\w[!@#$%^&*]|[a-z]_\d", value)
            secret = mixed and len(value) > 6 and re.search(r"[A-Za-z][!@#$%^&*_]?\d|\d[A-Za-z]+[!@#$%^&*]", value)
        ordinary = is_name(value) or words.EVERYDAY_SHAPES.fullmatch(value) or re.search("_[a-z]+_", value)
        if secret and not (ordinary or words.PLACEHOLDER.match(text, start) or words.UNIT.match(text, end)):
            yield start, end


def _value_after(text: str, label: re.Match[str]) -> Span | None:
    """Find the value in "my password is hunter2"."""
    link = _LINK.match(text, label.end()) or _LOOSE_LINK.match(text, label.end())
    if not link:
        return None
    kind, at, stated = label.lastgroup, link.end(), link.re is _LINK
    before = text[max(0, label.start() - 80) : label.start()]
    given = stated or (link[0].endswith(" to ") and _CHANGED.search(before) is not None)
    given = given or (link[0] == " " and re.search(r"\buser(?:name)?:? (?!and |or )\S+ (?:and )?$", before) is not None)
    if kind == "code":
        digits = _DIGITS.match(text, at + text.startswith(tuple("\"'`「"), at))
        if not digits or words.UNIT.match(text, digits.end()) or (link[0].endswith(" to ") and not given):
            return None
        return None if label[0].lower() == "pin" and len(digits[0]) < 4 else digits.span()
    if kind == "phrase" and (seed := _SEED.match(text, at)) and len(words.GRAMMAR.intersection(seed[0].split())) < 4:
        return seed.span()
    if kind != "key" and stated and (kind == "phrase" or "**" not in link[0]):  # what follows a bold heading is prose
        phrase = _KANA.match(text, at) or _WORDS.match(text, at)
        if phrase and _CLAUSE_ENDS.match(text, phrase.end()) and not is_talk(phrase[0]):
            return phrase.span()
    match = _VALUE.match(text, at)
    if not match:
        return None
    quoted = match.lastindex != _VALUE.groups
    start, end = match.span(match.lastindex or 0) if quoted else trimmed(text, match.span())
    value = text[start:end]
    if not value or MASK in value or words.PLACEHOLDER.match(text, start):
        return None
    if len(value) < 3 or (not given and re.match(r"[a-z_]+=[^=]", value)):
        return None
    if value.isdigit() and (len(value) < 4 or words.UNIT.match(text, end)):
        return None
    if not quoted and _is_code(text, at, link[0], before):
        return None
    if kind == "key":
        secret = _is_key(value, label[0].lower(), given)
    elif not given and not (quoted and (link[0] in ("", " ", "を") or link["is"])):
        secret = looks_made_up(value) and not is_name(value)
    elif quoted:
        secret = not _is_caption(value)
    else:
        # An ordinary word counts only where the sentence stops at it, as a description seldom does.
        stops = len(value) < 65 and _CLAUSE_ENDS.match(text, end) is not None and not is_talk(value)
        secret = stops or looks_made_up(value) or (stated and link["assigned"] is not None)
    return (start, end) if secret else None


def _value_before(text: str, label: re.Match[str]) -> Span | None:
    """Find the value in "hunter2 is my password"."""
    if not words.AFTER_A_REQUEST.match(text, label.end()):
        return None
    earliest = max(0, label.start() - 160)
    if not re.search(r" (?:is|was|as) |[がを]", text[max(0, label.start() - 50) : label.start()], re.IGNORECASE):
        return None
    match = _VALUE_FIRST.search(text, earliest, label.start())
    if not match or MASK in match[0]:
        return None
    start, end = match.span(match.lastindex or 0)
    value, opens = text[start:end], text[max(0, start - 2) : start].strip() in ("", ".", ",", '"', "'")
    if words.PLACEHOLDER.match(text, start) or names_a_variable(value):
        return None
    if label.lastgroup == "key":
        secret = _is_key(value, label[0].lower(), given=False)
    else:
        secret = looks_made_up(value) or (label.lastgroup == "password" and opens and not is_talk(value))
    return (start, end) if secret else None


def _is_code(text: str, at: int, link: str, before: str) -> bool:
    """Whether the unquoted value at `at` is a variable, a call or a type. `link` joins it to its label."""
    name = words.REFERENCE.match(text, at)
    if not name:
        return text.startswith(tuple("([{\"'`\\>|"), at)
    # In a sentence or an environment file, "SuperSecret" is no variable.
    literal = name[0].isalpha() and re.search(r"(?:[A-Z]=|\b(?:is|was|to) |は)$", text[max(0, at - 5) : at])
    if (names_a_variable(name[0]) and not literal) or _CODE_AFTER.match(text, name.end()):
        return True
    if not link.rstrip().endswith((":", "=", "=>")):
        return False
    reaches_in = re.search(r"\.|->|::|^\$\w*_", name[0]) is not None
    spaced = link.startswith(" ") and ("_" in name[0] or text.startswith((";", " or ", " if "), name.end()))
    return reaches_in or spaced or link[0] in "\"'" or _CODE_BEFORE.search(before) is not None


def _is_caption(value: str) -> bool:
    """Whether a quoted value is only about a secret: "Password", "DB_PASSWORD", "Enter your password", "Too short"."""
    if " " in value:
        return bool(find_labels(value)) or (value[0].isupper() and is_talk(value.split()[0]))
    return bool(_LABEL.fullmatch(value) or _OTHER_LABEL.match(value)) or (value.isupper() and names_a_variable(value))


def _is_key(value: str, label: str, given: bool) -> bool:
    if " " in value or len(value) < 6:
        return False
    if label in ("key", "キー"):
        return words.RANDOM.search(value) is not None
    if is_name(value):
        # Only a signing secret is ever made of words.
        return given and "secret" in label and len(value) >= 16 and not names_a_variable(value.replace("-", "_"))
    if not given or value.isdigit():
        return len(value) >= 16 and looks_made_up(value) and not re.search("_[a-z]+_", value)
    return (
        re.search(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][_-]\d|\w[!@#$]\w|[A-Za-z]{20}|(?:[a-z][A-Z].*){3}", value) is not None
    )
