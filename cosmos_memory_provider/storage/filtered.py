"""What this process has found that a content filter refuses."""

from collections.abc import Iterable, Sequence

from .._util.lru import Lru
from ..stores.protocol import digest


class Filtered:
    """Keeps digests of the refused texts, and a notice for each user who went without one."""

    def __init__(self) -> None:
        self._refused: Lru[str, None] = Lru(10_000)
        self._notices: Lru[tuple[str, str], str] = Lru(100)

    @property
    def last_notice(self) -> str | None:
        return next(reversed(self._notices.values()), None)

    def add(self, texts: Iterable[str]) -> None:
        self._refused.update(dict.fromkeys(map(digest, texts)))

    def refuses(self, text: str) -> bool:
        return digest(text) in self._refused

    def note(self, work: str, user_id: str, left_out: Sequence[str] | None) -> None:
        """Note the ids of the items that `work` went without, as far as they are known. None if it lacked nothing."""
        self._notices.pop((work, user_id), None)
        if left_out is not None:
            self._notices[work, user_id] = (
                f"{work} for the user {user_id!r} went without {', '.join(left_out) or 'some of its memory'}, as the"
                " model's content filter refuses it. Correct or forget what is at fault."
            )
