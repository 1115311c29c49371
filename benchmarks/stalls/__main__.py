"""How long one client's worst input keeps another waiting, and the memory that it takes.

    python -m benchmarks.stalls [--data FOLDER] [NAME ...]

Each case gets a new daemon, whose memory the kernel caps. While it runs, another process calls
`initialize` every 5 ms on a connection of its own. A wait is the CPU time that the daemon used,
on all its threads, between such a call and its answer. Linux only.
"""

import argparse
import multiprocessing
import resource
import time
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.rig import cpu_seconds, daemon_on, megabytes, settle
from benchmarks.stalls import inputs, limits
from benchmarks.stalls.cases import CASES, Bench
from tests.support.provider import ScriptedProvider
from tests.support.rpc import Rpc

MEMORY_CAP = 1536 * 2**20
"""Of data, which includes each thread's stack and what the allocator has only reserved."""
TARGET_MS = 250

assert inputs and limits  # Importing them lists their cases.


def ping(socket, pid, stop, longest):
    with closing(Rpc(socket)) as rpc:
        while not stop.is_set():
            before = cpu_seconds(pid)
            rpc("initialize")
            longest.value = max(longest.value, cpu_seconds(pid) - before)
            time.sleep(0.005)


@contextmanager
def pinged(daemon):
    processes = multiprocessing.get_context("fork")
    stop, longest = processes.Event(), processes.Value("d")
    pinger = processes.Process(target=ping, args=(daemon.socket, daemon.process.pid, stop, longest))
    pinger.start()
    try:
        yield longest
    finally:
        stop.set()
        pinger.join()
    assert pinger.exitcode == 0, "the second connection failed"


def measure(case, data):
    """Returns the longest wait in ms, the peak in MB, the seconds of CPU, and the case's remark."""
    with closing(ScriptedProvider()) as provider, daemon_on(provider.url, data) as daemon:
        provider.keeps_requests = False
        rpc = daemon.start(**case.config)
        pid = daemon.process.pid
        resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        rpc.thread().turn()
        settle(rpc)
        before = cpu_seconds(pid)
        with pinged(daemon) as longest:
            remark = case.run(Bench(daemon, provider, rpc))
            settle(rpc)
        used, peak = cpu_seconds(pid) - before, megabytes(pid, "VmHWM")
        assert rpc.thread().turn()["status"] == "completed"
        assert " ERROR " not in daemon.log, daemon.log[-2000:]
        return longest.value * 1000, peak, used, remark or ""


def main(data, names):
    print(f"{'':<34}{'wait ms':>9}{'peak MB':>9}{'CPU s':>7}")
    missed = []
    for name in names or CASES:
        wait, peak, used, remark = measure(case := CASES[name], data)
        mark = "*" if case.parses_a_large_frame else " "
        print(f"{name:<34}{wait:8.0f}{mark}{peak:9.0f}{used:7.1f}  {remark}", flush=True)
        if wait > TARGET_MS and not case.parses_a_large_frame:
            missed.append(name)
    print("* includes the parsing of a frame near a limit on its size")
    raise SystemExit(f"Over {TARGET_MS} ms: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    main(**vars(parser.parse_args()))
