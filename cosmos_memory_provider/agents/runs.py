"""Starting and ending a run, in the same way for every provider."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from agent_framework import AgentSession, Message, SessionContext, SupportsAgentRun

from .._util import checks, telemetry
from .._util.lru import Lru
from .._util.warning import warn_once
from ..engine.wiring import Engine
from ..errors import StoreError, describe
from ..storage.audit import Caller
from ..storage.head import DeletionFence
from ..storage.records import is_id
from ..stores.protocol import digest
from ..text.framing import without_blocks
from . import framework, messages, settings
from .blocks import Blocks
from .settings import SharedArguments
from .users import NAMED_THREAD, UserId, Users

logger = logging.getLogger(__name__)

T = TypeVar("T")

_paused: Lru[tuple[str, float], DeletionFence] = Lru(1000)  # with the texts, which session state must not hold

_ON_SERVICE = (
    "The model's service keeps this conversation, where forget and erase cannot reach it or what was recalled for it."
    " To keep it in the session or a history provider, pass neither store=True nor a service's thread id."
)


@dataclass(slots=True, kw_only=True)
class Run:
    """What one provider's hooks share during one run. A provider adds its own fields in a subclass.

    Attributes:
        engine: The engine for the run's namespace.
        user_id: Empty for a guest.
        fence: Takes out of the run's writes what the user deletes meanwhile, a wait for approval included.
        record: False in a private chat, of which nothing is stored.
        inline: Blocks open the user's own message.
        resumes: The input answers a tool call of an earlier run.
        on_service: The model's service keeps the conversation.
        sent: Keys of the items that this service already has, and that need not be sent again.
        secret_asked: The agent's last reply asked for a password or the like, so the input may be one.
        timezone: The user's, if the provider was told it.
    """

    engine: Engine
    user_id: str
    thread_id: str
    fence: DeletionFence
    record: bool
    inline: bool
    resumes: bool
    on_service: bool
    sent: list[str]
    secret_asked: bool
    metadata: dict[str, Any] = field(repr=False)
    timezone: tzinfo | None = None

    @property
    def caller(self) -> Caller:
        return Caller("agent", self.thread_id if self.record else None)


R = TypeVar("R", bound=Run)


class Runs(Generic[R]):
    """The runs of one provider. `subject` names what it recalls and stores, for the log.

    A memory provider gives its `shared` arguments. Any other provider follows those of the memory providers beside it.
    """

    def __init__(
        self,
        kind: type[R],
        engine: Engine,
        subject: str,
        source_id: str,
        user_id: UserId,
        on_missing_user: Literal["raise", "skip"] = "raise",
        *,
        read_only: bool = False,
        shared: SharedArguments | None = None,
    ) -> None:
        if callable(read_only):
            raise TypeError("read_only must be True or False. To decide per run, give the memory provider record=.")
        self.read_only, self._shared = read_only, shared
        checks.one_of("on_missing_user", on_missing_user, ("raise", "skip"))
        self.users = Users(user_id, source_id)
        self._kind, self._engine, self._subject = kind, engine, subject
        self._guests_allowed = on_missing_user == "skip"
        self._key = f"{source_id}:{id(self)}"
        framework.keep_threads_local(_has_runs)

    async def user(self, session: AgentSession) -> str:
        """Return the session's user id, or "" for a guest if guests are allowed."""
        return await (self.users.find(session) if self._guests_allowed else self.users.require(session)) or ""

    async def start(
        self, agent: SupportsAgentRun | None, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> R:
        began = DeletionFence()  # before the user is identified, which may take a while
        user_id = await self.user(session)
        if self._shared:
            chosen = await self._shared.settings(session, context)
        else:
            chosen = await settings.followed(agent, session, context)
        if chosen.thread_id:
            setattr(session, NAMED_THREAD, chosen.thread_id)
        resumes, on_service = messages.resumes_a_call(context.input_messages), context.service_session_id is not None
        # The providers of one bank and user share a fence, so that one read of the head serves them all.
        engine = self._engine.in_namespace(chosen.namespace)
        fence_key = f"cosmos_memory.fence:{id(engine.background)}:{digest(engine.db.namespace, user_id)}"
        fence = context.metadata.setdefault(fence_key, began)
        resent = [message for message in context.input_messages if message.role == "assistant"]
        run = context.metadata[self._key] = self._kind(
            engine=engine,
            user_id=user_id,
            thread_id=self.users.thread(session, chosen.thread_id),
            fence=(_paused_fence(state, engine.address(user_id)) if resumes else None) or fence,
            record=chosen.record and not (resumes and state.get("paused_run_private")),
            inline=chosen.inline,
            resumes=resumes,
            on_service=on_service,
            sent=list(state.get("sent", [])) if on_service else [],
            secret_asked=bool(state.get("secret_asked")) or messages.ends_asking_for_secret(resent[-1:]),
            metadata=context.metadata,
        )
        if on_service:
            run.fence.earlier = None
        self._engine.start()
        return run

    def started(self, context: SessionContext) -> R | None:
        return context.metadata.get(self._key)

    def stores(self, run: Run) -> bool:
        return bool(run.user_id) and run.record and not self.read_only

    async def read_with_head(self, run: Run, work: Callable[[], Awaitable[T]] | None = None) -> T | None:
        """`read` some `work`, and with it the user's head, so that the fence counts deletions and needs no clock."""
        if not self.stores(run) or run.fence.deletions is not None:
            return await self.read(run, work) if work else None
        head = partial(run.engine.transactions.visible, run.engine.db.user(run.user_id), run.fence)
        if work is None:
            await self.read(run, head, may_raise=False)
            return None
        both = await self.read(run, lambda: asyncio.gather(work(), head()))
        return both[0] if both else None

    async def read(self, run: Run, work: Callable[[], Awaitable[T]], *, may_raise: bool = True) -> T | None:
        """Run `work` within the policy's timeout. In an outage, return None unless the policy says to raise."""
        with telemetry.one_run(run.metadata):
            try:
                return await self._engine.outbox.read(work)
            except StoreError as error:
                telemetry.count("degraded_runs")
                if may_raise and self._engine.policy.on_outage == "raise":
                    raise
                logger.warning("Answering without %s: %s", self._subject, error)
                return None

    async def end(
        self,
        agent: SupportsAgentRun,
        session: AgentSession,
        context: SessionContext,
        state: dict[str, Any],
        store: Callable[[R], Awaitable[None]] | None = None,
    ) -> None:
        """Save what the session's next run needs, and call `store` unless the user is a guest. It never raises."""
        try:
            Blocks.take_back(agent)
            # A history that is saved after each model call may get no `before_run`.
            run = self.started(context) or await self.start(agent, session, context, state)
            if run.fence.earlier is not None:
                paused = [*context.input_messages, *output(context)] if is_paused(context) else []
                run.fence.earlier.update(_texts([*context.get_messages(), *paused]))
            _save_for_next_run(run, session, context, state, may_store=bool(run.user_id) and not self.read_only)
            if store and run.user_id:
                await store(run)
        except Exception as error:  # noqa: BLE001  # raising here would lose the answer and its history
            logger.error("A run's %s could not be stored: %s", self._subject, describe(error))


def _texts(given: Sequence[Message]) -> Iterator[str]:
    """All that a model reads in these messages, but for our own blocks."""
    for content in (content for message in given for content in message.contents):
        yield without_blocks(str(content.text or content.arguments or content.result or ""))


def _has_runs(provider: object) -> bool:
    return isinstance(getattr(provider, "_runs", None), Runs)


def output(context: SessionContext) -> Sequence[Message]:
    return context.response.messages if context.response else []


def is_paused(context: SessionContext) -> bool:
    """Whether the run ends with a call that waits for approval, or for the app to carry it out."""
    last = [content.type for message in output(context)[-1:] for content in message.contents]
    return bool(context.response and context.response.user_input_requests) or "function_call" in last


def _save_for_next_run(
    run: Run, session: AgentSession, context: SessionContext, state: dict[str, Any], *, may_store: bool
) -> None:
    for key in ("secret_asked", "paused_run_private", "paused_run_began", "paused_run_deletions", "paused_run_handed"):
        state.pop(key, None)
    # Only now is it certain that the service's thread holds what was sent.
    if session.service_session_id is not None:
        warn_once(_ON_SERVICE)
        if run.sent:
            state["sent"] = run.sent
    if not may_store:
        return
    if messages.ends_asking_for_secret(output(context)):
        state["secret_asked"] = True
    if is_paused(context):
        state["paused_run_began"], state["paused_run_deletions"] = run.fence.began, run.fence.deletions
        state["paused_run_handed"] = list(run.fence.handed)
        _paused[run.engine.address(run.user_id), run.fence.began] = run.fence
        if not run.record:
            state["paused_run_private"] = True


def _paused_fence(state: dict[str, Any], address: str) -> DeletionFence | None:
    """Return the fence of the run that is being resumed, so that a deletion during the wait counts."""
    began, deletions = state.get("paused_run_began"), state.get("paused_run_deletions")
    if not isinstance(began, float):
        return None
    ids = listed if isinstance(listed := state.get("paused_run_handed"), list) else []
    handed = dict.fromkeys(id for id in ids if isinstance(id, str) and is_id(id.rpartition(":")[2]))
    elsewhere = DeletionFence(began, deletions if isinstance(deletions, int) else None, handed, earlier=None)
    return _paused.get((address, began), elsewhere)
