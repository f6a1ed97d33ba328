"""Export and load for a playbook, which belongs to no user, though a user's `erase` must still reach it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from pydantic import Field

from .._util.checks import MAX_ID
from ..storage.records import Record
from ..storage.transactions import Transactions
from ..stores.protocol import Conflict, Create, Partition, Where
from .playbook_records import GuidelineRecord, Removal
from .records import Contribution, Trajectory, agent_key, run_key, user_key
from .repository import GuidelineRepository
from .similarity import embedded


class PlaybookEntry(Record):
    """A guideline or, without one, the mark of a removed wording. It exists only in an export.

    Attributes:
        namespace: Where it came from. The digests of its runs and their users depend on that.
    """

    type = "playbook"
    origin = "none"

    agent_id: str = Field(min_length=1, max_length=MAX_ID)
    namespace: str
    guideline: GuidelineRecord | None


async def entries(transactions: Transactions, repository: GuidelineRepository) -> AsyncIterator[PlaybookEntry]:
    entry = partial(PlaybookEntry, agent_id=repository.agent_id, namespace=transactions.db.namespace)
    for guideline in (await repository.read()).values():
        yield entry(id=guideline.id, guideline=without_vectors(guideline).replace(revision=0))
    async for removal in transactions.db.walk(Removal, repository.partition, Where([Removal.type])):
        yield entry(id=removal.id, guideline=None)


async def add_entries(transactions: Transactions, agent_id: str, namespace: str, given: Sequence[PlaybookEntry]) -> int:
    """Store what is new of one playbook, and return how much that was. Support counts only from users who are here."""
    repository, added = GuidelineRepository(transactions, agent_id), 0
    for removal in (Removal(id=entry.id) for entry in given if entry.guideline is None):
        with suppress(Conflict):
            await transactions.db.commit(repository.partition, [Create(removal.item())])
            added += 1
    stored, keys = await repository.read(), await new_keys(transactions, agent_id, namespace)
    new: dict[str, GuidelineRecord] = {}
    for entry in given:
        counted = stored[entry.id].users if entry.id in stored else None
        guideline = entry.guideline and rekeyed(entry.guideline, keys)
        if guideline and (counted is None or guideline.users - counted):  # new, or a user is back after an erase
            wordings = tuple(await embedded(transactions.db.vectors, without_vectors(guideline).wordings))
            new[entry.id] = guideline.replace(id=entry.id, agent_id=agent_id, wordings=wordings)
    await repository.edit(lambda contents: {id: _merged(contents.get(id), guideline) for id, guideline in new.items()})
    return added + len(new)


def _merged(stored: GuidelineRecord | None, given: GuidelineRecord) -> GuidelineRecord:
    """Add to a stored guideline the runs and wordings of the users that it lacks."""
    if stored is None:
        return given
    runs = {run: user for run, user in given.runs.items() if user not in stored.users}
    return stored.with_runs(runs, (wording for wording in given.wordings if wording.run in runs))


async def new_keys(transactions: Transactions, agent_id: str, namespace: str) -> dict[str, str]:
    """Map the digests that users and their runs had in `namespace` to those that they have here."""
    db, tag, keys = transactions.db, agent_key(agent_id), {}
    for here in [entry.partition async for entry in db.find(Where([Contribution.type])) if entry.id == tag]:
        there = Partition.of("user", namespace, (await transactions.head(here)).user_id)
        keys[user_key(there)] = user_key(here)
        if there != here:
            async for run in db.walk(Trajectory, here, Where([Trajectory.type], tag=tag)):
                keys[run_key(there, run.id)] = run_key(here, run.id)
    return keys


def rekeyed(guideline: GuidelineRecord, keys: Mapping[str, str]) -> GuidelineRecord | None:
    left = guideline.without(lambda _, user: user not in keys)
    return left and left.replace(
        runs={keys.get(run, run): keys[user] for run, user in left.runs.items()},
        wordings=tuple(
            wording.model_copy(update={"run": keys.get(wording.run, wording.run)}) for wording in left.wordings
        ),
    )


def without_vectors(guideline: GuidelineRecord) -> GuidelineRecord:
    return guideline.replace(
        wordings=tuple(wording.model_copy(update={"vector": ""}) for wording in guideline.wordings)
    )
