"""The answers that `ChatExtractor` asks for. Each model gives both the schema that is sent and the parser.

The schema requires every field, as strict structured output does. The parser is lenient, as some servers ignore it.
"""

from collections.abc import Collection
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    OnErrorOmit,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import PydanticUseDefault

from ..clients.structured import strict_object
from ..models import Kind, Role

T = TypeVar("T")


def _or_default(value: object, parse: ValidatorFunctionWrapHandler) -> object:
    try:
        return parse(value)
    except ValidationError:
        raise PydanticUseDefault from None


_OrDefault = Annotated[T, WrapValidator(_or_default)]
_Names = Annotated[list[OnErrorOmit[str]], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class _Answer(BaseModel, str_strip_whitespace=True, allow_inf_nan=False):
    pass


class ProposedMemory(_Answer):
    quote: str  # first, as a model that has just copied the user's words invents less
    source: _OrDefault[Role] = "user"
    text: str
    kind: _OrDefault[Kind] = "fact"
    confidence: _OrDefault[float] = 1.0
    valid_until: _OrDefault[str | None] = None
    replaces: _OrDefault[_Names] = []
    subjects: _OrDefault[_Names] = []
    core: _OrDefault[bool] = False
    essential: _OrDefault[bool] = False
    risky: _OrDefault[bool] = False
    tags: _OrDefault[_Names] = []
    key: _OrDefault[str | None] = None


class ProposedRetraction(_Answer):
    quote: str
    id: str


class NewSubject(_Answer):
    name: str
    words: _OrDefault[_Names] = []


class ExtractionAnswer(_Answer):
    memories: list[OnErrorOmit[ProposedMemory]]
    new_subjects: _OrDefault[list[OnErrorOmit[NewSubject]]] = []
    retractions: _OrDefault[list[OnErrorOmit[ProposedRetraction]]] = []
    summary: _OrDefault[str] = ""


class Verdict(_Answer):
    id: int
    keep: StrictBool


class ReviewAnswer(_Answer):
    verdicts: list[Verdict]


class RestatementAnswer(_Answer):
    delete: list[int]


def schema_of(model: type[BaseModel], *, without: Collection[str] = ()) -> dict[str, Any]:
    """The schema of `model` in the plain form that every service takes: no references, titles, defaults or unions."""
    whole = model.model_json_schema()

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        node = whole["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if "properties" in node:
            return strict_object(**{name: plain(of) for name, of in node["properties"].items() if name not in without})
        if "anyOf" in node:
            return {"type": [option["type"] for option in node["anyOf"]]}
        if "items" in node:
            return {"type": "array", "items": plain(node["items"])}
        return {name: node[name] for name in ("type", "enum") if name in node}

    return plain(whole)
