"""Keeps a head's request encoded between turns, and decides what to encode off the event loop."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile

import anyio

from sessiond.config.models import Model
from sessiond.core import workers
from sessiond.core.generations import Generation, Prefix
from sessiond.core.memories import Note
from sessiond.core.messages import Message, total_tokens
from sessiond.prompt.request import RequestBuilder

_INLINE_TOKENS = 8000
"""Less than this is encoded faster than a worker thread can be woken."""


class EncodedRequest:
    """Holds one `RequestBuilder`, for the generation and model that were last asked for."""

    def __init__(self) -> None:
        self._builder: RequestBuilder | None = None
        self._built_for: tuple[int, Model, Prefix] | None = None
        self._building = anyio.Lock(fast_acquire=True)

    async def extended(
        self, model: Model, head: Generation, messages: Sequence[Message], notes: Mapping[int, Note]
    ) -> RequestBuilder:
        """Encode those of the messages that are new, and return the builder."""
        async with self._building:
            builder, key = self._builder, (head.number, model, head.prefix)
            self._builder = None  # If this is cancelled, a worker may go on using it.
            if builder is None or key != self._built_for:
                builder = await workers.run(RequestBuilder, model, head)
            if _is_slow_to_encode(new := messages[builder.taken :]):
                await workers.run(builder.extend, new, notes)
            else:
                builder.extend(new, notes)
            self._builder, self._built_for = builder, key
            return builder

    async def annotate(
        self, number: int, messages: Sequence[Message], depth: int, note: str
    ) -> None:
        """Change the recall note of the message at `depth`, in the generation of that number."""
        async with self._building:
            if self._builder and self._builder.dialogue.has_signed_reasoning and not note:
                self._builder = None  # What was signed over the note goes with it.
            if self._builder and self._built_for and self._built_for[0] == number:
                encode = partial(self._builder.annotate, depth, note)
                since = takewhile(lambda each: each.depth >= depth, reversed(messages))
                if _is_slow_to_encode(list(since)):
                    await workers.run(encode)
                else:
                    encode()

    def rewound(
        self, old: Generation, successor: Generation, messages: Sequence[Message], depth: int
    ) -> "EncodedRequest":
        """Pass what is encoded to a successor with the same messages and notes before `depth`."""
        new, builder = EncodedRequest(), None if self._building.locked() else self._builder
        if builder and self._built_for == (old.number, builder.model, successor.prefix):
            self._builder = None
            if old.notice:
                depth = min(depth, old.notice[0])
            if builder.dialogue.has_signed_reasoning:  # A successor is sent no old signature.
                depth = min(depth, old.first_depth)
            if builder.go_back(depth, messages, successor):
                new._builder = builder
                new._built_for = (successor.number, builder.model, successor.prefix)
        return new


def _is_slow_to_encode(given: Sequence[Message]) -> bool:
    return total_tokens(given) > _INLINE_TOKENS or any(message.parts for message in given)
