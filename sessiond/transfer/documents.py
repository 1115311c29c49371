"""Writes a thread's current branch for people, as Markdown, or for programs, as OpenAI messages."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from sessiond.core.text import one_line, printable
from sessiond.platform import timezone
from sessiond.protocol.results import Message, ThreadInfo

_SPEAKERS = {"human": "User", "model": "Assistant", "tool": "Tool result", "daemon": "System"}


def markdown(thread: ThreadInfo, messages: Iterable[Message]) -> Iterator[str]:
    yield f"# {printable(one_line(thread.title or 'Untitled'))}\n\n"
    yield f"`{thread.thread_id}`, begun {_when(thread.created_at)}\n\n"
    for message in messages:
        yield printable("\n\n".join(filter(None, _sections(message)))) + "\n\n"


def openai(thread: ThreadInfo, messages: Iterable[Message]) -> Iterator[str]:
    """Write the messages as one line of JSON, in pieces.

    It holds only the fields that a chat-completions request accepts. Files stay in their messages.
    """
    yield '{"messages": ['
    for index, message in enumerate(messages):
        yield (", " if index else "") + json.dumps(_chat_message(message))
    yield "]}\n"


def sources(message: Message) -> list[str]:
    """List the sources that a message cites, each once, after the numbers of its citations."""
    numbers: dict[str, list[str]] = {}
    for number, cited in enumerate(message.annotations, 1):
        source = one_line(" ".join(filter(None, (cited.title, cited.url or cited.file_id))))
        numbers.setdefault(source, []).append(str(number))
    return [f"[{', '.join(each)}] {source}" for source, each in numbers.items()]


def _sections(message: Message) -> Iterator[str]:
    marks = []
    if message.is_error:
        marks.append(" (error)")
    if message.interrupted:
        marks.append(" (interrupted)")
    if message.withheld:
        marks.append(" (withheld)")
    speaker = _SPEAKERS.get(message.author, message.author)
    yield f"## {speaker}{''.join(marks)}, {_when(message.created_at)}"
    if message.author in ("human", "model"):
        yield _with_fences_closed(message.text.strip("\n"))
    else:
        yield _fenced(message.text)
    if attachments := sum(part["type"] != "text" for part in message.content or ()):
        yield f"*Attachments: {attachments}*"
        names = (each.name or each.media_type for each in message.attachments)
        yield "\n".join(f"- {_as_text(one_line(name))}" for name in names)
    if cited := sources(message):
        yield "*Sources:*"
        yield "\n".join(f"- {_as_text(line)}" for line in cited)
    for call in message.tool_calls:
        yield f"Calls `{one_line(call.name)}`:\n\n{_fenced(call.arguments, 'json')}"


def _as_text(line: str) -> str:
    """Keep a file's name or a web page's title from becoming HTML, a link or an image."""
    return line.replace("<", "&lt;").replace("](", "]\\(")


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _with_fences_closed(text: str) -> str:
    """Close a code fence that the text leaves open.

    A reply that was cut off inside a code block must not swallow the messages after it.
    """
    opened = ""
    for fence, rest in re.findall(r"(?m)^ {0,3}(`{3,}|~{3,})(.*)", text):
        if not opened:
            opened = "" if fence[0] == "`" and "`" in rest else fence
        elif fence.startswith(opened) and not rest.strip():
            opened = ""
    return f"{text}\n{opened}" if opened else text


def _when(moment: datetime) -> str:
    return timezone.local(moment).strftime("%Y-%m-%d %H:%M %z")


def _chat_message(message: Message) -> dict[str, Any]:
    made: dict[str, Any] = {"role": message.role, "content": message.content or message.text}
    if message.withheld:  # This format cannot mark it, and is made to be sent to a model.
        made["content"] = "(This result is withheld.)"
    if message.role == "tool":
        made["tool_call_id"] = message.call_id
    elif message.name:
        made["name"] = message.name
    if message.tool_calls:
        made["content"] = made["content"] or None
        made["tool_calls"] = [
            {
                "id": call.call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in message.tool_calls
        ]
    return made
