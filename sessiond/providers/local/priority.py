"""Lets a turn go before background work on the embedded model, which serves one call at a time."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

T = TypeVar("T")


class Priority:
    """Schedules calls to the embedded model, so that urgent ones pre-empt background ones."""

    def __init__(self) -> None:
        self._urgent = 0
        self._clear = anyio.Event()
        self._background = anyio.Lock()
        self._running = anyio.CancelScope()

    async def urgent(self, call: Callable[[], Awaitable[T]]) -> T:
        """Run a call that somebody waits for, and stop the background call that is in its way."""
        if not self._urgent:
            self._clear = anyio.Event()
        self._urgent += 1
        self._running.cancel()
        try:
            return await call()
        finally:
            self._urgent -= 1
            if not self._urgent:
                self._clear.set()

    async def background(self, call: Callable[[], Awaitable[T]]) -> T:
        """Run a call once no urgent one is running. If one comes, begin again after it."""
        async with self._background:
            while True:
                while self._urgent:
                    await self._clear.wait()
                with anyio.CancelScope() as self._running:
                    return await call()
