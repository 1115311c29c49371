"""Processes, signals and limits, and uvloop."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

import anyio
from anyio.abc import Process

assert sys.platform != "win32"

import resource

from sessiond.platform.posix.sockets import is_readable

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
PLAIN_LOOP: dict[str, object] = {}
"""anyio's options for a loop that starts quickly, and can serve clients."""
NO_WINDOW = 0
"""The `creationflags` of a child that must not open a window for its console."""

Signals = AbstractContextManager[AsyncIterator[signal.Signals]]


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        state = Path(f"/proc/{pid}/stat")  # A process that ended lingers until it is reaped.
        return not state.exists() or state.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Detached:
    """Starts a program that outlives this one, and watches it until `close`.

    The shell exits at once, so the program is no child of ours: some hosts end all of those.
    """

    def __init__(self, command: Sequence[str], environ: Mapping[str, str], log: BinaryIO) -> None:
        ours, its = os.pipe()
        self._lifeline = os.fdopen(ours, "rb")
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

    def has_ended(self) -> bool:
        return is_readable(self._lifeline.fileno())

    def close(self) -> None:
        self._lifeline.close()


def end_children_with_this_process() -> None:
    """Do nothing: each child ends when its input closes, or at its own limit."""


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


def new_loop_for_thread() -> asyncio.AbstractEventLoop:
    """Make an event loop that another thread will run."""
    return asyncio.new_event_loop()


def is_noise(error: BaseException | None) -> bool:
    """Whether the event loop reports this error though nothing is wrong. Here it never does."""
    return False


def receive_daemon_signals() -> Signals:
    """Catch the signals that stop a daemon (SIGTERM and SIGINT) or reload it (SIGHUP)."""
    return anyio.open_signal_receiver(*STOP_SIGNALS, signal.SIGHUP)


def is_reload_signal(received: signal.Signals) -> bool:
    return received == signal.SIGHUP


def receive_interrupts() -> Signals:
    """Catch Ctrl-C, so that it does not end the program."""
    return anyio.open_signal_receiver(signal.SIGINT)
