"""The head generation in memory: the messages that the model sees, and their encoded request."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile

import anyio

from sessiond.config.models import Model
from sessiond.core import workers
from sessiond.core.generations import Generation
from sessiond.core.memories import Note
from sessiond.core.messages import Message, total_tokens
from sessiond.prompt.request import RequestBuilder
from sessiond.store.database import Database
from sessiond.store.queries import generations, messages

_PAGE = 1000
_INLINE_TOKENS = 8000
"""Less than this is encoded faster than a worker thread can be woken."""
_BYTES_PER_MESSAGE = 500


class HeadMessages:
    """Caches the head's visible messages and recall notes, and encodes them incrementally."""

    def __init__(self, head: Generation) -> None:
        self.number = head.number
        self._as_seen = head.as_seen
        self.messages: list[Message] = []
        self.notes: dict[int, Note] = {}
        self.tokens = 0
        """Of the messages alone."""
        self.text_tokens = 0
        """Less those of which a model may be sent only a part."""
        self.weight = 0
        """Roughly the bytes of memory that it takes."""
        self._builder: RequestBuilder | None = None
        self._built_for: tuple[object, ...] = ()
        self._building = anyio.Lock(fast_acquire=True)

    @classmethod
    async def load(
        cls, database: Database, thread_pk: int, head: Generation, length: int
    ) -> "HeadMessages":
        loaded = cls(head)
        for run in head.visible(length):
            for start in run[::_PAGE]:
                page = range(start, min(start + _PAGE, run.stop))
                loaded.add(await database.read(messages.read, head.branch, [page]))
        notes = await database.read(generations.head_notes, thread_pk)
        loaded.notes = {note.depth: note for note in notes}
        return loaded

    def add(self, new: Iterable[Message]) -> None:
        for message in map(self._as_seen, new):
            self.messages.append(message)
            self.tokens += message.tokens
            if not (message.parts or message.reasoning):
                self.text_tokens += message.tokens
            size = (
                len(message.text)
                + len(message.context or "")
                + sum(map(len, map(str, message.parts)))
            )
            size += sum(len(call.arguments) for call in message.calls)
            size += len(message.reasoning.text) if message.reasoning else 0
            self.weight += 2 * size + _BYTES_PER_MESSAGE

    async def annotate(self, depth: int, note: Note | None) -> None:
        """Attach a recall note to the message at `depth`. None removes it."""
        with anyio.CancelScope(shield=True):
            async with self._building:
                if note:
                    self.notes[depth] = note
                else:
                    self.notes.pop(depth, None)
                if self._builder and self._builder.dialogue.has_signed_reasoning and not note:
                    self._builder = None  # What was signed over the note goes with it.
                if self._builder and self._built_for[0] == self.number:
                    encode = partial(self._builder.annotate, depth, note.text if note else "")
                    since = takewhile(lambda each: each.depth >= depth, reversed(self.messages))
                    if _is_slow_to_encode(list(since)):
                        await workers.run(encode)
                    else:
                        encode()

    async def request(self, model: Model, head: Generation) -> RequestBuilder:
        """Bring the encoded request up to date. `head` may be a successor that is not open yet."""
        async with self._building:
            key = (head.number, model, head.prefix)
            if self._builder is None or key != self._built_for:
                self._builder = await workers.run(RequestBuilder, model, head)
                self._built_for = key
            new = self.messages[self._builder.taken :]
            notes = self.notes if head.number == self.number else {}
            if _is_slow_to_encode(new):
                builder, self._builder = self._builder, None  # An abandoned worker keeps it.
                await workers.run(builder.extend, new, notes)
                self._builder = builder
            else:
                self._builder.extend(new, notes)
            return self._builder


def _is_slow_to_encode(given: Sequence[Message]) -> bool:
    return total_tokens(given) > _INLINE_TOKENS or any(message.parts for message in given)
