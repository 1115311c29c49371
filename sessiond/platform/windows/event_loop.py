"""The event loop that can wait on pipes and on any number of sockets."""

import asyncio
import socket
import sys
import traceback
from asyncio import windows_events
from typing import Any

assert sys.platform == "win32"

_PAUSE_S = 0.005


def new_loop() -> asyncio.AbstractEventLoop:
    return asyncio.ProactorEventLoop(_Proactor())


def is_hang_up(error: BaseException | None) -> bool:
    """Whether it comes of a peer that left. asyncio reports a failed accept from a task too."""
    if not isinstance(error, OSError):
        return False
    names = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, ConnectionError) or "accept_coro" in names


class _Proactor(windows_events.IocpProactor):
    """Goes on listening when a client hangs up as it is accepted. asyncio would close the port."""

    def accept(self, listener: socket.socket) -> "asyncio.Future[Any]":
        return asyncio.ensure_future(self._accept(listener), loop=self._loop)  # type: ignore[attr-defined]

    async def _accept(self, listener: socket.socket) -> Any:
        while True:
            try:
                return await super().accept(listener)
            except OSError:
                if listener.fileno() < 0:
                    raise
            await asyncio.sleep(_PAUSE_S)
