"""One reader's view of a thread's events: each once, in order, and no text missing. No I/O.

Readers on one connection share the daemon's subscription, which starts again from the oldest
cursor whenever a reader joins, falls behind or reconnects. So a feed drops what it has seen, and
makes up the text deltas that it missed.
"""

from collections import deque

from sessiond.protocol import events, results


class Feed:
    """Queues a thread's events for one reader, dropping repeats and making up missed text."""

    def __init__(self, thread_id: str, after: int | None) -> None:
        self.thread_id = thread_id
        self.cursor = after
        self.queue: deque[events.Event] = deque()
        self.is_attached = False
        self._joined_at: int | None = None
        self._snapshot: results.Subscribed | None = None
        self._message_id: str | None = None
        self._text = bytearray()

    def attach(self, subscribed: results.Subscribed) -> None:
        self.is_attached, self._snapshot = True, subscribed
        if self.cursor is None:
            self.cursor = subscribed.seq
        if self._joined_at is None:
            self._joined_at = subscribed.seq
        self._use_snapshot()

    def is_behind(self, seq: int) -> bool:
        """Whether the reader has yet to be given an event that is no later than `seq`."""
        queued = (event.seq for event in self.queue if event.seq)
        return next(queued, (self.cursor or 0) + 1) <= seq

    def take(self, event: events.Event) -> None:
        if not self.is_attached or (event.seq and event.seq <= (self.cursor or 0)):
            return
        match event:
            case events.SubscriptionLagged():
                self.is_attached = False
                return
            case events.TextDelta():
                self._follow(event.message_id)
                if not (unseen := self._unseen(event)):
                    return
                event = unseen
                self._text += unseen.text.encode()
            case events.TextReset():
                self._text.clear()
            case events.MessageAdded():
                self._complete(event)
        self.queue.append(event)
        if event.seq:
            self.cursor = event.seq
            self._use_snapshot()

    def _unseen(self, delta: events.TextDelta) -> events.TextDelta | None:
        seen = len(self._text) - delta.offset
        if seen < 0:  # Subscribing again brings the text that is missing.
            self.is_attached = False
            return None
        if seen == 0:
            return delta
        text = delta.text.encode()[seen:].decode()
        return delta.model_copy(update={"text": text, "offset": len(self._text)}) if text else None

    def _complete(self, event: events.MessageAdded) -> None:
        """Queue whatever text of a stored reply the reader has missed.

        A reply that was made since the reader joined arrives as deltas first, missed or not.
        """
        message = event.message
        if message.id == self._message_id:
            # A crash loses the end of a draft. Starting over would show its beginning twice.
            if not (message.interrupted and self._text.startswith(message.text.encode())):
                self._make_up(event.turn_id, message.id, message.text)
        elif message.role == "assistant" and event.turn_id and self._is_new(event):
            self._make_up(event.turn_id, message.id, message.text)

    def _is_new(self, event: events.Event) -> bool:
        return (event.seq or 0) > (self._joined_at or 0)

    def _use_snapshot(self) -> None:
        """Queue the running turn's text, once the last replayed event has been taken."""
        if self._snapshot and self._snapshot.seq <= (self.cursor or 0):
            turn, self._snapshot = self._snapshot.running_turn, None
            if turn and turn.message_id:
                self._make_up(turn.turn_id, turn.message_id, turn.text)

    def _follow(self, message_id: str) -> None:
        if message_id != self._message_id:
            self._message_id, self._text = message_id, bytearray()

    def _make_up(self, turn_id: str | None, message_id: str, text: str) -> None:
        self._follow(message_id)
        whole = text.encode()
        if not whole.startswith(self._text):
            reset = events.TextReset(
                thread_id=self.thread_id, turn_id=turn_id, message_id=message_id
            )
            self.take(reset)
        if missing := whole[len(self._text) :]:
            self.take(
                events.TextDelta(
                    thread_id=self.thread_id,
                    turn_id=turn_id,
                    message_id=message_id,
                    text=missing.decode(),
                    offset=len(self._text),
                )
            )
