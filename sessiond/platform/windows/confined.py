"""Confines a child with a job object."""

import os
import sys
from collections.abc import Callable

assert sys.platform == "win32"

import win32api
import win32job
import win32process
import winerror

from sessiond.platform.windows import jobs

_FIRST_FATAL_STATUS = 0xC0000000


def was_killed(status: int) -> bool:
    return status >= _FIRST_FATAL_STATUS or status == winerror.ERROR_NOT_ENOUGH_QUOTA


def limit_self(cpu_s: int, memory_bytes: int) -> None:
    """Allow this process so much time, and so much more memory than it has now."""
    used = win32process.GetProcessMemoryInfo(win32api.GetCurrentProcess())["PagefileUsage"]
    flags = win32job.JOB_OBJECT_LIMIT_PROCESS_TIME | win32job.JOB_OBJECT_LIMIT_PROCESS_MEMORY
    flags |= win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION  # With no dialog to wait for.
    jobs.add(jobs.new_job(flags, cpu_s, used + memory_bytes), os.getpid())


async def forked(serve: Callable[[], None]) -> tuple[int, bytes]:
    raise ChildProcessError("Windows cannot fork, and a frozen app has no Python to start.")
