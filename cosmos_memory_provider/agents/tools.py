"""Tools with which an agent adds to and deletes from the memory of the run's user, and no one else's."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from agent_framework import FunctionTool, Message, tool

from ..engine.wiring import Engine
from ..errors import StoreError, describe
from ..memory.admission import Admission, Draft, Inadmissible
from ..memory.evidence import Utterance
from ..models import Doubt, Filter, Hit, Proposal, Turn
from ..recall.block import ENDED
from ..storage.audit import Caller
from ..storage.head import DeletionFence, Overtaken
from ..storage.records import Record, TurnPart, thread_key
from ..stores.protocol import Where
from ..text.framing import CLOSING, OPENING, line
from ..text.index.terms import terms
from ..text.sentences import clauses, sentences, without
from ..text.signatures import held, specific

logger = logging.getLogger(__name__)

FORGET = "memory_forget"
NO_SUCH_ITEM = "There is no such item. Find its id with memory_search."
_RECENT_PARTS = 6
_MOST_HITS = 8
_REVIEW_SECONDS = 30
_FORGOTTEN = "Forgotten. Do not repeat what it said."
_MENTIONED = "Other items share its words and were kept ({} in all). Ask the user whether to forget these too."
_NAME_OR_NUMBER = re.compile(r"(?<=[^.!?] )[A-Z]\w+|\d+")
_ASKS_TO_FORGET = re.compile(
    r"\b(?:forget(?:ting)?|(?:delet|remov|eras|wip)(?:e|ing)|drop|scrap|clear)\b|忘れて|消[しす去]|削除", re.IGNORECASE
)

_Kind = Literal["fact", "procedural", "episodic"]


class MemoryTools:
    """The tools of one run. `said` gives the user's turns in it, which are stored only when it ends."""

    def __init__(
        self,
        engine: Engine,
        user_id: str,
        thread_id: str,
        caller: Caller,
        fence: DeletionFence,
        said: Callable[[], Sequence[TurnPart]],
        where: Filter | None = None,
    ) -> None:
        self._engine, self._user_id, self._thread_id = engine, user_id, thread_id
        self._fence, self._said, self._where, self._caller = fence, said, where, caller

    def all(self) -> list[FunctionTool]:
        tools = [tool(self.forget, name=FORGET, approval_mode="always_require")]
        # Nothing here could judge whether a text is within the policy's topics.
        if not self._engine.policy.topics:
            tools.append(tool(self.remember, name="memory_remember"))
        return tools

    async def remember(
        self,
        text: Annotated[str, "One statement, as close to the user's own words as you can."],
        kind: Annotated[_Kind, "procedural: how they want you to answer."] = "fact",
    ) -> str:
        """Keep something that the user has just said about themselves, when they ask you to remember it."""
        if (admitted := await self._admitted(text, kind)) is None:
            return "Not kept: only what the user has said in this conversation can be remembered. Use their words."
        draft, doubt = admitted
        try:
            [is_kept] = await asyncio.wait_for(
                self._engine.asker.review([replace(doubt, reason="asked")]), _REVIEW_SECONDS
            )
        except Exception as error:  # noqa: BLE001  # whatever the extractor raises, the run goes on
            logger.warning("memory_remember could not have its text reviewed: %s", describe(error))
            return "Not kept yet: it could not be checked. What the user said is stored all the same."
        if not is_kept:
            return "Not kept: a check did not find it in the user's words. Give their sentence word for word, if any."
        outcome = "Not kept yet: the memory store is not answering. It is tried again in the background."

        async def keep() -> None:
            nonlocal outcome
            with self._caller.calling():
                outcome = await self._keep(draft)

        await self._engine.outbox.write(keep)
        return outcome

    async def forget(self, item_id: Annotated[str, "An id that memory_search gave."]) -> str:
        """Delete one remembered item, and every copy of it, when the user asks you to forget something."""
        partition = self._engine.db.user(self._user_id)
        transactions, forgetter, item_id = self._engine.transactions, self._engine.forgetter, item_id.strip()
        # This read also fails fast in an outage.
        visible = await self._engine.outbox.read(lambda: transactions.visible(partition, where=self._where))
        if self._where and not await visible.read(Record, [item_id]):
            return NO_SUCH_ITEM
        with self._caller.calling():  # once begun it should finish, even if the run is cancelled
            decision = await asyncio.shield(forgetter.forget(self._user_id, item_id))
        if decision is None:
            return NO_SUCH_ITEM
        left = await forgetter.mentions(self._user_id, decision, for_model=True, where=self._where)
        if self._thread_id:  # in a run, whose reply must not put it back
            self._fence.handed |= {memory.id: memory.text for memory in decision.stated}
            self._fence.handed |= {hit.id: hit.text for hit in left[:_MOST_HITS]}
        if not left:
            return _FORGOTTEN
        return f"{_FORGOTTEN} {_MENTIONED.format(len(left))}\n{self._listed(left[:_MOST_HITS])}"

    def _listed(self, hits: Sequence[Hit]) -> str:
        """Frame as many of `hits` as fit the budget, each with its id."""
        lines, room = [], self._engine.policy.budget - len(OPENING) - len(CLOSING) - 1
        for hit in hits:
            text = f"id {hit.id} ({hit.kind}, {hit.at.date()}): {line(hit.text)}{ENDED * (hit.status == 'ended')}"
            if len(text) < room:
                lines.append(text)
                room -= len(text) + 1
        return "\n".join([OPENING, *lines, CLOSING]) if lines else ""

    async def _keep(self, draft: Draft) -> str:
        try:
            memory = await self._engine.editor.keep(self._user_id, draft, self._fence)
        except Overtaken:
            return "Not kept: the user has deleted that since this request began."
        if memory.status == "quarantined":
            return "Not kept: an instruction that widens what you may do cannot be remembered."
        return "Kept." if memory.status == "active" else "Not kept: the user has since said otherwise."

    async def _admitted(self, text: str, kind: _Kind) -> tuple[Draft, Doubt] | None:
        """Admit `text`, quoting the user's most similar sentence, if they said its names and numbers."""
        parts = {part.id: part for part in await self._stored_turns()}
        parts |= {part.id: part for part in await asyncio.to_thread(self._said)}
        utterances = Utterance.all_in(list(parts.values()))
        said = [
            u.text[slice(*span)] for u in reversed(utterances) if u.first.role == "user" for span in sentences(u.text)
        ]
        wanted = set(terms(text))
        quote = max(said, key=lambda sentence: len(wanted.intersection(terms(sentence))), default="")
        unsaid = wanted.difference(terms("\n".join(said)))
        if unsaid == wanted or not unsaid.isdisjoint(terms(" ".join(_NAME_OR_NUMBER.findall(text)))):
            return None
        try:
            return Admission(utterances, self._engine.policy).admit(Proposal(text, quote=quote, kind=kind))
        except Inadmissible:
            return None

    async def _stored_turns(self) -> list[TurnPart]:
        """The thread's last turns as they may be seen now. A chat history might hold forgotten words."""
        transactions, partition = self._engine.transactions, self._engine.db.user(self._user_id)
        where = Where(types=[TurnPart.type], tag=thread_key(self._thread_id))
        try:
            visibility, stored = await self._engine.outbox.read(
                lambda: asyncio.gather(
                    transactions.visible(partition, where=self._where),
                    transactions.db.scan(TurnPart, partition, where, limit=_RECENT_PARTS, descending=True),
                )
            )
        except StoreError:
            return []
        return [part.replace(text=visibility.text(part), marks=()) for part in reversed(stored)]


def forgotten_by(messages: Iterable[Message]) -> list[str]:
    """List the ids that a run has asked to forget, whether or not that is approved yet."""
    calls = (content.function_call or content for message in messages for content in message.contents)
    asked = (call for call in calls if call.type == "function_call" and call.name == FORGET)
    return [str((call.parse_arguments() or {}).get("item_id", "")).strip() for call in asked]


async def without_forget_request(
    engine: Engine, user_id: str, item_ids: Sequence[str], turns: Sequence[Turn], fence: DeletionFence
) -> list[Turn]:
    """Cut a request to forget out of `turns`, or "forget that I live at 9 Elm Row" would store the address again."""
    items = await engine.db.read(Record, engine.db.user(user_id), item_ids)
    texts = [f"{item.search_text}\n{getattr(item, 'quote', '')}" for item in items]
    words = specific("\n".join([*texts, *(fence.handed.get(id) or "" for id in item_ids)]))  # those that have gone too

    def rest(text: str) -> str:
        spans = clauses(text)
        return without(text, [s for s in spans if _ASKS_TO_FORGET.search(text, *s) or words & held(text[slice(*s)])])

    return [replace(turn, text=rest(turn.text)) for turn in turns]
