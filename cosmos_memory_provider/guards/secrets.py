"""Masking of passwords, keys and card numbers, in English and Japanese.

A secret is known by its shape (`secret_shapes`), by the label beside it (`secret_labels`), or by what the conversation
is about (here). Every pattern bounds its repeats or is anchored, so the time taken grows in line with the text.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from .._util.word_lists import any_of
from ..text.sentences import Span, sentences
from . import secret_words as words
from .secret_labels import by_label, find_labels, has_another_sense
from .secret_shapes import by_shape
from .secret_words import LISTS, MASK, is_name, is_talk, looks_made_up, trimmed

_A_MESSAGE = 300  # characters; anything longer is likely to be a document or code
_PASSES = 4  # masking one secret can bring the next within reach of its label

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3000\u00a0‘’“”‐‑–−", "  ''\"\"----"
)

_ASKS = re.compile(rf"\b(?:{any_of(LISTS['asking'])})\b(?: [\w'-]+){{0,6}} $|^what $", re.IGNORECASE)
_PROMPT = re.compile(r"(?:and |now )?(?:your |the )?(?:[\w-]+ )?(?:\?|:|,? please[.?]?)", re.IGNORECASE)
_ASKS_JA = re.compile(
    r"は(?:何|なん|[?]|いくつ)|を?(?:教え|お教え|ご?入力|お知らせ|お願い|伺|お伺|お聞かせ|送っ|貼)|をどうぞ"
)
_NO_REQUEST = re.compile(
    r"\b(?:never|not|don't|won't|how|where|why|when|should|an?(?! new)|(?<!can )(?<!may )(?<!could )(?:i|we) (?!need)"
    r"|you(?:'ll| will)? (?:need|have|get))\b",
    re.IGNORECASE,
)
_BARE_ANSWER = re.compile(
    r"\s{0,4}(?:(?:sure|ok|okay|yes|yeah|oh|um|はい|ええと)[,.!、。] ?)?"
    r"(?:i think )?(?:it's |it is |its |that's |try |use |make it )?"
    r"[\"'`「]?([^\W\d_][\w'-]{1,60}?(?: [\w'-]{1,20}){0,23}?)[\"'`」]?(?:です|だよ)?(?:[.,!。、\n]|\s{0,4}$)",
    re.IGNORECASE,
)
_LIKE_A_PASSWORD = re.compile(r"[A-Za-z]{5,}\d{2,6}[!@#$%^&*?]*|(?=.*[A-Za-z]{2})(?=.*\d)(?=.*\w[!@#$%^&*]).{8,}")


def mask(text: str) -> str:
    """`text` with each password, key and card number replaced by `[secret]`. Masking again changes nothing."""
    for _ in range(_PASSES):
        plain, origins = _plain(text)
        masked = _replace(text, origins, [*by_shape(plain), *by_label(plain), *_unlabelled(plain, plain)])
        if masked == text:
            break
        text = masked
    return text


def asks_for_secret(question: str) -> bool:
    """Whether `question` asks for a password, code or key, so that the reply may be one with no label beside it."""
    plain, _ = _plain(question)
    for start, end in sentences(plain):
        sentence = plain[start:end]
        for label in find_labels(sentence):
            before, after = sentence[max(0, label.start() - 80) : label.start()], sentence[label.end() :][:40]
            if _ASKS_JA.match(after):
                return True
            if label[0].lower() in ("key", "secret") and "your" not in before.lower():
                continue
            if _PROMPT.fullmatch(before + after):
                return True
            if _ASKS.search(before) and words.AFTER_A_REQUEST.match(after) and not _NO_REQUEST.search(before):
                return True
    return False


def mask_answer(text: str) -> str:
    """As `mask`, for a reply to a question that `asks_for_secret`. "I forgot it" and the like survive."""
    text = mask(text)
    plain, origins = _plain(text)
    found = [trimmed(plain, match.span()) for match in re.finditer(r"[!-~\u00c0-\u024f]+", plain)]
    spans = [span for span in found if _could_answer(plain, *span)]
    bare = None if spans or MASK in plain else _BARE_ANSWER.match(plain)
    # A capital and a full stop make a sentence, such as "Understood."
    if bare and not is_talk(bare[1]) and not re.fullmatch(r"[A-Z][a-z ]+[.,!]", bare[0]):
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
        return len(value) > 2 and not words.UNIT.match(text, end) and (len(text) < 80 or len(value) > 5)
    if words.PLACEHOLDER.match(text, start) or (len(text) > end - start + 20 and is_name(value.strip("`*("))):
        return False
    return looks_made_up(value)


def _unlabelled(text: str, topic: str) -> Iterator[Span]:
    """Find what looks like a password or key in a short message, when `topic` is about one: "is Elm#2031 ok?"."""
    if max(len(text), len(topic)) > _A_MESSAGE:
        return
    kinds = {label.lastgroup for label in find_labels(topic) if not has_another_sense(topic, label)}
    answers_about_a_key = "key" in kinds and topic is not text and topic.rstrip().endswith("?")
    for near in words.NEAR.finditer(f" {text}"):
        start, end = trimmed(text, (near.start() - 1, near.end() - 1))
        value = text[start:end]
        if words.EVERYDAY_SHAPES.fullmatch(value) or is_name(value) or words.PLACEHOLDER.match(text, start):
            continue
        is_login = re.search(r"(?i)\b(?:user(?:name)?|login|account|ssid|network)(?: is|:)? $", text[:start])
        is_password = "password" in kinds and _LIKE_A_PASSWORD.fullmatch(value) and not is_login
        if is_password or (answers_about_a_key and words.RANDOM.search(value)):
            yield start, end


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
