"""Job objects, with which the kernel limits processes and ends them together."""

import sys
from functools import cache

assert sys.platform == "win32"

import win32api
import win32con
import win32job

from sessiond.platform.windows.calls import os_errors


def new_job(flags: int, cpu_s: int = 0, memory_bytes: int = 0) -> int:
    """Make a job whose handle stays open until this process has ended."""
    kind = win32job.JobObjectExtendedLimitInformation
    with os_errors():
        job = win32job.CreateJobObject(None, "")
        limits = win32job.QueryInformationJobObject(job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] = flags
        limits["BasicLimitInformation"]["PerProcessUserTimeLimit"] = cpu_s * 10**7
        limits["ProcessMemoryLimit"] = memory_bytes
        win32job.SetInformationJobObject(job, kind, limits)
    return int(job.Detach())


@cache
def dependants() -> int:
    """Return the job whose members are ended when this process ends, however that happens."""
    return new_job(
        win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | win32job.JOB_OBJECT_LIMIT_BREAKAWAY_OK
    )


def add(job: int, pid: int) -> None:
    """Put a process in a job, and with it those that it starts from now on."""
    access = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
    with os_errors():
        win32job.AssignProcessToJobObject(job, win32api.OpenProcess(access, False, pid))
