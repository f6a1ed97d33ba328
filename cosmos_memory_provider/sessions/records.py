"""The stored format of history, state and artifacts. See docs/internals/stored-format.md."""

import json
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, InstanceOf, TypeAdapter, ValidationError

from ..storage.cleanups import Forget
from ..storage.records import Moment, Record, ThreadScoped
from ..stores.protocol import Delete, Item, Partition, Put, Write, digest
from .message_text import to_json
from .redaction import Redactor

CHUNK = 2**20  # as base64, this still fits one Cosmos DB transaction
MAX_SIZE = 64 * 2**20
MAX_JSON = 1_400_000
MIME_TYPE = r"^[A-Za-z0-9][A-Za-z0-9!#$&^_.+-]{0,126}/[A-Za-z0-9][A-Za-z0-9!#$&^_.+-]{0,126}(?: *;[ -~]{0,200})?$"


def fits(text: str, most: int = MAX_JSON) -> bool:
    """Whether one item can hold `text`, which travels with everything outside ASCII escaped."""
    return len(text) <= most and len(json.dumps(text)) <= most


def _checked_json(text: str) -> str:
    json.loads(text)
    # With a margin, as a text that is forgotten leaves a mark which may be longer than it was.
    if not fits(text, MAX_JSON + 200_000):
        raise ValueError("is too large")
    return text


def _shaped(shape: Any) -> AfterValidator:
    """Check that JSON text has `shape`, so that a bad record from `load` cannot break later reads and deletions."""
    adapter = TypeAdapter(shape)

    def check(text: str) -> str:
        try:
            adapter.validate_python(json.loads(text))
        except ValidationError:
            raise ValueError("is not what `export` writes") from None
        return text

    return AfterValidator(check)


class _Content(BaseModel):
    type: str


class _Message(BaseModel):
    role: str
    contents: list[_Content]


class _Ids(BaseModel):
    session_id: str


Json = Annotated[str, AfterValidator(_checked_json)]


def removal(id: str) -> list[Write]:
    """Writes that delete an item whether or not it is there, with no need to read it first."""
    return [Put(Item(id, Chunk.type, {"data": ""})), Delete(id)]


class Chunk(Record):
    """Some of a file's bytes, in base64. No scan returns it, so listings and clean-ups never pay for bytes."""

    type = "chunk"
    origin = "owner"

    data: str

    def _indexed(self) -> dict[str, Any]:
        return {"seq": ""}


class FileRecord(ThreadScoped):
    """A record with bytes. Every chunk and blob belongs to one at all times, which is how a deletion finds them.

    Attributes:
        content: Names the chunks or the blob. It is a number so that a write can be conditional on it.
    """

    at: Moment
    size: int = Field(ge=0, le=MAX_SIZE)
    content: int = Field(default=0, ge=0)
    in_blob: bool = False

    @property
    def key(self) -> str:
        return f"c{self.content:013x}"

    @property
    def chunk_ids(self) -> list[str]:
        return [f"{self.key}-{start // CHUNK}" for start in range(0, self.size, CHUNK)]


class Upload(FileRecord):
    """Holds bytes that take several requests to store, until all of them are there."""

    type = "upload"
    origin = "thread"
    exported = False


class Version(FileRecord):
    """One version of an artifact."""

    type = "artifact"
    origin = "thread"

    name: str = Field(min_length=1, max_length=256)
    version: int = Field(ge=0, lt=10**10)
    mime_type: str = Field(pattern=MIME_TYPE)

    @staticmethod
    def tag(thread_id: str | None, name: str) -> str:
        return f"f{digest(thread_id or '', name)}"

    @staticmethod
    def id_of(thread_id: str | None, name: str, version: int) -> str:
        return f"{Version.tag(thread_id, name)}-{version:010}"

    def _indexed(self) -> dict[str, Any]:
        return {"tag": self.tag(self.thread_id, self.name)}


class Attachment(FileRecord):
    """A large data URI out of an `Exchange`, such as an image."""

    type = "attachment"
    origin = "thread"


class LongText(ThreadScoped):
    """A piece of a text that its `Exchange` had no room for."""

    type = "long_text"
    origin = "words"

    thread_id: str
    at: Moment
    role: str
    text: Annotated[Json, _shaped(InstanceOf[str])]

    def after(self, forget: Forget) -> Self | None:
        left = Redactor(forget, self.thread_id, self.at).text(json.loads(self.text), role=self.role)
        return super().after(forget) and self.replace(text=to_json(left))


class Exchange(ThreadScoped):
    """The messages that one run added to a session's history.

    Attributes:
        parts: Strings of `messages` that stand for something larger, and the ids of the records that make it up.
        about_forgetting: The agent was asked to forget something, so these messages probably name it.
        cut: A `forget` has changed it.
        position: How many messages the session had before it, expired ones included.
    """

    type = "history"
    origin = "words"

    id: str = Field(pattern=r"^h[0-7][0-9a-f]{21}$")
    session: str
    thread_id: str
    at: Moment
    messages: Annotated[Json, _shaped(list[_Message])]
    parts: dict[str, list[str]] = Field(default_factory=dict)
    about_forgetting: bool = False
    cut: bool = False
    position: int = 0

    @staticmethod
    def session_of(session_id: str) -> str:
        return f"h{digest(session_id)}"

    def may_be_cut(self, deletions: int) -> bool:
        """Whether one of the user's `deletions` may have changed it. A `LongText` is cut without setting `cut`."""
        has_long_text = any(ids != [name] for name, ids in self.parts.items())
        return self.cut or (has_long_text and deletions > 0)

    def after(self, forget: Forget) -> Self | None:
        if super().after(forget) is None:
            return None
        messages = json.loads(self.messages)
        left = Redactor(forget, self.thread_id, self.at).messages(messages, about_forgetting=self.about_forgetting)
        return self if left is messages else self.replace(messages=to_json(left), cut=True)

    def _indexed(self) -> dict[str, Any]:
        return {"tag": self.session}


class Session(ThreadScoped):
    """A stored session, without its state. `ids` has the framework's `session_id` and `service_session_id`."""

    type = "session"
    origin = "thread"

    ids: Annotated[Json, _shaped(_Ids)]

    @staticmethod
    def id_of(session_id: str) -> str:
        return f"e{digest(session_id)}"

    def _indexed(self) -> dict[str, Any]:
        return {"tag": self.id}


class Value(ThreadScoped):
    """One key of state. `scope` is the id of its `Session`, or else the key's prefix."""

    type = "state"
    origin = "thread"

    scope: str
    key: str
    value: Json

    @staticmethod
    def id_of(scope: str, key: str) -> str:
        return f"v{digest(scope, key)}"

    def _indexed(self) -> dict[str, Any]:
        return {"tag": self.scope}


class AppValue(Value):
    """One `app:` key. It is no user's, so it lives in a partition of the namespace, which has no head."""

    type = "app_state"
    origin = "thread"  # and it has none

    @staticmethod
    def partition(namespace: str) -> Partition:
        return Partition.of("app", namespace, "")
