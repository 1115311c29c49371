"""Assembles a reply from Anthropic Messages events. No I/O.

Thinking blocks are kept whole, in a list that also marks where the text and the calls stood, so
that the message can go back in the order in which it came.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from sessiond.core.messages import Reasoning
from sessiond.core.usage import Usage
from sessiond.providers import errors
from sessiond.providers.formats.stream_base import (
    StreamedCall,
    StreamReader,
    count,
    storable,
)
from sessiond.providers.types import Listener, Reply

_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_READ = ("text", "thinking", "redacted_thinking", "tool_use")


@dataclass
class _Block:
    """One content block of a reply, as its deltas arrive."""

    start: dict[str, Any]
    pieces: list[str] = field(default_factory=list)
    signature: str = ""
    length: int = 0
    offset: int = 0
    """Where its text begins in the reply's."""
    citations: list[dict[str, Any]] = field(default_factory=list)
    """Those that wait for the end of the block, all of whose text they support."""
    call: StreamedCall | None = None

    @property
    def kind(self) -> str:
        return str(self.start.get("type"))

    def kept(self) -> dict[str, Any] | None:
        """Return what is stored of the block: all of any thinking, or a marker of its place."""
        if self.kind == "thinking":
            return {
                "type": "thinking",
                "thinking": "".join(self.pieces),
                "signature": self.signature,
            }
        if self.kind == "text":
            return {"type": "text", "length": self.length}
        return {"redacted_thinking": self.start, "tool_use": {"type": "tool_use"}}.get(self.kind)


class MessagesReader(StreamReader):
    """Assembles a reply from the events of an Anthropic Messages stream."""

    format_name = "Messages"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._blocks: dict[int, _Block] = {}
        self._stop_reason: str | None = None
        self._counts: dict[str, int] = {}
        self._message_id: object = None

    def _take(self, event: dict[str, Any]) -> bool:
        match event["type"]:
            case "error":
                raise errors.from_event(event)
            case "message":  # From a server that does not stream.
                for index, block in enumerate(event["content"]):
                    self._begin(index, block)
                    self._stop(self._blocks[index])
                self._end(event, event)
            case "message_start":
                self._start(event["message"])
            case "content_block_start":
                self._begin(event["index"], event["content_block"])
            case "content_block_delta":
                return self._extend(self._blocks[event["index"]], event["delta"])
            case "content_block_stop":
                if stopped := self._blocks.get(event.get("index", -1)):
                    self._stop(stopped)
                return False
            case "message_delta":
                self._end(event["delta"], event)
            case "message_stop":
                self.finished = True
                self._count(event)
            case _:
                return False
        return True

    def _start(self, message: dict[str, Any]) -> None:
        """Begin a message. A proxy that retries may begin a second, which makes the first void."""
        if self._blocks and message.get("id") != self._message_id:
            if self._text:  # Clients have seen it, and only a retry takes it back.
                raise errors.FailedGeneration(
                    "The provider began its reply again.", errors.TRY_AGAIN
                )
            self._blocks, self._thought, self._counts = {}, [], {}
        self._message_id = message.get("id")
        self._count(message)

    def _begin(self, index: int, start: dict[str, Any]) -> None:
        if start.get("type") == "image" and isinstance(source := start.get("source"), dict):
            inline = f"data:{source.get('media_type')};base64,{source.get('data')}"
            self._add_image(str(source.get("url") or inline))
            self._blocks[index] = _Block({"type": "image"})
            return
        self._counted(json.dumps(start))
        self._blocks[index] = block = _Block(start, offset=self._length)
        self._extend(block, start)
        if block.kind == "tool_use":
            self._listener.calling()
            block.call = StreamedCall(self._listener)
            block.call.tell(start.get("name"), _arguments(block))
        elif block.kind not in _READ:
            self._leave_out(block.kind)

    def _stop(self, block: _Block) -> None:
        waiting, block.citations = block.citations, []
        for given in waiting:
            self._cite(given, (block.offset, block.offset + block.length))

    def _extend(self, block: _Block, delta: dict[str, Any]) -> bool:
        if block.kind not in _READ:
            return bool(self._counted(json.dumps(delta)))
        for given in filter(None, (delta.get("citation"), *(delta.get("citations") or ()))):
            self._counted(json.dumps(given))
            block.citations.append(dict(given))
        if text := delta.get("text"):
            block.length += self._say(text)
        if thought := delta.get("thinking"):
            self._think(thought)
        if piece := thought or self._counted(delta.get("partial_json") or ""):
            block.pieces.append(piece)
            if block.call:
                block.call.tell(block.start.get("name"), piece)
        block.signature += self._counted(delta.get("signature") or "")
        return bool(text or piece or delta.get("signature"))

    def _end(self, ending: dict[str, Any], counted: dict[str, Any]) -> None:
        self._stop_reason = ending.get("stop_reason") or self._stop_reason
        self.finished |= bool(self._stop_reason)
        self._count(counted)

    def _count(self, holder: dict[str, Any]) -> None:
        """Add up the usage so far. `input_tokens` leaves out what the cache read and wrote."""
        for name, value in (holder.get("usage") or {}).items():
            if name.endswith("put_tokens") and count(value) is not None:
                self._counts[name] = value
        fresh, read, written = (
            self._counts.get(f"{kind}input_tokens")
            for kind in ("", "cache_read_", "cache_creation_")
        )
        whole = None if fresh is None else fresh + (read or 0) + (written or 0)
        output = self._counts.get("output_tokens") if self.finished else None
        self._usage = Usage(whole, read, output, None, written)

    def _reply(self) -> Reply:
        blocks, cut_off = list(self._blocks.values()), self._stop_reason in _CUT_OFF
        for block in blocks:
            self._stop(block)
        calls = tuple(
            block.call.finished(block.start.get("name"), _arguments(block), cut_off)
            for block in blocks
            if block.call
        )
        reasoning = None
        if any(block.kind.endswith("thinking") for block in blocks):
            self._has_thought = True
            kept = storable(list(filter(None, map(_Block.kept, blocks))))
            reasoning = Reasoning(text="".join(self._thought), fields={"blocks": kept})
        if self._stop_reason in ("pause_turn", "schema_enforcement_failed"):
            self._ended_early(self._stop_reason)
        refused = self._stop_reason == "refusal"
        return Reply("".join(self._text), calls, cut_off, refused, self._usage, reasoning)


def _arguments(block: _Block) -> str:
    given = block.start.get("input")
    return "".join(block.pieces) or (json.dumps(given, ensure_ascii=False) if given else "")
