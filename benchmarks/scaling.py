"""Whether time and memory grow faster than the job, from a usual size to ten times that.

    python -m benchmarks.scaling [--data FOLDER] [--only JOB ...] [--factor N]

Each size has a database of its own, and the jobs of a group follow one another in it. A job is
timed at the socket until the word index has caught up, in a daemon that has just started, so
nothing is cached. Memory is the daemon's peak RSS, less what it had before the job. The first few
megabytes come from what the allocator had spare, which inflates the ratio when the job is small.
FOLDER is as for benchmarks.recall, and supplies the vocabulary and the prose. Messages have 400
characters, and a job that searches does so twenty times at either size.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.rig import Provider, cpu_seconds, daemon_on, megabytes, passages, settle
from benchmarks.scaling_jobs import GROUPS, PIECE

GAUGED_MB = 2
"""Less is noise, and gets no ratio."""


def restart(daemon):
    settle(daemon.restart(lab={"context_window": 10_000_000}, memory={"extract": False}))


def run(daemon, job):
    """Seconds at the client, the daemon's CPU seconds, and megabytes."""
    rpc, pid = daemon.connect(), daemon.process.pid
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from here.
    memory, cpu, started = megabytes(pid), cpu_seconds(pid), time.perf_counter()
    job(rpc)
    settle(rpc)
    seconds = time.perf_counter() - started
    return seconds, cpu_seconds(pid) - cpu, max(0, megabytes(pid, "VmHWM") - memory)


async def answer(model, body):
    """A model whose name is a number sends that many pieces."""
    for _ in range(int(model) if model.isdigit() else 20):
        yield PIECE


def report(name, size, usual, large):
    cells = [f"{name:<16}{size:>16}"]
    for small, big, digits, floor in zip(usual, large, (2, 2, 0), (0, 0, GAUGED_MB), strict=True):
        ratio = f"{big / small:.1f}x" if small > floor else ""
        cells.append(f"{small:7.{digits}f}{big:7.{digits}f}{ratio:>7}")
    print(*cells, flush=True)


def measure(group, names, daemons, factor, texts):
    states = [group(size, texts) for size in (group.usual, group.usual * factor)]
    for name in names:
        with ThreadPoolExecutor() as pool:
            list(pool.map(restart, daemons))
        figures = map(run, daemons, [getattr(state, name) for state in states])
        report(name.replace("_", " "), f"{group.usual:,} {group.unit}", *figures)


def main(data, only, factor):
    texts = passages(data)
    print(f"{'job':<16}{'usual size':>16}", *(f"{n:>21}" for n in ("s", "daemon's CPU s", "MB")))
    with closing(Provider(answer)) as provider:
        for group in GROUPS:
            if wanted := [name for name in group.jobs if not only or name in only]:
                with daemon_on(provider.url, data) as one, daemon_on(provider.url, data) as other:
                    names = dict.fromkeys([group.jobs[0], *wanted])
                    measure(group, names, (one, other), factor, texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", choices=[j for group in GROUPS for j in group.jobs])
    parser.add_argument("--factor", type=int, default=10)
    main(**vars(parser.parse_args()))
