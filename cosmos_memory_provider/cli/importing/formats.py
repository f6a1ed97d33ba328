"""What each product's export holds. A reader takes one JSON value, and yields its conversations or memories."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import Any, NamedTuple

from ..._util import checks
from ...models import Role, Turn
from ...stores.protocol import digest
from ...text.sentences import split_text
from ..times import read_time

Json = Mapping[str, Any]

_ROLES: dict[str, Role] = {"user": "user", "human": "user", "assistant": "assistant"}
_OTHER_ROLES = ("system", "developer", "tool", "function")
_TEXT_PARTS = ("text", "input_text", "output_text", "audio_transcription")
_CITATION = re.compile("\ue200(?:file)?cite\ue202[^\ue201]*\ue201")
_NOT_PROSE = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ -].*\n)*)+---\n|(?s:<!--.*?-->)")  # front matter, and comments


class Conversation(NamedTuple):
    user_id: str | None
    id: str
    turns: list[Turn]


class Note(NamedTuple):
    """A memory that another product kept."""

    user_id: str | None
    text: str
    at: datetime | None = None
    valid_until: datetime | None = None
    metadata: str | None = None
    source: Role = "user"


class LeftOut(NamedTuple):
    what: str


Entry = Conversation | Note | LeftOut


def chatgpt(chat: Json) -> Iterator[Entry]:
    if chat.get("is_do_not_remember") is True:
        yield LeftOut("conversations that ChatGPT was told not to remember")
        return
    nodes, turns, at = chat["mapping"], [], _time(chat, "create_time")
    parents = {id: node.get("parent") for id, node in nodes.items()}
    for id in _branch(parents, chat.get("current_node")):
        if not (message := nodes[id].get("message")):
            continue
        at, content = _time(message, "create_time") or at, message["content"]
        is_shown = not (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        is_to_user = message.get("recipient") in (None, "all") and message.get("channel") in (None, "final")
        if is_shown and is_to_user and content["content_type"] in ("text", "multimodal_text"):
            turns += _turn(message["author"]["role"], _CITATION.sub("", _text(content["parts"])), at, id)
    yield Conversation(None, _id(chat, "conversation_id", "id") or digest(*sorted(nodes)), turns)


def claude(chat: Json) -> Iterator[Entry]:
    messages = {message["uuid"]: message for message in chat["chat_messages"]}
    # Older exports name no parents, and are one list.
    parents = {
        id: messages[id].get("parent_message_uuid") or before
        for before, id in zip([None, *messages], messages, strict=False)
    }
    turns, at = [], _time(chat, "created_at")
    for id in _branch(parents, chat.get("current_leaf_message_uuid")):
        message = messages[id]
        at = _time(message, "created_at") or at
        turns += _turn(message["sender"], _text(message.get("content") or message["text"]), at, id)
    yield Conversation(_id(chat.get("account") or {}, "uuid"), checks.identifier("uuid", chat["uuid"]), turns)


def openai(chat: Json) -> Iterator[Entry]:
    turns: list[Turn] = []
    at = _time(chat, "created_at", "created", "timestamp")
    for message in chat["messages"]:
        at, text = _time(message, "created_at", "created", "timestamp") or at, _text(message.get("content"))
        turns += _turn(message["role"], text, at, digest(str(len(turns)), text), message.get("name"))
    id = _id(chat, "conversation_id", "thread_id", "id") or digest(*(f"{turn.id} {turn.at}" for turn in turns))
    yield Conversation(_id(chat, "user_id", "user") or _id(chat.get("metadata") or {}, "user_id"), id, turns)


def mem0(memory: Json) -> Iterator[Entry]:
    last_day, metadata = _time(memory, "expiration_date"), memory.get("metadata")
    yield from _notes(
        memory["memory"] or "",
        user_id=_id(memory, "user_id", "userId"),
        at=_time(memory, "updated_at", "updatedAt", "created_at", "createdAt"),
        valid_until=last_day and last_day + timedelta(days=1),
        metadata=checks.metadata(json.loads(json.dumps(metadata, default=float))) if metadata else None,
        source="assistant" if "assistant" in (memory.get("role"), memory.get("attributed_to")) else "user",
    )


def mcp(line: Json) -> Iterator[Entry]:
    if line["type"] == "relation":
        yield from _notes(" ".join([line["from"], line["relationType"].replace("_", " "), line["to"]]))
        return
    entity = f"{checks.identifier('name', line['name'])} ({line['entityType'] or 'entity'})"
    checks.instance("observations", line["observations"], list, "a list")
    for observation in line["observations"]:
        yield from _notes(observation, about=f"{entity}: ")
    if not line["observations"]:
        yield from _notes(entity)


def markdown(text: str) -> Iterator[Entry]:
    """Each item, paragraph or table row is a memory. It starts with the headings and items above it."""
    from markdown_it import MarkdownIt  # slow to import, and every command loads this module

    tokens = MarkdownIt().disable("html_block").parse(_NOT_PROSE.sub("", text))
    has_title = sum(token.tag == "h1" and token.nesting == 1 for token in tokens) == 1
    above: dict[int, str] = {}  # by depth, which is below 0 for a heading
    for opening, token in zip([None, *tokens], tokens, strict=False):
        prose, rows = _table(token.content) if token.type == "inline" else (token.content, [])
        heading = int(opening.tag[1]) if opening and opening.type == "heading_open" else 0
        depth = heading - 7 if heading else token.level
        if words := " ".join(prose.split()):
            above = {level: label for level, label in above.items() if level < depth}
            if not heading and not words.endswith(":"):
                yield from _notes(words, about="".join(f"{label}: " for label in above.values()))
            is_label = words.endswith(":") or depth > 1 or (heading and not (has_title and heading == 1))
            above |= {depth: words.rstrip(":")} if is_label else {}
        for row in rows:
            above = {level: label for level, label in above.items() if level <= depth}
            yield from _notes(row, about="".join(f"{label}: " for label in above.values()))


def _table(paragraph: str) -> tuple[str, list[str]]:
    """The text before a table, and each row with its column names. markdown-it's rule would drop surplus cells."""
    lines = paragraph.split("\n")
    for rule, line in enumerate(lines[1:], 1):
        if set("|-") <= set(line) <= set("|-: \t"):
            names = _cells(lines[rule - 1])
            rows = (zip_longest(names, _cells(row), fillvalue="") for row in lines[rule + 1 :])
            worded = ["; ".join(f"{name}: {cell}" if name else cell for name, cell in row if cell) for row in rows]
            return "\n".join(lines[: rule - 1]), worded
    return paragraph, []


