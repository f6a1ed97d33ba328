"""`Playbook`: what one agent has learned about doing its job."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, get_args

from agent_framework import Message, SupportsChatGetResponse

from ._util import checks
from ._util.lru import Lru
from .bank import MemoryBank, engine_of
from .engine import transfer
from .engine.wiring import Engine
from .guidelines.capture import Transcript, answer_in, steps_in
from .guidelines.consolidation import consolidate
from .guidelines.dosing import Dose, GuidelineSelector
from .guidelines.playbook_records import GuidelineKind, GuidelineRecord, Removal, Wording
from .guidelines.repository import Contents, Edits, GuidelineRepository
from .guidelines.similarity import embedded
from .guidelines.trajectories import TrajectoryRepository
from .guidelines.transfer import entries
from .storage.records import new_id
from .stores.protocol import Put, Where
from .text.framing import without_blocks


@dataclass(frozen=True, slots=True, kw_only=True)
class Guideline:
    """One piece of advice.

    Attributes:
        task: The kind of task that it came from. `tasks` has that one and those of what was merged into it.
        support: The distinct runs that taught it, plus what an operator gave it.
        users: How many users those runs belong to.
        shared: Whether every user's runs get it. If not, only the users who taught it do. One whose wording the
            model has not cleared of personal details is shared only once it is approved.
    """

    id: str
    text: str
    task: str
    tasks: tuple[str, ...]
    kind: GuidelineKind
    support: int
    users: int
    approved: bool
    shared: bool
    at: datetime


class Playbook:
    """The guidelines of one agent, shared by all its users. The bank's `flush` and `close` cover its learning.

    Args:
        chat_client: Learns from runs. Without one they are only stored, for a process that has one.
        budget: The most characters of guidelines that a run is handed, at any dose.
        floor: How alike, as a cosine, a guideline's task and a run's must be for `curated` to choose it.
        min_users: How many users' runs must teach a guideline before all get it, unless it is approved.
    """

    def __init__(
        self,
        bank: MemoryBank,
        agent_id: str,
        *,
        chat_client: SupportsChatGetResponse[Any] | None = None,
        budget: int = 32_000,
        floor: float = 0.35,
        min_users: int = 2,
    ) -> None:
        self._engine = engine = engine_of(bank)
        self.agent_id = checks.identifier("agent_id", agent_id)
        checks.integer("budget", budget)
        checks.number("floor", floor, most=1)
        checks.integer("min_users", min_users)
        if chat_client is not None and not hasattr(chat_client, "get_response"):
            raise TypeError(f"chat_client must have get_response(), which {type(chat_client).__name__} does not")
        self._client = chat_client
        self._for_bank = partial(
            type(self), agent_id=agent_id, chat_client=chat_client, budget=budget, floor=floor, min_users=min_users
        )
        self._bank, self._tenants = bank, Lru[str, Playbook](1000)
        self._repository = GuidelineRepository(engine.transactions, agent_id)
        on_pending = partial(engine.background.expect_run, agent_id=agent_id)
        self._trajectories = TrajectoryRepository(engine.transactions, agent_id, min_users, on_pending)
        self._selector = GuidelineSelector(engine.transactions, self._repository, budget, floor, min_users)
        if chat_client is not None:
            engine.background.learn_guidelines(self._repository, chat_client)

    @staticmethod
    async def agent_ids(bank: MemoryBank) -> list[str]:
        """List the agents that have guidelines in the bank's namespace, sorted. Keep it off the reply path."""
        return sorted({entry.tag async for entry in engine_of(bank).db.find(Where([GuidelineRecord.type]))})

    async def add(self, text: str, *, task: str, support: int = 1) -> Guideline:
        """Add an operator's guideline: approved at once, and kept word for word. A support of 3 makes it core."""
        checks.integer("support", support)
        wording = Wording(text=_words("text", text), task=_words("task", task))
        db = self._engine.db
        wordings = tuple(await embedded(db.vectors, [wording]))
        guideline = GuidelineRecord(
            id=new_id("g"), agent_id=self.agent_id, at=db.now(), wordings=wordings, approved=True, given=support
        ).with_support_recorded()
        await self._repository.edit(lambda _: {guideline.id: guideline})
        return self._public(guideline)

    async def guidelines(self) -> list[Guideline]:
        """List all the guidelines, shared or not, with the best supported first."""
        contents = await self._repository.read()
        return sorted(map(self._public, contents.values()), key=lambda guideline: -guideline.support)

    async def approve(self, guideline_id: str) -> Guideline:
        """Share a learned guideline with every user. Its words are now the operator's, and outlast an `erase`."""
        checks.identifier("guideline_id", guideline_id)

        def approved(contents: Contents) -> Edits:
            if (guideline := contents.get(guideline_id)) is None or guideline.approved:
                return {}
            adopted = guideline.wordings[0].model_copy(update={"run": ""})
            return {
                guideline.id: guideline.replace(
                    approved=True, wordings=(adopted, *guideline.wordings[1:])
                ).with_support_recorded()
            }

        await self._repository.edit(approved)
        if (guideline := (await self._repository.read()).get(guideline_id)) is None:
            raise ValueError("guideline_id names no guideline of this playbook. A consolidation may have merged it.")
        return self._public(guideline)

    async def remove(self, guideline_id: str) -> bool:
        """Delete a guideline, and keep its wordings from being learned again. False if there was none."""
        guideline = (await self._repository.read()).get(checks.identifier("guideline_id", guideline_id))
        if guideline is None:
            return False
        removals = (Removal.of_text(wording.text) for wording in guideline.wordings)
        puts = {removal.id: Put(removal.item()) for removal in removals}
        await self._engine.db.commit(self._repository.partition, list(puts.values()))
        await self._repository.edit(lambda _: {guideline_id: None}, shred=True)
        await self._engine.db.tidy()
        return True

    async def learn(
        self,
        user_id: str,
        messages: Iterable[Message | str],
        *,
        success: bool | None = None,
        feedback: str = "",
        error: BaseException | str | None = None,
        thread_id: str | None = None,
        run_id: str | None = None,
    ) -> str:
        """Store a whole run durably, to be learned in the background. Returns its id, for `report`.

        Args:
            messages: The task and all that followed, such as `[task, *response.messages]`. A string is the user's.
            error: What the run crashed with. It counts as a failure.
            run_id: Your own name for the run. Handing it over again stores it once.
        """
        checks.identifier("user_id", user_id)
        checks.one_of("success", success, (True, False, None))
        checks.instance("error", error, BaseException | str | None, "an exception or a str")
        for name, value in (("thread_id", thread_id), ("run_id", run_id)):
            if value is not None:
                checks.identifier(name, value)
        run = _messages(messages)
        task = "\n".join(text for sent in run if sent.role == "user" and (text := without_blocks(sent.text).strip()))
        if not task:
            raise ValueError("messages must hold the task: pass [task, *response.messages]")
        crash = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else error or ""
        transcript = Transcript(task, steps_in(run), answer_in(run), checks.string("feedback", feedback), crash)
        run_id = run_id or secrets.token_hex(16)
        outcome = None if success is None and not crash else bool(success)
        self._engine.start()
        await self._trajectories.store(user_id, run_id, transcript, thread_id=thread_id, success=outcome)
        return run_id

    async def report(self, user_id: str, run_id: str, *, success: bool, feedback: str = "") -> bool:
        """Say how a run turned out. What it taught without that is replaced. False if the run is no longer held."""
        checks.identifier("user_id", user_id)
        checks.one_of("success", success, (True, False))
        outcome = checks.identifier("run_id", run_id), bool(success), checks.string("feedback", feedback)
        self._engine.start()
        if await self._trajectories.report(user_id, *outcome):
            return True
        with suppress(TimeoutError):  # a provider's write of the run may still be on its way
            async with asyncio.timeout(10):
                await self._engine.outbox.drain()
        return await self._trajectories.report(user_id, *outcome)

    async def consolidate(self) -> int:
        """Merge what says the same, and renew the fixed part of each dose. Returns how many were merged away.

        Without a chat client, only repeats are merged. A playbook that learns also does this by itself now and then.
        """
        return await consolidate(self._repository, self._engine.db.vectors, self._client)

    async def select(self, task: str, *, dose: Dose = "curated", user_id: str | None = None) -> list[Guideline]:
        """List the guidelines that a run would get for `task`. With `user_id`, what only they taught counts too."""
        checks.one_of("dose", dose, get_args(Dose))
        selection = await self._selector.select(checks.string("task", task), dose, user_id, embed_seconds=None)
        return [self._public(guideline) for guideline in (*selection.fixed, *selection.chosen)]

    async def export(self) -> AsyncIterator[dict[str, Any]]:
        """Yield the playbook as JSON records for `bank.load`. Load the users who taught it first, or with it."""
        async for entry in entries(self._engine.transactions, self._repository):
            yield transfer.exported(None, entry)

    def _public(self, guideline: GuidelineRecord) -> Guideline:
        return Guideline(
            id=guideline.id,
            text=guideline.text,
            task=guideline.wordings[0].task,
            tasks=tuple(dict.fromkeys(wording.task for wording in guideline.wordings)),
            kind=guideline.kind,
            support=guideline.support,
            users=len(guideline.users),
            approved=guideline.approved,
            shared=self._selector.is_shared(guideline),
            at=guideline.at,
        )


def in_namespace(playbook: Playbook, namespace: str) -> Playbook:
    """The same agent's playbook in another tenant's namespace. Tenants share no guidelines."""
    if namespace == playbook._engine.db.namespace:
        return playbook
    tenants = playbook._tenants
    tenants[namespace] = tenants.get(namespace) or playbook._for_bank(playbook._bank.in_namespace(namespace))
    return tenants[namespace]


def internals_of(playbook: Playbook) -> tuple[Engine, GuidelineSelector, TrajectoryRepository]:
    """The parts of a playbook that `GuidelineProvider` works with."""
    checks.instance("playbook", playbook, Playbook, "a Playbook")
    return playbook._engine, playbook._selector, playbook._trajectories


def _words(name: str, value: object) -> str:
    return checks.unicode(name, checks.memory_text(name, value))


def _messages(messages: Iterable[Message | str]) -> list[Message]:
    checks.instance("messages", messages, Iterable, "a list, such as [task, *response.messages]")
    given = [messages] if isinstance(messages, str) else list(messages)
    for message in given:
        checks.instance("each of messages", message, Message | str, "a Message or a str")
    return [Message("user", [message]) if isinstance(message, str) else message for message in given]
