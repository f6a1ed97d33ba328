"""Putting a run's recalled blocks into each of its requests, and into nothing that outlives the run."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatMiddlewareLayer,
    CompactionProvider,
    Content,
    ContextProvider,
    Message,
    SessionContext,
    SupportsAgentRun,
    WorkflowAgent,
)

from .._util.warning import warn_once
from . import framework, messages

_KEY = "cosmos_memory.blocks"
_BLOCK_ID = "cosmos_memory_block"

# The blocks that each workflow has been given. A run that fails calls no hook, so the next one takes them back.
_in_workflows: WeakKeyDictionary[WorkflowAgent, list[Message]] = WeakKeyDictionary()


@dataclass(slots=True)
class Blocks(ChatMiddleware):
    """The blocks of all our providers in one run.

    As middleware, it takes them out of a request, compacts the rest, and puts them back. So no summary absorbs a
    block, and a request has them even where the framework has rebuilt it from a history.

    Attributes:
        first: Blocks that open the request, so that its start stays cacheable.
        last: Blocks that stand just before the user's message.
        sources: The source ids that blocks come under. Any other message of theirs is from an earlier run.
        held_back: The provider now adding comes before a compaction, so its blocks are kept out of the context.
        expected: The ids of the blocks in the context, until the first request shows what became of them.
        workflow: The agent, if it is a workflow.
    """

    inline: bool
    held_back: bool = False
    first: list[Message] = field(default_factory=list)
    last: list[Message] = field(default_factory=list)
    sources: set[str] = field(default_factory=set)
    expected: set[str] = field(default_factory=set)
    workflow: WorkflowAgent | None = None

    @classmethod
    def of(cls, agent: SupportsAgentRun, context: SessionContext, provider: ContextProvider, inline: bool) -> "Blocks":
        """The run's one instance, made ready for `provider` to add to."""
        runs_middleware = isinstance(getattr(agent, "client", None), ChatMiddlewareLayer)
        if _KEY not in context.metadata:
            context.metadata[_KEY] = cls(inline, workflow=agent if isinstance(agent, WorkflowAgent) else None)
            if runs_middleware:
                context.extend_middleware(provider.source_id, context.metadata[_KEY])
            cls.take_back(agent, unless_busy=True)
        blocks: Blocks = context.metadata[_KEY]
        blocks.inline |= inline
        blocks.sources |= {provider.source_id, f"{provider.source_id}.chosen"}
        if inline and not runs_middleware:
            warn_once("inline=True needs an Agent whose client runs middleware. In a workflow, set it on each agent.")
        later = providers_after(agent, provider)
        compacts_later = any(isinstance(other, CompactionProvider) and other.before_strategy for other in later)
        blocks.held_back = compacts_later and runs_middleware
        return blocks

    @staticmethod
    def take_back(agent: SupportsAgentRun, *, unless_busy: bool = False) -> None:
        """Empty the blocks that a workflow was given. Its agents keep their input, and run no middleware of ours."""
        if not isinstance(agent, WorkflowAgent) or (unless_busy and "IN_PROGRESS" in agent.workflow.status.name):
            return
        for message in _in_workflows.pop(agent, ()):
            framework.blank(message)
            if agent.workflow.get_last_checkpoint_id():
                warn_once("A workflow's checkpoints keep its blocks, even after forget. Give memory to its agents.")

    def add(
        self,
        context: SessionContext,
        source: ContextProvider | str,
        text: str,
        *,
        first: bool = False,
        origins: Sequence[str] = (),
    ) -> None:
        if not text:
            return
        source_id = source if isinstance(source, str) else source.source_id
        id = secrets.token_hex(8)
        message = Message("user", [text], additional_properties={_BLOCK_ID: id})
        context.extend_messages(source, [message], origin_session_ids=origins)
        added = context.context_messages.setdefault(source_id, [])
        (self.first if first else self.last).extend(added[-1:])
        if self.workflow:
            _in_workflows.setdefault(self.workflow, []).extend(added[-1:])
        if self.held_back:
            added.pop()
        else:
            self.expected.add(id)
        if first:
            context.context_messages = {source_id: added, **context.context_messages}

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        self._follow_edits(context.messages)
        rest = [message for message in context.messages if framework.source_of(message) not in self.sources]
        if len(rest) == len(context.messages) and not (self.first or self.last):
            await call_next()
            return
        # Later in a tool loop, a service that keeps the conversation is sent only the results.
        already_sent = (context.options or {}).get("conversation_id") and all(map(messages.answers_a_call, rest[-1:]))
        for block in (*self.first, *self.last):  # an id by position would be taken, and a summary then rejected
            block.message_id = block.additional_properties[_BLOCK_ID]
        included = await framework.compact_early(context, rest)
        context.messages = included if already_sent else self._placed(included, inline=self.inline)
        try:
            await call_next()
        finally:
            # Other middleware reads these, as does a history that is saved after each call.
            context.messages = rest if already_sent else self._placed(rest, inline=False)

    def _follow_edits(self, request: Sequence[Message]) -> None:
        """Keep what the app's own providers and middleware have made of the blocks: they may edit or drop one."""
        found = {message.additional_properties.get(_BLOCK_ID): message for message in request}
        for blocks in (self.first, self.last):
            by_id = {block.additional_properties[_BLOCK_ID]: block for block in blocks}
            blocks[:] = (found.get(id, block) for id, block in by_id.items() if id in found or id not in self.expected)
        self.expected.clear()

    def _placed(self, request: list[Message], *, inline: bool) -> list[Message]:
        spoken = [at for at, sent in enumerate(request) if sent.role == "user" and not messages.answers_a_call(sent)]
        if inline and spoken:
            at = spoken[-1]
            return [*request[:at], _opened_by([*self.first, *self.last], request[at]), *request[at + 1 :]]
        at = spoken[-1] if spoken else 0
        while at - 1 in spoken and not framework.source_of(request[at - 1]):
            at -= 1
        return [*self.first, *request[:at], *self.last, *request[at:]]


def _opened_by(blocks: Sequence[Message], message: Message) -> Message:
    """A copy of `message` whose text begins with `blocks`. Some clients send each text content as a message."""
    texts, contents = [block.text for block in blocks], list(message.contents)
    if contents and contents[0].type == "text":
        texts.append(contents.pop(0).text or "")
    opened = copy(message)
    opened.contents = [Content.from_text("\n\n".join(texts)), *contents]
    return opened if blocks else message


def providers_after(agent: SupportsAgentRun, provider: ContextProvider) -> list[ContextProvider]:
    providers = list(getattr(agent, "context_providers", ()))
    return providers[providers.index(provider) + 1 :] if provider in providers else []
