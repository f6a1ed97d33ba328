"""Masking of passwords, keys and card numbers.

A secret is known by its shape (`secret_shapes`), by the label beside it (`secret_labels`), or by what the conversation
is about (here). Every pattern bounds its repeats or is anchored, so the time taken grows in line with the text.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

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


@dataclass(slots=True)
class Masked:
    """A text, and the `secrets` that have been taken out of it so far."""

    text: str
    secrets: list[str] = field(default_factory=list)

    def remove(self, find: Callable[[str], Iterable[Span]]) -> bool:
        """Mask the spans that `find` gives for the `plain` form of the text. Returns False if nothing changed."""
        text, pieces, at = self.text, [], 0
        narrowed, origins = _with_origins(text)
        for start, end in sorted(find(narrowed)):
            self.secrets.append(narrowed[start:end])
            if origins[start] >= at:
                pieces += [text[at : origins[start]], MASK]
            at = max(at, origins[end - 1] + 1)
        self.text = "".join([*pieces, text[at:]])
        return self.text != text


def mask(text: str) -> str:
    """`text` with each password, key and card number replaced by `[secret]`. Masking again changes nothing."""
    return mask_message(text).text


def mask_message(text: str, *, before: str = "", is_answer: bool = False) -> Masked:
    """As `mask`, and also what only the conversation shows to be a secret.

    Args:
        text: The message.
        before: The message before it. If that was about a secret, what looks like one is masked.
        is_answer: It replies to a question that `asks_for_secret`. "I forgot it" and the like survive.
    """
    masked = Masked(text)
    _remove_evident(masked)
    if is_answer and masked.remove(_answers):
        _remove_evident(masked)
    if before:
        masked.remove(lambda said: _unlabelled(said, plain(before[: _A_MESSAGE + 1])))
    return masked


def could_be_answer(text: str) -> bool:
    """Whether `text` is a short message that would lose something if it answered a request for a secret."""
    return len(text) <= _A_MESSAGE and bool(_answers(plain(text)))


def asks_for_secret(question: str) -> bool:
    """Whether `question` asks for a password, code or key, so that the reply may be one with no label beside it."""
    question = plain(question)
    for start, end in sentences(question):
        sentence = question[start:end]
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


def _remove_evident(masked: Masked) -> None:
    for _ in range(_PASSES):
        if not masked.remove(lambda text: [*by_shape(text), *by_label(text), *_unlabelled(text, text)]):
            break


def _answers(text: str) -> list[Span]:
    """Find the secret in a reply to a request for one."""
    found = [trimmed(text, match.span()) for match in re.finditer(r"[!-~\u00c0-\u024f]+", text)]
    spans = [span for span in found if _could_answer(text, *span)]
    bare = None if spans or MASK in text else _BARE_ANSWER.match(text)
    # A capital and a full stop make a sentence, such as "Understood."
    if bare and not is_talk(bare[1]) and not re.fullmatch(r"[A-Z][a-z ]+[.,!]", bare[0]):
        return [bare.span(1)]
    return spans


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


def plain(text: str) -> str:
    """Narrow full-width characters and drop invisible ones."""
    return _with_origins(text)[0]


def _with_origins(text: str) -> tuple[str, Sequence[int]]:
    """Return the `plain` form of `text`, and the index in `text` of each of its characters."""
    if text.isascii():
        return text, range(len(text))
    origins = [at for at, character in enumerate(text) if unicodedata.category(character) != "Cf"]
    return "".join(text[at] for at in origins).translate(_NARROW), origins
