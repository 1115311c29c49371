"""Turns what clients send, and what the daemon has to say, into messages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sessiond.core import jsontext
from sessiond.core.clock import Clock, to_instant
from sessiond.core.ids import new_id
from sessiond.core.messages import Author, Message, Role, ToolCall
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params
from sessiond.protocol.chat_format import ChatMessage, ChatToolCall, Content

_AUTHORS: dict[Role, Author] = {
    "system": "daemon",
    "user": "human",
    "assistant": "model",
    "tool": "tool",
}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)


def request_message(wanted: params.TurnStart, turn_id: str, clock: Clock) -> Message:
    text, parts = _content(wanted.text or wanted.content)
    return Message(
        id=new_id("msg"),
        role="user",
        author="human",
        text=text,
        created_at=clock.now(),
        turn_id=turn_id,
        utc_offset=clock.utc_offset(),
        parts=parts,
        context=as_text(wanted.context) if wanted.context else None,
    )


async def daemon_message(
    clock: Clock, counter: TokenCounter, turn_id: str, role: Role, text: str, **more: Any
) -> Message:
    """Make a message from the daemon, with its tokens counted, ready for the transcript."""
    made = Message(new_id("msg"), role, "daemon", text, clock.now(), turn_id=turn_id)
    return (await sized([replace(made, **more)], counter))[0]


def appended_messages(given: Sequence[ChatMessage], now: int) -> list[Message]:
    return [_appended(message, now) for message in given]


def _appended(given: ChatMessage, now: int) -> Message:
    role: Role = "system" if given.role == "developer" else given.role
    text, parts = _content(given.content)
    return Message(
        id=new_id("msg"),
        role=role,
        author=_AUTHORS[role],
        text=text,
        created_at=to_instant(given.created_at) if given.created_at else now,
        name=given.name,
        parts=parts,
        calls=tuple(map(_call, given.tool_calls or ())) if role == "assistant" else (),
        call_id=(given.tool_call_id or "") if role == "tool" else None,
        is_error=given.is_error,
    )


def _call(given: ChatToolCall) -> ToolCall:
    arguments = given.function.arguments
    return ToolCall(
        given.id or "", given.function.name, as_text({} if arguments is None else arguments)
    )


def _content(content: Content | None) -> tuple[str, tuple[dict[str, Any], ...]]:
    if not isinstance(content, list):
        return content or "", ()
    texts = [part["text"] for part in content if part["type"] == "text"]
    return "\n".join(texts), () if len(texts) == len(content) else tuple(content)
