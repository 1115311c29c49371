"""Saves each streaming reply's draft twice a second, from one timer.

The replies are dealt into shifts. Those of a shift share a commit, and no tick delays the rest.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from sessiond.core.clock import Clock

Job = Callable[[], Awaitable[None]]

_EVERY_S, _SHIFTS = 0.5, 5


class Autosave:
    """Calls the save function of each streaming reply, one shift at each tick."""

    def __init__(self, clock: Clock, spawn: Callable[[str, Job], None]) -> None:
        self._clock = clock
        self._spawn = spawn
        self._shifts = deque(set[Job]() for _ in range(_SHIFTS))
        """The next to be due comes first."""
        self._is_ticking = False

    @contextmanager
    def calling(self, save: Job) -> Iterator[None]:
        """Have `save` called twice a second during the block."""
        shift = min(reversed(self._shifts), key=len)
        shift.add(save)
        if not self._is_ticking:
            self._is_ticking = True
            self._spawn("autosave", self._tick)
        try:
            yield
        finally:
            shift.remove(save)

    async def _tick(self) -> None:
        try:
            while True:
                await self._clock.sleep(_EVERY_S / _SHIFTS)
                if not any(self._shifts):
                    return
                for save in self._shifts[0]:
                    self._spawn("autosave", save)
                self._shifts.rotate(-1)
        finally:
            self._is_ticking = False
