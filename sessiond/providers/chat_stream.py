"""Assembles a reply from chat-completions chunks. No I/O.

Servers differ most in how they say which tool call a chunk belongs to. A chunk begins a new call
when it has an index or an id that is new, or when it names a function although the call that it
would otherwise join already has whole arguments.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from sessiond.core import jsontext
from sessiond.core.errors import ProviderUnavailable
from sessiond.core.ids import new_id
from sessiond.core.messages import ToolCall
from sessiond.core.text import clean
from sessiond.core.usage import Usage
from sessiond.providers import failures
from sessiond.providers.exchange import Listener, Reply


@dataclass
class _Call:
    index: object
    id: object
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        try:
            json.loads("".join(self.pieces) or "{}")
        except ValueError:
            return False
        return bool(self.name)


class _Joiner:
    """Cleans streamed text, keeping a surrogate pair whole when chunks split it."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        piece, self._held = self._held + piece, ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._held = piece[:-1], piece[-1]
        return clean(piece)


class Assembler:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._text: list[str] = []
        self._joiner = _Joiner()
        self._calls: list[_Call] = []
        self._finish_reason: str | None = None
        self._refused = False
        self._usage = Usage()
        self.finished = False

    def feed(self, data: str) -> bool:
        """Take one event's data. Returns whether it was progress, and not just a keep-alive."""
        if data.strip() == "[DONE]":
            self.finished = True
            return True
        try:
            return bool(data.strip()) and self._take(json.loads(data))
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise ProviderUnavailable(
                "The provider sent something that is not a chat-completions chunk.",
                "Check that base_url is an OpenAI-compatible endpoint.",
            ) from None

    def reply(self) -> Reply:
        if not self.finished:
            raise ProviderUnavailable("The provider's reply broke off.", failures.TRY_LATER)
        cut_off = self._finish_reason == "length"
        calls = tuple(
            # No arguments mean none, unless the model ran out of tokens before it wrote them.
            ToolCall(
                new_id("call"), clean(c.name), clean("".join(c.pieces)) or "{}" * (not cut_off)
            )
            for c in self._calls
        )
        refused = self._refused or self._finish_reason == "content_filter"
        return Reply("".join(self._text), calls, cut_off, refused, self._usage)

    def _take(self, chunk: dict[str, Any]) -> bool:
        if chunk.get("error"):
            raise failures.from_event(chunk)
        if chunk.get("usage"):
            self._usage = _usage(chunk["usage"])
        if not chunk.get("choices"):
            return False
        choice = chunk["choices"][0]
        delta = choice.get("delta") or choice.get("message") or {}
        text = delta.get("content") or delta.get("refusal")
        if text and (piece := self._joiner.feed(text)):
            self._text.append(piece)
            self._listener.text(piece)
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self._listener.reasoning(clean(reasoning))
        for call in delta.get("tool_calls") or ():
            self._take_call(call)
        self._refused |= bool(delta.get("refusal"))
        if reason := choice.get("finish_reason"):
            if reason == "error":
                raise failures.from_event(choice)
            self._finish_reason, self.finished = reason, True
        return bool(text or reasoning or delta.get("tool_calls") or reason)

    def _take_call(self, chunk: dict[str, Any]) -> None:
        index, call_id, function = chunk.get("index"), chunk.get("id"), chunk.get("function") or {}
        name, arguments = str(function.get("name") or ""), function.get("arguments") or ""
        candidates = (
            call
            for call in reversed(self._calls)
            if index in (None, call.index) and (not call_id or not name or call.id == call_id)
        )
        call = next(candidates, None)
        # Some servers repeat the name in every chunk, so a name alone does not begin a call.
        if call is None or (name and not call_id and call.is_whole() and _is_next(call, name)):
            call = _Call(index, call_id)
            self._calls.append(call)
        call.name = call.name or name
        if arguments:
            call.pieces.append(
                arguments if isinstance(arguments, str) else jsontext.dumps(arguments)
            )


def _is_next(call: _Call, name: str) -> bool:
    return bool(call.pieces) or name != call.name


def _usage(report: dict[str, Any]) -> Usage:
    cached = (report.get("prompt_tokens_details") or {}).get("cached_tokens")
    cost = report.get("cost")
    return Usage(
        input_tokens=_count(report.get("prompt_tokens")),
        cached_tokens=_count(report.get("prompt_cache_hit_tokens", cached)),
        output_tokens=_count(report.get("completion_tokens")),
        cost=float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e9 else None,
    )


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**40 else None
