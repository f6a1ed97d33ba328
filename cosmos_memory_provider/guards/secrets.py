"""Masking of passwords, keys and card numbers, in English and Japanese.

A secret is known by its shape (a vendor's key, a card number) or by the label beside it ("my password is ...").
Every pattern bounds its repeats or is anchored, so the time taken grows in line with the text.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from ..text.sentences import Span, sentences
from . import secret_words as words

MASK = "[secret]"
_A_MESSAGE = 300  # characters; anything longer is likely to be a document or code
_PASSES = 4  # masking one secret can bring the next within reach of its label

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3000\u00a0‘’“”‐‑–−", "  ''\"\"----"
)

_SHAPES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?<![\w-])((?:{words.VENDOR_KEYS}))",
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
        r"(?:(?:[^-]|-(?!----))*+-----END [A-Z ]{1,50}-----|(?:\s*+[A-Za-z0-9+/=]{16,}+)*+))",
        r"://[^\s:/@]{0,100}+:([^\s/]{1,200})@(?=[\w\[])",
        r"\b(?i:bearer) +((?=[\w.~+/-]{0,60}\d)[\w.~+/-]{7,}[\w~+/-]=*)",
        r"\b(?i:authorization[\"']?: *[\"']?(?:basic|bearer|token)) +([\w.~+/-]{7,}[\w~+/-]=*)",
        r"[?&](?:sig|key|code|signature|X-Amz-Signature)=([\w%+/=-]{20,})",
        r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,})",
        r"\bcurl\b[^\n]{0,200}? (?:-u|--user) [\"']?[^\s:]{1,100}:([^\s\"']+)",
        r"\b(?:mysql\w{0,5}\b[^\n]{0,200}? -p|(?:sshpass|docker login|az login)\b[^\n]{0,200}? -p "
        r"|redis-cli\b[^\n]{0,200}? -a )[\"']?([^\s\"']{3,200})",
        r"(?i:auth ?= ?|auth|\.login|credential)\([\"'][^\s\"']{1,100}[\"'], ?[\"']([^\s\"']{3,200})[\"']\)",
        r"getConnection\([^\n]{1,200}?, ?\"[^\s\"]{1,100}\", ?\"([^\s\"]{3,200})\"\)",
        r"\b(?i:login|creds|credentials)(?::| is| are) [\w.@-]{2,60} ?/ ?(?=\S{0,40}\d)([!-~]{5,60}(?<![.,]))",
        r"\b(?i:session_?id|sessid|session|sid)=([\w%.-]{24,})",
        r"(?i:password|secret|api_?key|token)>([^\s<]{3,200})</",
    )
]
_LABEL = re.compile(
    rf"(?:(?<![a-z])|(?-i:(?=[A-Z][a-z])|(?<=PG)))(?:{words.LABELS})(?![a-z])", re.IGNORECASE | re.ASCII
)
_LABEL_JA = re.compile(words.LABELS_JA)
_OWNER = r"(?: (?:for|to|on|of|at|in|i|we|you|that|which)(?: [^\s,;:=]{1,60}+){1,7}?)?"
_LINK = re.compile(
    r"(?P<assigned>(?:_?(?:prod|dev|test|staging|\d))?"
    r"(?:: ?[&\w\[\]]{1,30}(?= =))?[\"'\]*]{0,2} {0,30}(?:=>|[:?]=|={1,3}) {0,3}|\"?\s{1,40}value[:=] ?)"
    rf"|(?:{_OWNER}(?:,? (?:is|was|are|will be|would be|should be|remains)|'s)"
    r"(?: (?:now|still|just|actually|simply|currently|always|probably|literally|set to|changed to|reset to)){0,2}"
    rf"(?: ?[:,-]|\.\.\.)?\s{{1,4}}|{_OWNER}[\"'*]{{0,2}} ?:(?!:)(?:\*\*(?= ))?(?: {{0,2}}\n{{1,2}}| {{0,30}})"
    r"| ?(?:は|が|って)[、:]?\s{0,3})",
    re.IGNORECASE,
)
_LOOSE_LINK = re.compile(
    rf"{_OWNER}(?: has been \w+)? (?:to|as) |,? (?:[-—] |it's |it is )?| ?を ?|(?=[「『])|(?:[\"'], ?|\()(?=[\"'])",
    re.I,
)
_VALUE = re.compile(
    r"[bfr]?\"(?![\s,;)])([^\"\n]{1,200})\"|[bfr]?'(?![\s,;)])([^'\n]{1,200})'(?![\w\[])|`([^`\n]{1,200})`"
    r"|「([^」\n]{1,200})」|『([^』\n]{1,200})』"
    r"|([!-~\u00c0-\u024f]{1,1000})"
)
_NEXT_SETTING = re.compile(r";(?=[\w ]{1,40}=|$)|&(?=\w{1,40}=)")
_DIGITS = re.compile(r"\d{3,10}(?:[ -]\d{3,4}){0,2}(?![\w/%]|[.,:-]\d)|\d(?:[ -]\d){2,7}(?!\w)", re.ASCII)
_UNIT = re.compile(rf"[ -]?(?:{words.UNITS})", re.IGNORECASE)
_CLAUSE_ENDS = re.compile(
    r" ?(?:$|[\r\n.,;!)。、]|で(?!ハッシュ|管理|保存|暗号|生成)|だ|に"
    r"|(?:and|but|so|if|btw|by the way|for|please|now|lol|thanks)\b| *#)",
    re.I,
)
_WORDS = re.compile(r"[a-z]{2,20}(?: (?!(?:and|but|so|if|please)\b)[a-z]{1,20}){2,23}", re.IGNORECASE)
_KANA = re.compile(r"([ぁ-んァ-ヶー]{2,20}?[0-9]*|[一-鿿ぁ-んァ-ヶー]{1,10}[0-9]{2,8})(?=です|だよ|だ。|。|$)")
_REST_OF_SENTENCE = re.compile(
    r"(?![_.\"'(A-Za-z]| (?:reset|policy|manager|field|hash|file|id|name)\b)(?:[^\n.。]|\.(?=\S)){0,60}"
)
_NEAR = re.compile(
    r"(?:(?<=[ \"'`(])|(?<=[^\x00-\x7f]))[\w!@#$%^&*+?-]{4,100}+(?=[\s\"'`,)]|\.?$|\.\s|[^\x00-\x7f])", re.ASCII
)
_INTRODUCED = re.compile(r"(?:\b(?:is|was|be|it's|its|try|tried|typed|use|to)|\d,|[:はか、]) ?[\"'`「]?$")
_SEED = re.compile(r"[a-z]{3,8}(?: [a-z]{3,8}){11,23}(?= ?(?:$|[\r\n.,]))")
_VALUE_FIRST = re.compile(
    r"(?<!\S)[\"'`]?([!-~]{3,100}?)[\"'`]? (?:is|was|as) (?:my|our|the|his|her|their|your) (?:[\w'-]{1,20} ){0,3}$"
    r"|(?<![!-~])([!-~]{3,100})」? ?[がを](?:[^\s、。]{1,12}の|新しい)?$",
    re.IGNORECASE,
)
_NUMBERS = re.compile(r"(?<![\w-])\d++(?:(?:[ .ー-]| - |  )\d++)*(?!\w|-\w)", re.ASCII)
_ISSUED = re.compile(words.CARD_NUMBERS)
_OTHER_NUMBER = re.compile(rf"(?:{words.OTHER_NUMBERS})(?:(?!card|カード|visa|amex)[^\d.。,、\n]){{0,16}}$|\+$", re.I)
_ASKS = re.compile(rf"\b(?:{words.ASKING})\b(?: [\w'-]+){{0,6}} $|^what $", re.IGNORECASE)
_PROMPT = re.compile(r"(?:and |now )?(?:your |the )?(?:[\w-]+ )?(?:\?|:|,? please[.?]?)", re.IGNORECASE)
_ASKS_JA = re.compile(
    r"は(?:何|なん|[?]|いくつ)|を?(?:教え|お教え|ご?入力|お知らせ|お願い|伺|お伺|お聞かせ|送っ|貼)|をどうぞ"
)


def mask(text: str) -> str:
    """`text` with each password, key and card number replaced by `[secret]`. Masking again changes nothing."""
    for _ in range(_PASSES):
        plain, origins = _plain(text)
        masked = _replace(
            text, origins, [*_by_shape(plain), *_by_label(plain), *_card_numbers(plain), *_unlabelled(plain, plain)]
        )
        if masked == text:
            break
        text = masked
    return text


def asks_for_secret(question: str) -> bool:
    """Whether `question` asks for a password, code or key, so that the reply may be one with no label beside it."""
    plain, _ = _plain(question)
    for start, end in sentences(plain):
        sentence = plain[start:end]
        for label in _labels(sentence):
            before, after = sentence[max(0, label.start() - 80) : label.start()], sentence[label.end() :][:40]
            if _ASKS_JA.match(after):
                return True
            if label[0].lower() in ("key", "secret") and "your" not in before.lower():
                continue
            if _PROMPT.fullmatch(before + after):
                return True
            if _ASKS.search(before) and words.AFTER_A_REQUEST.match(after) and not words.NO_REQUEST.search(before):
                return True
    return False


def mask_answer(text: str) -> str:
    """As `mask`, for a reply to a question that `asks_for_secret`. "I forgot it" and the like survive."""
    text = mask(text)
    plain, origins = _plain(text)
    found = [_trimmed(plain, match.span()) for match in re.finditer(r"[!-~\u00c0-\u024f]+", plain)]
    spans = [span for span in found if _could_answer(plain, *span)]
    bare = None if spans or MASK in plain else words.BARE_ANSWER.match(plain)
    # A capital and a full stop make a sentence, such as "Understood."
    if bare and not _is_talk(bare[1]) and not re.fullmatch(r"[A-Z][a-z ]+[.,!]", bare[0]):
        spans = [bare.span(1)]
    return _replace(text, origins, spans)


def mask_reply(text: str, before: str) -> str:
    """As `mask`, and also what looks like a secret if the message `before` was about one."""
    text = mask(text)
    plain, origins = _plain(text)
    return _replace(text, origins, list(_unlabelled(plain, _plain(before[: _A_MESSAGE + 1])[0])))


def _could_answer(text: str, start: int, end: int) -> bool:
    value = text[start:end]
    if value.isdigit():
        return len(value) > 2 and not _UNIT.match(text, end) and (len(text) < 80 or len(value) > 5)
    if words.PLACEHOLDER.match(text, start) or (len(text) > end - start + 20 and _is_name(value.strip("`*("))):
        return False
    return _looks_made_up(value)


def _plain(text: str) -> tuple[str, Sequence[int]]:
    """Narrow full-width characters and drop invisible ones. Also returns each character's index in `text`."""
    if text.isascii():
        return text, range(len(text))
    origins = [at for at, character in enumerate(text) if unicodedata.category(character) != "Cf"]
    return "".join(text[at] for at in origins).translate(_NARROW), origins


