"""What secrets look like, what they are called, and what people say about them without giving them away."""

import re

from .._util import word_lists
from .._util.word_lists import any_of

_LISTS = word_lists.load("guards/secret_words.toml")


def _named_groups(labels: dict[str, list[str]]) -> str:
    """Build a pattern that matches any label, in a group that is named after its kind."""
    return "|".join(f"(?P<{kind}>{any_of(patterns)})" for kind, patterns in labels.items())


LABELS = _named_groups(_LISTS["labels"])
LABELS_JA = _named_groups(_LISTS["labels_ja"])
VENDOR_KEYS = any_of(_LISTS["vendor_keys"])
CARD_NUMBERS = any_of(_LISTS["card_numbers"])
ASKING = any_of(_LISTS["asking"])
OTHER_NUMBERS = (
    rf"\b(?:{any_of(_LISTS['other_numbers'])})\b(?! (?:with|on|using|it|to)\b)"
    rf"|(?:{any_of(_LISTS['other_numbers_ja'])})(?:番号|ID)"
)

UNITS = r"(?:char|digit|letter|word|bit|byte|day|week|month|year|time|minute|hour|dollar|yen)s?\b|[文桁日回年個円]"
PLACEHOLDER = re.compile(any_of(_LISTS["placeholders"]), re.IGNORECASE)

# A name in code is made of words. Its digits, if any, belong to a well-known term.
_NAME = r"(?:(?i:base64|b64|sha\d{1,3}|uuid\d|oauth2|auth0|boto3|md5|utf8|neo4j|_s3|_v\d)|[A-Za-z_]){1,60}+"
REFERENCE = re.compile(rf"(?:[$@:&~]|\*\*?)?{_NAME}(?:(?:\??\.|->|::){_NAME}){{0,8}}+(?![\w@#$%^*~-]|[!&+=./]\w)")
NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
NAME_ENDINGS = frozenset(_LISTS["name_endings"].split())
CODE_AFTER = re.compile(r"!?\((?:[\s)\"'*&{\[]|$|[A-Za-z_]{2})|\[[\w\"':]|<[A-Za-z&]|:\s| (?:[=|+?{]|&&)|,\r?(?:\n|$)")
CODE_BEFORE = re.compile(
    r"(?:\w\(|\{)(?:[^)}\n\"']|\"[^\"\n]*\"|'[^'\n]*')*+$"  # in brackets, and not in a string
    r"|(?:\b(?:self|this|const|let|var|val|final|String)[. ]|->|[$@])\w*$"
)
EVERYDAY_SHAPES = re.compile(
    r"\d+-[a-z]+|\d{4}-\d\d-\d\d|\d+(?:st|nd|rd|th|[ap]m)|[a-z]+-(?:to|of|in|and)-[a-z]+|[\w.+-]{1,64}+@[\w-]++\.[a-z.]+"
    r"|(?i:1password|lastpass|keepass(?:xc)?|icloud|iphone|ipad|github|paypal|linkedin|oauth2?|base64|(?:sha|aes)-?256"
    r"|argon2(?:id?|d)?|ed25519|(?:office|outlook|excel|server|android|microsoft|windows|win|ubuntu|python|iphone|route)\d{1,3})"
)

GRAMMAR = frozenset(_LISTS["grammar"].split())
TALK = frozenset(_LISTS["talk"].split())
TALK_ENDINGS = re.compile(r"(?:..[^e]ed|...ing|...ly|[ai]ble|less|ful|ous|ive|ory)$")
TALK_JA = re.compile(any_of(_LISTS["talk_ja"]))
OTHER_SENSE = re.compile(
    r"(?:(?<![a-z])(?:partition|foreign|cache|sort|row|idempotency|public|publishable|object|issue|s3|host|next|page|continuation"
    r"|[be]os|pad|design|gpio|led|boarding|bus|day|season|first|second|render)|ファイル|外部|主)[ _-]?$",
    re.IGNORECASE,
)
RANDOM = re.compile(r"(?=[a-z+/]{0,40}\d)(?=[\d+/]{0,40}[a-z])[a-z\d+]{16}|(?-i:(?:[A-Z\d]{4,5}-){3})", re.IGNORECASE)
LIKE_A_PASSWORD = re.compile(r"[A-Za-z]{5,}\d{2,6}[!@#$%^&*?]*|(?=.*[A-Za-z]{2})(?=.*\d)(?=.*\w[!@#$%^&*]).{8,}")
CARD = re.compile(r"\b(?:card|visa|mastercard|amex)\b|カード|クレカ", re.IGNORECASE)
CHANGED = re.compile(r"\b(?:chang|set|reset|updat|switch)", re.IGNORECASE)

# "Your password" is asked for; "your password policy" is not.
AFTER_A_REQUEST = re.compile(
    rf"\s?(?:$|[\n?.,:;!()]|[でだにと]|(?:{any_of(_LISTS['after_a_request'])})\b)", re.IGNORECASE
)
NO_REQUEST = re.compile(
    r"\b(?:never|not|don't|won't|how|where|why|when|should|an?(?! new)|(?<!can )(?<!may )(?<!could )(?:i|we) (?!need)"
    r"|you(?:'ll| will)? (?:need|have|get))\b",
    re.IGNORECASE,
)
BARE_ANSWER = re.compile(
    r"\s{0,4}(?:(?:sure|ok|okay|yes|yeah|oh|um|はい|ええと)[,.!、。] ?)?"
    r"(?:i think )?(?:it's |it is |its |that's |try |use |make it )?"
    r"[\"'`「]?([^\W\d_][\w'-]{1,60}?(?: [\w'-]{1,20}){0,23}?)[\"'`」]?(?:です|だよ)?(?:[.,!。、\n]|\s{0,4}$)",
    re.IGNORECASE,
)
