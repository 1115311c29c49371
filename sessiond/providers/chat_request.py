"""Writes chat-completions requests. A message is encoded once, and its bytes are then reused."""

from collections.abc import Iterable
from typing import Any

from sessiond.config.resolve import Model
from sessiond.core import jsontext
from sessiond.core.toolsets import Toolset
from sessiond.providers.exchange import Outgoing


def encode_message(message: Outgoing) -> bytes:
    wire: dict[str, Any] = {"role": message.role, "content": message.content or None}
    if message.calls:
        wire["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.calls
        ]
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    return jsontext.dumps(wire).encode()


def encode_tools(tools: Toolset) -> bytes:
    """Empty when there are no tools, since some servers refuse an empty list."""
    renamed = [
        tool | {"function": tool["function"] | {"name": tools.to_wire(tool["function"]["name"])}}
        for tool in tools.schemas
    ]
    return jsontext.dumps(renamed).encode() if renamed else b""


def encode_body(
    model: Model, messages: Iterable[bytes], tools: bytes = b"", max_tokens: int | None = None
) -> bytes:
    options: dict[str, Any] = {
        "model": model.id,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if max_tokens:
        options[model.profile.max_tokens_field] = max_tokens
    opening = jsontext.dumps(options).encode()[:-1] + (b',"tools":' + tools if tools else b"")
    return b"".join((opening, b',"messages":[', b",".join(messages), b"]}"))
