"""A reply as it streams: tells subscribers of each piece, and saves a draft twice a second."""

from contextlib import suppress

from sessiond.core.errors import ProviderError, SessiondError
from sessiond.core.ids import new_id
from sessiond.protocol import events
from sessiond.providers.exchange import Listener
from sessiond.runtime.lock import Hold
from sessiond.store import turns

_SAVE_EVERY_S = 0.5


class StreamingReply(Listener):
    def __init__(self, hold: Hold, turn_id: str, model: str) -> None:
        self.message_id = new_id("msg")
        self.first_text_at: int | None = None
        self._hold = hold
        self._live = hold.live
        self._turn_id = turn_id
        self._model = model
        self._pieces: list[str] = []
        self._offset = 0
        self._shown = False

    @property
    def so_far(self) -> str:
        return "".join(self._pieces)

    def text(self, piece: str) -> None:
        self.first_text_at = self.first_text_at or self._live.services.clock.now()
        self._emit(events.TextDelta(message_id=self.message_id, text=piece, offset=self._offset))
        self._pieces.append(piece)
        self._offset += len(piece.encode())
        self._shown = True

    def reasoning(self, piece: str) -> None:
        self._emit(events.ReasoningDelta(message_id=self.message_id, text=piece))
        self._shown = True

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self.reset()
        self._emit(events.TurnRetrying(attempt=attempt, wait_s=wait_s, reason=error.kind))

    def loading(self, stage: str, done: int, total: int) -> None:
        self._emit(events.ModelLoading(model=self._model, stage=stage, done=done, total=total))

    def reset(self) -> None:
        if self._shown:
            self._pieces, self._offset, self._shown = [], 0, False
            self._emit(events.TextReset(message_id=self.message_id))

    async def keep_saving(self) -> None:
        saved = ""
        while True:
            await self._live.services.clock.sleep(_SAVE_EVERY_S)
            if (text := self.so_far) != saved:
                change = self._live.change()
                change.also(turns.set_reply, self._turn_id, self.message_id, text)
                with suppress(SessiondError):  # The turn's own commit will report it.
                    await self._hold.commit(change)
                    saved = text

    def _emit(self, event: events.Event) -> None:
        event.turn_id = self._turn_id
        self._live.announce(event)
