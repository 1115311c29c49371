"""What a turn costs on a very long thread in a very large database, beside a turn on a new one.

    python -m benchmarks.long_thread [--data FOLDER] [--messages N] [--restarts N]

A thread is given 100,000 messages of 150 characters through the socket, and is compacted after
every 5,000. SQL then copies it to nine more identities, with its events and its index entries; the
result must pass the invariants, and a search must find each copy. FOLDER is as for
benchmarks.recall, and supplies the prose.

Each long thread is compared with two new ones that hold as much as the model sees of it: one of the
same identity, and one in an otherwise empty database, where recall has nothing to search. Turns
are interleaved, and timed at the Python client against a provider that answers at once.
"""

import argparse
import asyncio
import itertools
import statistics
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from benchmarks.copying import copy_identity
from benchmarks.rig import Provider, daemon_on, exchanges, passages, settle
from sessiond import AsyncClient
from tests.support.samples import assistant, user

CHARS, BATCH = 150, 5000
IDENTITIES = ["default", *(f"copy{number}" for number in range(9))]
KINDS = ("long", "new", "new, alone")
PIECES = [f"piece {number:02}, " for number in range(20)]
WARM_LAPS = 3


def fill(daemon, texts, messages):
    """Returns what the model sees of the long thread."""
    rpc = daemon.start(memory={"extract": False}, lab={"context_window": 10_000_000})
    thread = rpc.thread()
    for start in range(0, messages, BATCH):
        thread.append(exchanges(texts, min(BATCH, messages - start)))
        assert thread.compact()["outcome"] == "compacted"
    settle(rpc)
    seen = [m for m in thread.request()["messages"] if m["role"] != "system"]
    daemon.stop()
    copy_identity(daemon.database, IDENTITIES[1:])
    assert daemon.sql("SELECT count(*) FROM message_words_docsize") == [(10 * messages,)]
    return [(user if m["role"] == "user" else assistant)(m["content"]) for m in seen]


def make_threads(large, empty, seen, messages):
    """For each identity, a thread's id of each kind."""
    here, there, found = large.start(), empty.start(memory={"extract": False}), []
    for identity in IDENTITIES:
        (long,) = here("thread/list", identity=identity)["threads"]
        assert long["message_count"] == messages
        assert here("history/search", identity=identity, query=seen[-1]["content"])["hits"]
        new = [rpc.thread(identity=identity) for rpc in (here, there)]
        for thread in new:
            thread.append(seen)
        found.append([long["thread_id"], *(thread.id for thread in new)])
    return found


async def turn(thread, text):
    started = time.perf_counter()
    events = [event async for event in thread.send(text)]
    milliseconds = (time.perf_counter() - started) * 1000
    assert events[-1].text == "".join(PIECES)
    return milliseconds, events[-1]


async def take_turns(large, empty, thread_ids, texts, recall, samples):
    async with AsyncClient(large.socket) as here, AsyncClient(empty.socket) as there:
        for host in (here, there):  # So that no thread pays for the process's first turns.
            spare = await host.create_thread()
            for _ in range(3):
                await turn(spare, next(texts))
        orders = itertools.cycle(itertools.permutations(range(len(KINDS))))
        for lap, ids in itertools.product(range(1 + WARM_LAPS), thread_ids):
            row = f"recall {'on' if recall else 'off'}, {'warm' if lap else 'after a restart'}"
            text, sent = next(texts), []
            for kind in next(orders):
                taken, end = await turn((here, here, there)[kind].thread(ids[kind]), text)
                assert (end.recall and end.recall.outcome) == ("done" if recall else None)
                samples[row][KINDS[kind]].append(taken)
                sent.append(end.usage.input_tokens)
            assert recall or max(sent) < 1.1 * min(sent), sent


def main(data, messages, restarts):
    async def answer(model, body):
        for piece in PIECES if model == "big" else ["A summary. " * 180]:
            yield piece

    texts, samples = passages(data, CHARS), defaultdict(lambda: defaultdict(list))
    with (
        closing(Provider(answer)) as provider,
        daemon_on(provider.url, data) as large,
        daemon_on(provider.url, data) as empty,
    ):
        thread_ids = make_threads(large, empty, fill(large, texts, messages), messages)
        for recall in [False] * restarts + [True] * restarts:
            memory = {"recall_each_turn_ms": 20_000 if recall else 0}
            for rpc in [daemon.restart(memory=memory) for daemon in (large, empty)]:
                settle(rpc)
            asyncio.run(take_turns(large, empty, thread_ids, texts, recall, samples))
    names = (*KINDS, "long/new", "long/alone")
    print(f"{'median ms':<28}", *(f"{name:>10}" for name in names))
    for row, by_kind in samples.items():
        long, new, alone = (statistics.median(by_kind[kind]) for kind in KINDS)
        times = (f"{value:10.1f}" for value in (long, new, alone))
        print(f"{row:<28}", *times, f"{long / new:10.2f} {long / alone:10.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--restarts", type=int, default=2)
    main(**vars(parser.parse_args()))
