"""Tells a value that may be a secret from what only stands in its place: a variable, a placeholder or a remark."""

import re

from .._util import word_lists
from .._util.word_lists import any_of
from ..text.sentences import Span

MASK = "[secret]"
LISTS = word_lists.load("guards/secret_words.toml")

PLACEHOLDER = re.compile(any_of(LISTS["placeholders"]), re.IGNORECASE)
EVERYDAY_SHAPES = re.compile(rf"{any_of(LISTS['everyday_shapes'])}|(?i:{any_of(LISTS['products'])})")
UNIT = re.compile(rf"[ -]?(?:(?:{any_of(LISTS['units'])})s?\b|[文桁日回年個円])", re.IGNORECASE)
RANDOM = re.compile(r"(?=[a-z+/]{0,40}\d)(?=[\d+/]{0,40}[a-z])[a-z\d+]{16}|(?-i:(?:[A-Z\d]{4,5}-){3})", re.IGNORECASE)
NEAR = re.compile(
    r"(?:(?<=[ \"'`(])|(?<=[^\x00-\x7f]))[\w!@#$%^&*+?-]{4,100}+(?=[\s\"'`,)]|\.?$|\.\s|[^\x00-\x7f])", re.ASCII
)
_NEXT_SETTING = re.compile(r";(?=[\w ]{1,40}=|$)|&(?=\w{1,40}=)")

# A name in code is made of words. Its digits, if any, belong to a well-known term.
_NAME = r"(?:(?i:base64|b64|sha\d{1,3}|uuid\d|oauth2|auth0|boto3|md5|utf8|neo4j|_s3|_v\d)|[A-Za-z_]){1,60}+"
REFERENCE = re.compile(rf"(?:[$@:&~]|\*\*?)?{_NAME}(?:(?:\??\.|->|::){_NAME}){{0,8}}+(?![\w@#$%^*~-]|[!&+=./]\w)")
_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAME_ENDINGS = frozenset(LISTS["name_endings"].split())

GRAMMAR = frozenset(LISTS["grammar"].split())
_TALK = frozenset(LISTS["talk"].split())
_TALK_ENDINGS = re.compile(r"(?:..[^e]ed|...ing|...ly|[ai]ble|less|ful|ous|ive|ory)$")
_TALK_JA = re.compile(any_of(LISTS["talk_ja"]))

# "Your password" is asked for; "your password policy" is not.
AFTER_A_REQUEST = re.compile(
    rf"\s?(?:$|[\n?.,:;!()]|[でだにと]|(?:{any_of(LISTS['after_a_request'])})\b)", re.IGNORECASE
)


def trimmed(text: str, span: Span) -> Span:
    """Cut trailing punctuation and further settings off an unquoted value: "abc;User=x" gives "abc"."""
    start, end = span
    setting = _NEXT_SETTING.search(text, start, end)
    value = text[start : setting.start() if setting else end].rstrip(".,;:?\"')}")
    word = value.rstrip("!*_`]")  # emphasis, as in "**Password Storage**"
    return start, start + len(word if word.replace("-", "").isalpha() else value)


def looks_made_up(value: str) -> bool:
    """Whether `value` has the digits, symbols or inner capitals that an ordinary word lacks."""
    if len(value) < 4 or MASK in value or EVERYDAY_SHAPES.fullmatch(value):
        return False
    return bool(re.search(r"[0-9@#$%^&*_+=~]|[a-z][A-Z]|!\w|\w-\w+-\w", value) and re.search(r"\w", value))


def is_talk(value: str) -> bool:
    """Whether `value` says something about a secret ("too weak", "expired") and is not the secret itself."""
    first, *rest = value.lower().split()
    if not value.isascii():
        return _TALK_JA.search(value) is not None
    if EVERYDAY_SHAPES.fullmatch(value):
        return True
    if rest:
        return any(word in GRAMMAR for word in [first, *rest]) or first in _TALK - {"correct"}
    return first in _TALK or first in GRAMMAR or _TALK_ENDINGS.search(first) is not None


def is_name(value: str) -> bool:
    """Whether `value` starts with words that are joined as in code, and not with random letters."""
    name = REFERENCE.match(value.replace("-", "_"))
    return name is not None and len(_NAME_PARTS.findall(name[0])) <= 1 + len(name[0]) // 4


def names_a_variable(value: str) -> bool:
    """Whether `value` is a name such as `db_password`, `$token` or `SecretStr`."""
    parts = _NAME_PARTS.findall(value) if REFERENCE.fullmatch(value) else []
    return bool(parts) and parts[-1].lower() in _NAME_ENDINGS
