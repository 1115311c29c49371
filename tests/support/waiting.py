"""Waiting for something to happen, and a clock that a test can move."""

import sys
import time

import anyio

from sessiond.core.clock import Clock

SLOWNESS = 5 if sys.platform == "win32" else 1
"""How much longer to wait. Under wine nothing forks, and each file is slow to open."""


def eventually(check, seconds=20, pause=0.01):
    deadline = time.monotonic() + seconds * SLOWNESS
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


class MovableClock(Clock):
    """Real time, plus whatever the test has skipped."""

    def __init__(self):
        self._skipped_ms = self._set_by_ms = 0
        self._frozen_at = None

    def freeze(self):
        self._frozen_at = super().now(), super().ticks()

    def skip(self, seconds):
        self._skipped_ms += round(seconds * 1000)

    def set_by(self, seconds):
        """As when someone sets the time: none has passed."""
        self._set_by_ms += round(seconds * 1000)

    def now(self):
        real = self._frozen_at[0] if self._frozen_at else super().now()
        return real + self._skipped_ms + self._set_by_ms

    def ticks(self):
        return (self._frozen_at[1] if self._frozen_at else super().ticks()) + self._skipped_ms

    async def sleep(self, seconds):
        end = self.ticks() + seconds * 1000
        while (left := end - self.ticks()) > 0:
            await anyio.sleep(min(0.01, left / 1000))
