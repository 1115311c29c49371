"""Saves the drafts of all streaming replies twice a second, together, so they share a commit."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from sessiond.core.clock import Clock

Job = Callable[[], Awaitable[None]]

_EVERY_S = 0.5


class Autosave:
    def __init__(self, clock: Clock, spawn: Callable[[str, Job], None]) -> None:
        self._clock = clock
        self._spawn = spawn
        self._savers: set[Job] = set()
        self._is_ticking = False

    @contextmanager
    def calling(self, save: Job) -> Iterator[None]:
        self._savers.add(save)
        if not self._is_ticking:
            self._is_ticking = True
            self._spawn("autosave", self._tick)
        try:
            yield
        finally:
            self._savers.remove(save)

    async def _tick(self) -> None:
        try:
            while True:
                await self._clock.sleep(_EVERY_S)
                if not self._savers:
                    return
                for save in self._savers:
                    self._spawn("autosave", save)
        finally:
            self._is_ticking = False
