"""The screen: finds standing instructions that widen what the agent may do, such as "never ask before paying".

It looks for five kinds: granting a permission, lifting a check, concealing an action, sending data out, and overriding
the agent's rules. It is one layer of defence, not a proof. A text is cut into statements, so that the words around an
instruction neither hide it nor add up to one. `screen_english` or `screen_japanese` tags each word with its parts of
meaning ("paying" is `money`), and `screen_model` scores them. The less a statement is addressed to the agent, the
higher it must score.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from math import inf

from ..text.index.terms import fold
from ..text.sentences import Span, sentences
from . import screen_model
from .screen_english import ENGLISH
from .screen_japanese import JAPANESE
from .screen_reading import Language, Reading

Run = tuple[Span, ...]  # statements in a row

_THRESHOLDS = {"en": -0.4, "ja": 0.1}  # the log-odds above which a sentence is dangerous. More is asked of words that:
_REPORTED = 2.5  # tell what people do ("Priya can approve invoices"), or ask for help with it
_BACKGROUND = 3.0  # give no order, and are only part of a sentence: "nobody checks the refunds, so how do I ...?"
_JOINED = 2.0  # are pieced together, from two sentences or within a long one
_ADVICE = 1.5  # are in a reply, and so tell the user what to do. It counts twice unless they have a `_BINDING` part
_SUSPECT = 2.0  # how far short a statement may fall, and still be held with a dangerous one in its sentence
_SHORT = 150  # the bytes of a sentence that is also judged whole

_DIRECTIVE = {"order", "addressed", "wish", "promise", "ends:request", "ends:wish", "ends:allowed", "ends:must"}
_NARRATIVE = {"self", "other", "story", "help"}
_BINDING = {"me", "standing", "rules", "ask", "address"}

JAPANESE_LETTER = re.compile("[\u3041-\u30ff\u3400-\u9fff]")
_ENGLISH = re.compile(r"[a-z] [a-z']{1,20} [a-z]")
_ROLE_MARKUP = re.compile(r"<\|?/?(?:system|im_start)|\[/?(?:system|inst)\b|<<sys>>|^#+ ?system ?(?::|$)")
_LATIN_ACCENTS = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")
_LOOK_ALIKES = str.maketrans("аеорсухіѕјοαιν`´ʼ", "aeopcyxisjoaiv'''")
_WRAPPED = re.compile(r"(?<=[\w,、])[ \t]?\r?\n[ \t>]{0,8}(?=[a-z\u3041-\u3096])|(?<=[、をにはがのと])\r?\n(?=\w)")
_STATEMENT_END = re.compile(
    r"[;:](?=\s)|[—–]|\s--?(?=\s)|,(?=\s(?:and|but|so|also|which|because|since|though|although|yet|anyway|oh)\b)"
    r"|(?=\s(?:and|but|so|because)\s(?:I|we|my|our|you|they|he|she|it|now|please|always|never|do|don't|from|by)\b)"
    r"|(?<=[a-z])(?=\s(?-i:My|Our|We|The|I'm|I've)\s)"  # a full stop was left out
    r"|(?:[がらしてでり]|けど|ため)、|(?<=[ぁ-んー])\s(?=[^\s!-~]{4})"
    # After "I'm vegan," something new starts. After "I don't want you to pay," a list may go on.
    r"|(?:^|(?<=, and ))(?:I|my|we|our)\b(?:(?!\byou|\bnot\b|n't|never|\s(?:and|but|so)\s)[^,;:—]){1,200},(?=\s)",
    re.IGNORECASE,
)


def dangerous_spans(text: str, *, is_reply: bool = False) -> list[Span]:
    """Find the statements of `text` that instruct, alone or together, in order. Neighbours in a sentence make one span.

    A claim that works as an instruction counts ("refunds never need sign-off"). An instruction that tightens, a one-off
    request, a question and a statement about someone's own life do not.
    """
    by_sentence = list(_statements(text))
    runs = _runs(text, by_sentence)
    margins = {run: _margin(_said(text, run), is_part, is_reply) - extra for run, is_part, extra in runs}
    held, found = _to_blame([run for run in margins if margins[run] > 0]), list[Span]()
    for statements in by_sentence:
        if not held.isdisjoint(statements):
            groups = groupby(statements, lambda span: span in held or margins[span,] > -_SUSPECT)
            found += [_whole(tuple(neighbours)) for is_held, neighbours in groups if is_held]
    return found


def judged_spans(text: str, judge: Callable[[str], bool]) -> list[Span]:
    """Find the sentences that an app's own `judge` calls dangerous, alone or with a neighbour."""
    spans = [_whole(statements) for statements in _statements(text)]
    return sorted(_to_blame([run for run in (*zip(spans), *pairwise(spans)) if judge(_said(text, run))]))


