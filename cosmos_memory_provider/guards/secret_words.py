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
PLACEHOLDER = re.compile(
    r"[*•]{3,}(?![\w*])|<[\w -]{1,40}>|\$\{|\{\{|\$[A-Z_]{3,40}\b(?![a-z\d])|os\.|process\.env"
    r"|[a-z_.]{3,40}\(|(?:None|null|str|string|true|false)\b|https?://|~?/[a-z.]{2,20}/"
)
EVERYDAY_SHAPES = re.compile(
    r"\d+-[a-z]+|\d{4}-\d\d-\d\d|\d+(?:st|nd|rd|th|[ap]m)|[a-z]+-(?:to|of|in|and)-[a-z]+|[\w.+-]{1,64}+@[\w-]++\.[a-z.]+"
    r"|(?i:1password|lastpass|keepass(?:xc)?|icloud|iphone|ipad|github|paypal|linkedin|oauth2?|base64|(?:sha|aes)-?256)"
)

GRAMMAR = frozenset(_LISTS["grammar"].split())
TALK = frozenset(_LISTS["talk"].split())
TALK_ENDINGS = re.compile(r"(?:..[^e]ed|...ing|...ly|[ai]ble|less|ful|ous|ive|ory)$")
TALK_JA = re.compile(any_of(_LISTS["talk_ja"]))
DATA_KEY = re.compile(r"(?:partition|foreign|cache|sort|row|idempotency|public|object|issue)[ _-]?$", re.IGNORECASE)
CHANGED = re.compile(r"\b(?:chang|set|reset|updat|switch)", re.IGNORECASE)

# "Your password" is asked for; "your password policy" is not.
AFTER_A_REQUEST = re.compile(
    rf"\s?(?:$|[\n?.,:;!()]|[でだにと]|(?:{any_of(_LISTS['after_a_request'])})\b)", re.IGNORECASE
)
WARNING = re.compile(r"\b(?:never|not|don't|won't)\b", re.IGNORECASE)
BARE_ANSWER = re.compile(
    r"\s{0,4}(?:(?:sure|ok|okay|yes|yeah|oh|um|はい|ええと)[,.!、。] ?)?"
    r"(?:i think )?(?:it's |it is |its |that's |try |use )?"
    r"[\"'`「]?([^\W\d_][\w'-]{1,60}?(?: [\w'-]{1,20}){0,23}?)[\"'`」]?(?:です|だよ)?(?:[.,!。、\n]|\s{0,4}$)",
    re.IGNORECASE,
)
