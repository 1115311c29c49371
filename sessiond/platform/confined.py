"""Runs a function on outside input in a child process, with limits on its time and memory.

A thread would not do: it cannot be stopped, and its memory is the daemon's. The child is a new
process. In an app that was frozen without our hook, which cannot start one, it is a fork.
"""

import gc
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import anyio

from sessiond.platform import frozen

Work = Callable[[bytes], bytes]
"""A function at the top of its module. It must bound the size of what it returns."""


class Killed(Exception):
    """The child was ended by a signal, as it is when it passes a limit."""


async def run(work: Work, data: bytes, cpu_s: int, memory_bytes: int) -> bytes:
    """Return `work(data)`. A cancel kills the child. Raises `OSError` if it could not do its work.

    The child enforces the limits on itself, so it ends even if the daemon is killed.
    """
    start = _spawned if frozen.can_run_modules() else _forked
    status, output = await start(work, data, cpu_s, memory_bytes)
    if status < 0:
        raise Killed
    if status:
        raise ChildProcessError(f"The child ended with status {status}.")
    return output


async def _spawned(work: Work, data: bytes, cpu_s: int, memory_bytes: int) -> tuple[int, bytes]:
    orders = (work.__module__, work.__name__, str(cpu_s), str(memory_bytes))
    try:
        done = await anyio.run_process(
            [*frozen.module_command(__name__), *orders],
            input=data,
            stderr=subprocess.DEVNULL,  # A parser's complaints quote its input.
            check=False,
            start_new_session=True,
        )
    except anyio.BrokenResourceError:
        raise ChildProcessError("The child ended before it had read its input.") from None
    return done.returncode, done.stdout


async def _forked(work: Work, data: bytes, cpu_s: int, memory_bytes: int) -> tuple[int, bytes]:
    ours, its = os.pipe()
    with os.fdopen(ours, "rb", buffering=0) as pipe:
        with os.fdopen(its, "wb"):
            if (pid := os.fork()) == 0:
                try:
                    _let_go_of_parent(its)
                    _serve(work, data, cpu_s, memory_bytes)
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


def _serve(work: Work, data: bytes, cpu_s: int, memory_bytes: int) -> None:
    """Do the work under the limits, write its result to stdout, and end the process."""
    result = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_CPU, cpu_s)
    with suppress(OSError):  # Only Linux has this file, and enforces this limit.
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        _limit(resource.RLIMIT_AS, mapped + memory_bytes)
    with result:
        result.write(work(data))
    os._exit(0)


def _limit(kind: int, wanted: int) -> None:
    most = resource.getrlimit(kind)[1]
    limit = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
    resource.setrlimit(kind, (limit, limit))


if __name__ == "__main__":
    module, name, *limits = sys.argv[1:]
    _serve(getattr(import_module(module), name), sys.stdin.buffer.read(), *map(int, limits))
