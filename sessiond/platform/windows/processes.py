"""Processes that open no window, and the console's Ctrl-C, Ctrl-Break and close."""

import asyncio
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import anyio
from anyio.abc import Process

assert sys.platform == "win32"

import _winapi

import win32api
import win32con

from sessiond.platform.windows import event_loop, jobs

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK)
PLAIN_LOOP: dict[str, object] = {"loop_factory": event_loop.new_loop}
"""anyio's options for a loop that starts quickly, and can serve clients."""
NO_WINDOW = subprocess.CREATE_NO_WINDOW
"""The `creationflags` of a child that must not open a window for its console."""

Signals = AbstractContextManager[AsyncIterator[signal.Signals]]

_APART = NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
"""A console of its own that nobody sees, so that nothing typed in ours reaches it."""
_LAST_WORDS_S = 30


def is_alive(pid: int) -> bool:
    try:
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
    except OSError:
        return False
    try:
        return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_TIMEOUT
    finally:
        _winapi.CloseHandle(process)


class Detached:
    """Starts a program that outlives this one, and watches it until `close`.

    It leaves this process's job where that is allowed, since some hosts end all that is in theirs.
    It starts in the user's folder, as the folder that a program is in cannot be moved or deleted.
    """

    def __init__(self, command: Sequence[str], environ: Mapping[str, str], log: BinaryIO) -> None:
        def start(flags: int) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                command,
                env=environ,
                cwd=Path.home() if Path.home().is_dir() else None,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                creationflags=flags,
            )

        try:
            self._process = start(_APART | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            self._process = start(_APART)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        self._process.returncode = 0  # Or Python would warn that nobody has waited for it.


def end_children_with_this_process() -> None:
    """Have the kernel end all that this process starts, and all that those start, when it ends."""
    jobs.add(jobs.dependants(), os.getpid())


async def start_worker(command: Sequence[str]) -> Process:
    """Start a child that Ctrl-C does not reach. Stdin and stdout are pipes; stderr is discarded.

    It ends with this process, even one whose other children do not, such as an app with a host.
    """
    process = await anyio.open_process(command, stderr=subprocess.DEVNULL, creationflags=_APART)
    with suppress(OSError):  # It has ended already.
        jobs.add(jobs.dependants(), process.pid)
    return process


def raise_open_file_limit(wanted: int) -> None:
    """Do nothing: pipes and sockets are handles, of which a process may have millions."""


def run_event_loop(main: Callable[..., Awaitable[None]], *args: object) -> None:
    """Run `main` on a loop that can serve a pipe, whichever kind the app has chosen for its own."""
    anyio.run(main, *args, backend_options=PLAIN_LOOP)


def new_loop_for_thread() -> asyncio.AbstractEventLoop:
    """Make an event loop that another thread will run.

    One that was made on the main thread would take Ctrl-C's wake-up away from the app's own.
    """
    if threading.current_thread() is not threading.main_thread():
        return event_loop.new_loop()
    wake_up = signal.set_wakeup_fd(-1)
    try:
        return event_loop.new_loop()
    finally:
        signal.set_wakeup_fd(wake_up)


def is_noise(error: BaseException | None) -> bool:
    """Whether the event loop reports this error though nothing is wrong."""
    return event_loop.is_hang_up(error)


@contextmanager
def receive_daemon_signals() -> Iterator[AsyncIterator[signal.Signals]]:
    """Catch what stops a daemon: Ctrl-C, Ctrl-Break, and the closing of its console."""
    with _received(*STOP_SIGNALS) as signals:
        win32api.SetConsoleCtrlHandler(_on_console_event, True)
        yield signals


def is_reload_signal(received: signal.Signals) -> bool:
    return False


def receive_interrupts() -> Signals:
    """Catch Ctrl-C, so that it does not end the program."""
    return _received(signal.SIGINT)


@contextmanager
def _received(*numbers: signal.Signals) -> Iterator[AsyncIterator[signal.Signals]]:
    loop = asyncio.get_running_loop()
    sender, receiver = anyio.create_memory_object_stream[signal.Signals](math.inf)

    def deliver(number: int) -> None:
        with suppress(anyio.ClosedResourceError):
            sender.send_nowait(signal.Signals(number))

    with sender, receiver, ExitStack() as stack:
        for each in numbers:
            before = signal.signal(each, lambda got, _: loop.call_soon_threadsafe(deliver, got))
            stack.callback(signal.signal, each, before)
        yield receiver


def _on_console_event(event: int) -> bool:
    """Stop when the console closes. Windows ends the process once this returns, or in about 5 s."""
    if event in (win32con.CTRL_C_EVENT, win32con.CTRL_BREAK_EVENT):
        return False
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_LAST_WORDS_S)
    return True
