"""What the readers of all stream formats share. No I/O."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from sessiond.core import jsontext
from sessiond.core.errors import ProviderError, ProviderUnavailable
from sessiond.core.ids import new_id
from sessiond.core.messages import Annotation, ToolCall
from sessiond.core.text import clean
from sessiond.core.usage import Usage
from sessiond.providers import errors
from sessiond.providers.formats import citations
from sessiond.providers.formats.think_tags import ThinkTags
from sessiond.providers.types import Listener, Reply

MAX_REPLY_CHARS = 8 * 2**20
"""Far past what any model writes in one call."""
_PER_EVENT = 4
"""So that a flood of tiny events reaches the limit too."""
MAX_IMAGE_CHARS = 30 * 2**20
"""Of all the images of one reply, in base64."""
MAX_CITATIONS, MAX_IMAGES = 1000, 100
CITATIONS = "citations"
_MOST_NAMED = 10
_MAX_NAME = 200
"""Of a tool, as each piece of its arguments repeats it."""


class _Joiner:
    """Cleans streamed text, keeping a surrogate pair whole when chunks split it."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        piece, self._held = self._held + piece, ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            piece, self._held = piece[:-1], piece[-1]
        return clean(piece)


class StreamedCall:
    """A tool call that is being written. It has its id at once, so that its pieces can name it."""

    def __init__(self, listener: Listener) -> None:
        self._id = new_id("call")
        self._listener = listener
        self._joiner = _Joiner()
        self._is_announced = False

    def tell(self, name: object, piece: str) -> None:
        """Pass a piece of its arguments on, or else its name if that is news."""
        if (piece := self._joiner.feed(piece)) or (name and not self._is_announced):
            self._is_announced = True
            self._listener.arguments(self._id, clean(str(name or "")[:_MAX_NAME]), piece)

    def finished(self, name: object, arguments: str, cut_off: bool) -> ToolCall:
        """Make the call.

        Empty arguments become `{}`, unless the model ran out of tokens before it wrote them.
        """
        written = clean(arguments) or ("" if cut_off else "{}")
        return ToolCall(self._id, clean(str(name or "")), written)


