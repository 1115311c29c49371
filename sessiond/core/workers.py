"""Runs work off the event loop, in such a way that the caller can always be cancelled.

A thread cannot be killed, so a cancelled caller leaves its worker behind. Nor does a thread keep
the loop free while it holds the GIL, as one call of `re`, `json` or `ast` does: give those a long
text in pieces (`text.pieces`).
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

import anyio

from sessiond.platform import processes

T = TypeVar("T")
Args = TypeVarTuple("Args")


async def run(work: Callable[[*Args], T], *args: *Args) -> T:
    """Call `work` in a worker thread.

    It may go on after its caller was cancelled, so it must change nothing that is used afterwards.
    """
    return await anyio.to_thread.run_sync(work, *args, abandon_on_cancel=True)


def end_if_abandoned() -> None:
    """End the calling worker if nobody waits for it any more. Elsewhere it does nothing."""
    with suppress(anyio.NoEventLoopError):
        anyio.from_thread.check_cancelled()


class LoopThread:
    """An event loop on a thread of its own, where a plug-in's coroutines may even block."""

    def __init__(self, name: str) -> None:
        self._loop = processes.new_loop_for_thread()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        async def inside() -> T:
            return await work()

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(inside(), self._loop))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_forever()
