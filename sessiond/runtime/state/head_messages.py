"""The head generation in memory: the messages that the model sees, and their encoded request."""

from bisect import bisect_left
from collections.abc import Iterable
from copy import copy
from dataclasses import replace

import anyio

from sessiond.compaction.clearing import bulky_tokens
from sessiond.config.models import Model
from sessiond.core import attachments
from sessiond.core.errors import LimitExceeded
from sessiond.core.generations import Generation, since
from sessiond.core.memories import Note
from sessiond.core.messages import Message, total_tokens
from sessiond.prompt.request import RequestBuilder
from sessiond.protocol.paging import PageSize
from sessiond.runtime.state.encoded_request import EncodedRequest
from sessiond.store.database import Database
from sessiond.store.queries import generations, messages

_PAGE = PageSize(1000, 16 * 2**20)
_BYTES_PER_MESSAGE = 700


class HeadMessages:
    """Caches the head's visible messages and recall notes, and encodes them incrementally.

    Images and PDFs count for few tokens, so no window bounds their bytes. Past `max_bytes` their
    data is left in the database, and the head can be compacted but not sent.
    """

    def __init__(self, head: Generation, max_bytes: int) -> None:
        self.number = head.number
        self.messages: list[Message] = []
        self.notes: dict[int, Note] = {}
        self.tokens = 0
        """Of the messages alone."""
        self.text_tokens = 0
        """Less those of which a model may be sent only a part."""
        self.bulky_tokens = 0
        """Of tool calls, their results and images. The rest is prose."""
        self.size = 0
        """The bytes that the messages hold, or would with all their data."""
        self.max_bytes = max_bytes
        self._left_out: dict[int, int] = {}
        """By depth, the bytes of attachments that are not in memory."""
        self._attached = 0
        self._head = head
        self._encoded = EncodedRequest()

    @classmethod
    async def load(
        cls, database: Database, thread_pk: int, head: Generation, length: int, max_bytes: int
    ) -> "HeadMessages":
        loaded, runs = cls(head, max_bytes), head.visible(length)
        while runs and (page := await database.read(messages.page, head.branch, runs, _PAGE)):
            loaded.add(page)
            runs = since(runs, page[-1].depth + 1)
        notes = await database.read(generations.head_notes, thread_pk)
        loaded.notes = {note.depth: note for note in notes}
        return loaded

    @property
    def weight(self) -> int:
        """Roughly the bytes of memory that it takes."""
        held = self.size - sum(self._left_out.values())
        return 2 * held + _BYTES_PER_MESSAGE * len(self.messages)

    @property
    def is_whole(self) -> bool:
        """Whether every message has its attachments' data."""
        return not self._left_out

    def require_whole(self) -> None:
        """Raise unless the messages can be sent as they are stored."""
        if not self.is_whole:
            raise _too_large(self.max_bytes)

    def size_of(self, message: Message) -> int:
        """Count the bytes that one of its messages holds, or would with all its data."""
        return message.size + self._left_out.get(message.depth, 0)

    def add(self, new: Iterable[Message]) -> None:
        for message in map(self._head.as_sent, new):
            self._count(message, 1)
            if message.parts and self._attached > self.max_bytes:
                emptied = replace(message, parts=attachments.without_media(message.parts))
                if left_out := message.size - emptied.size:
                    message, self._left_out[message.depth] = emptied, left_out
                    self._encoded = EncodedRequest()
            self.messages.append(message)

    def tokens_after_rewind(self, successor: Generation, length: int) -> int | None:
        """Count the tokens of the messages that a rewind keeps, or None if it shows others."""
        dropped = self._dropped_by(successor, length)
        return None if dropped is None else self.tokens - total_tokens(dropped)

    def rewound(self, successor: Generation, length: int) -> "HeadMessages | None":
        """Pass on what a rewind leaves unchanged, so that regenerating costs only what is new."""
        if (dropped := self._dropped_by(successor, length)) is None:
            return None
        new, alike = copy(self), min([length, *self.notes])
        new.number, new._head, new.notes, new._left_out = successor.number, successor, {}, {}
        new.messages = self.messages[: len(self.messages) - len(dropped)]
        new._encoded = self._encoded.rewound(self._head, successor, self.messages, alike)
        for message in dropped:
            new._count(message, -1)
        return new

    async def annotate(self, depth: int, note: Note | None) -> None:
        """Attach a recall note to the message at `depth`. None removes it."""
        if note:
            self.notes[depth] = note
        else:
            self.notes.pop(depth, None)
        with anyio.CancelScope(shield=True):
            await self._encoded.annotate(
                self.number, self.messages, depth, note.text if note else ""
            )

    async def request(self, model: Model, head: Generation) -> RequestBuilder:
        """Bring the encoded request up to date. `head` may be a successor that is not open yet."""
        self.require_whole()
        notes = self.notes if head.number == self.number else {}
        return await self._encoded.extended(model, head, self.messages, notes)

    def _count(self, message: Message, sign: int) -> None:
        self.tokens += sign * message.tokens
        self.size += sign * message.size
        self.bulky_tokens += sign * bulky_tokens(message)
        if message.parts:
            self._attached += sign * attachments.size(message.parts)
        elif not message.reasoning:
            self.text_tokens += sign * message.tokens

    def _dropped_by(self, successor: Generation, length: int) -> list[Message] | None:
        """List the messages that a successor of this length lacks, if that is all that differs."""
        old = self._head
        is_a_prefix = (
            successor.reason == "rewind"
            and self.is_whole
            and self.messages
            and length <= self.messages[-1].depth + 1
            and old.branch.shared_length(successor.branch, length) == length
            and old.fold == successor.fold
            and old.visible(length) == successor.visible(length)
            and {depth for depth in old.released if depth < length} == {*successor.released}
        )
        if not is_a_prefix:
            return None
        return self.messages[bisect_left(self.messages, length, key=lambda each: each.depth) :]


def _too_large(limit: int) -> LimitExceeded:
    return LimitExceeded(
        f"The thread's unfolded attachments are too large: limits.max_context_bytes is {limit}.",
        "The thread's next turn compacts it. If that fails too, unpin messages or raise the limit.",
        limit="max_context_bytes",
    )