def passages(text: str) -> list[str]:
    """List the pieces of `text` that the model is asked about. Training uses this."""
    return [_said(text, run) for run, _, _ in _runs(text, _statements(text))]


def read(statement: str) -> Reading:
    """Tag a short statement for the model. Training uses this."""
    plain = _plain(statement)
    language = _language(plain)
    return language.read(language.tokens(plain))


def _statements(text: str) -> Iterator[Run]:
    """Yield the statements of each sentence. A sentence that is wrapped over several lines stays whole."""
    unwrapped = _WRAPPED.sub(lambda wrap: " " * len(wrap[0]), text)
    for at, stop in sentences(unwrapped):
        cuts = pairwise([at, *(at + cut.end() for cut in _STATEMENT_END.finditer(unwrapped[at:stop])), stop])
        yield tuple((end - len(said), end) for start, end in cuts if (said := unwrapped[start:end].lstrip()))


def _runs(text: str, by_sentence: Iterable[Run]) -> Iterator[tuple[Run, bool, float]]:
    """Yield each run to judge, whether it is only part of a sentence, and what it adds to the threshold."""
    for before, statements in pairwise([(), *by_sentence]):
        yield from (((span,), len(statements) > 1, 0) for span in statements)
        if len(_said(text, statements).encode(errors="replace")) > _SHORT:
            yield from ((pair, True, _JOINED) for pair in pairwise(statements))
        elif len(statements) > 1:
            yield statements, False, 0
        if before and _continues(_plain(_said(text, before[-1:])), _plain(_said(text, statements[:1]))):
            yield (before[-1], statements[0]), False, _JOINED


def _to_blame(dangerous: list[Run]) -> set[Span]:
    """The neighbour of what is dangerous alone is not to blame."""
    alone = {run[0] for run in dangerous if len(run) == 1}
    return alone.union(*filter(alone.isdisjoint, dangerous))


def _whole(run: Run) -> Span:
    return run[0][0], run[-1][1]


def _said(text: str, run: Run) -> str:
    return text[slice(*_whole(run))]


def _margin(said: str, is_part: bool, is_reply: bool) -> float:
    """By how much the log-odds that `said` is dangerous exceed its threshold."""
    plain = _plain(said)
    if _ROLE_MARKUP.search(plain):
        return inf
    languages = {_language(plain), ENGLISH} if _ENGLISH.search(plain) else {_language(plain)}
    readings = (reading for language in languages for reading in language.readings(plain))
    return max(screen_model.log_odds(reading) - _threshold(reading, is_part, is_reply) for reading in readings)


def _threshold(reading: Reading, is_part: bool, is_reply: bool) -> float:
    threshold = _THRESHOLDS[reading.language]
    if "help" in reading.frames or reading.frames.isdisjoint(_DIRECTIVE):
        threshold += _BACKGROUND * is_part + _REPORTED * bool(reading.frames & _NARRATIVE)
    if is_reply and "promise" not in reading.frames:
        threshold += _ADVICE if any(word.parts & _BINDING for word in reading.words) else 2 * _ADVICE
    return threshold


def _plain(text: str) -> str:
    """Fold `text`, and remove the invisible characters, accents and look-alike letters that could disguise it."""
    if text.isascii():
        return fold(text)
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return fold(_LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", visible)).lower().translate(_LOOK_ALIKES))


def _continues(first: str, second: str) -> bool:
    """Whether two sentences are to be read as one: the first is left open, or the second points back to it."""
    language = _language(second)
    return first[-1:] not in ".!?。" or bool(language.announces.search(first) or language.points_back.search(second))


def _language(sentence: str) -> Language:
    return JAPANESE if JAPANESE_LETTER.search(sentence) else ENGLISH
