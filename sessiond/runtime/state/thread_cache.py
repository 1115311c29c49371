"""Keeps one LiveThread per thread in use, and the recently used ones within a memory budget."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import anyio

from sessiond.core.clock import Clock
from sessiond.core.errors import thread_not_found
from sessiond.runtime.config import Config
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.ownership import ThreadOwnership, elsewhere
from sessiond.runtime.state.live_thread import LiveThread, Observer
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.tasks import Tasks
from sessiond.store.database import Database
from sessiond.store.queries import threads

_MAX_ENTRIES = 1000
"""Many short threads would fill the budget too, though each is quick to load again."""


@dataclass
class _Entry:
    """A thread's slot in the cache, with its request mutex and a count of its users."""

    request_mutex: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    live: LiveThread | None = None
    users: int = 0
    weight: int = 0

    @property
    def is_at_rest(self) -> bool:
        return not self.users and not (self.live and self.live.lock_queue)


class ThreadCache:
    """Loads threads on demand, orders the requests for each, and evicts those at rest."""

    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        tasks: Tasks,
        event_bus: EventBus,
        ownership: ThreadOwnership,
    ) -> None:
        self._observers: list[Observer] = []
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._weight = 0
        self._config = config
        self._clock = clock
        self._database = database
        self._tasks = tasks
        self._event_bus = event_bus
        self._ownership = ownership

    @asynccontextmanager
    async def serialized(self, thread_id: str) -> AsyncIterator[LiveThread]:
        """Load the thread and hold its FIFO request mutex.

        Keep the block short: other requests wait on it.
        """
        with self._used(thread_id) as entry:
            async with entry.request_mutex:
                if entry.live is None:
                    stored = await self._database.read(threads.load, thread_id)
                    if stored is None:
                        raise thread_not_found(thread_id)
                    if not self._ownership.owns(stored.thread):
                        raise elsewhere(thread_id)
                    entry.live = self._live(stored)
                yield entry.live

    @asynccontextmanager
    async def open(self, thread_id: str) -> AsyncIterator[LiveThread]:
        """Load the thread and keep it in memory during the block, holding no lock."""
        with self._used(thread_id) as entry:
            if (live := entry.live) is None:
                async with self.serialized(thread_id) as live:
                    pass
            yield live

    @asynccontextmanager
    async def locked(self, thread_id: str, holder: str) -> AsyncIterator[TurnLock]:
        """Join the thread's lock queue, and hold the turn lock during the block."""
        with self._used(thread_id):
            async with self.serialized(thread_id) as live:
                lock = self.enqueue(live, holder)
            try:
                await lock.wait()
                yield lock
            finally:
                await lock.close()

    def enqueue(self, live: LiveThread, holder: str, fence: int | None = None) -> TurnLock:
        """Take the last place in a thread's lock queue. `fence` resumes a lock that is stored."""
        return TurnLock(live, holder, fence, self._tasks)

    @contextmanager
    def pinned(self, thread_id: str) -> Iterator[None]:
        """Keep a thread in memory for the length of the block."""
        with self._used(thread_id):
            yield

    def observe(self, observer: Observer) -> None:
        """Have a function told of every commit to any thread."""
        self._observers.append(observer)

    def uncached(self, stored: threads.Stored) -> LiveThread:
        """Wrap a thread only to read it, without owning it."""
        return self._live(stored)

    def adopt(self, stored: threads.Stored) -> None:
        """Cache a thread that was just stored, unless it is not ours or is being loaded already."""
        with self._used(stored.thread.id) as entry:
            is_ours = self._ownership.owns(stored.thread)
            if is_ours and entry.live is None and not entry.request_mutex.locked():
                entry.live = self._live(stored)

    def users(self, thread_id: str) -> int:
        return self._entries[thread_id].users

    def in_use(self) -> list[LiveThread]:
        """List the threads whose turn lock is held."""
        return [
            entry.live for entry in self._entries.values() if entry.live and entry.live.lock_queue
        ]

    def forget(self, thread_id: str) -> None:
        """Discard a thread's in-memory copy, even if it is in use. The next use loads it again."""
        if thread_id in self._entries:
            self._entries[thread_id].live = None

    def drop(self, thread_ids: Collection[str]) -> bool:
        """Evict all of these threads or, if any is in use, none. Returns whether it did."""
        found = [each for each in thread_ids if each in self._entries]
        if not all(self._entries[each].is_at_rest for each in found):
            return False
        for thread_id in found:
            self._weight -= self._entries.pop(thread_id).weight
        return True

    def _live(self, stored: threads.Stored) -> LiveThread:
        return LiveThread(
            stored,
            self._observers,
            config=self._config,
            clock=self._clock,
            database=self._database,
            event_bus=self._event_bus,
        )

    @contextmanager
    def _used(self, thread_id: str) -> Iterator[_Entry]:
        entry = self._entries.get(thread_id) or self._entries.setdefault(thread_id, _Entry())
        self._entries.move_to_end(thread_id)
        entry.users += 1
        try:
            yield entry
        finally:
            entry.users -= 1
            weight = entry.live.weight if entry.live else 0
            self._weight += weight - entry.weight
            entry.weight = weight
            if not entry.live and not entry.users:
                del self._entries[thread_id]
            self._evict()

    def _evict(self) -> None:
        excess = self._weight - self._config.settings.daemon.head_cache_bytes
        unused: list[str] = []
        for thread_id, entry in self._entries.items():
            if excess <= 0 and len(self._entries) - len(unused) <= _MAX_ENTRIES:
                break
            if entry.is_at_rest:
                unused.append(thread_id)
                excess -= entry.weight
        for thread_id in unused:
            self._weight -= self._entries.pop(thread_id).weight
