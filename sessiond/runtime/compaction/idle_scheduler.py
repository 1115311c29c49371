"""Decides when a thread has been idle long enough for memory extraction, or for compaction.

One pass at start-up finds the threads that may need it. After that each commit reschedules its own
thread, so no thread is ever polled.
"""

import logging
from contextlib import suppress

import anyio

from sessiond.core.clock import Clock
from sessiond.core.errors import (
    Busy,
    LimitExceeded,
    NotFound,
    ProviderError,
    SessiondError,
    Unavailable,
    loggable,
)
from sessiond.core.threads import Thread
from sessiond.runtime.compaction.advisor import why_never_idle
from sessiond.runtime.compaction.background import BackgroundCompactor
from sessiond.runtime.config import Config
from sessiond.runtime.memory.extractor import MemoryExtractor, has_work
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks, level_of
from sessiond.store.database import Database
from sessiond.store.queries import threads

log = logging.getLogger(__name__)

_LONGEST_SLEEP_S = 30.0
"""Timers stand still while a laptop sleeps, so look at the clock at least this often."""
_OVERDUE_MS = 60_000
_STAGGER_S = 0.5
_REST_MS = 60_000


class IdleScheduler:
    """Keeps a due time for each thread with idle work, and runs that work when it is due."""

    def __init__(
        self,
        cache: ThreadCache,
        work: BackgroundCompactor,
        extractor: MemoryExtractor,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        tasks: Tasks,
        ownership: ThreadOwnership,
    ) -> None:
        self.due: dict[str, int] = {}
        self._cache = cache
        self._work = work
        self._extractor = extractor
        self.running: set[str] = set()
        self._slots = anyio.Semaphore(config.settings.daemon.idle_concurrency)
        self._sleep = anyio.CancelScope()
        self._sleeping_until = 0
        self._config = config
        self._clock = clock
        self._database = database
        self._tasks = tasks
        self._ownership = ownership

    def observe(self, thread: Thread, change: Change | None = None) -> None:
        """Reschedule a thread after a commit."""
        due = min(self.due_times(thread).values(), default=None)
        if due is None or thread.id in self.running:
            self.due.pop(thread.id, None)
        else:
            self._schedule(thread.id, due)

    async def survey(self) -> None:
        """Schedule every stored thread that has work, as at start-up or when settings change."""
        after_pk = 0
        while page := await self._database.read(threads.with_unexamined_writes, after_pk, 500):
            after_pk = page[-1].pk
            for thread in page:
                # An early visit does no harm: it looks at the thread again, and reschedules.
                due = min(self.due_times(thread).values(), default=None)
                if due is not None and thread.id not in self.running:
                    self._schedule(thread.id, min(due, self.due.get(thread.id, due)))

    async def run(self) -> None:
        """Visit each thread as it falls due, a few at a time, and stagger those long overdue."""
        clock = self._clock
        while True:
            await self._slots.acquire()
            thread_id, due = await self._next_due()
            self.running.add(thread_id)
            self._tasks.start_soon(self._visit, thread_id)
            if clock.now() - due > _OVERDUE_MS:
                await clock.sleep(_STAGGER_S)

    def due_times(self, thread: Thread) -> dict[str, int]:
        """Return when each of a thread's idle jobs is due, by name: `extract` and `compact`."""
        # A thread that has had no turn is left alone unasked, so an import costs nothing.
        # So is a sub-agent's, which is seldom used again.
        if thread.last_turn_at is None or thread.lock_holder or thread.assignment:
            return {}
        try:
            agent = self._config.agent(thread)
        except SessiondError:  # Its agent or provider has left the config file.
            return {}

        def after(seconds: float, retry_at: int) -> int:
            if thread.last_write_at > now + _OVERDUE_MS:  # The clock was set back; why wait for it?
                return retry_at
            return max(thread.last_write_at + round(seconds * 1000), retry_at)

        context, times, now = agent.context, {}, self._clock.now()
        if has_work(thread, agent):
            times["extract"] = after(agent.extract_after_s, thread.mining_retry_at)
        if not why_never_idle(thread, context):
            times["compact"] = after(context.idle_after_s, thread.idle_retry_at)
        return times

    async def _work_on(self, live: LiveThread) -> None:
        """Run the jobs that are due: extraction first, so that a new block has what it learned."""

        def is_due(job: str) -> bool:
            now = self._clock.now()
            return self.due_times(live.thread).get(job, now + 1) <= now

        if is_due("extract"):
            with suppress(ProviderError, Unavailable, LimitExceeded):  # It has stored its back-off.
                await self._extractor.extract(live, self._config.agent(live.thread))
        await self._work.wait_for_summary(live)
        if is_due("compact"):
            await self._work.compact_idle(live, self._config.agent(live.thread))

    def _schedule(self, thread_id: str, due: int) -> None:
        self.due[thread_id] = due
        if due < self._sleeping_until:
            self._sleep.cancel()

    async def _next_due(self) -> tuple[str, int]:
        clock = self._clock
        while True:
            now, first = clock.now(), min(self.due, key=self.due.__getitem__, default=None)
            if first and self.due[first] <= now:
                return first, self.due.pop(first)
            wait_s = min((self.due[first] - now) / 1000 if first else 1e9, _LONGEST_SLEEP_S)
            self._sleeping_until = now + round(wait_s * 1000)
            with anyio.CancelScope() as self._sleep:
                await clock.sleep(wait_s)
            if clock.now() < now - _OVERDUE_MS:  # It was set back, so every due time is wrong.
                self.due = dict.fromkeys(self.due, 0)

    async def _visit(self, thread_id: str) -> None:
        try:
            with suppress(NotFound):
                async with (
                    self._ownership.claimed(thread_id, "give_up"),
                    self._cache.open(thread_id) as live,
                ):
                    await self._work_on(live)
                    # Someone in the lock queue has not written yet: that write reschedules.
                    while live.lock_queue and not live.thread.lock_holder:
                        await anyio.sleep(0.05)
                    self.running.discard(thread_id)
                    self.observe(live.thread)
        except Busy:  # Another daemon has it, and may not know of the work. So look again later.
            with suppress(SessiondError):
                for thread in await self._database.read(threads.by_id, [thread_id]):
                    if due := min(self.due_times(thread).values(), default=None):
                        self._schedule(thread_id, max(due, self._clock.now() + _REST_MS))
        except Exception as error:
            log.log(level_of(error), "[scheduler] failed thread=%s: %s", thread_id, loggable(error))
            self._schedule(thread_id, self._clock.now() + _REST_MS)
        finally:
            self.running.discard(thread_id)
            self._slots.release()
