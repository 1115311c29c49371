"""What a turn costs in a thread with a long past, beside a new thread.

    python -m benchmarks.aging [--data FOLDER] [--size N]

The old thread has N short exchanges, each regenerated once. Memory is on, prices and a spending cap
are set, and the identity has other threads, so recall runs. Samples alternate between that thread
and new ones, and each is the daemon's CPU time. Then it counts the bytes that the daemon writes for
a turn with and without 1 MiB of metadata, and for a long reply that is saved as it streams.
"""

import argparse
import asyncio
import re
import statistics
from contextlib import closing
from pathlib import Path

from benchmarks.rig import Provider, cpu_seconds, daemon_on, passages, settle

SAMPLES, STREAMED_PIECES, PIECE_CHARS = 60, 200, 5000


def written(pid):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


def cost(measure, work):
    before = measure()
    assert work()["status"] == "completed"
    return measure() - before


def regenerate(thread):
    return thread.rpc("turn/wait", turn_id=thread("turn/regenerate")["turn_id"])


def main(data, size):
    texts, long_texts = passages(data, 60), passages(data, PIECE_CHARS)

    async def answer(model, body):
        is_long = b"Go on and on" in body
        for _ in range(STREAMED_PIECES if is_long else 1):
            yield next(long_texts if is_long else texts)
            await asyncio.sleep(0.05 if is_long else 0)

    with closing(Provider(answer)) as provider, daemon_on(provider.url, data) as daemon:
        prices = {"input_price": 3, "cached_price": 0.3, "output_price": 15}
        rpc = daemon.start(lab=prices, spending={"max_per_thread": 10**6})
        pid, old = daemon.process.pid, rpc.thread()
        rpc.thread().turn(next(texts))
        for _ in range(size):
            old.turn(next(texts))
            regenerate(old)
        assert old("thread/get")["generation"] == size
        settle(rpc)
        samples = {}
        for _ in range(SAMPLES):
            (new := rpc.thread()).turn(next(texts))
            for age, thread in (("new", new), ("old", old)):
                steps = {"turn": lambda t=thread: t.turn(next(texts))}
                steps["regeneration"] = lambda t=thread: regenerate(t)
                for name, work in steps.items():
                    samples.setdefault((name, age), []).append(cost(lambda: cpu_seconds(pid), work))
        for name in ("turn", "regeneration"):
            young, aged = (1000 * statistics.median(samples[name, age]) for age in ("new", "old"))
            print(f"A {name}: {young:.2f} ms new, {aged:.2f} ms old: {aged / young:.2f} times")

        for name, metadata in (("no", {}), ("1 MiB of", {"notes": "x" * 2**20})):
            thread = rpc.thread(metadata=metadata)
            sizes = [cost(lambda: written(pid), thread.turn) for _ in range(21)]
            print(f"A turn with {name} metadata writes {statistics.median(sizes) / 1000:,.0f} kB")
        thread = rpc.thread(memory=False)
        total = cost(lambda: written(pid), lambda: thread.turn("Go on and on"))
        chars = STREAMED_PIECES * PIECE_CHARS
        print(f"A reply of {chars:,} characters over 10 s writes {total / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--size", type=int, default=1000)
    main(**vars(parser.parse_args()))
