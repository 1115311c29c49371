"""Paces one connection's requests, so that its client can starve neither itself nor the daemon.

A request is *held* from when it is read until it is answered, and what is held is bounded in bytes.
When it may run depends on its method:

| Method      | It runs                                                                      |
|-------------|------------------------------------------------------------------------------|
| `urgent`    | At once: other requests may be waiting for it.                               |
| `long_wait` | In the order sent. It takes no slot, since it may wait for an urgent one.    |
| `query`     | In the order sent, and only a few at a time, since its answer may be large.  |
| any other   | In the order sent, in one of `max_requests_in_flight` slots.                 |

All but the urgent ones also wait while the client is behind in reading its answers.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from sessiond.config.settings import Limits
from sessiond.protocol import rpc
from sessiond.server.methods import Method
from sessiond.server.outbox import Outbox

_T = TypeVar("_T")

_BYTES_PER_REQUEST, _BYTES_PER_VALUE = 12_288, 64
"""Roughly what a waiting task takes in memory, and a parsed value beyond its text."""
_QUERIES_PER_METHOD = 2
_PATIENCE_S = 2.0


def weight_of(frame: bytes, request: rpc.Request) -> int:
    """Estimate the bytes of memory that a request takes while it is held."""
    return _BYTES_PER_REQUEST + len(frame) + _BYTES_PER_VALUE * request.values


class Admission:
    """Counts the requests that a connection holds, and lets each run when its turn has come."""

    def __init__(self, limits: Limits, outbox: Outbox) -> None:
        self.held = 0
        """The weight of the requests that are not answered yet."""
        self.freed = anyio.Event()
        """Set when the next of them is answered."""
        self._limit = limits.max_unanswered_bytes
        self._outbox = outbox
        self._is_stuck = False
        self._line = anyio.Lock(fast_acquire=True)
        self._slots = anyio.Semaphore(limits.max_requests_in_flight, fast_acquire=True)
        self._queries: dict[str, anyio.Semaphore] = defaultdict(
            lambda: anyio.Semaphore(_QUERIES_PER_METHOD, fast_acquire=True)
        )

    async def hold(self, method: Method, weight: int) -> None:
        """Take on a request, after waiting for room.

        If none comes, refuse it, and those that follow at once: the ones that are held may be
        waiting for an urgent request that is yet to be read.
        """
        limit = 2 * self._limit if method.urgent else self._limit
        while self.held and self.held + weight > limit:
            if self._is_stuck:
                raise rpc.limit_exceeded(
                    "max_unanswered_bytes", self._limit, "Too many requests wait for an answer"
                )
            freed = self.freed
            await self._outbox.room()
            with anyio.move_on_after(_PATIENCE_S):
                await freed.wait()
            self._is_stuck = not freed.is_set()
        self.held += weight

    def free(self, weight: int) -> None:
        self.held -= weight
        self._is_stuck = False
        self.freed.set()
        self.freed = anyio.Event()

    async def run(
        self,
        name: str,
        method: Method,
        call: Callable[[], Awaitable[_T]],
        answer: Callable[[_T], Awaitable[None]],
    ) -> None:
        """Call a method when it may run, and pass its result to `answer` with nothing between."""
        if method.urgent:
            return await answer(await call())
        takes_a_slot = not (method.long_wait or method.query)
        async with self._line:
            await self._outbox.room()
            if takes_a_slot:
                await self._slots.acquire()
        if not method.query:
            try:
                return await answer(await call())
            finally:
                if takes_a_slot:
                    self._slots.release()
        if method.long_wait:
            result = await call()
            if not self._outbox.is_full:
                return await answer(result)
            del result  # Thousands may end together, so it is fetched again when there is room.
        async with self._queries[name]:
            await self._outbox.room()
            return await answer(await call())
