"""One agent's stored guidelines: reading them cheaply, and changing them under the head's version."""

from collections.abc import Awaitable, Callable, Mapping

from ..storage.head import Head
from ..storage.transactions import Planned, Transactions
from ..stores.protocol import Delete, Partition, Put, Where, Write, in_batches
from .playbook_records import GuidelineRecord

Contents = Mapping[str, GuidelineRecord]
Edits = Mapping[str, GuidelineRecord | None]


class GuidelineRepository:
    """Keeps a copy, so that a read costs one point read when nothing has changed, and else fetches the changes."""

    def __init__(self, transactions: Transactions, agent_id: str) -> None:
        self.agent_id = agent_id
        self.partition = Partition.of("playbook", transactions.db.namespace, agent_id)
        self._transactions = transactions
        self._copy: tuple[Head, Contents] = Head(), {}

    async def read(self) -> Contents:
        return await self._as_of(await self._transactions.head(self.partition))

    async def edit(
        self,
        edits: Callable[[Contents], Edits],
        *,
        check: Callable[[], Awaitable[object]] | None = None,
        shred: bool = False,
    ) -> None:
        """Store what `edits` makes of the contents, by id; None deletes. What fits one transaction is atomic.

        `edits` is asked again after a conflict, and until nothing is left over. `check` may raise to stop it; no other
        edit comes between its passing and the commit. With `shred`, the version is raised even if nothing changes.
        """

        async def plan(head: Head) -> Planned[bool]:
            contents = await self._as_of(head)
            if check:
                await check()
            writes: list[Write] = [
                Put(new.replace(revision=head.version + 1).item()) if new else Delete(id)
                for id, new in edits(contents).items()
                if new != contents.get(id)
            ]
            batch = next(in_batches(writes), [])
            head.deletions += any(isinstance(write, Delete) for write in batch)
            return Planned(len(batch) < len(writes), batch if batch or shred else None)

        while await self._transactions.change(self.partition, plan, shred=shred):
            pass

    async def withdraw(self, gone: Callable[[str, str], bool]) -> None:
        """Remove what the runs that `gone(run, user)` selects have taught. A learner's commit in flight conflicts."""
        await self.edit(
            lambda contents: {id: guideline.without(gone) for id, guideline in contents.items()}, shred=True
        )

    async def _as_of(self, head: Head) -> Contents:
        seen, contents = self._copy
        if head.version <= seen.version:
            return contents
        if head.deletions != seen.deletions:  # a deletion does not show among the changes, so read all
            seen, contents = Head(), {}
        where, after = Where([GuidelineRecord.type]), f"{seen.version:012}~"
        changed = self._transactions.db.walk(GuidelineRecord, self.partition, where, by="priority", after=after)
        contents = dict(sorted({**contents, **{guideline.id: guideline async for guideline in changed}}.items()))
        if head.version > self._copy[0].version:
            self._copy = head.replace(), contents
        return contents
