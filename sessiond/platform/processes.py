"""Starting and probing other processes, and this one's limits, signals and event loop."""

import faulthandler
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

if sys.platform == "win32":
    from sessiond.platform.windows.processes import *
else:
    from sessiond.platform.posix.processes import *

_THREADS_PATIENCE_S = 0.5


@contextmanager
def stop_deadline(seconds: Callable[[], float]) -> Iterator[Callable[[], None]]:
    """End this process by force if it is still in the block `seconds()` after being told to stop.

    A stop signal starts the count, even while the event loop is stuck, and so does the function
    that is yielded. At the end, stderr is told where each thread was. Enter it after
    `receive_daemon_signals`.
    """
    is_counting = False

    def count() -> None:
        nonlocal is_counting
        if not is_counting and sys.stderr:
            is_counting = True
            faulthandler.dump_traceback_later(seconds(), exit=True)  # It does not need the GIL.

    def handle(number: int, frame: object) -> None:
        count()
        handlers[number](number, frame)

    handlers: dict[int, Any] = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number in handlers:
        signal.signal(number, handle)
    try:
        yield count
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        faulthandler.cancel_dump_traceback_later()


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C while in the block."""
    before = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def exit_if_threads_linger() -> None:
    """End this process now if it has threads that Python would wait for, perhaps for ever."""
    deadline = time.monotonic() + _THREADS_PATIENCE_S
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                os._exit(0)