def _replace(text: str, origins: Sequence[int], spans: list[Span]) -> str:
    pieces, at = [], 0
    for start, end in sorted((origins[start], origins[end - 1] + 1) for start, end in spans):
        if start >= at:
            pieces += [text[at:start], MASK]
        at = max(at, end)
    return "".join([*pieces, text[at:]])


def _by_shape(text: str) -> Iterator[Span]:
    for shape in _SHAPES:
        for match in shape.finditer(text):
            if not words.PLACEHOLDER.match(text, match.start(1)) and not _names_a_variable(match[1]):
                yield match.span(1)


def _labels(text: str) -> list[re.Match[str]]:
    return [*_LABEL.finditer(text), *_LABEL_JA.finditer(text)]


def _by_label(text: str) -> Iterator[Span]:
    found = (0, 0)
    for label in _labels(text):
        within = found[0] <= label.start() and label.end() < found[1]
        if within or _has_another_sense(text, label):
            continue
        if span := _value_after(text, label) or _value_before(text, label):
            found = span
            yield span
        yield from _values_near(text, label)


def _has_another_sense(text: str, label: re.Match[str]) -> bool:
    """Whether the word before `label` changes its meaning, as in "partition key". A password is always a password."""
    qualified = words.OTHER_SENSE.search(text, max(0, label.start() - 14), label.start())
    return qualified is not None and "word" not in label[0].lower()


