"""Search, list, remember and forget as MCP tools. The user is fixed when the server is made, so no tool takes one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import CallToolResult, InputRequiredResult, Tool, ToolAnnotations

from .._util import checks, tasks
from .._version import __version__
from ..agents.reading_tools import REFUSALS, ReadingTools
from ..agents.tools import NO_SUCH_ITEM, MemoryTools
from ..bank import MemoryBank, engine_of
from ..errors import MemoryProviderError
from ..guards.apply import masked
from ..guards.secret_words import MASK
from ..storage.audit import Caller
from ..storage.head import DeletionFence

_MCP = Caller("mcp")
CALL_SECONDS = 28.0  # clients commonly give up after 30 or 60, and a forget may wait 20 for the model
_LATE = "It did not finish in time: the embedding model is still loading, or the store is slow. Try again in a minute."
_HELD = "Quarantined, and not recalled: it would widen what an agent may do. Only a person can release it."


class MemoryServer(MCPServer[None]):
    """Serves one user of `bank`, which it does not close."""

    def __init__(self, bank: MemoryBank, user_id: str) -> None:
        super().__init__("cosmos-memory", version=__version__, lifespan=self._warming, log_level=None)
        self._engine, self._user_id = engine_of(bank), checks.identifier("--user", user_id)
        self._agent_tools = MemoryTools(self._engine, user_id, "", _MCP, DeletionFence(), said=list)
        self._reading = ReadingTools(self._engine, user_id, _MCP)
        reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
        # In MCP, a tool that is not destructive only adds. Remembering may replace an older fact.
        changes = ToolAnnotations(destructive_hint=True, open_world_hint=False)
        add = partial(self.add_tool, structured_output=False)
        add(self.memory_search, annotations=reads)
        add(self.memory_list, annotations=reads)
        if not self._engine.policy.topics:  # as for an agent
            add(self.memory_remember, annotations=changes)
        add(self.memory_forget, annotations=changes)

    async def memory_search(
        self, query: str, past: bool = False, since: str | None = None, until: str | None = None
    ) -> str:
        """Search what is remembered about the user; with past, replaced facts too. Each result starts with its id.

        since and until are the first and last day on which it was said, as YYYY-MM-DD. To count, use memory_list.
        """
        return _answer(await self._reading.memory_search(checks.memory_text("query", query), past, since, until))

    async def memory_list(
        self, subject: str | None = None, since: str | None = None, until: str | None = None, after: str | None = None
    ) -> str:
        """List all the memories of one subject with their dates, or else the user's subjects with their counts.

        since and until are as for memory_search. For the next page, pass as after the value that the last page gave.
        """
        return _answer(await self._reading.memory_list(subject, since, until, after))

    async def memory_remember(self, text: str, kind: Literal["fact", "procedural", "episodic"] = "fact") -> str:
        """Keep one statement of the user's, in their words, when they ask. procedural: how they want you to answer."""
        self._engine.start()
        # A model wrote it, so it has none of the app's rights: it cannot replace a key's value, or pass a filter.
        memory = await self._engine.editor.acting_as("user").remember(
            self._user_id, checks.memory_text("text", text), kind=kind
        )
        until = f" until {memory.expires_at.date()}" if memory.expires_at else ""
        outcomes = {"active": f"Kept{until}, with id {memory.id}.", "quarantined": _HELD}
        outcome = outcomes.get(memory.status, "Not recalled: the user has since said otherwise.")
        if masked(text, self._engine.policy).count(MASK) > text.count(MASK):
            return f"{outcome} A secret in it was masked, and is not stored. Tell the user."
        return outcome

    async def memory_forget(self, item_id: str) -> str:
        """Delete for good the item with an id from memory_search, when the user asks. Lists what still mentions it."""
        return _answer(await self._agent_tools.forget(checks.identifier("item_id", item_id.strip())))

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False  # as `call_tool` enforces
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """Add a deadline, refuse the arguments that the SDK would ignore, and pass on errors that name their fix."""
        taken = {tool.name: tool.input_schema["properties"] for tool in await self.list_tools()}
        if name in taken and arguments.keys() - taken[name].keys():
            raise ToolError(f"{name} takes only {' and '.join(taken[name])}, and always acts for the same user.")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                with _MCP.calling():
                    return await super().call_tool(name, arguments, context)
        except TimeoutError:
            raise ToolError(_LATE) from None
        except UnexpectedToolError as error:
            if isinstance(error.__cause__, MemoryProviderError | ValueError):
                raise ToolError(str(error.__cause__)) from None
            raise

    @asynccontextmanager
    async def _warming(self, _: MCPServer[None]) -> AsyncIterator[None]:
        """Load the model without holding up the handshake. If that fails, a call meets the fault and reports it."""
        warming = tasks.spawn(self._engine.warm())
        try:
            yield
        finally:
            await tasks.cancel([warming])


def _answer(outcome: str) -> str:
    """An agent's tool returns its refusals, which MCP marks as errors."""
    if outcome in (NO_SUCH_ITEM, *REFUSALS):
        raise ToolError(outcome)
    return outcome
