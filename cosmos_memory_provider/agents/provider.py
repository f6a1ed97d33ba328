"""`CosmosMemoryContextProvider`: recall before a run, and one durable write after it."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from typing import Any, Literal, Self

from agent_framework import (
    AgentSession,
    ChatContext,
    ChatResponse,
    ContextProvider,
    FunctionInvocationContext,
    HistoryProvider,
    Message,
    MiddlewareFailure,
    ResponseStream,
    SessionContext,
    SupportsAgentRun,
    WorkflowAgent,
    chat_middleware,
    function_middleware,
)

from .._util import checks, tasks
from .._util.lru import Lru
from .._util.warning import warn_once
from ..bank import MemoryBank, bank_from, checked_filter, checked_spaces, engine_of
from ..clients.structured import is_filtered
from ..engine.wiring import Engine
from ..guards.apply import masked_dialogue
from ..models import Filter, Space, Turn
from ..recall.candidates import Scope
from ..storage.outbox import Writing
from ..storage.records import TurnPart
from ..stores.cosmos.settings import CosmosSettings
from ..stores.protocol import digest
from . import framework, messages, preview_arguments, settings, tool_results
from .blocks import Blocks, providers_after
from .content_filter import FilterFallback
from .model_calls import call_model
from .reading_tools import ReadingTools
from .recalling import recall_for
from .runs import Run, Runs, output
from .settings import PerSession, SharedArguments
from .tools import MemoryTools, forgotten_by, without_forget_request
from .users import STATE_KEY, UserId

_MANAGED = (
    "A Magentic participant or a group's manager does not hear the person, so its runs are not recorded."
    " To learn what the person says, give memory to workflow.as_agent()."
)
_HIDDEN = (
    "A handoff agent ran outside its workflow's context, where the person's words cannot be told from the workflow's,"
    " so the run is not recorded. Have middleware pass on its contextvars, as asyncio.create_task does."
)


@dataclass(slots=True)
class _Run(Run):
    """A run with the user's new turns, `said`.

    Attributes:
        passed_on: In a workflow, the message that each of `said` came from. Other agents are handed it too.
        injected: The messages that `MessageInjectionMiddleware` has added so far.
        accepted: How many of those the model has been sent and has answered. None until its first answer.
        place: A random name for where the conversation stands. Only an answered run changes it.
        cut_short: The reply's stream was abandoned.
        asks_for_secret: One of this run's replies asks for a password or the like.
    """

    said: Sequence[Turn] = ()
    tags: tuple[str, ...] = ()
    passed_on: Sequence[Message] = ()
    injected: Sequence[Message] = ()
    accepted: int | None = None
    place: str = ""
    cut_short: bool = False
    asks_for_secret: bool = False

    @property
    def thread(self) -> tuple[str, str]:
        return self.engine.address(self.user_id), self.thread_id


class CosmosMemoryContextProvider(ContextProvider):
    """Gives an agent a memory of each user. One instance serves any number of them at once.

    Args:
        bank: Where memory is kept. Without one, the remaining arguments or the environment name a Cosmos DB account
            and Azure models.
        user_id: A string, or a function (sync or async) of the session. Without it, the id comes from
            `session.state["cosmos_memory"]["user_id"]`.
        on_missing_user: "skip" lets guests run without memory.
        read_only: Recall, but record nothing. For sub-agents, whose "user" is another model.
        tools: Give the agent tools to search, list, remember and forget. Forgetting needs approval.
        timezone: The user's, so that "tomorrow" is their tomorrow: an IANA name or a tzinfo, or a function.
        thread_id: A string or a function. Agents that share a conversation name the same thread.
        record: False, or a function that gives it, is a private chat. It recalls, and no provider stores any of it.
        inline: The block opens the user's own message, for models that need roles to alternate.
        record_tools: Names of the tools whose results are recorded, and may be learned from.
        record_tags: Put on this run's turns, and on what is learned from them: a list, or a function.
        where: All that this agent may see, its tools included: a `Filter`, or a function.
        spaces: Spaces to recall from as well: a list, or a function.
        namespace: A function that names the run's tenant. The other providers follow it.
        top_k: The most items in a run's block, beside standing instructions and pinned memories.
        min_confidence: As in `Policy`. With a bank, it can only raise the bank's own.
        memory_types: Recall only memories of these kinds: "fact", "procedural", "episodic".
        context_prompt: Text above the recalled items, inside the untrusted frame and the budget.
        auto_extract: False records turns, which are recalled as excerpts, and learns nothing from them.
    """

    def __init__(
        self,
        source_id: str = STATE_KEY,
        *,
        bank: MemoryBank | None = None,
        user_id: UserId = None,
        on_missing_user: Literal["raise", "skip"] = "raise",
        read_only: bool = False,
        tools: bool = False,
        timezone: PerSession[str | tzinfo | None] = None,
        thread_id: PerSession[str | None] = None,
        record: PerSession[bool] = True,
        record_tools: Sequence[str] = (),
        record_tags: PerSession[Sequence[str]] = (),
        where: PerSession[Filter] | None = None,
        spaces: PerSession[Sequence[Space]] = (),
        namespace: Callable[[AgentSession], str | Awaitable[str]] | None = None,
        inline: bool = False,
        cosmos_endpoint: str | None = None,
        cosmos_database: str | None = None,
        foundry_endpoint: str | None = None,
        embedding_model: str | None = None,
        chat_model: str | None = None,
        credential: Any = None,
        top_k: int | None = None,
        min_confidence: float | None = None,
        memory_types: Sequence[str] | None = None,
        context_prompt: str | None = None,
        auto_extract: bool = True,
    ) -> None:
        super().__init__(checks.identifier("source_id", source_id))
        self._shared = SharedArguments(thread_id, record, inline, namespace)
        self._record_tags = record_tags if callable(record_tags) else checks.tags("record_tags", record_tags)
        self._where = where if callable(where) else checked_filter(where)
        self._spaces = spaces if callable(spaces) else checked_spaces(spaces)
        self._timezone = timezone if callable(timezone) else settings.zone(timezone)
        self._record_tools = tool_results.checked_names(record_tools)
        connection = {
            "cosmos_endpoint": cosmos_endpoint,
            "cosmos_database": cosmos_database,
            "foundry_endpoint": foundry_endpoint,
            "embedding_model": embedding_model,
            "chat_model": chat_model,
            "credential": credential,
        }
        if bank is not None and (unused := [name for name, value in connection.items() if value is not None]):
            raise ValueError(f"Pass either bank or {', '.join(unused)}: a bank has its own store and models.")
        shared = None if bank is None else engine_of(bank).policy
        policy = preview_arguments.policy_of(shared, min_confidence=min_confidence, auto_extract=auto_extract)
        self._focus = preview_arguments.focus_of(
            policy, top_k=top_k, memory_types=memory_types, context_prompt=context_prompt
        )
        self.bank = bank_from(CosmosSettings(**connection), MemoryBank, policy=policy) if bank is None else bank
        self._engine = Engine(engine_of(self.bank).background, policy, engine_of(self.bank).db.namespace)
        self._runs = Runs(
            _Run, self._engine, "memory", source_id, user_id, on_missing_user, read_only=read_only, shared=self._shared
        )
        self._tools = tools
        self._loops: Lru[object, None] = Lru(10_000)
        # By thread, the id of each text that has had no reply. A host may send it again under another message id.
        self._unanswered: Lru[tuple[str, str], dict[str, str | None]] = Lru(10_000)
        framework.warn_if_untested()
        framework.track_steps()
        framework.track_injections()

    async def __aenter__(self) -> Self:
        await self.bank.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def flush(self, timeout: float = 30.0) -> bool:
        """Wait until what was said has been learned. False if time ran out first."""
        return await self.bank.flush(timeout)

    async def close(self) -> None:
        """Flush, and close the bank."""
        await self.bank.close()

    async def before_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        run = await self._runs.start(agent, session, context, state)
        if not run.user_id:
            return
        run.timezone = settings.zone(await settings.value_for(session, self._timezone))
        run.tags = checks.tags("record_tags", await settings.value_for(session, self._record_tags))
        where = self._where and checked_filter(await settings.required("where", session, self._where))
        scope = Scope(where, checked_spaces(await settings.value_for(session, self._spaces)))
        run.place = str(state.get("place") or secrets.token_hex(8))
        run.injected = framework.injected_into(session, context)
        self._find_user_turns(run, agent, context)
        blocks = Blocks.of(agent, context, self, run.inline)
        keep = partial(self._keep_unanswered, run, state)
        context.extend_middleware(self.source_id, _watching(run, keep))
        if self._tools:

            def drafted() -> list[TurnPart]:
                said, draft = self._all_said(run), run.engine.recorder.draft
                return draft(run.user_id, run.thread_id, said, secret_asked=run.secret_asked, tags=run.tags)

            tools = MemoryTools(run.engine, run.user_id, run.thread_id, run.caller, run.fence, drafted, scope.where)
            offered = ReadingTools(run.engine, run.user_id, run.caller, scope.where, run.timezone, run.fence).all()
            offered += [] if self._runs.read_only else tools.all()
            context.extend_tools(self.source_id, [t for t in offered if run.record or t.name != "memory_remember"])
        if run.resumes:
            FilterFallback.cover(context, self.source_id, run, {})
            await self._runs.read_with_head(run)
            return
        whole_thread = run.on_service or self._history_comes_later(agent)
        try:
            recall = await recall_for(run, self._runs, scope, self._focus, context, state, whole_thread=whole_thread)
        except asyncio.CancelledError:
            await keep()
            raise
        origins = sorted({hit.thread_id for hit in recall.hits if hit.thread_id} - {run.thread_id})
        blocks.add(context, self, recall.text, origins=origins)
        texts = {hit.id: hit.text for hit in recall.hits}
        FilterFallback.cover(context, self.source_id, run, texts)

    async def after_run(
        self, *, agent: SupportsAgentRun, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        await self._runs.end(agent, session, context, state, partial(self._record, agent, context, state))

    def _find_user_turns(self, run: _Run, agent: SupportsAgentRun, context: SessionContext) -> None:
        """Set `run.said` to what the person says in this run, and in a workflow `run.passed_on` too."""
        step, given = framework.current_step.get(), context.input_messages
        if self._runs.read_only or not self._opens_loop(context):
            return
        if (step and step.is_managed) or framework.is_hidden_handoff(agent):
            warn_once(_MANAGED if step and step.is_managed else _HIDDEN)
            run.record = False
            return
        if isinstance(agent, WorkflowAgent) and run.resumes:
            warn_once(
                "A workflow's later questions to the person bypass its memory. Give memory to each of its agents."
            )
        new = messages.new_in_workflow(given, step, agent.name) if step else messages.new_input(given)
        heard = messages.user_turns(given, new, self._engine.policy, run.place)
        run.said = self._dated(run, [turn for _, turn in heard])
        if step or isinstance(agent, WorkflowAgent):
            run.passed_on = [message for message, _ in heard]
            for earlier in given[: len(given) - len(messages.new_input(given))] if not step or step.opens else ():
                framework.claim(earlier, run.engine.address(run.user_id))

    def _all_said(self, run: _Run) -> list[Turn]:
        """`run.said`, and what the user has typed since."""
        policy = self._engine.policy
        typed = [turn for _, turn in messages.user_turns(run.injected, run.injected, policy, run.place)]
        if run.asks_for_secret:
            typed = [replace(t, text=masked_dialogue([t.text], policy, secret_asked=True)[0]) for t in typed]
        ids = self._unanswered.get(run.thread, {})
        return [replace(t, id=ids.get(digest(t.text), t.id)) for t in (*run.said, *self._dated(run, typed))]

    def _claim(self, run: _Run) -> None:
        """Drop from `run.said` what another agent has recorded. A private run claims too, or the next would record."""
        if run.passed_on:
            address, heard = run.engine.address(run.user_id), zip(run.passed_on, run.said, strict=True)
            run.said, run.passed_on = [turn for message, turn in heard if framework.claim(message, address)], ()

    async def _keep_unanswered(self, run: _Run, state: dict[str, Any]) -> None:
        """Store the user's words of a run that may never reach `after_run`. Storing them again changes nothing."""
        self._claim(run)
        if self._runs.stores(run) and (said := self._all_said(run)):
            state["place"], earlier = run.place, self._unanswered.get(run.thread, {})
            self._unanswered[run.thread] = earlier | {digest(turn.text): turn.id for turn in said}
            await self._engine.outbox.write(self._storing(run, said))

    async def _record(self, agent: SupportsAgentRun, context: SessionContext, state: dict[str, Any], run: _Run) -> None:
        was_passed_on = bool(run.passed_on)
        self._claim(run)
        if was_passed_on and not run.said and isinstance(agent, WorkflowAgent):
            return  # its own agents have recorded the exchange
        if not self._runs.stores(run):
            return
        run.said, state["place"] = self._all_said(run), secrets.token_hex(8)
        self._unanswered.pop(run.thread, None)
        reply = "" if run.cut_short else messages.reply_text(output(context))
        if forgotten := forgotten_by(output(context)):
            await self._engine.outbox.write(partial(self._store_without_forget_request, run, forgotten))
            return
        asked = run.said[-1].id if run.said else None
        answers = [*tool_results.tool_turns(context, self._record_tools, asked), *messages.reply_turns(reply, asked)]
        if turns := [*run.said, *self._dated(run, answers)]:
            await self._engine.outbox.write(self._storing(run, turns))

    def _dated(self, run: _Run, turns: Sequence[Turn]) -> list[Turn]:
        now = self._engine.db.now().astimezone(run.timezone) if run.timezone else None
        return [replace(turn, at=now) for turn in turns]

    def _storing(self, run: _Run, turns: Sequence[Turn]) -> Writing:
        """Return the write that stores `turns`. They are masked and dated now, even if the write is queued."""
        recorder = run.engine.recorder
        prepare = partial(
            recorder.prepare, run.user_id, run.thread_id, turns, secret_asked=run.secret_asked, tags=run.tags
        )
        preparing = tasks.spawn(prepare())

        async def write() -> None:
            parts = await (prepare() if preparing.cancelled() else preparing)  # its event loop may have ended
            await recorder.store(run.user_id, parts, run.fence)

        return write

    async def _store_without_forget_request(self, run: _Run, forgotten: Sequence[str]) -> None:
        # Masking comes first, or a secret could be cut off from the label that gives it away.
        texts = masked_dialogue([turn.text for turn in run.said], self._engine.policy, secret_asked=run.secret_asked)
        said = [replace(turn, text=text) for turn, text in zip(run.said, texts, strict=True)]
        await self._storing(run, await without_forget_request(run.engine, run.user_id, forgotten, said, run.fence))()

    def _opens_loop(self, context: SessionContext) -> bool:
        """False for the later runs of an agent loop, whose "user" messages the loop wrote itself."""
        loop = framework.loop_of(context)
        if loop is None:
            return True
        first = loop not in self._loops
        self._loops[loop] = None
        return first

    def _history_comes_later(self, agent: SupportsAgentRun) -> bool:
        later = providers_after(agent, self)
        return any(isinstance(provider, HistoryProvider) and provider.load_messages for provider in later)


def _watching(run: _Run, keep: Callable[[], Awaitable[None]]) -> list[Any]:
    """Middleware that calls `keep` when the run fails or is cancelled, as the framework then calls no hook."""

    def replied(response: ChatResponse[Any]) -> None:
        run.cut_short, run.accepted = False, len(run.injected)
        run.asks_for_secret |= messages.ends_asking_for_secret(response.messages)

    @chat_middleware
    async def around_model(context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        try:
            await call_model(context, call_next, keep)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, Exception) and is_filtered(error):  # if recalled, these words would be refused again
                if run.accepted is None:
                    raise
                run.injected = run.injected[: run.accepted]
            await keep()
            raise
        if isinstance(context.result, ResponseStream):
            run.cut_short = True
            context.result.with_result_hook(replied)
        elif context.result:
            replied(context.result)

    @function_middleware
    async def around_tool(context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]) -> None:
        try:
            await call_next()
        except (MiddlewareFailure, asyncio.CancelledError):  # the run goes on after any other error
            await keep()
            raise

    return [around_model, around_tool]
