"""Starting and probing other processes, and this one's limits, signals and event loop."""

import faulthandler
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import anyio
from anyio.abc import Process

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_THREADS_PATIENCE_S = 0.5

Signals = AbstractContextManager[AsyncIterator[signal.Signals]]


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        state = Path(f"/proc/{pid}/stat")  # A process that ended lingers until it is reaped.
        return not state.exists() or state.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def start_detached(command: Sequence[str], environ: Mapping[str, str], log: BinaryIO) -> BinaryIO:
    """Start a program that outlives this one, and return a pipe that closes when it ends.

    The shell exits at once, so the program is no child of ours: some hosts end all of those.
    """
    ours, its = os.pipe()
    with os.fdopen(its, "wb"):
        subprocess.call(
            ["/bin/sh", "-c", '"$@" &', "sh", *command],
            pass_fds=[its],
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    return os.fdopen(ours, "rb")


async def start_worker(command: Sequence[str]) -> Process:
    """Start a child that Ctrl-C does not reach. Stdin and stdout are pipes; stderr is discarded."""
    return await anyio.open_process(command, stderr=subprocess.DEVNULL, start_new_session=True)


def raise_open_file_limit(wanted: int) -> None:
    """Allow this process `wanted` open files, or as many as the system permits."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        possible = wanted if most == resource.RLIM_INFINITY else min(most, wanted)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, possible), most))


def run_event_loop(main: Callable[..., Awaitable[None]], *args: object) -> None:
    """Run `main` on the fastest event loop that this system has."""
    anyio.run(main, *args, backend_options={"use_uvloop": True})


def receive_daemon_signals() -> Signals:
    """Catch the signals that stop a daemon (SIGTERM and SIGINT) or reload it (SIGHUP)."""
    return anyio.open_signal_receiver(*_STOP_SIGNALS, signal.SIGHUP)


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

    handlers: dict[int, Any] = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    for number in handlers:
        signal.signal(number, handle)
    try:
        yield count
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        faulthandler.cancel_dump_traceback_later()


def exit_if_threads_linger() -> None:
    """End this process now if it has threads that Python would wait for, perhaps for ever."""
    deadline = time.monotonic() + _THREADS_PATIENCE_S
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                os._exit(0)


def is_reload_signal(received: signal.Signals) -> bool:
    return received == signal.SIGHUP


def receive_interrupts() -> Signals:
    """Catch Ctrl-C, so that it does not end the program."""
    return anyio.open_signal_receiver(signal.SIGINT)
