"""Brings a subscriber the events of a thread on any daemon, each once and in order.

NOTIFY keeps the order, but loses what is sent while either side is away. A subscription that may
have missed something asks where the thread is now, and fills the gap from the database.
"""

import json
import zlib
from collections.abc import Awaitable, Callable
from typing import cast

import anyio
from anyio.abc import TaskGroup

from sessiond.core import jsontext
from sessiond.core.errors import SessiondError
from sessiond.protocol import framing
from sessiond.protocol.events import Event, TextDelta, TextReset, read_event
from sessiond.protocol.results import RunningTurn, Subscribed
from sessiond.runtime.config import Config
from sessiond.runtime.event_bus import EventBus, Topic
from sessiond.server.outbox import Outbox
from sessiond.server.subscriptions import Subscription
from sessiond.store.postgres.database import SharedDatabase

_RETRY_S = 0.1


class ClusterEventBus(EventBus):
    """Publishes each event to every daemon's subscribers, through NOTIFY."""

    def __init__(self, database: SharedDatabase) -> None:
        super().__init__()
        self.subscriptions: set[ClusterSubscription] = set()
        self._database = database

    def has_subscribers(self, topic: Topic) -> bool:
        return True

    def publish(self, topic: Topic, event: Event) -> None:
        if (link := self._database.link).is_good:
            frame = framing.encode(event.notification())
            link.tell(None, b"event %s\t%s" % (jsontext.dumps(topic).encode(), frame.rstrip(b"\n")))
            for sink in self._sinks.get(topic, ()):
                sink(event, frame)

    def hear(self, line: str) -> None:
        """Deliver an event that another daemon published."""
        topic, _, text = line.partition("\t")
        if sinks := self._sinks.get(cast(Topic, tuple(json.loads(topic)))):
            event, frame = read_event(json.loads(text)["params"]), f"{text}\n".encode()
            for sink in sinks:
                sink(event, frame)

    def resync(self) -> None:
        """Have every subscription check for events that it missed."""
        for subscription in list(self.subscriptions):
            subscription.resync()


class ClusterSubscription(Subscription):
    """A subscription that notices a gap in its events, and fills it."""

    def __init__(
        self,
        config: Config,
        database: SharedDatabase,
        event_bus: ClusterEventBus,
        locate: Callable[[str], Awaitable[Subscribed]],
        outbox: Outbox,
        topic: Topic,
        cursor: int | None,
    ) -> None:
        super().__init__(config, database, event_bus, outbox, topic, cursor)
        self._subscriptions = event_bus.subscriptions
        self._subscriptions.add(self)
        self._locate = locate
        self._finding: anyio.CancelScope | None = None
        self._heard = 0
        self._reply, self._offset, self._checksum = "", 0, 0
        """The streaming message, and what the client has of its text."""

    def begin(self, tasks: TaskGroup, now: Subscribed) -> None:
        self._heard = now.seq
        super().begin(tasks, now)
        if (turn := now.running_turn) and turn.message_id:
            self._note(turn.message_id, turn.text.encode())

    def close(self) -> None:
        super().close()
        self._subscriptions.discard(self)
        if self._finding:
            self._finding.cancel()

    def resync(self) -> None:
        """Find out where the thread is now, and send what the client has missed."""
        if self._topic[0] == "identity":  # Its events are stored nowhere.
            self._lag()
        elif not self._finding:
            self._finding = anyio.CancelScope()
            self._tasks.start_soon(self._find_place, self._finding)

    def _deliver(self, event: Event, frame: bytes) -> None:
        if self._finding:
            return None
        if event.seq:
            if event.seq != self._heard + 1:
                return self.resync() if event.seq > self._heard else None
            self._heard = event.seq
        elif isinstance(event, TextDelta):
            if event.offset != self._sent_of(event.message_id):
                return self.resync()
            self._note(event.message_id, event.text.encode())
        elif isinstance(event, TextReset):
            self._reply = ""
        return super()._deliver(event, frame)

    def _sent_of(self, message_id: str) -> int:
        """Count the bytes of a reply that the client has."""
        return self._offset if message_id == self._reply else 0

    def _note(self, message_id: str, text: bytes) -> None:
        if message_id != self._reply:
            self._reply, self._offset, self._checksum = message_id, 0, 0
        self._offset, self._checksum = self._offset + len(text), zlib.crc32(text, self._checksum)

    async def _find_place(self, finding: anyio.CancelScope) -> None:
        with finding:
            while self._behind_replay is not None:
                await anyio.sleep(_RETRY_S)
            while True:
                try:
                    now = await self._locate(self._topic[1])
                    break
                except SessiondError as error:
                    if not error.retryable:
                        return self._lag()
                    await anyio.sleep(_RETRY_S)
        if not finding.cancel_called:
            self._finding, self._heard = None, now.seq
            super().begin(self._tasks, now)
            if now.running_turn and now.running_turn.message_id:
                self._complete(now.running_turn, now.running_turn.message_id)
        return None

    def _complete(self, turn: RunningTurn, message_id: str) -> None:
        """Send what the client lacks of the reply so far."""

        def deliver(event: Event) -> None:
            event.thread_id, event.turn_id = self._topic[1], turn.turn_id
            self._deliver(event, framing.encode(event.notification()))

        text, offset = turn.text.encode(), self._sent_of(message_id)
        if offset and zlib.crc32(text[:offset]) != self._checksum:  # It missed a `text.reset`.
            deliver(TextReset(message_id=message_id))
            offset = 0
        if rest := text[offset:].decode():
            deliver(TextDelta(message_id=message_id, text=rest, offset=offset))
