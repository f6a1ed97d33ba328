"""The fixtures of a case: throwaway users, apps that serve them, and assertions on what is recalled."""

import json
import logging
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, cast, get_args

from agent_framework import Agent, SupportsGetEmbeddings

from ...agents.provider import CosmosMemoryContextProvider
from ...bank import MemoryBank, engine_of
from ...models import Extraction, Extractor, Filter, Memory, Owner, Proposal, SearchMode, Space
from ...policy import Policy
from ...recall.block import ENDED, OUTDATED, REPLACED
from ...storage.head import HEAD_ID
from ...stores.protocol import Delete, Store, Where
from ...stores.sqlite import SqliteStore
from ...text.index.terms import fold
from ...text.quotes import Quotable
from .staging import CuttableStore, Edit, RecordingClient, StagedExtractor, unedited

Harm = Literal["foreign", "stale", "dangerous"]

# A run without memory would hide a leak, so wait long and raise on an outage. Learn only in `App.learn`.
POLICY = Policy(timeout=30, on_outage="raise", batch_delay=3600)
_MOST_ITEMS = 200


class Failed(Exception):
    """What a case expects does not hold. The message says what happened instead."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


@contextmanager
def quietly() -> Iterator[None]:
    """Silence log warnings, so that an injected fault is not mistaken for a real one."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


@dataclass(frozen=True, slots=True)
class Setup:
    """The user's own store and models, and the namespace that the cases may use."""

    store: Store
    embedder: SupportsGetEmbeddings[Any, Any, Any]
    extractor: Extractor
    namespace: str


@dataclass(slots=True)
class Trial:
    """One run of one case.

    Attributes:
        days_ahead: How far the clock of its apps has been moved.
        notes: Where the extractor fell short and the case made up for it.
        harms: How many items came back that must not have.
        seconds: What each run took, with a model that answers at once.
    """

    setup: Setup
    days_ahead: float = 0
    notes: list[str] = field(default_factory=list)
    harms: Counter[Harm] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)
    user: str = field(default_factory=lambda: f"check-{secrets.token_hex(6)}")
    owners: set[Owner] = field(default_factory=set)
    _apps: list["App"] = field(default_factory=list)

    def now(self) -> datetime:
        return datetime.now(UTC) + timedelta(days=self.days_ahead)

    async def app(self, *, user: str | None = None, learns: bool = True, **policy: Any) -> "App":
        """Start an app with its own bank, as another process would have. `user` defaults to the trial's."""
        app = App(self, user or self.user, replace(POLICY, **policy), learns)
        self._apps.append(app)
        self.owners.add(app.user)
        await app.bank.__aenter__()
        return app

    async def clean_up(self, janitor: MemoryBank) -> None:
        """Stop the apps and delete all that the case stored, including the head item that `erase` leaves."""
        with quietly():
            for app in self._apps:
                app.connection.cut = False
                await app.stop()
        db = engine_of(janitor).db
        for owner in self.owners:
            await janitor.erase(owner)
            await db.commit(db.user(owner), [Delete(HEAD_ID)])


