"""What one run recalls: its query, and what the model already has."""

from functools import partial
from typing import Any

from agent_framework import SessionContext

from ..engine.wiring import Engine
from ..models import Recall
from ..recall.block import Present, hit_key
from ..recall.focus import Focus
from . import messages
from .runs import Run, Runs

_MOST_SENT = 500


async def recall_for(
    run: Run,
    runs: Runs[Any],
    engine: Engine,
    focus: Focus,
    context: SessionContext,
    state: dict[str, Any],
    *,
    whole_thread: bool,
) -> Recall:
    """The block for this run, which is empty in an outage. With `whole_thread`, the model has all of its thread."""
    conversation = [message.text for message in context.get_messages(include_input=True)]
    present = Present(run.thread_id, whole_thread, conversation, frozenset(run.sent))
    query = messages.query(context.input_messages)
    read = partial(
        engine.reader.recall,
        run.user_id,
        query,
        present,
        focus=focus,
        fence=run.fence,
        embed_seconds=engine.embed_seconds,
    )
    recall = await runs.read(run, read) or Recall()
    run.sent = [*run.sent, *map(hit_key, recall.hits)][-_MOST_SENT:]
    return recall
