"""Confines a child with resource limits, and forks one for a frozen app."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

assert sys.platform != "win32"

import resource


def was_killed(status: int) -> bool:
    return status < 0


def limit_self(cpu_s: int, memory_bytes: int) -> None:
    """Allow this process so much time, and so much more memory than it has now."""
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_CPU, cpu_s)
    with suppress(OSError):  # Only Linux has this file, and enforces this limit.
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        _limit(resource.RLIMIT_AS, mapped + memory_bytes)


async def forked(serve: Callable[[], None]) -> tuple[int, bytes]:
    """Call `serve` in a fork, and return the status and the output of that."""
    ours, its = os.pipe()
    with os.fdopen(ours, "rb", buffering=0) as pipe:
        with os.fdopen(its, "wb"):
            if (pid := os.fork()) == 0:
                try:
                    _let_go_of_parent(its)
                    serve()
                finally:
                    os._exit(1)
        output = bytearray()
        try:
            while True:
                await anyio.wait_readable(ours)
                if not (more := pipe.read(2**16)):
                    break
                output += more
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
        finally:
            with anyio.CancelScope(shield=True):
                _, status = await anyio.to_thread.run_sync(os.waitpid, pid, 0)
    return os.waitstatus_to_exitcode(status), bytes(output)


def _let_go_of_parent(pipe: int) -> None:
    """Make a fork hold none of the parent's files and locks, with `pipe` as its stdout."""
    gc.freeze()  # Or a collection here could finalize the parent's database connections.
    gc.enable()
    signal.set_wakeup_fd(-1)
    os.dup2(pipe, 1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))


def _limit(kind: int, wanted: int) -> None:
    most = resource.getrlimit(kind)[1]
    limit = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
    resource.setrlimit(kind, (limit, limit))
