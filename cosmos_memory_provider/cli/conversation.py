"""Runs an agent for `demo` and `chat`, and prints what it recalls and learns."""

import shutil
import sys
import textwrap
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from agent_framework import Agent, ChatContext, InMemoryHistoryProvider, chat_middleware

from ..agents.provider import CosmosMemoryContextProvider
from ..agents.users import STATE_KEY
from ..bank import engine_of
from ..errors import MemoryProviderError, StoreError, causes, describe, http_status
from ..memory.asking import EXTRACT_SECONDS
from ..models import Change, Memory
from ..policy import Policy
from ..storage.jobs import Work
from ..text.framing import OPENING
from .check.staging import RecordingClient
from .opening import Services
from .output import ends, plain, say

_KEY = '"handed" is what memory adds to the model\'s input. "learned": + new, - replaced.'
_NO_MODEL = (
    "No chat model is set up, so nothing answers, and simple rules pick out the memories.\n"
    "To use one, set OPENAI_CHAT_MODEL with OPENAI_API_KEY or OPENAI_BASE_URL, or the Azure settings."
)
_SIGNS = {"learned": "+", "quarantined": "+", "replaced": "-", "retracted": "-"}
_INSTRUCTIONS = "You are a helpful assistant. Answer briefly."
_MARGIN = 11


def show(label: str, text: str) -> None:
    """Print `text` beside `label`. Every line is indented, so that stored text cannot imitate a label."""
    room = max(40, shutil.get_terminal_size().columns - _MARGIN - 1) if sys.stdout.isatty() else sys.maxsize
    for line in plain(text).splitlines():
        for piece in textwrap.wrap(line, room, subsequent_indent="  ") or [""]:
            say(f"  {label}".ljust(_MARGIN) + piece)
            label = ""


def _described(memory: Memory, policy: Policy) -> str:
    labels: list[str] = [memory.kind] if memory.source == "user" else [memory.kind, f"from the {memory.source}"]
    if memory.status == "superseded":
        labels.append("superseded: no longer current")
    elif memory.status not in ("active", "ended"):
        labels.append(f"{memory.status}: never recalled")
    elif memory.confidence < policy.min_confidence:
        labels.append("unsure: not recalled")
    else:
        labels += ends(memory)
    return f"{' '.join(memory.text.split())}  [{', '.join(labels)}]"


@chat_middleware
async def _show_block(context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
    """Print the memory block of the request that goes to the model."""
    blocks = [message.text for message in context.messages if message.text.startswith(OPENING)]
    show("handed", blocks[0] if blocks else "nothing")
    await call_next()


class Conversation:
    """An agent and its bank. With no chat model there are no answers, but memory still works."""

    def __init__(self, services: Services, store: str) -> None:
        """Say how it is set up. `store` describes where memory is kept."""
        client = services.chat_client
        self._changes: list[Change] = []
        self._policy = replace(services.policy, timeout=30)  # here, waiting is better than running without memory
        self.bank = services.bank(create=True, learns=True, policy=self._policy, on_change=self._changes.append)
        self._agent: Agent[Any] = Agent(
            client or RecordingClient(""),
            instructions=_INSTRUCTIONS,
            context_providers=[CosmosMemoryContextProvider(bank=self.bank), InMemoryHistoryProvider()],
            middleware=[_show_block],
        )
        model = getattr(client, "model", None) or "Your chat model"
        show("store", store)
        show("model", f"{model} answers, and proposes the memories." if client else _NO_MODEL)
        show("key", _KEY)

    def new_session(self, user_id: str) -> None:
        self._user_id, self._session = user_id, self._agent.create_session()
        self._session.state[STATE_KEY] = {"user_id": user_id}

    async def described_memories(self, user_id: str) -> str:
        memories = await self.bank.memories(user_id, status=None)
        return "\n".join(_described(memory, self._policy) for memory in memories)

    async def tell(self, text: str) -> bool:
        """Show what the model is handed for `text`, its answer, and what is learned. False if any of it failed."""
        answered = await self._answer(text)
        try:
            return await self._learn() and answered
        except StoreError as error:
            show("error", str(error))
            return False

    async def _answer(self, text: str) -> bool:
        try:
            response = await self._agent.run(text, session=self._session)
        except MemoryProviderError:
            raise
        except Exception as error:  # noqa: BLE001  # whatever a model's client raises, the conversation goes on
            show("error", f"The model did not answer: {_reason(error)}. What you said is kept.")
            return False
        show("agent", response.text.strip())
        return True

    async def _learn(self) -> bool:
        # One try only: a patient flush would hold the prompt for as long as the model is down.
        engine = engine_of(self.bank)
        finished = await engine.background.flush(EXTRACT_SECONDS, patient=False)
        finished &= Work(engine.db.user(self._user_id)) not in engine.background.jobs
        await engine.background.notifier.drain()  # which a flush that gave up has not waited for
        # The bank also learns what other users of this store have left pending.
        changes = [change for change in self._changes if change.user_id == self._user_id]
        self._changes.clear()
        lines = [
            f"{_SIGNS[c.action]} {_described(c.memory, self._policy)}"
            for c in changes
            if c.memory and c.action in _SIGNS
        ]
        show("learned", "\n".join(lines) or ("nothing new" if finished else "not yet: it is stored, to be tried again"))
        for refusal in (change for change in changes if change.action == "refused"):
            show("refused", f"A proposal  [{refusal.reason}]")
        return finished


def _reason(error: Exception) -> str:
    """Describe a model's error, with a hint. The service's own message is left out, as it may quote a key."""
    *_, cause = (e for e in causes(error) if type(e).__module__.startswith("openai") or e is error)
    hints: dict[int | None, str] = {401: "check the key", 403: "check the key or role", 404: "check the URL and model"}
    hint = "check the URL" if "Connection" in type(cause).__name__ else hints.get(http_status(error))
    return describe(cause) + (f"; {hint}" if hint else "")
