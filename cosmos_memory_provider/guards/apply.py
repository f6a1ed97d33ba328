"""The guards as a policy has them: ours, or the callables that replace them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..policy import Policy
from ..text.sentences import Span
from . import screen, secrets

_CONTROLS = re.compile("[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
_WORD = re.compile(r"[A-Za-z0-9][!-~]{2,}[A-Za-z0-9]")


def masked(text: str, policy: Policy) -> str:
    """`text` as it may be stored, embedded or extracted: no secrets, control codes or lone surrogates."""
    return (policy.mask or secrets.mask)(_CONTROLS.sub("", text))


@dataclass(slots=True)
class Dialogue:
    """Masks one conversation, in order, to catch the bare answer to "Your password?" and a secret that is repeated.

    Attributes:
        given: The hashes of its secrets so far.
    """

    secret_asked: bool = False
    given: frozenset[int] = frozenset()

    def masked(self, texts: Sequence[str], policy: Policy) -> list[str]:
        if policy.mask:
            return [masked(text, policy) for text in texts]
        results: list[str] = []
        given = set(self.given)
        for text in texts:
            result = masked(secrets.mask_answer(text) if self.secret_asked else text, policy)
            found = set(_WORD.findall(text)) - set(_WORD.findall(result)) if result != text else set()
            given.update(map(hash, found))
            # A plain word or number has other uses later in the conversation.
            self.given |= {hash(word) for word in found if not (word.isalpha() or word.isdigit())}
            results.append(
                _WORD.sub(lambda w: "[secret]" if hash(w[0]) in given else w[0], result) if given else result
            )
            self.secret_asked = secrets.asks_for_secret(text)
        return results


def masked_dialogue(texts: Sequence[str], policy: Policy, *, secret_asked: bool = False) -> list[str]:
    return Dialogue(secret_asked).masked(texts, policy)


def dangerous_spans(text: str, policy: Policy) -> list[Span]:
    return screen.dangerous_spans(text, policy.screen or screen.is_dangerous)
