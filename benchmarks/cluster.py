"""One daemon against two on PostgreSQL, with SQLite beside them.

    python -m benchmarks.cluster [--clients N] [--seconds N] [--rounds N]

The server is a throwaway one on this machine, with full sync. Each client has a thread of its own
and takes turns without a pause, against a provider that answers at once; the clients are shared
evenly among the daemons. A turn's time is that of one client alone. Recall is off.
"""

import argparse
import os
import statistics
import tempfile
import threading
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from benchmarks import instant_provider
from benchmarks.rig import cpu_seconds
from benchmarks.turns import REQUEST
from tests.support.daemons import DaemonProcess
from tests.support.postgres import Postgres


@contextmanager
def started(count, provider_url, database_url):
    with ExitStack() as stack:
        daemons = []
        for _ in range(count):
            home = stack.enter_context(tempfile.TemporaryDirectory())
            daemons.append(stack.enter_context(closing(DaemonProcess(home, provider_url))))
            daemons[-1].start(database={"url": database_url}, memory={"recall_each_turn_ms": 0})
        yield daemons


def converse(daemon, seconds):
    """Returns each turn's milliseconds."""
    thread, taken = daemon.connect().thread().watched(), []
    end = time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        ended = thread.rpc.event("turn.finished", turn_id=thread.start(REQUEST))
        taken.append((time.perf_counter() - began) * 1000)
        assert ended["text"] == "".join(instant_provider.PIECES)
        thread.rpc.take_events()
    assert thread("thread/get")["message_count"] == 2 * len(taken)
    return taken


def measure(daemons, clients, seconds):
    for daemon in daemons:
        converse(daemon, 0.5)
    alone = statistics.median(converse(daemons[0], seconds / 4))

    def spent():
        return sum(cpu_seconds(daemon.process.pid) for daemon in daemons)

    before = spent()
    with ThreadPoolExecutor(clients) as pool:
        shares = [daemons[number % len(daemons)] for number in range(clients)]
        turns = sum(map(len, pool.map(partial(converse, seconds=seconds), shares)))
    return alone, turns / seconds, (spent() - before) / turns * 1000


def main(clients, seconds, rounds):
    found = defaultdict(list)
    with instant_provider.running() as (provider, url), closing(Postgres(durable=True)) as server:
        threading.Thread(target=deque, args=(provider.stdout, 0), daemon=True).start()
        for _ in range(rounds):
            for engine, count in (("SQLite", 1), ("PostgreSQL", 1), ("PostgreSQL", 2)):
                with started(
                    count, url, None if engine == "SQLite" else server.create()
                ) as daemons:
                    found[f"{engine}, {count}"].append(measure(daemons, clients, seconds))
        provider.terminate()
    print(f"{f'daemons on {os.cpu_count()} cores':<20} a turn, ms    turns/s  daemon CPU ms a turn")
    for name, rows in found.items():
        print(f"{name:<20}", *(f"{statistics.median(c):10.1f}" for c in zip(*rows, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    main(**vars(parser.parse_args()))
