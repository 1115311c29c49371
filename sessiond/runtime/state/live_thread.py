"""A thread while it is in memory. Every write to a thread goes through `LiveThread.commit`.

The writer updates this copy and publishes events in the same breath as the commit, so what a
reader sees here is always exactly what subscribers have been told.
"""

from collections import deque
from collections.abc import Callable, Sequence

import anyio

from sessiond.config.resolve import Agent
from sessiond.core.clock import Clock
from sessiond.core.generations import Draft
from sessiond.core.messages import Message
from sessiond.core.records import replace
from sessiond.core.threads import Thread
from sessiond.core.toolsets import Toolset
from sessiond.protocol import views
from sessiond.protocol.events import Event, MessageAdded, ThreadUpdated
from sessiond.runtime.config import Config
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.head_messages import HeadMessages
from sessiond.store.database import Connection, Database
from sessiond.store.queries import threads
from sessiond.store.queries.threads import Stored
from sessiond.store.queries.turn_locks import Guard

Observer = Callable[[Thread, Change], None]

_SHOWN_IN_LISTS = {
    "title",
    "metadata",
    "archived",
    "model",
    "head",
    "last_write_at",
    "agent",
    "scope",
    "memory_epoch",
    "auto_title",
    "instructions",
}
_ANNOUNCED_MESSAGES = 1000
"""Of a commit with more, subscribers notice the gap and read them from the database, by pages."""
_CACHED_AT_COMMIT = 20_000
"""After a commit with more messages, the head is loaded again when it is needed, by pages."""


