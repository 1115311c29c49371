"""A reply as it streams: tells subscribers of each piece, and keeps its draft saved."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sessiond.core.clock import Clock
from sessiond.core.errors import ProviderError, SessiondError
from sessiond.core.ids import new_id
from sessiond.core.messages import Annotation
from sessiond.protocol import events, views
from sessiond.providers.types import LostAttempts
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.turns.autosave import Autosave
from sessiond.store.queries import turns


class StreamingReply(LostAttempts):
    """Listens to a model call, publishes its deltas as events, and saves its draft."""

    def __init__(
        self, lock: TurnLock, turn_id: str, model: str, *, clock: Clock, autosave: Autosave
    ) -> None:
        super().__init__()
        self.message_id = new_id("msg")
        self.model = model
        self.first_text_at: int | None = None
        self.first_call_at: int | None = None
        self.annotations: list[Annotation] = []
        self.images: list[str] = []
        self._lock = lock
        self._live = lock.live
        self._turn_id = turn_id
        self._pieces: list[str] = []
        self._offset = 0
        self._saved: tuple[list[str], int] = (self._pieces, 0)
        """The list of pieces that the stored draft is from, and how many of them it has."""
        self._is_streaming = self._is_saving = False
        self._shown = False
        self._unsent: list[str] | None = None
        """Present from a delta until the loop's next round: what came in the same read."""
        self._clock = clock
        self._autosave = autosave

    @property
    def so_far(self) -> str:
        return "".join(self._pieces)

    def text(self, piece: str) -> None:
        self.first_text_at = self.first_text_at or self._clock.now()
        super().text(piece)
        self._shown = True
        if self._unsent is None:
            self._unsent = [piece]
            self.flush()
            asyncio.get_running_loop().call_soon(self._end_round)
        else:
            self._unsent.append(piece)

    def flush(self) -> None:
        """Publish the text that is waiting, as one delta."""
        if self._unsent:
            text, self._unsent = "".join(self._unsent), []
            self._emit(events.TextDelta(message_id=self.message_id, text=text, offset=self._offset))
            self._pieces.append(text)
            self._offset += len(text.encode())

    def reasoning(self, piece: str) -> None:
        self._emit(events.ReasoningDelta(message_id=self.message_id, text=piece))
        super().reasoning(piece)
        self._shown = True

    def calling(self) -> None:
        self.first_call_at = self.first_call_at or self._clock.now()
        super().calling()

    def arguments(self, call_id: str, name: str, piece: str) -> None:
        name = self._live.head.prefix.tools.from_wire(name)
        self._emit(
            events.ToolDelta(message_id=self.message_id, call_id=call_id, name=name, text=piece)
        )
        self._shown = True

    def cited(self, annotation: Annotation) -> None:
        self.annotations.append(annotation)
        shown = views.annotation(annotation)
        self._emit(events.AnnotationAdded(message_id=self.message_id, annotation=shown))
        self._shown = True

    def image(self, url: str) -> None:
        self.images.append(url)

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        super().retrying(attempt, wait_s, error)
        self.reset()
        self._emit(events.TurnRetrying(attempt=attempt, wait_s=wait_s, reason=error.kind))

    def falling_back(self, model: str, error: ProviderError) -> None:
        """Tell subscribers that another model is to write the reply."""
        self.model = model
        self._emit(events.TurnRetrying(attempt=1, wait_s=0, reason=error.kind, model=model))

    def loading(self, stage: str, done: int, total: int) -> None:
        self._emit(events.ModelLoading(model=self.model, stage=stage, done=done, total=total))

    def reset(self) -> None:
        """Drop the reply so far, and tell subscribers to do the same."""
        self.flush()
        self.annotations, self.images = [], []
        if self._shown:
            self._pieces, self._offset, self._shown = [], 0, False
            self._emit(events.TextReset(message_id=self.message_id))

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """Keep the draft saved during the block.

        Writes keep their order, so no draft can land after a commit that follows this.
        """
        self._is_streaming = True
        try:
            with self._autosave.calling(self._save):
                yield
        finally:
            self._is_streaming = False
            self.flush()

    async def _save(self) -> None:
        """Add what is new to the stored draft. After a reset, begin it again."""
        pieces, (saved_from, saved) = self._pieces, self._saved
        count, kept = len(pieces), saved if pieces is saved_from else 0
        if not self._is_streaming or self._is_saving or count == kept == saved:
            return
        change, self._is_saving = self._live.change(), True
        thread_pk, new = change.thread.pk, "".join(pieces[kept:])
        if kept:
            change.also(turns.add_piece, thread_pk, self._turn_id, new)
        else:
            change.also(turns.set_reply, thread_pk, self._turn_id, self.message_id, new)
        with suppress(SessiondError):  # The turn's own commit will report it.
            await self._lock.commit(change)
            self._saved = (pieces, count)
        self._is_saving = False

    def _end_round(self) -> None:
        self.flush()
        self._unsent = None

    def _emit(self, event: events.Event) -> None:
        self.flush()
        event.turn_id = self._turn_id
        self._live.announce(event)
