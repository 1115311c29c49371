"""Turns whatever was stored into a dialogue that the strictest provider accepts. No I/O.

- User and assistant alternate, and the user begins. A filler stands where one is missing.
- Each call is followed by exactly one result, in the order of the calls. A missing result is
  supplied, and a result with no call is left out.
- Call ids are unique, names are legal and arguments are a JSON object.
- No message is empty.
- An image or a PDF that its own message cannot carry follows in a user's message.

Every repair adds to the end and none looks ahead, so what was sent once is sent the same again.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeVar

from sessiond.config.models import Model
from sessiond.core.generations import Generation
from sessiond.core.messages import Message, Reasoning, Role, ToolCall, pair_results
from sessiond.core.text import fence
from sessiond.prompt.content import attached, result_content, text_only, time_stamp, user_content
from sessiond.prompt.dialects import DIALECTS
from sessiond.prompt.dialects.calls import write_call
from sessiond.prompt.omissions import Omission
from sessiond.prompt.wording import (
    AFTER_DIGEST,
    AFTER_RESULTS,
    MADE_IMAGES,
    ONLY_AN_IMAGE,
    RESULT_ATTACHMENTS,
)
from sessiond.providers.formats.registry import wire_of
from sessiond.providers.types import Outgoing, Part

NO_RESULT = "Error: this call was interrupted, and its outcome is unknown."

T = TypeVar("T")

_NOTED = "Noted."
_FOLLOWS = "(an attachment, which is shown after the results)"
_STAMP_AFTER_MS = 5 * 60_000


class Bookmark(NamedTuple):
    """All that the conversion of a message depends on, of the messages before it."""

    last_role: Role | None
    request_unanswered: bool
    noted_as: str
    calls_sent: int
    stamped_at: int | None


class Dialogue:
    """Converts a generation's stored messages, in order, to messages that any provider accepts."""

    def __init__(self, model: Model, generation: Generation) -> None:
        self.has_signed_reasoning = False
        self.omitted: dict[str, list[Omission]] = {}
        """The attachments that the model is not shown, by the id of their message."""
        self._model = model
        self._profile = model.profile
        self._generation = generation
        self._layout = generation.prefix.layout
        self._tools = generation.prefix.tools
        self._dialect = DIALECTS.get(generation.prefix.dialect)
        self._noted: set[int] = set()
        self._last_role: Role | None = None
        self._request_unanswered = False
        self._noted_as = _NOTED
        """The filler that would follow the last message, if that is the daemon's."""
        self._calls_sent = 0
        self._stamped_at: int | None = None
        self._stamped: set[int] = set()

    def copy(self) -> "Dialogue":
        twin = copy.copy(self)
        twin._stamped = set(self._stamped)
        return twin

    def bookmark(self) -> Bookmark:
        return Bookmark(
            self._last_role,
            self._request_unanswered,
            self._noted_as,
            self._calls_sent,
            self._stamped_at,
        )

    def go_back(self, to: Bookmark, dropped: Iterable[Message], successor: Generation) -> None:
        """Forget the messages since a bookmark, and go on for a successor with the same prefix.

        No note, notice or signed reasoning may have been sent before the bookmark.
        """
        self._last_role, self._request_unanswered, self._noted_as = to[:3]
        self._calls_sent, self._stamped_at = to[3:]
        self._generation, self._noted, self.has_signed_reasoning = successor, set(), False
        for message in dropped:
            self._stamped.discard(message.depth)
            self.omitted.pop(message.id, None)

    @property
    def has_native_calls(self) -> bool:
        return self._profile.tools and not self._dialect

    def digest(self, text: str) -> list[Outgoing]:
        sent = self.notice(text)
        if self._layout > 1:  # After a bare "Noted.", a small model may answer the same again.
            self._noted_as = AFTER_DIGEST
        return sent

    def notice(self, text: str) -> list[Outgoing]:
        """Add a message from the daemon.

        It takes the user's role, as later system messages cannot.
        """
        return self._in_turn(Outgoing("user", text))

    def take(self, group: Sequence[Message], note: str = "") -> list[Outgoing]:
        """Convert the next message, with any tool results that follow it."""
        message, *results = map(self._as_text, group)
        if message.role == "user":
            self._stamp_if_due(message)
            sent = self._in_turn(self.request(message, note))
            self._request_unanswered = True
            return sent
        if message.role == "assistant" and message.calls:
            pairs = pair_results(message.calls, results)
            return (self._calls if self.has_native_calls else self._calls_as_text)(message, pairs)
        made = self._made(message) if message.role == "assistant" else []
        if message.role == "tool" or not (message.text.strip() or made):
            return []
        if message.role == "system":
            return self.notice(fence("system_note", message.text, self._layout))
        text = message.text if message.text.strip() else ONLY_AN_IMAGE
        said = Outgoing("assistant", text, reasoning=self._reasoning(message))
        return self._in_turn(said) + self._shown_after(made)

    def request(self, message: Message, note: str) -> Outgoing:
        stamp = time_stamp(message, self._layout) if message.depth in self._stamped else ""
        depth, notice = self._generation.notice or (None, "")
        riders = [stamp, fence("system_note", notice) if depth == message.depth else "", note]
        (self._noted.add if note else self._noted.discard)(message.depth)
        converted = user_content(message, riders, self._profile, self._layout)
        return Outgoing("user", self._noting(message, converted))

    def _as_text(self, message: Message) -> Message:
        """Take the attachments from a message that is not the user's, unless they can be sent."""
        if (
            not message.parts
            or message.role == "user"
            or (message.role != "system" and (message.turn_id or self._layout > 2))
        ):
            return message
        message, omissions = text_only(message, self._layout)
        return replace(self._noting(message, (message, omissions)), parts=())

    def _noting(self, message: Message, converted: tuple[T, list[Omission]]) -> T:
        """Return what a message was converted to, and keep what was left out of it."""
        if converted[1]:
            self.omitted[message.id] = converted[1]
        return converted[0]

    def _made(self, reply: Message) -> list[Part]:
        """Return the images that a model made, to be shown to it so that it can go on from them."""
        made = self._noting(reply, attached(reply, self._profile)) if reply.parts else []
        return [MADE_IMAGES, *made] if made else []

    def _shown_after(self, parts: Sequence[Part]) -> list[Outgoing]:
        return self._in_turn(Outgoing("user", _joined(parts))) if parts else []

    def _result(self, result: Message | None) -> list[Part]:
        """Return a result's content. It begins with text."""
        if result is None or not result.parts:
            return [_output(result)]
        given = self._noting(result, result_content(result, self._profile))
        parts = [part for part in given if not isinstance(part, str) or part.strip()]
        first = parts.pop(0) if parts and isinstance(parts[0], str) else "(attached)"
        return [_output(replace(result, text=str(first), shown_chars=None)), *parts]

    def _reasoning(self, message: Message) -> Reasoning | None:
        """Return a message's reasoning, if it may be sent to this model again.

        A signature covers all that came before it, so it holds only while that stands.
        """
        thought, profile = message.reasoning, self._profile
        if not thought or thought.model != self._model.name or profile.reasoning_replay == "never":
            return None
        if profile.signed_reasoning:
            note_is_gone = thought.note_depth is not None and thought.note_depth not in self._noted
            if message.depth < self._generation.first_depth or note_is_gone:
                return wire_of(self._model).unsigned(thought)
            self.has_signed_reasoning = True
        return thought

    def _stamp_if_due(self, message: Message) -> None:
        """Mark a request to carry the time, unless one carried it in the last few minutes."""
        if message.utc_offset is None or not self._profile.timestamps:
            return
        if (
            self._stamped_at is None
            or abs(message.created_at - self._stamped_at) >= _STAMP_AFTER_MS
        ):
            self._stamped_at = message.created_at
            self._stamped.add(message.depth)

    def _in_turn(self, message: Outgoing) -> list[Outgoing]:
        """Return the message, after a filler if one is needed to keep the roles alternating."""
        sent = [message]
        if message.role == "user" and self._last_role in ("user", "tool"):
            sent.insert(
                0, Outgoing("assistant", "…" if self._request_unanswered else self._noted_as)
            )
        elif message.role == "assistant" and self._last_role in (None, "assistant"):
            sent.insert(0, Outgoing("user", "(continue)"))
        self._last_role, self._request_unanswered = message.role, False
        self._noted_as = _NOTED
        return sent

    def _calls(
        self, message: Message, pairs: list[tuple[ToolCall, Message | None]]
    ) -> list[Outgoing]:
        calls = tuple(
            ToolCall(
                self._new_id(),
                *self._tools.wrapped(
                    call.name, "{}" if call.parsed_arguments() is None else call.arguments
                ),
            )
            for call in message.calls
        )
        text = message.text if message.text.strip() else ""
        sent = self._in_turn(Outgoing("assistant", text, calls, reasoning=self._reasoning(message)))
        self._last_role, later = "tool", self._made(message)
        for call, (_, result) in zip(calls, pairs, strict=True):
            content = self._result(result)
            if not wire_of(self._model).results_take_media and (media := _media(content)):
                label = f"{call.name} ({call.id})"
                later += [f"{label}: {RESULT_ATTACHMENTS}", *media]
                content = [part if isinstance(part, str) else _FOLLOWS for part in content]
            is_error = not result or result.is_error
            sent.append(Outgoing("tool", _joined(content), (), call.id, is_error))
        return sent + self._shown_after(later)

    def _calls_as_text(
        self, message: Message, pairs: list[tuple[ToolCall, Message | None]]
    ) -> list[Outgoing]:
        used = [
            write_call(call, self._dialect, self._tools)
            if self._dialect
            else f"[used {call.name}: {call.arguments}]"
            for call in message.calls
        ]
        outputs = self._made(message)
        for call, result in pairs:
            content, name = self._result(result), self._tools.to_wire(call.name)
            texts = (part if isinstance(part, str) else _FOLLOWS for part in content)
            outputs.append(fence("tool_result", "\n".join(texts), self._layout, name=name))
            if media := _media(content):
                outputs += [RESULT_ATTACHMENTS, *media]
        if self._dialect and self._layout > 1:
            outputs.append(AFTER_RESULTS)
        text = "\n".join([message.text, *used]).strip()
        said = Outgoing("assistant", text, reasoning=self._reasoning(message))
        return self._in_turn(said) + self._shown_after(outputs)

    def _new_id(self) -> str:
        """Make a call id of nine letters and digits, the only form Mistral's templates take."""
        self._calls_sent += 1
        return f"c{self._calls_sent:08d}"


def _media(content: Iterable[Part]) -> list[Part]:
    return [part for part in content if not isinstance(part, str)]


def _joined(parts: Sequence[Part]) -> str | tuple[Part, ...]:
    """Join each run of text. Content that is all text becomes a string."""
    joined: list[Part] = []
    for is_text, run in groupby(parts, key=lambda part: isinstance(part, str)):
        alike = list(run)
        joined += ["\n".join(map(str, alike))] if is_text else alike
    return joined[0] if len(joined) == 1 and isinstance(joined[0], str) else tuple(joined)


def _output(result: Message | None) -> str:
    if result is None:
        return NO_RESULT
    text = result.shown_text if result.text.strip() else "(no output)"
    return f"Error: {text}" if result.is_error and not text.lower().startswith("error") else text
