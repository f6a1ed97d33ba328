"""What one run recalls: its query, and what the model already has."""

from functools import partial
from typing import Any

from agent_framework import SessionContext

from .._util.strings import shortened
from ..memory.recorder import MAX_TURN
from ..models import Recall
from ..recall.block import Present, hit_key
from ..recall.candidates import Scope
from ..recall.focus import Focus
from ..recall.intent import asked_about, follows_up
from ..recall.last_block import LastBlock
from . import messages
from .runs import Run, Runs

_MOST_SENT = 500
_LOOKS_BACK = 12  # messages


async def recall_for(
    run: Run,
    runs: Runs[Any],
    scope: Scope,
    focus: Focus,
    context: SessionContext,
    state: dict[str, Any],
    *,
    whole_thread: bool,
) -> Recall:
    """Recall the block for this run. It is empty in an outage. `whole_thread` means the model has all the thread."""
    every = context.get_messages(include_input=True)
    conversation = [shortened(message.text, MAX_TURN) for message in every]
    present = Present(run.thread_id, whole_thread, conversation, frozenset(run.sent), run.timezone)
    query = messages.query(context.input_messages)
    earlier = every[: -len(messages.new_input(context.input_messages)) or None]
    last, last_exchange = LastBlock(), [message.text for message in earlier[-2:]]
    if follows_up(query, last_exchange):
        last = LastBlock.of(state.get("subject"), asked_about(query, last_exchange))
        if "subject" not in state:  # a host that sends the whole transcript may keep no state
            said = (text for message in reversed(earlier[-_LOOKS_BACK:]) if (text := messages.user_text(message)))
            query = f"{next((text for text in said if not follows_up(text)), '')}\n{query}"
    read = partial(
        run.engine.reader.recall,
        run.user_id,
        query,
        present,
        focus=focus,
        fence=run.fence,
        embed_seconds=run.engine.embed_seconds,
        last=last,
        scope=scope,
    )
    with run.caller.calling():
        recall = await runs.read(run, read) or Recall()
    state.pop("subject", None)
    if last.lines:
        state["subject"] = last.lines
    run.sent = [*run.sent, *map(hit_key, recall.hits)][-_MOST_SENT:]
    return recall