def _unlabelled(text: str, topic: str) -> Iterator[Span]:
    """Find what looks like a password or key in a short message, when `topic` is about one: "is Elm#2031 ok?"."""
    if max(len(text), len(topic)) > _A_MESSAGE:
        return
    kinds = {label.lastgroup for label in _labels(topic) if not _has_another_sense(topic, label)}
    answers_about_a_key = "key" in kinds and topic is not text and topic.rstrip().endswith("?")
    for near in _NEAR.finditer(f" {text}"):
        start, end = _trimmed(text, (near.start() - 1, near.end() - 1))
        value = text[start:end]
        if words.EVERYDAY_SHAPES.fullmatch(value) or _is_name(value) or words.PLACEHOLDER.match(text, start):
            continue
        is_login = re.search(r"(?i)\b(?:user(?:name)?|login|account|ssid|network)(?: is|:)? $", text[:start])
        is_password = "password" in kinds and words.LIKE_A_PASSWORD.fullmatch(value) and not is_login
        if is_password or (answers_about_a_key and words.RANDOM.search(value)):
            yield start, end


def _values_near(text: str, label: re.Match[str]) -> Iterator[Span]:
    """Find what can only be a secret in the rest of the sentence: "my password, the old one, was Elm#2031"."""
    rest = _REST_OF_SENTENCE.match(text, label.end())
    last = rest.end() if rest else 0
    for near in _NEAR.finditer(text, label.end(), last + 102):
        start, end = _trimmed(text, near.span())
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
        ordinary = _is_name(value) or words.EVERYDAY_SHAPES.fullmatch(value) or re.search("_[a-z]+_", value)
        if secret and not (ordinary or words.PLACEHOLDER.match(text, start) or _UNIT.match(text, end)):
            yield start, end