def _cells(row: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", row.strip().removeprefix("|"))
    return [" ".join(cell.replace("\\|", "|").split()) for cell in cells]


class Format(NamedTuple):
    """`mark` is a field that tells its JSON values from those of the others."""

    title: str
    mark: str
    read: Callable[[Any], Iterator[Entry]]


FORMATS = {
    "chatgpt": Format("a ChatGPT export: the zip, its folder or conversations*.json", "mapping", chatgpt),
    "claude": Format("a Claude export: the zip, its folder or conversations.json", "chat_messages", claude),
    "openai": Format('OpenAI-format chat JSONL, with "messages" on each line', "messages", openai),
    "mem0": Format("a mem0 export: the result of get_all(), as JSON", "memory", mem0),
    "mcp": Format("the MCP memory server's memory.jsonl", "type", mcp),
    "markdown": Format("a MEMORY.md", "", markdown),
}


def _branch(parents: Mapping[str, str | None], leaf: str | None) -> list[str]:
    """The ids from the root to `leaf`, or else to the last leaf. Edited and regenerated messages lie off this path."""
    if leaf not in parents:
        inner = set(parents.values())
        leaf = next((id for id in reversed(list(parents)) if id not in inner), None)
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))


def _turn(role: str, text: str, at: datetime | None, id: str, author: str | None = None) -> list[Turn]:
    checks.one_of("the role", role := role.strip().lower(), (*_ROLES, *_OTHER_ROLES))
    return [Turn(_ROLES[role], text, at=at, id=id, author=author)] if role in _ROLES and text.strip() else []


def _text(content: Any) -> str:
    """The words of a message, without its thinking, tool calls and images."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, dict):
        return _text(content["text"]) if content.get("type", content.get("content_type")) in _TEXT_PARTS else ""
    return "" if content is None else str(content)


def _notes(text: str, about: str = "", user_id: str | None = None, **fields: Any) -> Iterator[Note]:
    """A text that is too long for one memory makes several."""
    about = about[-checks.MAX_MEMORY // 4 :]
    for start, end in split_text(checks.string("a memory", text), checks.MAX_MEMORY - len(about)):
        if words := text[start:end].strip():
            yield Note(user_id, about + words, **fields)


def _id(holder: Json, *names: str) -> str | None:
    for name in (name for name in names if holder.get(name) not in (None, "")):
        return checks.identifier(name, str(holder[name]) if isinstance(holder[name], int) else holder[name])
    return None


def _time(holder: Json, *names: str) -> datetime | None:
    """The first of these fields that is set: ISO 8601, or seconds or milliseconds since 1970."""
    for text in (str(holder[name]).strip() for name in names if holder.get(name)):
        if re.fullmatch(r"(\d{9,10}|\d{12,13})(\.\d+)?", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) >= 1e11 else 1), UTC)
        return read_time(text)
    return None
