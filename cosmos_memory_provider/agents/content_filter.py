"""Answering a run although the model's content filter refuses something that was recalled for it."""

import logging
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agent_framework import ChatContext, ChatMiddleware, Content, Message, SessionContext, SupportsChatGetResponse

from .._util.halving import at_fault
from ..clients.dialect import Dialect
from ..clients.structured import is_filtered
from ..text.framing import line
from .model_calls import call_model
from .runs import Run

logger = logging.getLogger(__name__)

_KEY = "cosmos_memory.content_filter"
_BLOCK = re.compile(r"(⟦(?:Memory|Guidelines):[^⟦⟧]*⟧)([^⟦]*)(⟦End of \w+⟧)")
_MOST_TRIED = 200  # lines


@dataclass(slots=True)
class FilterFallback(ChatMiddleware):
    """Sends a refused request again without its blocks. Then it finds the lines at fault, for later runs to leave out.

    Attributes:
        texts: What was recalled, by id, so that `status()` can name it.
    """

    run: Run
    texts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def cover(cls, context: SessionContext, source_id: str, run: Run, texts: Mapping[str, str]) -> None:
        """Have the run's one instance cover `texts`. Call it after `Blocks.of`, so that it sees the blocks in place."""
        if _KEY not in context.metadata:
            context.metadata[_KEY] = cls(run)
            context.extend_middleware(source_id, context.metadata[_KEY])
        context.metadata[_KEY].texts.update(texts)

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        request = context.messages
        texts = (_text(content) for message in request for content in message.contents)
        lines = [row for text in texts for block in _BLOCK.finditer(text) for row in block[2].split("\n") if row]
        if not lines:
            self._report(())
            await call_next()
            return
        known = {row for row in lines if self.run.engine.background.filtered.refuses(row)}
        try:
            context.messages = _without(request, known) if known else request
            await call_model(context, call_next)
            self._report(known)
        except Exception as error:
            if not is_filtered(error):
                raise
            context.messages = _without(request, set(lines))
            await call_model(context, call_next)  # if this is refused too, the fault is not ours
            logger.warning("A content filter refused something recalled, so a run was answered without its blocks.")
            self._report(lines)
            await self.run.engine.outbox.write(partial(self._find, context.client, lines[:_MOST_TRIED]), wait=False)
        finally:
            context.messages = request

    async def _find(self, client: SupportsChatGetResponse[Any], lines: Sequence[str]) -> None:
        options: Any = {"max_tokens": 16} | ({"store": False} if Dialect.of(client).store else {})

        async def is_refused(some: Sequence[str]) -> bool:
            try:
                await client.get_response([Message("user", ["\n".join(some)])], options=options)
            except Exception as error:  # noqa: BLE001  # any other fault says nothing of these lines
                return is_filtered(error)
            return False

        if found := await at_fault(lines, is_refused):
            self.run.engine.background.filtered.add(found)
            self._report(found)

    def _report(self, left_out: Collection[str]) -> None:
        ids = [id for id, text in self.texts.items() if any(line(text) in row for row in left_out)]
        self.run.engine.background.filtered.note("A run", self.run.user_id, ids if left_out else None)


def _text(content: Content) -> str:
    """The text of a message, or of a tool's result: `memory_search` gives a block too."""
    text = content.result if content.type == "function_result" else content.text
    return text if isinstance(text, str) else ""


def _without(request: Sequence[Message], lines: Collection[str]) -> list[Message]:
    def shortened(block: re.Match[str]) -> str:
        return block[1] + "\n".join(row for row in block[2].split("\n") if row not in lines) + block[3]

    def edited(content: Content) -> Content:
        if (text := _BLOCK.sub(shortened, _text(content))) == _text(content):
            return content
        if content.type == "function_result":
            return Content.from_function_result(content.call_id or "", result=text)
        return Content.from_text(text)

    copies = list(map(copy, request))
    for message in copies:
        message.contents = list(map(edited, message.contents))
    return copies
