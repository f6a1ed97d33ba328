"""Small exports in the shapes that other products write."""

import json
from datetime import UTC, datetime, timedelta

AT = (datetime.now(UTC) - timedelta(days=5)).replace(microsecond=0)


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def said(role, *parts, content_type="text", **fields):
    return {"author": {"role": role}, "content": {"content_type": content_type, "parts": list(parts)}, **fields}


def chatgpt(id, *messages, at=AT):
    """A conversation with one branch."""
    mapping = {"n0": {"id": "n0", "message": None, "parent": None}}
    for n, message in enumerate(messages, 1):
        message = {"create_time": at.timestamp() + n - 1} | message
        mapping[f"n{n}"] = {"id": f"n{n}", "parent": f"n{n - 1}", "message": message}
    last = f"n{len(messages)}"
    return {"title": None, "create_time": at.timestamp(), "mapping": mapping, "current_node": last, "id": id}


def claude_said(id, sender, text, **fields):
    at = AT.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {"uuid": id, "sender": sender, "text": text, "content": [], "created_at": at, **fields}


def claude(id, account, *messages):
    return {"uuid": id, "name": "", "account": {"uuid": account}, "chat_messages": list(messages)}


def mem0(text, user_id, **fields):
    return {"id": "7c1", "memory": text, "created_at": AT.isoformat(), "updated_at": None, "user_id": user_id, **fields}


_EDITED = chatgpt(
    "c1",
    said("system", "SECRET prompt"),
    said("user", "SECRET context", metadata={"is_visually_hidden_from_conversation": True}),
    {"author": {"role": "user"}, "content": {"content_type": "user_editable_context", "user_profile": "SECRET"}},
    said("user", {"content_type": "image_asset_pointer"}, "I live in Graz.", content_type="multimodal_text"),
    {"author": {"role": "assistant"}, "content": {"content_type": "thoughts", "thoughts": [{"content": "SECRET"}]}},
    said("assistant", "SECRET note", recipient="bio"),
    said("assistant", "SECRET analysis", channel="analysis"),
    said("tool", "SECRET page"),
    said("assistant", "Schön!\ue200cite\ue202turn0search1\ue201", create_time=None, recipient="all"),
    said("user", {"content_type": "audio_transcription", "text": "Thanks."}, content_type="multimodal_text"),
)
_EDITED["mapping"]["dead"] = {"id": "dead", "parent": "n3", "message": said("user", "SECRET first draft")}
_THINKING = [{"type": "thinking", "thinking": "SECRET"}, {"type": "tool_use"}, {"type": "text", "text": "Schön!"}]

CHATS = {
    "chatgpt": json.dumps([_EDITED, chatgpt("c2", said("user", "SECRET")) | {"is_do_not_remember": True}], indent=1),
    "claude": json.dumps(
        [
            claude(
                "c1",
                "9f2e",
                claude_said("a", "human", "I live in Graz.", attachments=[{"extracted_content": "SECRET"}]),
                claude_said("b", "assistant", "SECRET first try", parent_message_uuid="a"),
                claude_said("c", "assistant", "SECRET Schön!", parent_message_uuid="a", content=_THINKING),
                claude_said("d", "human", "Thanks.", parent_message_uuid="c"),
            )
        ],
        ensure_ascii=False,
    ),
    "openai": lines(
        {
            "id": "c1",
            "created_at": AT.isoformat(),
            "messages": [
                {"role": "developer", "content": "SECRET"},
                {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "I live in Graz."}]},
                {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "SECRET"}}]},
                {"role": "tool", "content": "SECRET"},
                {"role": "assistant", "content": "<think>SECRET</think>Schön!", "reasoning_content": "SECRET"},
                {"role": "user", "content": "Thanks."},
            ],
        },
        {"messages": [{"role": "system", "content": "SECRET"}]},
    ),
}

MEMORIES = {
    "mem0": (
        json.dumps({"count": 2, "results": [mem0("Likes crêpes", "ines", metadata={"n": 1.5}), mem0("Rows", "ines")]}),
        ["Likes crêpes", "Rows"],
    ),
    "mcp": (
        lines(
            {"type": "entity", "name": "Zoë", "entityType": "person", "observations": ["Rows", "Speaks Greek"]},
            {"type": "entity", "name": "Acme", "entityType": "company", "observations": []},
            {"type": "relation", "from": "Zoë", "to": "Acme", "relationType": "works_at"},
        ),
        ["Zoë (person): Rows", "Zoë (person): Speaks Greek", "Acme (company)", "Zoë works at Acme"],
    ),
    "markdown": (
        "---\nname: notes\n---\n# Memory\n<!-- one fact a line -->\nLikes crêpes,\nbut not jam.\n\n## Sister\n\n"
        "- Lives in Cork\n- Pets:\n  1. A cat\n\n## Work\n* Rows\n  * On Sundays\n* Codes\n",
        [
            *("Likes crêpes, but not jam.", "Sister: Lives in Cork", "Sister: Pets: A cat"),
            *("Work: Rows", "Work: Rows: On Sundays", "Work: Codes"),
        ],
    ),
}
