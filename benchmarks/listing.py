"""How long `sessiond thread list` takes as a whole process, with many threads stored.

    python -m benchmarks.listing [--threads N] [--runs N]

Each run is a new interpreter, timed from its start to its exit, and its output is checked. Bytecode
is cached, as it is in an installed package.
"""

import argparse
import os
import pty
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from tests.support.daemons import DaemonProcess
from tests.support.samples import prose

SHOWN = 100
UNUSED_URL = "http://provider.invalid/v1"
LIST = ("-m", "sessiond", "thread", "list")


def timed(arguments, env, in_terminal):
    reading, writing = pty.openpty() if in_terminal else os.pipe()
    output, started = b"", time.perf_counter()
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, env=env, stdout=writing, stderr=subprocess.DEVNULL) as child:
        os.close(writing)
        with suppress(OSError):  # How a terminal says that it has closed.
            while data := os.read(reading, 65536):
                output += data
    seconds = time.perf_counter() - started
    os.close(reading)
    assert child.returncode == 0
    assert output.count(b"thr_") == (SHOWN if "list" in arguments else 0)
    return seconds


def report(name, arguments, env, runs, in_terminal=False):
    timed(arguments, env, in_terminal)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    samples = [timed(arguments, env, in_terminal) for _ in range(runs)]
    cpu = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / runs
    print(f"{name:<28}{statistics.median(samples):8.3f}{max(samples):8.3f}{cpu:8.3f}", flush=True)


def main(threads, runs):
    with tempfile.TemporaryDirectory() as home, closing(DaemonProcess(home, UNUSED_URL)) as daemon:
        rpc = daemon.start()
        for start in range(0, threads, 100):
            numbers = range(start, min(start + 100, threads))
            for request in [rpc.post("thread/create", title=prose(6, n)) for n in numbers]:
                rpc.result(request)
        assert rpc("daemon/status")["threads"] == threads
        env = daemon.env | {"PYTHONPYCACHEPREFIX": str(Path(home, "bytecode")), "COLUMNS": "100"}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        print(f"{f'seconds, {threads:,} threads':<28}{'median':>8}{'worst':>8}{'CPU':>8}")
        report("an empty interpreter", ("-c", "pass"), env, runs)
        report("piped", LIST, env, runs)
        report("in a terminal", LIST, env, runs, in_terminal=True)
        report("--json", (*LIST, "--json"), env, runs)
        report("--title, --sort tokens", (*LIST, "--title=bread", "--sort=tokens"), env, runs)
        report("--all-identities", (*LIST, "--all-identities"), env, runs)
        daemon.stop()
        report("with the daemon stopped", LIST, env, max(1, runs // 4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=20)
    main(**vars(parser.parse_args()))
