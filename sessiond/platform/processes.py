"""Starting and probing other processes, and this one's limits, signals and event loop."""

import os
import resource
import signal
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

import anyio
from anyio.abc import Process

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
    return anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def is_reload_signal(received: signal.Signals) -> bool:
    return received == signal.SIGHUP


def receive_interrupts() -> Signals:
    """Catch Ctrl-C, so that it does not end the program."""
    return anyio.open_signal_receiver(signal.SIGINT)
