"""Runs a function on outside input in a child process, with limits on its time and memory.

A thread would not do: it cannot be stopped, and its memory is the daemon's. The child is a new
process. In an app that was frozen without our hook, which cannot start one, it is a fork.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

import anyio

from sessiond.platform import frozen, processes
from sessiond.platform.errors import Killed as Killed

if sys.platform == "win32":
    from sessiond.platform.windows.confined import forked, limit_self, was_killed
else:
    from sessiond.platform.posix.confined import forked, limit_self, was_killed

Work = Callable[[bytes], bytes]
"""A function at the top of its module. It must bound the size of what it returns."""


async def run(work: Work, data: bytes, cpu_s: int, memory_bytes: int) -> bytes:
    """Return `work(data)`. A cancel kills the child. Raises `OSError` if it could not do its work.

    The child enforces the limits on itself, so it ends even if the daemon is killed.
    """
    if not frozen.can_run_modules():
        status, output = await forked(partial(_serve, work, data, cpu_s, memory_bytes))
    else:
        status, output = await _spawned(work, data, cpu_s, memory_bytes)
    if was_killed(status):
        raise Killed
    if status:
        raise ChildProcessError(f"The child ended with status {status}.")
    return output


async def _spawned(work: Work, data: bytes, cpu_s: int, memory_bytes: int) -> tuple[int, bytes]:
    orders = (work.__module__, work.__name__, str(cpu_s), str(memory_bytes))
    # Its stderr is discarded, because a parser's complaints quote its input.
    async with await processes.start_worker([*frozen.module_command(__name__), *orders]) as child:
        assert child.stdin and child.stdout
        try:
            await child.stdin.send(data)
            await child.stdin.aclose()
        except anyio.BrokenResourceError:
            raise ChildProcessError("The child ended before it had read its input.") from None
        output = b"".join([piece async for piece in child.stdout])
        return await child.wait(), output


def _serve(work: Work, data: bytes, cpu_s: int, memory_bytes: int) -> None:
    """Do the work under the limits, write its result to stdout, and end the process."""
    result = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.
    limit_self(cpu_s, memory_bytes)
    with result:
        result.write(work(data))
    os._exit(0)


if __name__ == "__main__":
    module, name, *limits = sys.argv[1:]
    _serve(getattr(import_module(module), name), sys.stdin.buffer.read(), *map(int, limits))