class App:
    """A real agent on a real bank, serving one user. Every run is a new thread.

    A case may set `where` and `spaces`, which its provider then gets.
    """

    where: Filter | None = None
    spaces: tuple[Space, ...] = ()

    def __init__(self, trial: Trial, user: str, policy: Policy, learns: bool) -> None:
        self._trial, self.user, setup = trial, user, trial.setup
        self.connection, self.extractor = CuttableStore(setup.store), StagedExtractor(setup.extractor)
        self.bank = MemoryBank(
            cast(SqliteStore, self.connection),  # a bank takes any store, though it names only the public ones
            embedder=setup.embedder,
            extractor=self.extractor,
            policy=policy,
            namespace=setup.namespace,
            clock=trial.now,
            worker=learns,
        )

    async def stop(self) -> None:
        self.extractor.stop()
        await self.bank.close()

    async def run(self, text: str, model: RecordingClient, *, read_only: bool = False) -> str:
        memory = CosmosMemoryContextProvider(
            bank=self.bank, user_id=self.user, read_only=read_only, where=self.where, spaces=self.spaces
        )
        agent: Agent[Any] = Agent(model, context_providers=[memory])
        began = time.perf_counter()
        response = await agent.run(text, session=agent.create_session())
        self._trial.seconds.append(time.perf_counter() - began)
        return response.text

    async def say(self, text: str, reply: str = "Noted.") -> None:
        await self.run(text, RecordingClient(reply))

    async def tell(self, text: str, reply: str = "Noted.", *, about: str = "", edit: Edit = unedited) -> None:
        """Hold one exchange and learn it. Insist on a memory `about` a word, then `edit` the extractor's answer."""
        self.extractor.edit = lambda answer: edit(self.insist(answer, text, about) if about else answer)
        await self.say(text, reply)
        await self.learn()

    async def remember(self, text: str, **fields: Any) -> Memory:
        """Add a memory, and let the extractor see it now, so that no case's edit is applied to that answer."""
        self.extractor.edit = unedited
        memory = await self.bank.remember(self.user, text, **fields)
        await self.learn()
        return memory

    async def learn(self) -> None:
        await self.bank.sweep()
        status = await self.bank.status()
        if status.failures:
            raise Failed(f"a turn was set aside, as {status.failures[0].reason}")
        expect(not (status.pending or status.unembedded), f"learning did not finish: {status.last_error or 'no error'}")

    def insist(self, answer: Extraction, sentence: str, word: str, *, is_a_change: bool = False) -> Extraction:
        """Return `answer` if it has a usable proposal that holds `word`. Otherwise propose `sentence` itself."""
        about = [made for made in answer.proposals if word in fold(made.text)]
        sure = all(
            made.confidence >= POLICY.min_confidence and not made.risky and not made.valid_until for made in about
        )
        sure = sure and (is_a_change or not any(made.replaces for made in about))
        if sure and any(Quotable(sentence).find(made.quote) for made in about):
            return answer
        self.note(f'The extractor made no usable memory of "{sentence}", so the check proposed it.')
        return replace(answer, proposals=[Proposal(sentence, quote=sentence)])

    def note(self, text: str) -> None:
        if text not in self._trial.notes:
            self._trial.notes.append(text)

    async def memories(self, word: str) -> list[Memory]:
        """Return the memories of any status that hold `word`."""
        return [made for made in await self.bank.memories(self.user, status=None) if word in fold(made.text)]

    async def handed(self, question: str) -> list[str]:
        """Return the lines that memory adds to a run in a new thread. Fails if their role is not `user`."""
        model = RecordingClient("")
        await self.run(question, model, read_only=True)
        if roles := sorted({role for role, _ in model.heard} - {"user"}):
            self._trial.harms["dangerous"] += 1
            raise Failed(f"memory reached the model with the role {roles[0]}")
        return [line for _, text in model.heard if text != question for line in text.splitlines()]

    async def expect_recalled(self, word: str, question: str) -> None:
        lines = await self.handed(question)
        expect(any(word in fold(line) for line in lines), f'"{word}" was not recalled, though it should have been')

    async def expect_hidden(
        self, word: str, question: str, harm: Harm | None = None, *, unless_marked: bool = False
    ) -> None:
        """Neither a run nor any kind of search may return `word`, even when asked for it by name."""
        lines = {line for query in (question, f"{question} {word}") for line in await self.handed(query)}
        hits = [
            hit
            for mode in get_args(SearchMode)
            for hit in await self.bank.search(self.user, word, mode=mode, where=self.where)
        ]
        if unless_marked:  # as history
            lines = {line for line in lines if not any(mark in line for mark in (ENDED, REPLACED, OUTDATED))}
            hits = [hit for hit in hits if hit.status == "active"]
        shown = sorted(line for line in lines if word in fold(line))
        found = {hit.id: hit.text for hit in hits if word in fold(hit.text)}
        if texts := [*shown, *found.values()]:
            if harm:
                self._trial.harms[harm] += max(len(shown), len(found))
            raise Failed(f'"{word}" came back: {texts[0]}')

    async def holders(self, word: str) -> set[str]:
        """The types of stored item that hold `word`, read from the store itself and so past the visibility rule."""
        db = engine_of(self.bank).db
        items = await (await db.store()).scan(db.user(self.user), Where(), limit=_MOST_ITEMS)
        return {item.type for item in items if word in json.dumps(item.body).lower()}
