"""Waiting for something to happen, and a clock that a test can move."""

import time

import anyio

from sessiond.core.clock import Clock


def eventually(check, seconds=20, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


class MovableClock(Clock):
    """Real time, plus whatever the test has skipped."""

    def __init__(self):
        self._skipped_ms = 0
        self._frozen_at = None

    def freeze(self):
        self._frozen_at = super().now()

    def skip(self, seconds):
        self._skipped_ms += round(seconds * 1000)

    def now(self):
        return (self._frozen_at or super().now()) + self._skipped_ms

    async def sleep(self, seconds):
        end = self.now() + seconds * 1000
        while (left := end - self.now()) > 0:
            await anyio.sleep(min(0.01, left / 1000))
