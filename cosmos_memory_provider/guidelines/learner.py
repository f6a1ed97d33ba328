"""Learning from pending trajectories in the background, in any process, without undoing a deletion."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from agent_framework import SupportsChatGetResponse

from .._util import tasks
from ..clients.structured import is_refusal
from ..errors import describe
from ..storage.carried_policy import under_rules
from ..storage.head import Overtaken
from ..storage.lease import Busy
from ..storage.records import State, expiry, new_id
from ..storage.transactions import Transactions
from ..stores.protocol import Partition, Where
from .consolidation import consolidate
from .lessons import Lesson, admitted, lessons_of
from .playbook_records import GuidelineRecord, Removal, Wording, folded_words
from .records import Trajectory, agent_key, run_key, user_key
from .repository import Contents, Edits, GuidelineRepository
from .scrubbing import Scrubber
from .sharing import MODEL_SECONDS, which_are_personal
from .similarity import embedded
from .trajectories import RunLease

logger = logging.getLogger(__name__)

CONSOLIDATE_AFTER = 25
MOST_GUIDELINES = 2000
MOST_OF_ONE_USER = 200


class GuidelineLearner:
    """Learns one agent's guidelines from its users' pending runs."""

    def __init__(
        self, transactions: Transactions, repository: GuidelineRepository, client: SupportsChatGetResponse[Any]
    ) -> None:
        self._transactions, self._db = transactions, transactions.db
        self._repository, self.client = repository, client
        self._pending = Where([Trajectory.type], [State.PENDING], agent_key(repository.agent_id))
        self._consolidating = tasks.PerLoop(asyncio.Lock)

    async def run(self, partition: Partition) -> None:
        """Learn from one user's pending runs. Raises `Busy` if some are left."""
        runs = self._db.walk(Trajectory, partition, self._pending, page=20)
        done = [await self._learn(partition, run.id) async for run in runs]
        async with self._consolidating():
            contents = await self._repository.read()
            if (
                sum(guideline.support - guideline.settled_support for guideline in contents.values())
                >= CONSOLIDATE_AFTER
            ):
                await consolidate(self._repository, self._db.vectors, self.client)
        if not all(done):
            raise Busy

    async def _learn(self, partition: Partition, run_id: str) -> bool:
        """Learn from one run. Returns False if another learner has it, or a report or a deletion came between."""
        head = await self._transactions.finish_cleanup(partition, only_deletions=True)
        now = self._db.now()
        stored = await self._db.read(Trajectory, partition, [run_id])
        if not stored or stored[0].state != State.PENDING or stored[0].expired(now):
            return True
        if stored[0].claimed_until and stored[0].claimed_until > now:
            return False
        lease = RunLease(self._transactions, partition, head, stored[0])
        try:
            await lease.take()
            lessons = await self._lessons(lease)
            await self._teach(lease, lessons or [])
            ttl = under_rules(self._transactions.policy, lease.run.rules).turn_ttl
            await lease.finish(State.FAILED if lessons is None else State.RESTING, expiry(lease.run.at, ttl))
        except Overtaken:
            return False
        finally:
            await lease.release()
        return True

    async def _lessons(self, lease: RunLease) -> list[Lesson] | None:
        """What the run teaches, or None if the model gave no usable answer."""
        run = lease.run
        if not run.steps and run.success is None:
            return []  # small talk: nothing was done, and no one has judged it
        try:
            async with asyncio.timeout(MODEL_SECONDS):
                proposed = await lessons_of(self.client, run)
        except Exception as error:
            if not is_refusal(error):
                raise
            logger.error("Run %s was set aside, as the model gave no usable answer: %s", run.id, describe(error))
            return None

        def admit() -> list[Lesson]:
            return admitted(
                proposed, Scrubber(run, [lease.head.user_id, run.thread_id or ""]), self._transactions.policy
            )

        return await asyncio.to_thread(admit) if proposed else []

    async def _teach(self, lease: RunLease, lessons: Sequence[Lesson]) -> None:
        """Replace whatever the run taught before with `lessons`, so that learning it again counts nothing twice."""
        run, user = run_key(lease.partition, lease.run.id), user_key(lease.partition)
        ids = [id for lesson in lessons for id in Removal.ids_for(lesson.text)]
        removed = {removal.id for removal in await self._db.read(Removal, self._repository.partition, ids)}
        fresh = {folded_words(new.text): new for new in lessons if removed.isdisjoint(Removal.ids_for(new.text))}
        wordings = await self._checked(list(fresh.values()), run)
        agent_id, now = self._repository.agent_id, self._db.now()
        taught = [
            GuidelineRecord(
                id=new_id("g"),
                agent_id=agent_id,
                at=now,
                kind=lesson.kind,
                wordings=(wording,),
                runs={run: user},
                min_users=lease.run.min_users,
            )
            for lesson, wording in zip(fresh.values(), await embedded(self._db.vectors, wordings), strict=True)
        ]
        await self._repository.edit(lambda contents: _edits_for(taught, run, user, contents), check=lease.check)

    async def _checked(self, lessons: Sequence[Lesson], run: str) -> list[Wording]:
        """The lessons' wordings, each with the model's verdict. The text stands in for a task that is personal."""
        stored = (wording for guideline in (await self._repository.read()).values() for wording in guideline.wordings)
        judged = [wording for wording in stored if wording.checked]
        personal = dict.fromkeys((wording.task for wording in judged if wording.task != wording.text), False)
        personal |= {wording.text: wording.personal for wording in judged}
        new = (text for lesson in lessons for text in (lesson.text, lesson.task) if text not in personal)
        personal |= await which_are_personal(self.client, new)
        return [
            Wording(
                text=text,
                task=text if personal.get(task) else task,
                run=run,
                personal=personal.get(text, True),
                checked=text in personal,
            )
            for text, task, _ in lessons
        ]


def _edits_for(taught: Sequence[GuidelineRecord], run: str, user: str, contents: Contents) -> Edits:
    known = {
        folded_words(wording.text): guideline.id
        for guideline in reversed([*contents.values()])
        for wording in guideline.wordings
    }
    edits = {
        id: guideline.without(lambda other, _: other == run)
        for id, guideline in contents.items()
        if run in guideline.runs
    }
    alone = sum(guideline.users == {user} and not guideline.approved for guideline in contents.values())
    for new in taught:
        if id := known.get(folded_words(new.text)):
            verdicts = {folded_words(wording.text): wording.personal for wording in new.wordings if wording.checked}
            repeated = contents[id].with_verdicts(verdicts)
            edits[id] = repeated.with_runs(new.runs, () if run in repeated.runs else new.wordings)
        elif len(contents) < MOST_GUIDELINES and alone < MOST_OF_ONE_USER:
            edits[new.id] = new
        else:
            logger.warning("The playbook has no room for a new guideline. Remove some, or approve a user's own.")
    return edits
