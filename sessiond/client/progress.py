"""Lets a function tool say how far it has got."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar

from sessiond.core.jsontext import Json
from sessiond.core.text import shorten
from sessiond.core.turns import MAX_PROGRESS_CHARS

_MOST_UNSENT = 100
"""Past this the oldest are dropped, since a later report says more."""
_reporter: ContextVar[Callable[[Json], None]] = ContextVar("reporter")


def report_progress(
    text: str | None = None, *, progress: float | None = None, total: float | None = None
) -> None:
    """Tell the user that the calling tool is still at work, and start its timeout again.

    It does not wait, and may be called from a `def` or an `async def`. Outside a tool's call it
    does nothing.
    """
    if report := _reporter.get(None):
        said = None if text is None else shorten(str(text), MAX_PROGRESS_CHARS)
        report({"text": said, "progress": progress, "total": total})


@asynccontextmanager
async def reporting(send: Callable[[Json], Awaitable[None]]) -> AsyncIterator[None]:
    """Pass the block's reports to `send`, in order, and wait for that if it ends normally."""
    loop = asyncio.get_running_loop()
    unsent: deque[Json] = deque(maxlen=_MOST_UNSENT)
    sender: asyncio.Task[None] | None = None
    is_open = True

    async def drain() -> None:
        while unsent:
            await send(unsent.popleft())

    def start() -> None:
        nonlocal sender
        if is_open and unsent and (sender is None or sender.done()):
            sender = loop.create_task(drain())

    def report(said: Json) -> None:
        unsent.append(said)
        if is_open and len(unsent) < _MOST_UNSENT:  # Or it has been started already.
            with suppress(RuntimeError):  # A blocking function may outlive the loop.
                loop.call_soon_threadsafe(start)

    token = _reporter.set(report)
    try:
        yield
        start()
        if sender:
            await sender
    finally:
        is_open = False
        _reporter.reset(token)
        if sender:
            sender.cancel()
