"""Applies masking and the screen: the built-in ones, or the functions that a policy puts in their place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..policy import Policy
from ..text.sentences import Span
from . import screen, secrets

_CONTROLS = re.compile("[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
_LETTERS = "A-Za-z0-9À-ÖØ-öø-ɏ"
_WORD = re.compile(rf"[{_LETTERS}][{_LETTERS}!#-&*+\-./:?@^_~]{{2,}}[{_LETTERS}]")  # stops at quotes, brackets and "="
_PIECE = re.compile(f"[{_LETTERS}]+")


def masked(text: str, policy: Policy) -> str:
    """Remove secrets, control codes and lone surrogates, so that `text` may be stored, embedded or extracted."""
    return (policy.mask or secrets.mask)(_CONTROLS.sub("", text))


@dataclass(slots=True)
class Dialogue:
    """Masks the messages of one conversation, in order.

    It catches two secrets that have no label beside them: the bare answer to "Your password?", and a secret that is
    repeated later.

    Attributes:
        secret_asked: Whether the last message asked for a secret.
        given: The hashes of the secrets masked so far, other than plain words and numbers.
    """

    secret_asked: bool = False
    given: frozenset[int] = frozenset()

    def masked(self, texts: Sequence[str], policy: Policy) -> list[str]:
        if policy.mask:
            return [masked(text, policy) for text in texts]
        results: list[str] = []
        # A plain word or number has an ordinary sense too. It is masked again only in this call, and not if it came
        # from a pasted file, where "password: admin" is common.
        ordinary: set[str] = set()
        for before, text in pairwise(["", *(_CONTROLS.sub("", text) for text in texts)]):
            message = secrets.mask_message(text, before=before, is_answer=self.secret_asked)
            if message.secrets:
                found = _secret_words(text, message)
                self.given |= {hash(word) for word in found if not (word.isalpha() or word.isdigit())}
                ordinary.update(() if "\n" in text else found)
            if self.given or ordinary:
                message.remove(lambda said: self._repeats(said, ordinary))
            results.append(message.text)
            self.secret_asked = secrets.asks_for_secret(text)
        return results

    def _repeats(self, text: str, ordinary: set[str]) -> Iterator[Span]:
        yield from (word.span() for word in _WORD.finditer(text) if word[0] in ordinary or hash(word[0]) in self.given)
        yield from (piece.span() for piece in _PIECE.finditer(text) if hash(piece[0]) in self.given)  # "ana/Elm2031"
        for word in filter(screen.JAPANESE_LETTER.match, ordinary):  # no spaces mark where it starts and ends
            yield from (match.span() for match in re.finditer(re.escape(word), text))


def _secret_words(text: str, message: secrets.Masked) -> set[str]:
    """Choose the words by which to know the secrets that `message` took out of `text`, if they are said again."""
    words = {word for secret in message.secrets for word in _WORD.findall(secret)}
    whole = set(_WORD.findall(secrets.plain(text)))
    # A plain word inside a longer one is most often a default, as in "postgres://app:password@db".
    words = {word for word in words if word in whole or not word.isalpha()}
    japanese = {secret for secret in message.secrets if screen.JAPANESE_LETTER.match(secret) and len(secret) > 2}
    return (words - set(_WORD.findall(secrets.plain(message.text)))) | japanese


def masked_dialogue(texts: Sequence[str], policy: Policy, *, secret_asked: bool = False) -> list[str]:
    return Dialogue(secret_asked).masked(texts, policy)


def dangerous_spans(text: str, policy: Policy, *, is_reply: bool = False) -> list[Span]:
    if policy.screen:
        return screen.judged_spans(text, policy.screen)
    return screen.dangerous_spans(text, is_reply=is_reply)