class LiveThread:
    """The in-memory copy of a thread, which commits its changes and publishes their events."""

    def __init__(
        self,
        stored: Stored,
        observers: Sequence[Observer],
        *,
        config: Config,
        clock: Clock,
        database: Database,
        event_bus: EventBus,
    ) -> None:
        self.thread, self.tools, self.head, self._pending_summary = stored
        self.lock_queue: deque[anyio.Event] = deque()
        """Who holds the turn lock, then who waits for it."""
        self.redactions = 0
        """Counts them, so that long work can tell whether what it read is still allowed."""
        self._observers = observers
        self._config = config
        self._head_messages = (
            None if self.thread.length else HeadMessages(self.head, self._max_bytes)
        )
        self._loading = anyio.Lock(fast_acquire=True)
        self._clock = clock
        self._database = database
        self._event_bus = event_bus

    @property
    def id(self) -> str:
        return self.thread.id

    @property
    def weight(self) -> int:
        """Roughly the bytes of memory that it takes."""
        prefix = len(self.tools.text) + len(self.head.prefix.tools.text)
        return 8000 + 4 * prefix + (self._head_messages.weight if self._head_messages else 0)

    @property
    def _max_bytes(self) -> int:
        return self._config.settings.limits.max_context_bytes

    @property
    def pending_summary(self) -> Draft | None:
        """A finished summary of this head that has not been applied."""
        fits = self._pending_summary and self._pending_summary.fold.undo_to == self.head.number
        return self._pending_summary if fits else None

    @pending_summary.setter
    def pending_summary(self, draft: Draft) -> None:
        self._pending_summary = draft

    @property
    def loaded_head_messages(self) -> HeadMessages | None:
        return self._head_messages

    async def head_messages(self) -> HeadMessages:
        """Return the head's messages, loading them if they are not in memory."""
        if self._head_messages is None:
            async with self._loading:
                while self._head_messages is None:
                    thread = self.thread
                    loaded = await HeadMessages.load(
                        self._database, thread.pk, self.head, thread.length, self._max_bytes
                    )
                    if (thread.head, thread.length) == (self.thread.head, self.thread.length):
                        self._head_messages = loaded
        return self._head_messages

    def cache_is_warm(self, agent: Agent) -> bool:
        """Whether the last call began recently enough for the provider to have it cached."""
        last = self.thread.last_call
        since_ms = self._clock.now() - (last["at"] if last else self.thread.last_turn_at or 0)
        return 0 <= since_ms < agent.model.profile.cache_ttl_s * 1000

    def change(self) -> Change:
        return Change(self.thread, self.head, self._clock.now())

    def set_tools(self, change: Change, tools: Toolset) -> None:
        """Add to `change` a new list of the app's tools."""
        change.also(threads.set_tools, self.thread.pk, tools)
        change.effects.append(lambda: setattr(self, "tools", tools))

    async def commit(self, change: Change, guard: Guard | None = None) -> None:
        """Store a change, then update this copy and publish its events.

        Only the lock's holder, who passes a guard, may touch messages or the head.
        """
        assert guard or not (change.messages or "head" in change.values)
        await self._database.write_then(
            lambda connection: change.write(connection, guard),
            lambda last_seq: self._committed(change, last_seq),
        )

    def announce(self, event: Event) -> None:
        """Publish an event to the thread's subscribers, without storing it."""
        event.thread_id = self.id
        self._event_bus.publish(("thread", self.id), event)

    def announce_to_root(self, event: Event) -> None:
        """Repeat a sub-agent's live event on the thread that the user sees."""
        if task := self.thread.assignment:
            marks = {"thread_id": task["root_id"], "turn_id": task["root_turn_id"]}
            copy = event.model_copy(update=marks | {"subagent_id": self.id})
            self._event_bus.publish(("thread", task["root_id"]), copy)

    async def root(self) -> Thread:
        """Return the thread that first delegated, or this one."""
        if not self.thread.assignment:
            return self.thread
        found = await self._database.read(threads.by_id, [self.thread.root_id])
        return found[0] if found else self.thread

    def _committed(self, change: Change, last_seq: int) -> None:
        old_status = self.thread.status
        self.thread = thread = replace(self.thread, **change.values, last_seq=last_seq)
        if "head" in change.values:
            self.head = change.head
            self.redactions += self.head.reason == "redact"
        if len(change.messages) > _CACHED_AT_COMMIT:
            self._head_messages = None
        if (seen := self._head_messages) and seen.number != thread.head:
            self._head_messages = seen = seen.rewound(self.head, self.head.first_depth)
        if seen:
            seen.max_bytes = self._max_bytes
            seen.add(change.messages)
        for effect in change.effects:
            effect()
        is_bulk = len(change.messages) > _ANNOUNCED_MESSAGES
        for seq, event in enumerate(change.events, last_seq - len(change.events) + 1):
            if isinstance(event, Message):
                if is_bulk and seq < last_seq:
                    continue
                shown = views.message(event, None, change.siblings.get(event.id))
                event = MessageAdded(turn_id=event.turn_id, message=shown)
            event.seq = seq
            self.announce(event)
        event_bus, identity = self._event_bus, thread.identity
        if (
            event_bus.has_subscribers(("identity", identity))
            and (change.values.keys() & _SHOWN_IN_LISTS or thread.status != old_status)
            and not thread.ephemeral
        ):
            updated = ThreadUpdated(
                thread_id=self.id, identity=identity, thread=views.thread(thread)
            )
            event_bus.publish(("identity", identity), updated)
        for observer in self._observers:
            observer(thread, change)


async def commit_together(
    database: Database,
    first: Callable[[Connection], None],
    steps: Sequence[tuple[LiveThread, Change]],
) -> None:
    """Commit `first` and a change to each thread, in one transaction.

    The caller must be first in every thread's lock queue.
    """

    def write(connection: Connection) -> list[int]:
        first(connection)
        return [c.write(connection, Guard(c.thread.fence, taking=True)) for _, c in steps]

    def committed(last_seqs: list[int]) -> None:
        for (live, change), last_seq in zip(steps, last_seqs, strict=True):
            live._committed(change, last_seq)

    await database.write_then(write, committed)