def _value_after(text: str, label: re.Match[str]) -> Span | None:
    """Find the value in "my password is hunter2"."""
    link = _LINK.match(text, label.end()) or _LOOSE_LINK.match(text, label.end())
    if not link:
        return None
    kind, at, stated = label.lastgroup, link.end(), link.re is _LINK
    before = text[max(0, label.start() - 80) : label.start()]
    given = stated or (link[0].endswith(" to ") and words.CHANGED.search(before) is not None)
    given = given or (link[0] == " " and re.search(r"\buser(?:name)?:? (?!and |or )\S+ (?:and )?$", before) is not None)
    if kind == "code":
        digits = _DIGITS.match(text, at + text.startswith(tuple("\"'`「"), at))
        if not digits or _UNIT.match(text, digits.end()) or (link[0].endswith(" to ") and not given):
            return None
        return None if label[0].lower() == "pin" and len(digits[0]) < 4 else digits.span()
    if kind == "phrase" and (seed := _SEED.match(text, at)) and len(words.GRAMMAR.intersection(seed[0].split())) < 4:
        return seed.span()
    if kind != "key" and stated:
        phrase = _KANA.match(text, at) or _WORDS.match(text, at)
        if phrase and _CLAUSE_ENDS.match(text, phrase.end()) and not _is_talk(phrase[0]):
            return phrase.span()
    match = _VALUE.match(text, at)
    if not match:
        return None
    quoted = match.lastindex != _VALUE.groups
    start, end = match.span(match.lastindex or 0) if quoted else _trimmed(text, match.span())
    value = text[start:end]
    if not value or MASK in value or words.PLACEHOLDER.match(text, start):
        return None
    if len(value) < 3 or (not given and re.match(r"[a-z_]+=[^=]", value)):
        return None
    if value.isdigit() and (len(value) < 4 or _UNIT.match(text, end)):
        return None
    if not quoted and _is_code(text, at, link[0], before):
        return None
    if kind == "key":
        secret = _is_key(value, label[0].lower(), given)
    elif not given and not (quoted and link[0] in ("", " ", "を")):
        secret = _looks_made_up(value) and not _is_name(value)
    elif quoted:
        secret = not _is_caption(value)
    else:
        # An ordinary word counts only where the sentence stops at it, as a description seldom does.
        stops = len(value) < 65 and _CLAUSE_ENDS.match(text, end) is not None and not _is_talk(value)
        secret = stops or _looks_made_up(value) or (stated and link["assigned"] is not None)
    return (start, end) if secret else None


def _is_code(text: str, at: int, link: str, before: str) -> bool:
    """Whether the unquoted value at `at` is a variable, a call or a type. `link` joins it to its label."""
    name = words.REFERENCE.match(text, at)
    if not name:
        return text.startswith(tuple("([{\"'`\\>|"), at)
    # In a sentence or an environment file, "SuperSecret" is no variable.
    literal = name[0].isalpha() and re.search(r"(?:[A-Z]=|\b(?:is|was|to) |は)$", text[max(0, at - 5) : at])
    if (_names_a_variable(name[0]) and not literal) or words.CODE_AFTER.match(text, name.end()):
        return True
    if not link.rstrip().endswith((":", "=", "=>")):
        return False
    reaches_in = re.search(r"\.|->|::|^\$\w*_", name[0]) is not None
    spaced = link.startswith(" ") and ("_" in name[0] or text.startswith((";", " or ", " if "), name.end()))
    return reaches_in or spaced or link[0] in "\"'" or words.CODE_BEFORE.search(before) is not None


