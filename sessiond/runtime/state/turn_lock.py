"""A thread's turn lock, which is granted first come, first served.

Turns wait for the lock in an in-memory queue; the lock itself is in the database
(store/queries/turn_locks.py). A holder takes it with its first commit and gives it up with its
last, so locking costs no commit of its own.
"""

import anyio

from sessiond.core.errors import Conflict, NotFound, SessiondError
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.tasks import Tasks
from sessiond.store.queries.turn_locks import Guard

RETRY_WRITE_S = 1.0


class TurnLock:
    """One holder's place in a thread's lock queue, and its way to commit once it is first."""

    def __init__(self, live: LiveThread, holder: str, fence: int | None, tasks: Tasks) -> None:
        self._tasks = tasks
        self.live = live
        self.fence = fence
        """Set while the database records this holder."""
        self._holder = holder
        self._granted = anyio.Event()
        live.lock_queue.append(self._granted)
        live.lock_queue[0].set()

    @property
    def is_granted(self) -> bool:
        return self._granted.is_set()

    async def wait(self) -> None:
        if not self.is_granted:
            await self._granted.wait()

    async def commit(self, change: Change, release: bool = False) -> None:
        """Commit a change under the lock. The first commit takes it, and `release` gives it up."""
        assert self.is_granted
        if self.fence is None:
            guard, fence = Guard(change.thread.fence, taking=True), change.thread.fence + 1
            change.set(fence=fence, lock_holder=self._holder)
        else:
            guard, fence = Guard(self.fence, taking=False), self.fence
        if release:
            change.set(lock_holder=None)
        change.effects.append(self.dequeue if release else lambda: setattr(self, "fence", fence))
        await self.live.commit(change, guard)

    def dequeue(self) -> None:
        """Leave the lock queue and wake the next in it. Nothing is written."""
        self.fence = None
        if self._granted in self.live.lock_queue:
            self.live.lock_queue.remove(self._granted)
        if self.live.lock_queue:
            self.live.lock_queue[0].set()

    async def close(self) -> None:
        """Give up the lock, however far the holder got."""
        try:
            if self.fence is not None:
                await self.commit(self.live.change(), release=True)
        except SessiondError as error:
            if error.retryable:
                self._tasks.spawn_later("unlock", RETRY_WRITE_S, self.close)
                return
            if not isinstance(error, NotFound | Conflict):  # Those mean that it is gone already.
                self.dequeue()
                raise
        self.dequeue()
