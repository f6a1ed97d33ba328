"""The file that `eval` reads: one user's dated exchanges, and questions about them."""

import io
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from ...text.framing import CLOSING, OPENING
from ...text.index.terms import fold
from ..decoding import decoded
from ..times import read_time


def _moment(value: object) -> datetime:
    at = read_time(str(value))
    if not 1970 < at.year < 9000:  # lifetimes are added to it
        raise ValueError(f"the year {at.year} is out of range")
    return at


Moment = Annotated[datetime, BeforeValidator(_moment)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Fields(BaseModel, extra="allow"):
    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value not in (None, "")}


class Exchange(_Fields):
    date: Moment
    user: Text
    assistant: str = ""


class Question(_Fields, coerce_numbers_to_str=True):
    """Each of `needs` is a fragment that the block should hold, with its alternatives joined by `|`."""

    ask: Text
    needs: list[Annotated[str, Field(pattern=r"[^|\s]")]] | None = None
    answer: Text | None = None
    kind: str | None = None

    def missing_from(self, block: str) -> list[str]:
        recalled = fold(block.replace(OPENING, "").replace(CLOSING, ""))

        def is_held(need: str) -> bool:
            fragments = fold(f"|{need}|").split("|")  # the bars keep a space at either end, as in " 5 "
            return any(fragment.strip() and fragment in recalled for fragment in fragments)

        return [need for need in self.needs or () if not is_held(need)]

    def evidence_in(self, block: str) -> float | None:
        """The share of the needs that `block` holds, or None if the question has none."""
        return 1 - len(self.missing_from(block)) / len(self.needs) if self.needs else None


class Dataset(_Fields):
    exchanges: list[Exchange] = Field(min_length=1)
    questions: list[Question] = Field(min_length=1)
    asked_at: Moment = datetime.min.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        self.exchanges.sort(key=lambda exchange: exchange.date)
        last = self.exchanges[-1].date
        if "asked_at" in self.model_fields_set and self.asked_at.date() < last.date():
            raise ValueError("asked_at is before the last exchange")
        self.asked_at = max(self.asked_at, last)
        return self

    @property
    def unknown_fields(self) -> list[str]:
        """Those that the file has and nothing reads, other than the labels of our benchmarks."""
        names = {name for part in (self, *self.exchanges, *self.questions) for name in part.model_extra or ()}
        return sorted(names - {"memories", "subjects"})


def read_dataset(path: Path) -> Dataset:
    """Raises `ValueError`, which names the first place in the file that is wrong."""
    try:
        return Dataset.model_validate_json(decoded(io.BytesIO(path.read_bytes())).read())
    except UnicodeError:
        raise ValueError(f"{path} is not text. Save it as UTF-8.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        fault = ": ".join(filter(None, [str(path), place, first["msg"].removeprefix("Value error, ")]))
        raise ValueError(f"{fault}. `cosmos-memory eval --help` shows the format.") from None
