"""Runs the runtime's background work."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from sessiond.core.clock import Clock
from sessiond.core.errors import Unavailable, loggable, sole

log = logging.getLogger(__name__)

T = TypeVar("T")

_WOKEN_TOGETHER = 64


class Tasks:
    """Starts jobs in the runtime's task group, so that they all end with it."""

    def __init__(self, group: TaskGroup, clock: Clock) -> None:
        self.start_soon = group.start_soon
        self._clock = clock

    def spawn(self, name: str, job: Callable[[], Awaitable[object]]) -> None:
        """Run a job that outlives its caller. If it fails, it fails alone."""

        async def guarded() -> None:
            try:
                await job()
            except Exception as error:
                log.log(level_of(error), "[%s] failed: %s", name, loggable(error))

        self.start_soon(guarded, name=name)

    def spawn_later(self, name: str, seconds: float, job: Callable[[], Awaitable[object]]) -> None:
        async def delayed() -> None:
            await self._clock.sleep(seconds)
            await job()

        self.spawn(name, delayed)

    async def within(self, milliseconds: int, job: Callable[[], Awaitable[T]]) -> T:
        """Run a job under a deadline.

        It raises TimeoutError on time, even if the job is slow to accept its cancellation.
        """
        scope, done = anyio.CancelScope(), anyio.Event()
        results: list[T] = []
        errors: list[Exception] = []

        async def run() -> None:
            with scope:
                try:
                    results.append(await job())
                except Exception as error:
                    errors.append(error)
                done.set()

        self.start_soon(run)
        try:
            with anyio.fail_after(milliseconds / 1000):
                await done.wait()
        finally:
            if not done.is_set():
                scope.cancel()
        if errors:
            raise errors[0]
        return results[0]


class GradualEvent:
    """An event that wakes its waiters a few at a time, so that thousands hold up nobody else."""

    def __init__(self) -> None:
        self._is_set = False
        self._waiters = 0
        self._groups: deque[anyio.Event] = deque()

    def set(self) -> None:
        self._is_set = True
        if self._groups:
            self._groups.popleft().set()
            asyncio.get_running_loop().call_soon(self.set)

    async def wait(self) -> None:
        if not self._is_set:
            if not self._waiters % _WOKEN_TOGETHER:
                self._groups.append(anyio.Event())
            self._waiters += 1
            await self._groups[-1].wait()


def level_of(error: Exception) -> int:
    """Choose the level to log an error at. A database that is down is no fault of ours."""
    return logging.WARNING if isinstance(sole(error), Unavailable) else logging.ERROR


async def first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    """Wait until any one of these ends, and cancel the others."""
    async with anyio.create_task_group() as tasks:

        async def run(wait: Callable[[], Awaitable[object]]) -> None:
            await wait()
            tasks.cancel_scope.cancel()

        for wait in waits:
            tasks.start_soon(run, wait)
