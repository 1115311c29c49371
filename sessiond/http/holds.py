"""Gives each thread to one HTTP request at a time."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio

from sessiond.core.exchanges import Owner
from sessiond.http.placing import Place
from sessiond.http.request import ChatRequest
from sessiond.runtime.tasks import first_of

Find = Callable[[Collection[str]], Awaitable[Place]]
"""Places a request, given the threads that are busy."""

_PATIENCE_S = 1.0
"""Enough for a reply that the user has just stopped to end."""


class ClientGone(Exception):
    """The client left while its request was waiting."""


@dataclass
class Hold:
    """A request's claim to its place."""

    request: ChatRequest
    place: Place
    is_side: bool
    must_fork: bool
    """The thread is not this request's to change, so it gets a copy."""
    has_twin: bool
    """The same request was still being answered when this one came."""
    released: anyio.Event = field(default_factory=anyio.Event)

    @property
    def is_named(self) -> bool:
        return bool(self.request.name or (self.place.parent and self.place.parent.is_named))


class Holds:
    """Places requests one at a time, so that two chats that are alike never take one thread."""

    def __init__(self) -> None:
        self._held: dict[Owner, dict[str, Hold]] = defaultdict(dict)
        """By a thread's id or name, and by an idempotency key."""
        self._placing: dict[Owner, anyio.Lock] = defaultdict(partial(anyio.Lock, fast_acquire=True))

    @asynccontextmanager
    async def taken(
        self, owner: Owner, request: ChatRequest, find: Find, is_side: bool, gone: anyio.Event
    ) -> AsyncIterator[Hold]:
        """Wait for a request's thread, and hold it during the block.

        A request that names its thread waits, as does a twin. Any other soon takes a fork.
        """
        held, has_twin, has_waited = self._held[owner], False, False
        while True:
            async with self._placing[owner]:
                before = dict(held)  # One that ends during the search may leave it outdated.
                place = await find(before.keys())
                hold = Hold(request, place, is_side, is_side and not place.earlier, has_twin)
                names = _names(hold)
                other = next((before[name] for name in names if name in before), None)
                is_twin = other is not None and request.is_twin_of(other.request)
                is_patient = is_twin or request.name or (other and request.key in before)
                if other and has_waited and not is_patient:
                    hold.must_fork, hold.place, other = True, place._replace(earlier=None), None
                if other is None:
                    held.update(dict.fromkeys(_names(hold), hold))
                    break
            with anyio.move_on_after(None if is_patient else _PATIENCE_S) as patience:
                await first_of(other.released.wait, gone.wait)
            if gone.is_set():
                raise ClientGone
            has_twin, has_waited = is_twin, patience.cancelled_caught
        try:
            yield hold
        finally:
            for name in [name for name, holder in held.items() if holder is hold]:
                del held[name]
            hold.released.set()

    async def extend(self, owner: Owner, hold: Hold, thread_id: str) -> None:
        """Hold a thread that was made for the request, before any other can be placed in it."""
        if thread_id not in self._held[owner]:
            async with self._placing[owner]:
                self._held[owner].setdefault(thread_id, hold)


def _names(hold: Hold) -> set[str]:
    request = hold.request
    of_thread = () if hold.must_fork else (hold.place.thread_id, request.name)
    return {name for name in (*of_thread, request.key) if name}
