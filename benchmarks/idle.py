"""What 10,000 idle threads cost, and how soon a daemon that has them answers.

    python -m benchmarks.idle [--data FOLDER] [--copies N] [--seconds N] [--starts N]

A hundred threads have a turn each. SQL then copies them to 99 more identities, and the result must
pass the invariants. Each start is a new interpreter, timed from before its exec to the answer to
`thread/get`. The last one must have every thread waiting in its idle scheduler. Its memory is read
then, and again after a client has had each thread's request built, which fills the cache of heads.
Its CPU is counted over the quiet that follows, which is longer than the scheduler's longest sleep.
FOLDER is as for benchmarks.recall, and supplies the vocabulary and the prose.
"""

import argparse
import statistics
import time
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.copying import copy_identity
from benchmarks.rig import Provider, cpu_seconds, daemon_on, megabytes, passages, settle

REAL, IN_FLIGHT = 100, 100


def fill(daemon, texts, copies):
    rpc = daemon.start(memory={"extract_after_s": 3600})
    for _ in range(REAL):
        assert rpc.thread().turn(next(texts))["status"] == "completed"
    settle(rpc)
    daemon.stop()
    copy_identity(daemon.database, [f"copy{number}" for number in range(copies)])
    return [thread_id for (thread_id,) in daemon.sql("SELECT id FROM threads")]


def time_start(daemon, thread_id):
    daemon.stop()
    started, rpc = time.perf_counter(), None
    daemon.process = daemon.spawn()
    while rpc is None:
        assert daemon.process.poll() is None, daemon.log
        time.sleep(0.002)
        with suppress(OSError):
            rpc = daemon.connect()
    assert rpc("thread/get", thread_id=thread_id)["message_count"] == 2
    return time.perf_counter() - started


def open_all(rpc, thread_ids):
    for start in range(0, len(thread_ids), IN_FLIGHT):
        batch = thread_ids[start : start + IN_FLIGHT]
        for request in [rpc.post("thread/context", thread_id=each) for each in batch]:
            assert rpc.result(request)["request"]["messages"][-1]["role"] == "assistant"


def main(data, copies, seconds, starts):
    texts = passages(data)

    async def answer(model, body):
        yield next(texts)

    with closing(Provider(answer)) as provider, daemon_on(provider.url, data) as daemon:
        thread_ids = fill(daemon, texts, copies)
        ready = [time_start(daemon, thread_ids[-1]) for _ in range(starts)]
        rpc, pid = daemon.connect(), daemon.process.pid
        settle(rpc)
        while (status := rpc("daemon/status"))["idle_jobs_waiting"] < len(thread_ids):
            time.sleep(0.2)
        at_start = megabytes(pid)
        open_all(rpc, thread_ids)
        before = cpu_seconds(pid)
        time.sleep(seconds)
        share, after_use = (cpu_seconds(pid) - before) / seconds, megabytes(pid)
        assert rpc("daemon/status")["idle_jobs_waiting"] == len(thread_ids) == REAL * (copies + 1)
    print(f"{len(thread_ids):,} idle threads, counting tokens by {status['tokenizer']}")
    print(f"exec to first answer      {statistics.median(ready):.2f} s, worst {max(ready):.2f} s")
    print(f"share of a core           {share:.3%}")
    print(f"RSS after a start         {at_start:.0f} MB")
    print(f"RSS after each was used   {after_use:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--copies", type=int, default=99)
    parser.add_argument("--seconds", type=float, default=32)
    parser.add_argument("--starts", type=int, default=5)
    main(**vars(parser.parse_args()))
