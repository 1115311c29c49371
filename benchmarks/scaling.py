"""Whether time and memory grow faster than the job, from a usual size to ten times that.

    python -m benchmarks.scaling [--data FOLDER] [--only JOB ...] [--factor N]

Each size has a database of its own, and the jobs of a group follow one another in it. A job is
timed at the socket until the word index has caught up, in a daemon that has just started, so
nothing is cached. Memory is the daemon's peak RSS, less what it had before the job. FOLDER is as
for benchmarks.recall, and supplies the vocabulary and the prose. Messages have 400 characters.
"""

import argparse
import time
from contextlib import closing
from pathlib import Path

from benchmarks.rig import Provider, cpu_seconds, daemon_on, megabytes, passages, settle
from benchmarks.scaling_jobs import GROUPS, PIECE

GAUGED_MB = 2
"""Less than this is within the allocator's noise, so no ratio is given."""


def run(daemon, job):
    """Seconds at the client, the daemon's CPU seconds, and megabytes."""
    rpc = daemon.restart()
    settle(rpc)
    pid = daemon.process.pid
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


def main(data, only, factor):
    texts = passages(data)
    print(f"{'job':<16}{'usual size':>16}", *(f"{n:>21}" for n in ("s", "daemon's CPU s", "MB")))
    with closing(Provider(answer)) as provider:
        for group in GROUPS:
            if only and not set(only) & set(group.jobs):
                continue
            with daemon_on(provider.url, data) as one, daemon_on(provider.url, data) as other:
                sides = [
                    (one, group(group.usual, texts)),
                    (other, group(group.usual * factor, texts)),
                ]
                for daemon, _ in sides:
                    daemon.configure(lab={"context_window": 10_000_000}, memory={"extract": False})
                for name in group.jobs:
                    if not only or name in only or name == group.jobs[0]:
                        figures = [run(daemon, getattr(state, name)) for daemon, state in sides]
                        report(name.replace("_", " "), f"{group.usual:,} {group.unit}", *figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", choices=[j for group in GROUPS for j in group.jobs])
    parser.add_argument("--factor", type=int, default=10)
    main(**vars(parser.parse_args()))