class StreamReader(ABC):
    """The base of each format's reader, which builds a `Reply` from a stream's events.

    It passes text to the listener as it comes, and limits the reply's size.
    """

    format_name: str

    def __init__(self, listener: Listener) -> None:
        self.finished = False
        self._listener = listener
        self._text: list[str] = []
        self._thought: list[str] = []
        self._text_joiner, self._thought_joiner = _Joiner(), _Joiner()
        self._think_tags = ThinkTags()
        self._size = 0
        self._usage = Usage()
        self._has_begun = False
        self._has_thought = False
        """Whether the model is known to have thought, even if none of that was shown."""
        self._first_token: list[tuple[str, float]] = []
        self._left_out: dict[str, None] = {}
        self._warnings: list[str] = []
        self._length = 0
        """The characters of the answer so far."""
        self._has_tagged_thought = False
        self._cited: dict[object, Annotation] = {}
        self._images: dict[str, None] = {}

    def feed(self, data: str) -> bool:
        """Take one event's data, and return whether the reply made progress."""
        if data.strip() == "[DONE]":
            self.finished = True
            return True
        if jsontext.is_crowded(data):
            raise self._garbled()
        try:
            progressed = bool(data.strip()) and self._take(json.loads(data))
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError):
            raise self._garbled() from None
        self._has_begun |= progressed
        return progressed

    def reply(self) -> Reply:
        if not self.finished:
            raise ProviderUnavailable("The provider's reply broke off.", errors.TRY_LATER)
        self._say_or_think("", is_last=True)
        try:
            reply = self._reply()
        except (ValueError, TypeError, RecursionError):
            raise self._garbled() from None
        if self._left_out:
            self._warnings.append(
                f"The reply held what sessiond does not keep: {', '.join(self._left_out)}."
            )
        return replace(
            reply,
            first_token=self._first_token,
            has_hidden_reasoning=self._has_thought and not self._thought,
            warnings=tuple(self._warnings),
            annotations=tuple(self._cited.values()),
            images=tuple(self._images),
        )

    def abandon(self, is_billed: bool = False) -> None:
        """Tell the listener what a failed attempt used, if the model had begun on it."""
        if is_billed or self._has_begun or self._usage.input_tokens:
            self._listener.wasted(self._usage)

    @abstractmethod
    def _take(self, event: dict[str, Any]) -> bool: ...

    @abstractmethod
    def _reply(self) -> Reply: ...

    def _say(self, text: str) -> int:
        """Add text to the reply, and return how many characters it gained."""
        if piece := self._text_joiner.feed(self._counted(text)):
            self._text.append(piece)
            self._length += len(piece)
            self._listener.text(piece)
        return len(piece)

    def _say_or_think(self, text: str, is_last: bool = False) -> int:
        """Add text that may open with reasoning in tags. Return how much the answer gained."""
        thought, answer = self._think_tags.feed(text, is_last)
        if thought:
            self._has_tagged_thought = True
            self._think(thought)
        elif text and not answer:
            self._counted(text)
        return self._say(answer) if answer else 0

    def _think(self, text: str) -> None:
        if piece := self._thought_joiner.feed(self._counted(text)):
            self._thought.append(piece)
            self._listener.reasoning(piece)

    def _cite(
        self, given: dict[str, Any], span: tuple[int, int] | None, key: object = None
    ) -> None:
        """Add a citation, unless it is a repeat. One with the `key` of another takes its place."""
        if (cited := citations.read(given)) is None:
            return self._leave_out(CITATIONS)
        # The provider's offsets count what was taken out of the text as reasoning.
        cited = citations.placed(cited, None if self._has_tagged_thought else span)
        key = cited if key is None else key
        if key not in self._cited:
            if len(self._cited) == MAX_CITATIONS:
                return self._leave_out(CITATIONS)
            self._listener.cited(cited)
        self._cited[key] = cited
        return None

    def _add_image(self, url: str) -> None:
        """Add an image that the model made, unless it is a repeat."""
        if (url := clean(url)) in self._images:
            return
        has_room = len(url) + sum(map(len, self._images)) <= MAX_IMAGE_CHARS
        is_image = url.startswith(("data:image/", "https://", "http://"))
        if is_image and has_room and len(self._images) < MAX_IMAGES:
            self._images[url] = None
            self._listener.image(url)
        else:
            self._leave_out("images")

    def _note_first_token(self, logprobs: Any) -> None:
        """Keep the candidates for the answer's first token that is not blank."""
        for token in logprobs or ():
            if not self._first_token and token["token"].strip():
                candidates = token.get("top_logprobs") or ()
                self._first_token = [(str(c["token"]), float(c["logprob"])) for c in candidates]

    def _leave_out(self, kind: object) -> None:
        """Note a kind of content that no message has a place for, so that the user is told."""
        if len(self._left_out) < _MOST_NAMED:
            self._left_out[_name(kind)] = None

    def _ended_early(self, reason: str) -> None:
        self._warnings.append(f"The provider ended the reply early ({_name(reason)}).")

    def _counted(self, text: str) -> str:
        """Count a text towards the limit on a reply's size, and return it."""
        self._size += len(text) + _PER_EVENT
        if self._size > MAX_REPLY_CHARS:
            raise ProviderError(
                f"The provider's reply passed {MAX_REPLY_CHARS:,} characters with no end.",
                "Set max_output_tokens for this model.",
            )
        return text + ""  # Anything but text is a TypeError.

    def _garbled(self) -> ProviderUnavailable:
        return ProviderUnavailable(
            f"The provider sent something that is not in the {self.format_name} format.",
            "Check the provider's base_url and its `api`.",
        )


def _name(given: object) -> str:
    """Make a server's name for something safe to show and to log."""
    return re.sub(r"[^\w.]", "_", str(given)[:50], flags=re.ASCII)


def count(value: object) -> int | None:
    """Return a reported token count, or None if it is not a plausible one."""
    return value if type(value) is int and 0 <= value < 2**40 else None


def storable(value: Any) -> Any:
    """Opaque JSON, with nothing in it that a database would refuse."""
    return jsontext.loads(json.dumps(value))