def _is_name(value: str) -> bool:
    """Whether `value` starts with words that are joined as in code, and not with random letters."""
    name = words.REFERENCE.match(value.replace("-", "_"))
    return name is not None and len(words.NAME_PARTS.findall(name[0])) <= 1 + len(name[0]) // 4


def _names_a_variable(value: str) -> bool:
    """Whether `value` is a name such as `db_password`, `$token` or `SecretStr`."""
    parts = words.NAME_PARTS.findall(value) if words.REFERENCE.fullmatch(value) else []
    return bool(parts) and parts[-1].lower() in words.NAME_ENDINGS


def _is_caption(value: str) -> bool:
    """Whether a quoted value only names a secret: "Password", "DB_PASSWORD", "Enter your password"."""
    if " " in value:
        return bool(_labels(value))
    return bool(_LABEL.fullmatch(value) or _LABEL_JA.match(value)) or (value.isupper() and _names_a_variable(value))


def _is_key(value: str, label: str, given: bool) -> bool:
    if " " in value or len(value) < 6:
        return False
    if label in ("key", "キー"):
        return words.RANDOM.search(value) is not None
    if _is_name(value):
        # Only a signing secret is ever made of words.
        return given and "secret" in label and len(value) >= 16 and not _names_a_variable(value.replace("-", "_"))
    if not given or value.isdigit():
        return len(value) >= 16 and _looks_made_up(value) and not re.search("_[a-z]+_", value)
    return (
        re.search(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][_-]\d|\w[!@#$]\w|[A-Za-z]{20}|(?:[a-z][A-Z].*){3}", value) is not None
    )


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
    if words.PLACEHOLDER.match(text, start) or _names_a_variable(value):
        return None
    if label.lastgroup == "key":
        secret = _is_key(value, label[0].lower(), given=False)
    else:
        secret = _looks_made_up(value) or (label.lastgroup == "password" and opens and not _is_talk(value))
    return (start, end) if secret else None


def _trimmed(text: str, span: Span) -> Span:
    """Cut trailing punctuation and further settings off an unquoted value: "abc;User=x" gives "abc"."""
    start, end = span
    setting = _NEXT_SETTING.search(text, start, end)
    value = text[start : setting.start() if setting else end].rstrip(".,;:?\"')}")
    return start, start + len(value.rstrip("!") if value.rstrip("!").isalpha() else value)


def _looks_made_up(value: str) -> bool:
    """Whether `value` has the digits, symbols or inner capitals that an ordinary word lacks."""
    if len(value) < 4 or MASK in value or words.EVERYDAY_SHAPES.fullmatch(value):
        return False
    return bool(re.search(r"[0-9@#$%^&*_+=~]|[a-z][A-Z]|!\w|\w-\w+-\w", value) and re.search(r"\w", value))


def _is_talk(value: str) -> bool:
    """Whether `value` says something about a secret ("too weak", "expired") and is not the secret itself."""
    first, *rest = value.lower().split()
    if not value.isascii():
        return words.TALK_JA.search(value) is not None
    if words.EVERYDAY_SHAPES.fullmatch(value):
        return True
    if rest:
        return any(word in words.GRAMMAR for word in [first, *rest]) or first in words.TALK - {"correct"}
    return first in words.TALK or first in words.GRAMMAR or words.TALK_ENDINGS.search(first) is not None


def _card_numbers(text: str) -> Iterator[Span]:
    for run in _NUMBERS.finditer(text):
        if len(run[0]) < 13 or _OTHER_NUMBER.search(text, max(0, run.start() - 40), run.start()):
            continue
        groups = list(re.compile("[0-9]+").finditer(text, *run.span()))
        named = words.CARD.search(text, max(0, run.start() - 40), run.start()) is not None
        # An expiry date, a security code or another card may follow in the same run of digits.
        while card := next((groups[:n] for n in range(1, 6) if _is_card([g[0] for g in groups[:n]], named)), None):
            yield card[0].start(), card[-1].end()
            del groups[: len(card)]


def _is_card(groups: list[str], named: bool) -> bool:
    """Sixteen digits that are `named` as a card count even with a typo, which would be easy to undo."""
    digits = "".join(groups)
    if not _ISSUED.fullmatch(digits) or any(len(group) < 4 for group in groups[:-1]):
        return False
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return luhn % 10 == 0 or (named and len(digits) == 16)
