"""Writes messages out for a model that reads about a conversation and takes no part in it.

Each passage is fenced and names its author, so no text can pass for the user's word.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from sessiond.core import attachments
from sessiond.core.messages import Message, ToolCall, groups, pair_results
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import fence, one_line, shorten

MAX_MARKER_ARGUMENTS = 120

_AUTHORS = {"human": "user", "model": "assistant", "tool": "tool", "daemon": "system"}
# Transcripts from elsewhere carry no error flag, only the tool's words.
_READS_AS_FAILURE = re.compile(r"\s*(?:<tool_use_)?error\b", re.IGNORECASE)


class Passage(NamedTuple):
    """One author's part of a message, as the summarizer reads it."""

    author: str
    text: str
    date: str
    message_id: str


def passages(
    messages: Iterable[Message], tools: Literal["markers", "full"], utc_offset: int
) -> list[Passage]:
    """Split messages into passages with secrets masked. "markers" leaves out tool results."""
    return [
        Passage(author, mask_secrets(text), group[0].date(utc_offset), group[0].id)
        for group in groups(messages)
        for author, text in _group(group, tools)
        if text.strip()
    ]


def transcript(found: Iterable[Passage]) -> str:
    """Write passages as a fenced transcript.

    Only the first passage of each day carries the date.
    """
    fenced, today = [], ""
    for (author, date), run in groupby(found, key=lambda passage: (passage.author, passage.date)):
        dated = {} if date == today else {"date": date}
        fenced.append(fence("message", "\n".join(p.text for p in run), author=author, **dated))
        today = date
    return "<transcript>\n{}\n</transcript>".format("\n".join(fenced))


def _group(group: list[Message], tools: str) -> Iterator[tuple[str, str]]:
    message = group[0]
    if message.role == "tool" and tools == "markers":
        return
    yield _AUTHORS[message.author], message.text
    yield "attachment", attachments.describe(message.parts)
    for call, result in pair_results(message.calls, group[1:]):
        yield "assistant", _marker(call, result, capped=tools == "markers")
        if result and tools == "full":
            yield "tool", result.text
            yield "attachment", attachments.describe(result.parts)


def _marker(call: ToolCall, result: Message | None, capped: bool) -> str:
    """Describe a tool call and how it ended, without its result."""
    arguments = call.arguments
    if capped:  # Masked first, as a key that was cut short might not be known for one.
        arguments = shorten(one_line(mask_secrets(arguments[:2000])), MAX_MARKER_ARGUMENTS)
    marker = f"[used {one_line(call.name)}: {arguments}]"
    if result is None:
        return f"{marker} (no result)"
    if result.approval:
        marker += " (the user approved it)" if result.approval == "allowed" else " (not approved)"
    return (
        f"{marker} (failed)" if result.is_error or _READS_AS_FAILURE.match(result.text) else marker
    )
