"""What a redaction removes from a text, a JSON value or a message. No I/O.

Ids, roles and the other fields that give a record its shape are never changed, so whatever is
redacted, a thread stays valid.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from sessiond.core import attachments, documents, file_texts
from sessiond.core.errors import InvalidParams
from sessiond.core.generations import LAYOUT
from sessiond.core.leftovers import LeftoverCheck
from sessiond.core.masking import MASK as MASK
from sessiond.core.masking import masked
from sessiond.core.messages import Annotation, Message, Reasoning, ToolCall
from sessiond.core.spellings import Spellings
from sessiond.core.text import escape, one_line
from sessiond.core.toolsets import Toolset

SHORTEST_SECRET = 4
SHORTEST_COPY = 24
"""A shorter message, such as "yes", may be said again without being a copy."""

_SHORTEST_PIECE = 6
_TITLE_CHARS = 200
_KINDS = {"image_url": "an image", "input_audio": "a recording"}
_SHAPE_OF_A_TOOL = ("type", "name", "required", "$ref", "pattern", "builtin", "mcp", "hidden")


class Redaction:
    """Masks given texts in all their spellings, and can empty one target message."""

    def __init__(self, texts: Iterable[str], target: Message | None = None) -> None:
        """`texts` are masked wherever they stand, and `target` is emptied."""
        self.target = target
        texts = list(texts)
        self.spellings = Spellings({form for text in texts for form in _forms(text)})
        self.check = LeftoverCheck(texts)
        self._in_file: dict[int, bool] = {}
        """By the hash of a file's data. A purge searches more than once."""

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
        return masked(text, self.spellings)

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
        for at in range(len(title) - shortest)[-_TITLE_CHARS:]:
            if self.spellings.begins_with(title[at:-1], shortest):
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
        schemas = self.value(tools.schemas, _SHAPE_OF_A_TOOL)
        return tools if schemas == tools.schemas else Toolset.of(schemas)

    def message(self, message: Message) -> Message:
        if self.target and message.id == self.target.id:
            calls = tuple(ToolCall(call.id, call.name, "{}") for call in message.calls)
            gone: dict[str, Any] = dict.fromkeys(("context", "reasoning", "shown_chars"))
            return replace(message, text=MASK, parts=(), calls=calls, annotations=(), **gone)
        text, shown = self.text(message.text), message.shown_chars
        return replace(
            message,
            text=text,
            shown_chars=None if text != message.text and len(text) <= (shown or 0) else shown,
            name=self.value(message.name),
            model=self.value(message.model),
            context=self.value(message.context),
            parts=tuple(map(self.part, message.parts)),
            annotations=tuple(
                self._annotation(each if text == message.text else each.unplaced())
                for each in message.annotations
            ),
            calls=tuple(map(self._call, message.calls)),
            reasoning=message.reasoning and self._reasoning(message.reasoning),
        )

    def unmaskable(self, message: Message) -> Iterator[tuple[str, bool]]:
        """Name each of a message's files that is not text, and say whether it is to be removed.

        One that stays may still show the text, in a picture or in a PDF's own codes.
        """
        for part in message.parts:
            if (data := _data(part)) and not _text_file(part):
                name = attachments.filename(part) or _KINDS.get(part["type"], "a file")
                yield one_line(self.text(name)), self._is_in_file(part, data)

    def _annotation(self, cited: Annotation) -> Annotation:
        return Annotation(**self.value(asdict(cited), ("type",)))

    def _call(self, call: ToolCall) -> ToolCall:
        return ToolCall(
            call.id, self.text(call.name), self.text(call.arguments), self.value(call.problem)
        )

    def _reasoning(self, thought: Reasoning) -> Reasoning:
        """Mask a model's reasoning, and drop its opaque parts if there was anything to mask.

        They may hold the text in another form. What is left goes to no model.
        """
        fields = asdict(thought)
        is_clean = self.value(fields, ("model", "text_field")) == fields
        return thought if is_clean else Reasoning(text=self.text(thought.text))

    def part(self, part: dict[str, Any]) -> dict[str, Any]:
        """Mask a content part. A file that holds the text and is not text itself is removed."""
        path, data = attachments.payload_path(part), _data(part)
        if not (path and data):
            return dict(self.value(part, ("type",)))
        payload = attachments.at(part, path)
        if found := _text_file(part):
            old = found.data.decode()
            if (new := self.text(old)) != old:
                media_type = attachments.declared_type(payload) or found.media_type
                payload = found._replace(media_type=media_type, data=new.encode()).url
        elif self._is_in_file(part, data):
            return {"type": "text", "text": MASK}
        return attachments.put(
            self.value(attachments.put(part, path, None), ("type", "flaw")), path, payload
        )

    def _is_in_file(self, part: dict[str, Any], data: bytes) -> bool:
        if document := documents.of(part):
            # A page breaks its lines wherever they are full, even inside a long key.
            text = document.text
            if any(map(self.spellings.is_in, (text, one_line(text), text.replace("\n", "")))):
                return True
        if (key := hash(data)) not in self._in_file:
            texts = file_texts.texts(data, self.check.overlap)
            self._in_file[key] = any(map(self.spellings.is_in, texts))
        return self._in_file[key]


def _forms(text: str) -> set[str]:
    """List a text as it was typed, with Windows' line ends, and in a memory block or a fence."""
    plain = {text, text.replace("\n", "\r\n"), one_line(text)}
    return plain | {escape(each, layout) for each in plain for layout in range(1, LAYOUT + 1)}


def _data(part: dict[str, Any]) -> bytes:
    path = attachments.payload_path(part)
    return file_texts.payload_bytes(attachments.at(part, path)) if path else b""


def _text_file(part: dict[str, Any]) -> attachments.Attachment | None:
    found = attachments.read(part) if part["type"] == "file" else None
    return found if found and found.media_type == "text/plain" else None
