"""Applies masking and the screen: the built-in ones, or the functions that a policy puts in their place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..policy import Policy
from ..text.sentences import Span
from . import screen, secrets

_CONTROLS = re.compile("[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
_WORD = re.compile(r"[A-Za-z0-9][!#-&*+\--:?-Z^_a-z~]{2,}[A-Za-z0-9]")  # stops at quotes, brackets and "="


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
        given: The hashes of the secrets that have been masked so far.
    """

    secret_asked: bool = False
    given: frozenset[int] = frozenset()

    def masked(self, texts: Sequence[str], policy: Policy) -> list[str]:
        if policy.mask:
            return [masked(text, policy) for text in texts]
        results: list[str] = []
        given, lasting = set(self.given), set(self.given)
        for before, text in pairwise(["", *texts]):
            result = secrets.mask_answer(text) if self.secret_asked else text
            result = secrets.mask_reply(_CONTROLS.sub("", result), before)
            found = set(_WORD.findall(text)) - set(_WORD.findall(result)) if result != text else set()
            # A plain word or number has an ordinary sense too. It is masked again only in this call, and not if it
            # came from a pasted file, where "password: admin" is common.
            lasting.update(hash(word) for word in found if not (word.isalpha() or word.isdigit()))
            given.update(hash(word) for word in found if hash(word) in lasting or "\n" not in text)
            results.append(
                _WORD.sub(lambda w: "[secret]" if hash(w[0]) in given else w[0], result) if given else result
            )
            self.secret_asked = secrets.asks_for_secret(text)
        self.given = frozenset(lasting)
        return results


def masked_dialogue(texts: Sequence[str], policy: Policy, *, secret_asked: bool = False) -> list[str]:
    return Dialogue(secret_asked).masked(texts, policy)


def dangerous_spans(text: str, policy: Policy) -> list[Span]:
    return screen.dangerous_spans(text, policy.screen or screen.is_dangerous)
