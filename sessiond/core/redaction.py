"""What a redaction removes from a text, a JSON value or a message. No I/O.

Ids, roles and the other fields that give a record its shape are never changed, so whatever is
redacted, a thread stays valid.
"""

import base64
import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from sessiond.core import attachments, jsontext
from sessiond.core.errors import InvalidParams
from sessiond.core.generations import LAYOUT
from sessiond.core.messages import Message, Reasoning, ToolCall
from sessiond.core.text import escape, one_line
from sessiond.core.toolsets import Toolset

MASK = "[redacted]"
SHORTEST_SECRET = 4
SHORTEST_COPY = 24
"""A shorter message, such as "yes", may be said again without being a copy."""

_SHORTEST_PIECE = 6
_TRACE_CHARS = 200
_FILE_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")
_SHAPE_OF_A_TOOL = ("type", "name", "required", "$ref", "pattern", "builtin", "mcp", "hidden")


class Traces(NamedTuple):
    """Substrings by which to find the stored values that a redaction may have to change.

    A value that holds something to remove holds one of these.
    """

    plain: tuple[str, ...]
    encoded: tuple[str, ...]
    """In the base64 of an attachment."""


class Redaction:
    """Masks given texts in all their spellings, and can empty one target message."""

    def __init__(self, texts: Iterable[str], target: Message | None = None) -> None:
        """`texts` are masked wherever they stand, and `target` is emptied."""
        self.target = target
        given = {each for text in texts for each in (text, text.replace("\n", "\r\n"))}
        spellings = {spelt for text in given for spelt in _spellings(text)}
        self._needles = sorted(spellings, key=lambda needle: (-len(needle), needle))
        self._in_files = [text.encode(codec) for text in given for codec in _FILE_ENCODINGS]
        starts = {needle[:_TRACE_CHARS] for needle in self._needles}
        self.traces = Traces(
            tuple(starts | {jsontext.dumps(start)[1:-1] for start in starts}),
            tuple({each for data in self._in_files for each in _in_base64(data[:_TRACE_CHARS])}),
        )

    @classmethod
    def of_secret(cls, secret: str) -> "Redaction":
        secret = secret.strip().replace("\r\n", "\n")
        if len(secret) < SHORTEST_SECRET or secret in MASK:
            raise InvalidParams(
                f"A secret must have at least {SHORTEST_SECRET} characters, and not be a part of "
                f"{MASK}.",
                "Give more of the text, or redact the whole message.",
            )
        return cls([secret])

    @classmethod
    def of_message(cls, message: Message, learned: Iterable[str]) -> "Redaction":
        """Make the redaction of a whole message and its copies.

        `learned` are the texts of the memories that came from it.
        """
        texts = (text.strip().replace("\r\n", "\n") for text in (message.text, *learned))
        return cls([text for text in texts if len(text) >= SHORTEST_COPY], message)

    def text(self, text: str) -> str:
        for needle in self._needles:
            text = text.replace(needle, MASK)
        return text

    def title(self, title: str, from_target: bool = False) -> str:
        """Mask a thread's title.

        A title is often the start of a message, and may be cut in the middle of a secret.
        """
        if from_target and self.target and title == one_line(self.target.text) != "":
            return MASK
        title = self.text(title)
        if not title.endswith("…"):
            return title
        shortest = SHORTEST_COPY if self.target else _SHORTEST_PIECE
        for at in range(len(title) - shortest)[-_TRACE_CHARS:]:
            if any(needle.startswith(title[at:-1]) for needle in self._needles):
                return title[:at] + MASK
        return title

    def value(self, value: Any, kept: Collection[str] | None = None) -> Any:
        """Mask inside JSON. With `kept`, its keys stay, and so do the values under those named."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return type(value)(self.value(item, kept) for item in value)
        if isinstance(value, dict) and kept is None:
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, dict) and kept is not None:
            return {
                key: item if key in kept and not isinstance(item, dict) else self.value(item, kept)
                for key, item in value.items()
            }
        if kept is None and type(value) in (int, float) and self.text(str(value)) != str(value):
            return MASK
        return value

    def options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Mask a thread's or a turn's options, and keep the shape of their schema."""
        return dict(self.value(options, (*_SHAPE_OF_A_TOOL, "reasoning_effort", "tool_choice")))

    def tools(self, tools: Toolset) -> Toolset:
        masked = self.value(tools.schemas, _SHAPE_OF_A_TOOL)
        return tools if masked == tools.schemas else Toolset.of(masked)

    def message(self, message: Message) -> Message:
        if self.target and message.id == self.target.id:
            calls = tuple(ToolCall(call.id, call.name, "{}") for call in message.calls)
            gone: dict[str, Any] = dict.fromkeys(("context", "reasoning", "shown_chars"))
            return replace(message, text=MASK, parts=(), calls=calls, **gone)
        text, shown = self.text(message.text), message.shown_chars
        return replace(
            message,
            text=text,
            shown_chars=None if text != message.text and len(text) <= (shown or 0) else shown,
            name=self.value(message.name),
            model=self.value(message.model),
            context=self.value(message.context),
            parts=tuple(map(self._part, message.parts)),
            calls=tuple(map(self._call, message.calls)),
            reasoning=message.reasoning and self._reasoning(message.reasoning),
        )

    def _call(self, call: ToolCall) -> ToolCall:
        arguments, parsed = call.arguments, call.parsed_arguments()
        if parsed is not None and (masked := self.value(parsed)) != parsed:
            arguments = jsontext.dumps(masked)
        return ToolCall(
            call.id, self.text(call.name), self.text(arguments), self.value(call.problem)
        )

    def _reasoning(self, thought: Reasoning) -> Reasoning:
        """Mask a model's reasoning, and drop its opaque parts if there was anything to mask.

        They may hold the text in another form. What is left goes to no model.
        """
        fields = asdict(thought)
        is_clean = self.value(fields, ("model", "text_field")) == fields
        return thought if is_clean else Reasoning(text=self.text(thought.text))

    def _part(self, part: dict[str, Any]) -> dict[str, Any]:
        path = attachments.payload_path(part)
        payload = attachments.at(part, path) if path else ""
        try:
            data = base64.b64decode(payload.rpartition(";base64,")[2], validate=True)
        except ValueError:
            data = b""
        if not (path and data):
            return dict(self.value(part, ("type",)))
        if any(needle in data for needle in self._in_files):
            found = attachments.read(part)
            if not found or found.media_type != "text/plain":
                return {"type": "text", "text": MASK}
            payload = found._replace(data=self.text(found.data.decode()).encode()).url
        return attachments.put(
            self.value(attachments.put(part, path, None), ("type",)), path, payload
        )


def _spellings(text: str) -> set[str]:
    """List the ways in which a text may be stored.

    They are: as typed, in a memory block or a fence, in a URL, and in JSON up to two levels deep.
    """
    in_json = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    in_json |= {each.replace("/", "\\/") for each in in_json}
    nested = {jsontext.dumps(each)[1:-1] for each in in_json}
    flat = one_line(text)
    urls = (quote(text, safe=""), quote_plus(text))
    fenced = (escape(each, layout) for each in (text, flat) for layout in range(1, LAYOUT + 1))
    return {text, flat, *fenced, *urls, *in_json, *nested}


def _in_base64(data: bytes) -> list[str]:
    """The characters that depend on `data` alone, for each of the three places it can start at."""
    return [
        base64.b64encode(bytes(lead) + data).decode()[
            -(-lead * 4 // 3) : (lead + len(data)) * 4 // 3
        ]
        for lead in range(3)
    ]
