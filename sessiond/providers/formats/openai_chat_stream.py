"""Assembles a reply from chat-completions chunks. No I/O.

Servers differ most in how they say which tool call a chunk belongs to. A chunk begins a new call
when it has an index or an id that is new, or when it names a function although the call that it
would otherwise join already has whole arguments.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from sessiond.core import attachments
from sessiond.core.messages import Reasoning
from sessiond.providers import errors
from sessiond.providers.formats import citations, openai_usage
from sessiond.providers.formats.stream_base import CITATIONS, StreamedCall, StreamReader, storable
from sessiond.providers.types import MAX_CALLS, Listener, Reply

_THOUGHT_FIELDS = ("reasoning_content", "reasoning")
_SPLIT_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_CUT_OFF = ("length", "model_length", "model_context_window_exceeded")
_FILTERED = ("content_filter", "sensitive")
_FAILED = re.compile(
    r"malformed_function_call|unexpected_tool_call|insufficient_system_resource|network_error",
    re.IGNORECASE,
)
"""Reasons for finishing that leave no reply, or half of one."""
_NOT_KEPT = ("audio", "executed_tools")


@dataclass
class _Call:
    """One tool call of a reply, as its chunks arrive."""

    index: object
    id: object
    streamed: StreamedCall
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    def is_whole(self) -> bool:
        if self.pieces and self.pieces[-1].rstrip()[-1:] not in "}":  # Spares most chunks a parse.
            return False
        try:
            json.loads("".join(self.pieces) or "{}")
        except (ValueError, RecursionError):
            return False
        return bool(self.name)


class ChatReader(StreamReader):
    """Assembles a reply from the chunks of a chat-completions stream."""

    format_name = "chat-completions"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._calls: list[_Call] = []
        self._finish_reason = ""
        self._failure: str | None = None
        self._refused = False
        self._thought_field: str | None = None
        self._opaque: dict[str, Any] = {}
        self._listed: object = None
        self._described: dict[str, dict[str, Any]] = {}
        """The search results, by their URL."""

    def _reply(self) -> Reply:
        if self._failure:
            raise errors.FailedGeneration(
                f"The provider could not finish the reply ({self._failure}).", errors.TRY_AGAIN
            )
        cut_off = self._finish_reason in _CUT_OFF
        calls = tuple(c.streamed.finished(c.name, "".join(c.pieces), cut_off) for c in self._calls)
        refused = self._refused or self._finish_reason.startswith(_FILTERED)
        extras, reasoning = [call.extra for call in self._calls], None
        self._has_thought |= bool(self._opaque) or any(extras)
        if self._thought or self._opaque or any(extras):
            reasoning = Reasoning(
                text="".join(self._thought),
                text_field=None if "reasoning_details" in self._opaque else self._thought_field,
                fields=storable(self._opaque),
                call_fields=storable(extras) if any(extras) else (),
            )
        return Reply("".join(self._text), calls, cut_off, refused, self._usage, reasoning)

    def _take(self, chunk: dict[str, Any]) -> bool:
        choice = (chunk.get("choices") or [{}])[0]
        if report := chunk.get("usage") or choice.get("usage"):
            self._usage, self._has_thought = openai_usage.read(
                report, "prompt_tokens", "completion_tokens"
            )
        if chunk.get("error"):
            raise errors.from_event(chunk)
        delta = choice.get("delta") or choice.get("message") or {}
        reasoning = self._take_reasoning(delta)
        if content := delta.get("content") or delta.get("refusal"):
            self._take_content(content)
            self._note_first_token((choice.get("logprobs") or {}).get("content"))
        for call in delta.get("tool_calls") or ():
            self._take_call(call)
        self._take_sources(chunk, delta)
        for image in delta.get("images") or ():
            self._take_image(image)
        for name in _NOT_KEPT:
            if chunk.get(name) or delta.get(name):
                self._leave_out(name)
        self._refused |= bool(delta.get("refusal"))
        if reason := choice.get("finish_reason"):
            if failed := _FAILED.search(f"{reason} {choice.get('native_finish_reason')}"):
                self._failure = failed[0]
            elif reason == "error":
                raise errors.from_event(choice)
            self._finish_reason, self.finished = str(reason), True
        return bool(
            content or reasoning or delta.get("tool_calls") or delta.get("images") or reason
        )

    def _take_sources(self, chunk: dict[str, Any], delta: dict[str, Any]) -> None:
        """Take OpenAI's annotations, and Perplexity's list, which the text cites by number."""
        for given in delta.get("annotations") or chunk.get("annotations") or ():
            inner = given.get(given.get("type")) if isinstance(given, dict) else None
            cited = inner if isinstance(inner, dict) else given if isinstance(given, dict) else {}
            self._cite(cited, citations.span_of(cited, 0))
        urls, results = (
            chunk.get(n) or delta.get(n) or [] for n in ("citations", "search_results")
        )
        if (urls or results) and (urls, results) != self._listed:  # Every chunk repeats them.
            self._listed = urls, results
            if results:
                self._described = {str(r.get("url")): r for r in results if isinstance(r, dict)}
            for place, each in enumerate(urls or results):
                given = each if isinstance(each, dict) else {"url": each}
                self._cite(self._described.get(str(given.get("url")), given), None, place)

    def _take_image(self, part: object) -> None:
        path = attachments.payload_path(part) if isinstance(part, dict) else None
        self._add_image(attachments.at(part, path) if path else "")

    def _take_content(self, content: str | list[dict[str, Any]]) -> None:
        """Take text, or a list of parts as Mistral sends."""
        if isinstance(content, str):
            self._say_or_think(content)
            return
        for part in content:
            if (kind := part.get("type")) == "text":
                self._say_or_think(part["text"])
            elif kind == "image_url":
                self._take_image(part)
            elif kind != "thinking":
                self._leave_out(CITATIONS if kind == "reference" else kind)
            elif isinstance(thought := part.get("thinking") or "", str):
                self._think(thought)
            else:
                self._think("".join(each.get("text") or "" for each in thought))

    def _take_reasoning(self, delta: dict[str, Any]) -> bool:
        if name := next(filter(delta.get, _THOUGHT_FIELDS), None):
            self._thought_field = name
            self._think(delta[name])
        if delta.get("extra_content"):
            self._opaque["extra_content"] = delta["extra_content"]
        for detail in delta.get("reasoning_details") or ():
            self._counted(json.dumps(detail))
            if not self._thought_field:  # Or the details repeat what that field holds.
                self._think(detail.get("text") or detail.get("summary") or "")
            _add_detail(self._opaque.setdefault("reasoning_details", []), detail)
        return bool(name or delta.get("reasoning_details"))

    def _take_call(self, chunk: dict[str, Any]) -> None:
        self._listener.calling()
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
            call = _Call(index, call_id, StreamedCall(self._listener))
            self._calls.append(call)
        call.name = call.name or name
        if len(self._calls) > MAX_CALLS:
            raise ValueError
        if chunk.get("extra_content"):
            call.extra["extra_content"] = chunk["extra_content"]
        if text := self._counted(
            arguments if isinstance(arguments, str) else json.dumps(arguments)
        ):
            call.pieces.append(text)
        call.streamed.tell(call.name, text)


def _add_detail(details: list[dict[str, Any]], new: dict[str, Any]) -> None:
    """Add a piece of reasoning to the block that it continues, or begin a new block.

    A block of reasoning streams in pieces, the last with its signature. It goes back whole.
    """
    key, last = _SPLIT_DETAILS.get(new.get("type", "")), details[-1] if details else {}
    same = all(last.get(name) == new.get(name) for name in ("type", "index"))
    if key and same and not last.get("signature"):
        joined = (last.get(key) or "") + (new.get(key) or "")
        last |= {name: value for name, value in new.items() if value} | {key: joined}
    else:
        details.append(new)


def _is_next(call: _Call, name: str) -> bool:
    return bool(call.pieces) or name != call.name
