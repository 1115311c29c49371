"""The tools as a host's model sees them. It pays for these words on every call."""

from typing import Any

from mcp import types

_TEXT = {"type": "string"}
_LIMIT = {"type": "integer", "minimum": 1, "maximum": 50}
_READS = types.ToolAnnotations(read_only_hint=True)
_ADDS = types.ToolAnnotations(destructive_hint=False)


def _tool(
    name: str,
    description: str,
    hints: types.ToolAnnotations | None,
    required: dict[str, Any],
    **optional: Any,
) -> types.Tool:
    schema = {"type": "object", "properties": required | optional}
    schema |= {"required": [*required]} if required else {}
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)


TOOLS = {
    tool.name: tool
    for tool in (
        _tool(
            "search_history",
            "Find messages in the user's past conversations by their words.",
            _READS,
            {"query": _TEXT},
            thread_id=_TEXT,
            limit=_LIMIT,
        ),
        _tool(
            "list_threads", "List the latest conversations.", _READS, {}, title=_TEXT, limit=_LIMIT
        ),
        _tool(
            "read_thread",
            "Read a conversation from its start, or from a message.",
            _READS,
            {"thread_id": _TEXT},
            message_id=_TEXT,
            offset={"type": "integer", "minimum": 0},
        ),
        _tool(
            "recall",
            "Get the memories and past remarks that bear on a question about the user.",
            _READS,
            {"query": _TEXT},
            limit=_LIMIT,
        ),
        _tool(
            "remember",
            "Store one short, lasting fact that the user stated.",
            _ADDS,
            {"text": _TEXT},
        ),
        _tool(
            "ask",
            "Ask one of the user's agents. Give the thread_id of its answer to follow up.",
            None,
            {"text": _TEXT},
            agent=_TEXT,
            thread_id=_TEXT,
        ),
        _tool(
            "decide",
            "Judge `state`: pick one of `options` (key: meaning), or say if `question` holds.",
            None,
            {"state": _TEXT, "question": _TEXT},
            options={"type": "object", "additionalProperties": _TEXT},
        ),
    )
}
