"""The event loop that can wait on pipes and on any number of sockets."""

import asyncio
import socket
import sys
from asyncio import windows_events
from typing import Any

assert sys.platform == "win32"

_PASSED_OVER = "The listener went on to the next client."
_PAUSE_S = 0.005


def new_loop() -> asyncio.AbstractEventLoop:
    return asyncio.ProactorEventLoop(_Proactor())


def is_hang_up(error: BaseException | None) -> bool:
    return isinstance(error, ConnectionError) or _PASSED_OVER in getattr(error, "__notes__", ())


class _Proactor(windows_events.IocpProactor):
    """Goes on listening when a client hangs up as it is accepted. asyncio would close the port."""

    def accept(self, listener: socket.socket) -> "asyncio.Future[Any]":
        return asyncio.ensure_future(self._accept(listener), loop=self._loop)  # type: ignore[attr-defined]

    async def _accept(self, listener: socket.socket) -> Any:
        while True:
            try:
                return await super().accept(listener)
            except OSError as error:
                if listener.fileno() < 0:
                    raise
                error.add_note(_PASSED_OVER)  # A task of asyncio's own reports it too.
            await asyncio.sleep(_PAUSE_S)
