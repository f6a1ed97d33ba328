"""What secrets look like, what they are called, and what people say about them without giving them away."""

import re

from .._util import word_lists

_LISTS = word_lists.load("guards/secret_words.toml")


def _named_groups(labels: dict[str, list[str]]) -> str:
    """Build a pattern that matches any label, in a group that is named after its kind."""
    return "|".join(f"(?P<{kind}>{'|'.join(patterns)})" for kind, patterns in labels.items())


LABELS = _named_groups(_LISTS["labels"])
LABELS_JA = _named_groups(_LISTS["labels_ja"])
VENDOR_KEYS = "|".join(_LISTS["vendor_keys"])
CARD_NUMBERS = "|".join(_LISTS["card_numbers"])
OTHER_NUMBERS = (
    r"\b(?:order|tracking|imei|isbn|serial|invoice|reference|ref|ticket|booking|shipment|parcel|phone|iccid|barcode)\b"
    r"(?! (?:with|on|using|it|to)\b)"
    r"|(?:注文|追跡|伝票|問い?合わ?せ|予約|製造|シリアル|電話|請求書|受付|会員)(?:番号|ID)"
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
TALK_JA = re.compile("|".join(_LISTS["talk_ja"]))
DATA_KEY = re.compile(r"(?:partition|foreign|cache|sort|row|idempotency|public|object|issue)[ _-]?$", re.IGNORECASE)
CHANGED = re.compile(r"\b(?:chang|set|reset|updat|switch)", re.IGNORECASE)

# "Your password" is asked for; "your password policy" is not.
AFTER_A_REQUEST = re.compile(
    r"\s?(?:$|[\n?.,:;!()]|[でだにと]|(?:for|to|on|of|so|here|below|again|please|now|and|or|is|you|would|do|did|that"
    r"|from|in|we|if|btw|by)\b)",
    re.IGNORECASE,
)
WARNING = re.compile(r"\b(?:never|not|don't|won't)\b", re.IGNORECASE)
BARE_ANSWER = re.compile(
    r"\s{0,4}(?:(?:sure|ok|okay|yes|yeah|oh|um|はい|ええと)[,.!、。] ?)?"
    r"(?:i think )?(?:it's |it is |its |that's |try |use )?"
    r"[\"'`「]?([^\W\d_][\w'-]{1,60}?(?: [\w'-]{1,20}){0,23}?)[\"'`」]?(?:です|だよ)?(?:[.,!。、\n]|\s{0,4}$)",
    re.IGNORECASE,
)
