"""Assembles a reply from OpenAI Responses events. No I/O.

An item is known by its place in the output, since some proxies change its id with every event. Its
deltas are passed on as they come, and the finished item supplies whatever they left out.

Reasoning items are kept whole, in a list that also marks where the messages and the calls stood.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from sessiond.core.errors import ProviderError
from sessiond.core.messages import Reasoning
from sessiond.providers import errors
from sessiond.providers.formats import citations, openai_usage
from sessiond.providers.formats.stream_base import StreamedCall, StreamReader, storable
from sessiond.providers.types import Listener, Reply

BETWEEN_ITEMS = "\n\n"
"""Joins the texts of a reply that has several, such as a commentary and the final answer."""

_DELTAS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
_IMAGE = "image_generation_call"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


@dataclass
class _Item:
    """One item of a reply's output, as its deltas arrive."""

    kind: str
    fields: dict[str, Any] = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)
    part: object = None
    """Which part of a reasoning item the last delta was of."""
    length: int = 0
    is_done: bool = False
    offset: int = 0
    """Where its text begins in the reply's."""
    call: StreamedCall | None = None

    def whole_text(self) -> str:
        if self.kind == "function_call":
            given = self.fields.get("arguments") or ""
            return given if isinstance(given, str) else json.dumps(given)
        parts = self.fields.get("content") or self.fields.get("summary") or ()
        texts = filter(None, (part.get("text") or part.get("refusal") for part in parts))
        return (BETWEEN_ITEMS if self.kind == "reasoning" else "").join(texts)

    def kept(self) -> dict[str, Any]:
        """Return what is stored of the item: all of any reasoning, or a marker of its place."""
        if self.kind == "message":
            return self._with("id", "phase") | {"length": self.length}
        if self.kind == "function_call":
            return self._with("id")
        # With nothing stored at the provider, a reasoning item that has only an id is refused.
        has_body = self.fields.get("encrypted_content") or self.fields.get("content")
        if self.kind == "reasoning" and self.is_done and has_body:
            return {"summary": []} | self._with(
                "id", "summary", "content", "encrypted_content", "signature", "format"
            )
        return {"type": "omitted"}

    def _with(self, *names: str) -> dict[str, Any]:
        return {"type": self.kind} | {n: self.fields[n] for n in names if self.fields.get(n)}


