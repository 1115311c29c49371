"""One connection's subscriptions: replay from a cursor, then live events, each exactly once."""

import logging
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup

from sessiond.core.errors import loggable
from sessiond.protocol import framing, views
from sessiond.protocol.events import Event, MessageAdded, SubscriptionLagged
from sessiond.protocol.paging import PageSize
from sessiond.protocol.results import Subscribed
from sessiond.runtime.config import Config
from sessiond.runtime.event_bus import EventBus, Topic
from sessiond.server.outbox import Outbox
from sessiond.store.database import Database
from sessiond.store.queries import events

log = logging.getLogger(__name__)

_REPLAY_PAGE = 200


class Subscription:
    """Sends one topic's events to one connection, and gives up on a client that lags."""

    _tasks: TaskGroup
    _by_reference = False

    def __init__(
        self,
        config: Config,
        database: Database,
        event_bus: EventBus,
        outbox: Outbox,
        topic: Topic,
        cursor: int | None,
    ) -> None:
        self._config = config
        self._database = database
        self._event_bus = event_bus
        self._outbox = outbox
        self._topic = topic
        self._cursor = cursor
        self._replay = anyio.CancelScope()
        self._behind_replay: list[tuple[Event, bytes]] | None = None
        self._bytes_behind = 0
        event_bus.subscribe(topic, self._deliver)

    def close(self) -> None:
        self._event_bus.unsubscribe(self._topic, self._deliver)
        self._replay.cancel()

    def send_by_reference(self) -> None:
        """Send messages with only the ids of their attachments."""
        self._by_reference = True

    def begin(self, tasks: TaskGroup, now: Subscribed) -> None:
        """Replay up to `now`. Live events, which all come later, wait their turn."""
        self._tasks = tasks
        self._replay_through(now.seq)

    def _replay_through(self, seq: int) -> None:
        if (self._cursor or 0) < seq:
            self._behind_replay = []
            self._tasks.start_soon(self._catch_up, seq, self._behind_replay)

    async def _catch_up(self, last_seq: int, waiting: list[tuple[Event, bytes]]) -> None:
        read, thread_id = self._database.read, self._topic[1]
        size = PageSize(_REPLAY_PAGE, self._config.settings.limits.max_page_bytes)
        with self._replay:
            try:
                while seqs := range((self._cursor or 0) + 1, last_seq + 1):
                    async with self._outbox.replaying:
                        await self._outbox.room()
                        page = await read(events.replay, thread_id, seqs, size)
                    if self._replay.cancel_called:
                        return
                    if not page:  # The thread has been deleted, so the gap can never be filled.
                        self._cursor = last_seq
                    for event in map(self._as_wanted, page):
                        self._send(event, framing.encode(event.notification()))
                await self._outbox.drained()
            except Exception as error:
                log.warning("[server] a replay failed: %s", loggable(error))
                self._lag()
            if not self._replay.cancel_called:
                self._behind_replay, self._bytes_behind = None, 0
                for event, frame in waiting:
                    self._send_in_order(event, frame)

    def _deliver(self, event: Event, frame: bytes) -> None:
        limit = self._config.settings.limits.max_subscriber_backlog_bytes
        if (self._outbox.size if self._behind_replay is None else self._bytes_behind) > limit:
            self._lag()
        elif (wanted := self._as_wanted(event)) is event:
            self._send_in_order(event, frame)
        else:
            self._send_in_order(wanted, framing.encode(wanted.notification()))

    def _as_wanted(self, event: Event) -> Event:
        if self._by_reference and isinstance(event, MessageAdded) and event.message.attachments:
            return event.model_copy(update={"message": views.by_reference(event.message)})
        return event

    def _send_in_order(self, event: Event, frame: bytes) -> None:
        """Send an event, after a replay of those before it if a large commit left them out."""
        if self._behind_replay is None and event.seq and self._topic[0] == "thread":
            self._replay_through(event.seq - 1)
        if self._behind_replay is None:
            self._send(event, frame)
        else:
            self._behind_replay.append((event, frame))
            self._bytes_behind += len(frame)

    def _send(self, event: Event, frame: bytes) -> None:
        self._outbox.put(frame)
        self._cursor = event.seq or self._cursor

    def _lag(self) -> None:
        self.close()
        kind, name = self._topic
        lagged = SubscriptionLagged(identity=name)
        if kind == "thread":
            lagged = SubscriptionLagged(thread_id=name, after=self._cursor)
        self._outbox.put(framing.encode(lagged.notification()))


class Subscriptions:
    """One connection's subscriptions. Subscribing to a topic again replaces the earlier one."""

    def __init__(self, new: Callable[[Topic, int | None], Subscription], tasks: TaskGroup) -> None:
        self._new = new
        self._tasks = tasks
        self._open: dict[Topic, Subscription] = {}

    def to_thread(
        self, thread_id: str, after: int | None, now: Subscribed, attachments: str
    ) -> None:
        """Subscribe to a thread's events, first replaying those from `after` up to `now`."""
        cursor = now.seq if after is None else after
        subscription = self._replace(("thread", thread_id), cursor)
        if attachments == "reference":
            subscription.send_by_reference()
        subscription.begin(self._tasks, now)

    def to_identity(self, identity: str) -> None:
        self._replace(("identity", identity), None)

    def end(self, topic: Topic) -> None:
        if subscription := self._open.pop(topic, None):
            subscription.close()

    def end_all(self) -> None:
        for topic in list(self._open):
            self.end(topic)

    def _replace(self, topic: Topic, cursor: int | None) -> Subscription:
        self.end(topic)
        self._open[topic] = self._new(topic, cursor)
        return self._open[topic]
