"""Tells what Codex wrote from what its user did, in the requests that Codex sends. No I/O.

Codex puts text of its own in the user's role. That becomes system messages, so that it is never a
title, a memory or a user's word in a summary. No other client's messages are taken apart.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from sessiond.core.jsontext import Json
from sessiond.http.formats import content
from sessiond.http.history import Message, text_of
from sessiond.http.request import IN_HISTORY
from sessiond.transfer.chat import split_injected

UNASKED_TOOLS = ("web_search",)
"""Codex offers these unless it is told not to, and works without them."""

_SUMMARY = "Another language model started to solve this problem"


class Sender(NamedTuple):
    """Codex, as its headers describe one request."""

    kind: object
    """Any but `turn` is a call about the session, such as `compaction`."""
    is_sub_agent: bool

    def add(self, messages: list[Message], parts: list[Json]) -> None:
        """Add a message in the user's role: what Codex put in it, then what the user did."""
        injected, own = [], []
        for part in parts:
            pieces, text = split_injected(part["text"]) if part["type"] == "text" else ([], "")
            injected += pieces
            if text or not pieces:
                own.append(part | {"text": text} if pieces else part)
        if injected:
            messages.append({"role": "system", "content": "\n\n".join(injected)})
        if not own:
            return
        said = content.joined(own)
        is_summary = isinstance(said, str) and said.startswith(_SUMMARY)
        if is_summary:  # Before it, Codex repeats what the user has said so far.
            messages[:] = [_notice(text_of(m)) if m["role"] == "user" else m for m in messages]
        if isinstance(said, str) and (is_summary or self.is_sub_agent):
            messages.append(_notice(said))
        else:
            messages.append({"role": "user", "content": said})

    def finish(self, messages: list[Message]) -> bool:
        """Settle the last of the messages. Return whether the request is a side call.

        A compaction in the middle of a turn brings results that its thread must not miss.
        """
        spoken = [each["role"] for each in messages if each["role"] != "system"]
        brings_results = self.kind != "turn" and spoken[-2:] == ["tool", "user"]
        if messages and (brings_results or not spoken):
            messages[-1] = _notice(text_of(messages[-1]))
        return self.kind != "turn" and not brings_results


def sender(headers: Mapping[str, str]) -> Sender | None:
    """Return None for any other client."""
    described = headers.get("x-codex-turn-metadata")
    if not (described or headers.get("originator", "").lower().startswith("codex")):
        return None
    kind = None
    with suppress(ValueError, RecursionError, AttributeError):
        turn = json.loads(described or "{}")
        kind = "title" if turn.get("thread_source") == "thread_title" else turn.get("request_kind")
    return Sender(kind or "turn", "x-openai-subagent" in headers)


def _notice(text: str) -> Message:
    return {"role": "system", "content": text, IN_HISTORY: True}
