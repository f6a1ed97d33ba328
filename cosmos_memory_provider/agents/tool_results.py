"""The tool results that a run records as turns."""

from collections.abc import Collection, Iterable

from agent_framework import SessionContext

from .._util import checks
from ..guidelines.capture import as_text
from ..models import Turn
from ..stores.protocol import digest
from ..text.framing import without_blocks
from . import messages
from .runs import output


def checked_names(record_tools: Iterable[str]) -> frozenset[str]:
    given = checks.listed("record_tools", record_tools, '"get_order"', most=10_000)
    names = frozenset(checks.identifier("each of record_tools", name) for name in given)
    if own := sorted(name for name in names if name.startswith(("memory_", "artifact_"))):
        raise ValueError(f"Take {', '.join(own)} out of record_tools: what our own tools return is already stored.")
    return names


def tool_turns(context: SessionContext, names: Collection[str], asked: str | None) -> list[Turn]:
    """A turn for each new result of the named tools, unless it failed. `asked` is the id of the user's turn."""
    if not names:
        return []
    earlier = context.get_messages(include_input=True)
    new = [*messages.new_input(context.input_messages), *output(context)]
    is_new = {id(content) for message in new for content in message.contents}
    called: dict[str | None, str | None] = {}
    turns: list[Turn] = []
    for content in (content for message in (*earlier, *output(context)) for content in message.contents):
        call = content.function_call or content  # an approval wraps its call
        if call.type == "function_call":
            called[call.call_id] = None if content.approved is False else call.name
        elif content.type == "function_result" and id(content) in is_new and not content.exception:
            name = called.get(content.call_id)
            if name in names and (text := without_blocks(as_text(content.result)).strip()):
                # A resent question is answered with new call ids, so they name a result only if there is no question.
                key = digest(asked, str(len(turns))) if asked else digest(content.call_id or "", text)
                turns.append(Turn("tool", text, author=name, id=f"{key}-tool"))
    return turns