class ResponsesReader(StreamReader):
    """Assembles a reply from the events of an OpenAI Responses stream."""

    format_name = "Responses"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._items: dict[object, _Item] = {}
        self._incomplete: str | None = None
        """Why the reply ended early, if it did."""
        self._refused = False

    def _take(self, event: dict[str, Any]) -> bool:
        kind, place = event.get("type"), event.get("output_index", event.get("item_id"))
        if self.finished:
            return False
        if kind in _DELTAS:
            item = self._items.get(place) or self._update(place, {"type": _DELTAS[kind]})
            self._refused |= kind == "response.refusal.delta"
            self._note_first_token(event.get("logprobs"))
            self._extend(item, event["delta"], (kind, event.get("summary_index")))
            return bool(event["delta"])
        if kind in ("response.output_item.added", "response.output_item.done"):
            given = event["item"]
            self._update(given.get("id") if place is None else place, given, kind.endswith("done"))
        elif kind == "response.output_text.annotation.added":
            # Those of a later part wait for the finished item, which says where that begins.
            if (
                (cites := self._items.get(place))
                and cites.pieces
                and not event.get("content_index")
            ):
                given = event.get("annotation") or {}
                self._cite(given, citations.span_of(given, cites.offset))
        elif kind in _ENDINGS:
            self._end(event["response"])
        elif kind is None and "output" in event:  # From a server that does not stream.
            self._end(event)
        elif kind in ("error", "response.error") or (kind is None and event.get("error")):
            raise errors.from_event(event if event.get("error") else {"error": event})
        elif "choices" in event:
            raise ValueError
        else:
            return place is not None  # Such as the progress of a tool that the provider runs.
        return True

    def _update(self, place: object, given: dict[str, Any], is_done: bool = False) -> _Item:
        image = given.pop("result", None) if given.get("type") == _IMAGE else None
        self._counted(json.dumps(given))
        item = self._items.setdefault(place, _Item(str(given.get("type"))))
        item.fields, item.is_done = item.fields | given, is_done
        if item.kind == "function_call":
            self._listener.calling()
            item.call = item.call or StreamedCall(self._listener)
            item.call.tell(item.fields.get("name"), "")
        elif item.kind == _IMAGE:
            if image:
                kind = item.fields.get("output_format") or "png"
                self._add_image(f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{image}")
            elif is_done:
                self._warnings.append(
                    "The model tried to make an image, and the provider gave none."
                )
            return item
        elif item.kind not in ("message", "reasoning"):
            self._leave_out(item.kind)
            return item
        if is_done:
            self._complete(item)
        return item

    def _complete(self, item: _Item) -> None:
        for part in item.fields.get("content") or ():
            self._refused |= part.get("type") == "refusal"
            self._note_first_token(part.get("logprobs"))
            if "text" not in part and "refusal" not in part:
                self._leave_out(part.get("type"))
        whole, streamed = item.whole_text(), "".join(item.pieces)
        if whole.startswith(streamed):
            self._extend(item, whole.removeprefix(streamed), item.part)
        elif whole and item.kind == "function_call":
            item.pieces = [whole]
        offset = item.offset
        for part in item.fields.get("content") or ():
            for given in part.get("annotations") or ():
                self._cite(given, citations.span_of(given, offset))
            offset += len(part.get("text") or "")

    def _extend(self, item: _Item, piece: str, part: object) -> None:
        if not piece:
            return
        if item.kind == "message":
            if self._text and not item.pieces:
                self._say(BETWEEN_ITEMS)
                item.offset = self._length
            item.length += self._say_or_think(piece)
        elif item.kind == "reasoning":
            if item.pieces and part != item.part:
                piece = BETWEEN_ITEMS + piece
            self._think(BETWEEN_ITEMS + piece if self._thought and not item.pieces else piece)
        else:
            self._counted(piece)
            if item.call:
                item.call.tell(item.fields.get("name"), piece)
        item.pieces.append(piece)
        item.part = part

    def _end(self, response: dict[str, Any]) -> None:
        if report := response.get("usage"):
            self._usage, self._has_thought = openai_usage.read(
                report, "input_tokens", "output_tokens"
            )
        status = response.get("status")
        if response.get("error") or status in ("failed", "cancelled"):
            raise errors.from_event({"error": response.get("error") or f"The reply was {status}"})
        if status in ("queued", "in_progress"):
            raise ProviderError(
                "The provider queued the request, and sent no reply.",
                "Remove `background` from the provider's extra_body.",
            )
        if not self._items or not all(item.is_done for item in self._items.values()):
            # A stream's indexes may have gaps, so its items are matched to these by their order.
            places = list(self._items)
            for number, given in enumerate(response.get("output") or ()):
                place = places[number] if number < len(places) else object()
                if place not in self._items or not self._items[place].is_done:
                    self._update(place, given, is_done=True)
        elif all(item.kind == "reasoning" for item in self._items.values()):
            for given in response.get("output") or ():  # The answer was never streamed.
                if given.get("type") != "reasoning":
                    self._update(object(), given, is_done=True)
        if status == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self._incomplete = str(reason or "max_output_tokens")
        self.finished = True

    def _reply(self) -> Reply:
        items, cut_off = list(self._items.values()), self._incomplete == "max_output_tokens"
        refused = self._refused or self._incomplete == "content_filter"
        if self._incomplete and not cut_off and not refused:
            self._ended_early(self._incomplete)
        calls = tuple(
            item.call.finished(item.fields.get("name"), "".join(item.pieces), cut_off)
            for item in items
            if item.call
        )
        self._has_thought |= any(item.kind == "reasoning" for item in items)
        kept, reasoning = storable(list(map(_Item.kept, items))), None
        if self._thought or any(each["type"] == "reasoning" or "phase" in each for each in kept):
            reasoning = Reasoning(text="".join(self._thought), fields={"items": kept})
        return Reply("".join(self._text), calls, cut_off, refused, self._usage, reasoning)
