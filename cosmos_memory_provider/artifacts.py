"""`Artifacts`: named, versioned bytes of one user, or of one of their threads."""

import asyncio
import re
from dataclasses import dataclass, field
from datetime import datetime
from weakref import WeakValueDictionary

from ._util import checks
from .bank import MemoryBank, engine_of
from .errors import StoreError
from .sessions.files import Files
from .sessions.records import MAX_SIZE, MIME_TYPE, Version
from .storage.head import DeletionFence, Overtaken
from .storage.visibility import VisibleRecords
from .stores.protocol import Where

# Saves of one name take turns within a process, so that they do not race for the next version number.
_saving: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True, slots=True, kw_only=True)
class ArtifactInfo:
    """One version of an artifact, without its bytes. `thread_id` is None for one that belongs to the user."""

    name: str
    thread_id: str | None
    version: int
    mime_type: str
    size: int
    at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Artifact(ArtifactInfo):
    """One version of an artifact. `at` is when it was saved."""

    data: bytes = field(repr=False)


class Artifacts:
    """A user's files, stored as given. Each thread's names are its own, and apart from the user's.

    A name is any string of 1 to 256 characters. It is compared exactly, and never used as a path.
    """

    def __init__(self, bank: MemoryBank, user_id: str, *, thread_id: str | None = None) -> None:
        self._engine = engine_of(bank)
        self._files, self._partition = Files(self._engine.transactions, user_id), self._engine.db.user(user_id)
        self._thread_id = None if thread_id is None else checks.identifier("thread_id", thread_id)

    async def save(self, name: str, data: bytes, *, mime_type: str) -> int:
        """Add a version of at most 64 MiB, and return its number. They count from 0, and each save gets its own.

        Raises `StoreError`, and keeps nothing, if the user is erased or the thread forgotten meanwhile.
        """
        return await save_artifact(self, name, data, mime_type, DeletionFence())

    async def load(self, name: str, *, version: int | None = None) -> Artifact | None:
        """Return one version of an artifact with its bytes, by default the latest, or None if it is not stored."""
        tag = self._tag(name)
        if version is not None:
            checks.integer("version", version, least=0)
        visible = await self._visible()
        if version is None:
            found = await anext(visible.walk(Version, tag, page=1, descending=True), None)
        else:
            ids = [Version.id_of(self._thread_id, name, version)]
            found = next(iter(await visible.read(Version, ids)), None)
        if found is None or (data := await self._files.read(found)) is None:
            return None
        return Artifact(data=data, **found.model_dump(include=set(ArtifactInfo.__slots__)))

    async def versions(self, name: str) -> list[int]:
        """List an artifact's version numbers, oldest first. The list is empty if there is no such artifact."""
        tag = self._tag(name)
        return [saved.version async for saved in (await self._visible()).walk(Version, tag)]

    async def names(self) -> list[str]:
        """List the names of the artifacts, sorted. A user's list leaves out those of their threads."""
        return [latest.name for latest in await self.catalog() if latest.thread_id == self._thread_id]

    async def catalog(self) -> list[ArtifactInfo]:
        """List the latest version of each artifact, by thread and name. A user's list includes all their threads."""
        latest = {(v.thread_id or "", v.name): v async for v in (await self._visible()).walk(Version)}
        return [
            ArtifactInfo(**latest[key].model_dump(include=set(ArtifactInfo.__slots__)))
            for key in sorted(latest)
            if self._thread_id in (None, key[0])
        ]

    async def delete(self, name: str) -> None:
        """Delete every version of an artifact, if there are any. The next save of this name is version 0."""
        tag = self._tag(name)
        for version in [saved async for saved in (await self._visible()).walk(Version, tag)]:
            await self._files.discard(version)
        await self._engine.db.tidy()

    def _tag(self, name: str) -> str:
        return Version.tag(self._thread_id, checks.identifier("name", name))

    async def _visible(self) -> VisibleRecords:
        self._engine.start()
        return await self._engine.transactions.visible(self._partition)


async def save_artifact(artifacts: Artifacts, name: str, data: bytes, mime_type: str, began: DeletionFence) -> int:
    """`Artifacts.save` for a run that `began` earlier. A deletion since then also stops it."""
    engine, files, partition = artifacts._engine, artifacts._files, artifacts._partition
    tag, thread_id = artifacts._tag(name), artifacts._thread_id
    checks.instance("data", data, bytes | bytearray | memoryview, "bytes (encode text first)")
    if (size := memoryview(data).nbytes) > MAX_SIZE:
        raise ValueError(f"data must be at most {MAX_SIZE:,} bytes ({MAX_SIZE >> 20} MiB), not {size:,}")
    if not re.fullmatch(MIME_TYPE, checks.string("mime_type", mime_type)):
        raise ValueError('mime_type must be a MIME type, such as "text/markdown" or "application/octet-stream"')
    data = bytes(data)

    async def numbered(draft: Version) -> Version:
        last = await engine.db.scan(Version, partition, Where(tag=tag), limit=1, descending=True)
        number = last[0].version + 1 if last else 0
        return draft.replace(id=Version.id_of(thread_id, name, number), version=number)

    visible = await artifacts._visible()
    fence, now = DeletionFence(deletions=visible.head.deletions), visible.now
    draft = Version(id="", thread_id=thread_id, name=name, version=0, mime_type=mime_type, size=size, at=now)
    try:
        files.check(visible.head, began, draft)
        async with _saving.setdefault((engine.background, partition, tag), asyncio.Lock()):
            saved = await files.write(draft, data, fence, numbered)
    except Overtaken:
        raise StoreError("The artifact was not saved: its user was erased, or its thread forgotten.") from None
    assert saved
    return saved.version
