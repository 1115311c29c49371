"""Whether one thread's stream stutters while a very long thread is opened.

    python -m benchmarks.stutter

The provider sends a piece every 20 ms. After a restart, another client loads a thread of 100,000
messages that was never compacted, and then reads all of it.
"""

import itertools
import statistics
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from benchmarks.rig import settle
from tests.support.daemons import DaemonProcess
from tests.support.provider import ScriptedProvider, Stream
from tests.support.rpc import Rpc
from tests.support.samples import chatter

MESSAGES, BATCH = 100_000, 5000


def open_it(socket, thread_id):
    thread = Rpc(socket).on(thread_id)
    thread.compact(dry_run=True)
    assert len(thread.messages()) == MESSAGES


def gaps_during(rpc, provider, work):
    def pieces():
        while not done.wait(0.02):
            yield "piece "

    done, arrivals = threading.Event(), []
    provider.script(Stream(pieces()))
    rpc.thread(memory=False).watched().start()
    rpc.event("text.delta")
    work.add_done_callback(lambda _: done.set())
    while rpc.read()["params"]["type"] == "text.delta":
        arrivals.append(time.perf_counter() * 1000)
    work.result()
    rpc.event("turn.finished")
    rpc.take_events()
    return [later - earlier for earlier, later in itertools.pairwise(arrivals)]


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        ProcessPoolExecutor(1) as pool,
        closing(ScriptedProvider()) as provider,
        closing(DaemonProcess(home, provider.url)) as daemon,
    ):
        long = daemon.start().thread()
        for _ in range(MESSAGES // BATCH):
            long.append(chatter(BATCH // 2, words=20))
        settle(long.rpc)
        rpc = daemon.restart()
        for name, job in [
            ("at rest", (time.sleep, 3)),
            ("opening", (open_it, daemon.socket, long.id)),
        ]:
            gaps = gaps_during(rpc, provider, pool.submit(*job))
            p99 = statistics.quantiles(gaps, n=100, method="inclusive")[-1]
            print(f"{name}: p99 {p99:.0f} ms, worst {max(gaps):.0f} ms between pieces")


if __name__ == "__main__":
    main()
