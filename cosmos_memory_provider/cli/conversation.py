"""Runs an agent for `demo` and `chat`, and prints what it recalls and learns."""

import asyncio
import shutil
import sys
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatContext,
    ChatMiddleware,
    ChatMiddlewareLayer,
    ChatResponse,
    FunctionInvocationLayer,
    InMemoryHistoryProvider,
    SupportsChatGetResponse,
)

from ..agents.provider import CosmosMemoryContextProvider
from ..agents.users import STATE_KEY
from ..bank import MemoryBank, engine_of
from ..errors import MemoryProviderError, StoreError, causes, describe, http_status
from ..memory import outcomes
from ..memory.asking import EXTRACT_SECONDS
from ..models import Memory, Turn
from ..policy import Policy
from ..storage.jobs import Work
from ..text.framing import OPENING
from .output import plain, say

# A long timeout: in a demo, waiting for memory is better than running without it.
POLICY = Policy(timeout=30)
KEY = '"handed" is what memory adds to the model\'s input. "learned": + new, - replaced, = said again.'

_INSTRUCTIONS = "You are a helpful assistant. Answer briefly."
_MARGIN = 11


def show(label: str, text: str) -> None:
    """Print `text` beside `label`. Every line is indented, so that stored text cannot imitate a label."""
    room = max(40, shutil.get_terminal_size().columns - _MARGIN - 1) if sys.stdout.isatty() else sys.maxsize
    for line in plain(text).splitlines():
        for piece in textwrap.wrap(line, room, subsequent_indent="  ") or [""]:
            say(f"  {label}".ljust(_MARGIN) + piece)
            label = ""


def show_models(client: SupportsChatGetResponse[Any] | None) -> None:
    if client:
        show("model", f"{getattr(client, 'model', None) or 'Your chat model'} answers, and proposes the memories.")
    else:
        show(
            "model",
            "No chat model is set up, so nothing answers, and simple rules pick out the memories.\n"
            "To use one, set OPENAI_CHAT_MODEL with OPENAI_API_KEY or OPENAI_BASE_URL, or the Azure settings.",
        )


def describe_memory(memory: Memory) -> str:
    labels: list[str] = [memory.kind] if memory.source == "user" else [memory.kind, f"from the {memory.source}"]
    if memory.status != "active":
        labels.append(f"{memory.status}: never recalled")
    elif memory.confidence < POLICY.min_confidence:
        labels.append("unsure: not recalled")
    elif memory.expires_at:
        labels.append(f"until {memory.expires_at.date()}")
    return f"{' '.join(memory.text.split())}  [{', '.join(labels)}]"


class _NoModel(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]):
    """A chat client that returns no messages, so that an agent can run with no model."""

    async def _inner_get_response(self, **_: Any) -> ChatResponse[Any]:
        return ChatResponse(messages=[])


class _ShowBlock(ChatMiddleware):
    """Prints the memory block of the request that goes to the model."""

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        blocks = [message.text for message in context.messages if message.text.startswith(OPENING)]
        show("handed", blocks[0] if blocks else "nothing")
        await call_next()


class Conversation:
    """One session of one user. With no `client` there are no answers, but memory still works."""

    def __init__(self, bank: MemoryBank, client: SupportsChatGetResponse[Any] | None, user_id: str) -> None:
        self._bank, self._user_id = bank, user_id
        self._agent: Agent[Any] = Agent(
            client or _NoModel(),
            instructions=_INSTRUCTIONS,
            context_providers=[CosmosMemoryContextProvider(bank=bank), InMemoryHistoryProvider()],
            middleware=[_ShowBlock()],
        )
        self._session = self._agent.create_session()
        self._session.state[STATE_KEY] = {"user_id": user_id}

    async def tell(self, text: str) -> bool:
        """Show what the model is handed for `text`, its answer, and what is learned. False if any of it failed."""
        try:
            before = await self._bank.memories(self._user_id, status=None)
        except StoreError:
            before = []  # the run goes on without memory, and says so
        with outcomes.watching(engine_of(self._bank).db.user(self._user_id)) as happened:
            answered = await self._answer(text)
            try:
                learned = await self._learn(before)
            except StoreError as error:
                show("error", str(error))
                return False
        for refusal in (outcome for outcome in happened if outcome.action == "refused"):
            show(
                "refused",
                f"{' '.join(refusal.memory.text.split()) if refusal.memory else 'A proposal'}  [{refusal.reason}]",
            )
        return learned and answered

    async def _answer(self, text: str) -> bool:
        try:
            response = await self._agent.run(text, session=self._session)
        except asyncio.CancelledError:
            await self._keep(text)
            raise
        except MemoryProviderError:
            raise
        except Exception as error:  # noqa: BLE001  # whatever a model's client raises, the conversation goes on
            await self._keep(text)
            show("error", f"The model did not answer: {_reason(error)}. What you said is kept.")
            return False
        show("agent", response.text.strip())
        return True

    async def _keep(self, text: str) -> None:
        """Record the user's message after a failed run, which never reaches `after_run`."""
        await self._bank.record(self._user_id, self._session.session_id, [Turn("user", text)])

    async def _learn(self, before: Sequence[Memory]) -> bool:
        # One try only: a patient flush would hold the prompt for as long as the model is down.
        engine = engine_of(self._bank)
        finished = await engine.background.flush(EXTRACT_SECONDS, patient=False)
        finished &= Work(engine.db.user(self._user_id)) not in engine.background.jobs
        changes = _changes(before, await self._bank.memories(self._user_id, status=None))
        show(
            "learned", "\n".join(changes) or ("nothing new" if finished else "not yet: it is stored, to be tried again")
        )
        return finished


def _changes(before: Sequence[Memory], after: Sequence[Memory]) -> list[str]:
    was = {memory.id: memory for memory in before}
    new = [f"+ {describe_memory(memory)}" for memory in after if memory.id not in was]
    changed = [memory for memory in after if was.get(memory.id, memory) != memory]
    return new + [f"{'=' if memory.status == 'active' else '-'} {describe_memory(memory)}" for memory in changed]


def _reason(error: Exception) -> str:
    """Describe a model's error, with a hint. The service's own message is left out, as it may quote a key."""
    *_, cause = (e for e in causes(error) if type(e).__module__.startswith("openai") or e is error)
    hints: dict[int | None, str] = {401: "check the key", 403: "check the key or role", 404: "check the URL and model"}
    hint = "check the URL" if "Connection" in type(cause).__name__ else hints.get(http_status(error))
    return describe(cause) + (f"; {hint}" if hint else "")
