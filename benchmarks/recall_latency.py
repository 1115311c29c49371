"""How long recall takes in a large history, and how late a bad backend can make a turn.

    python -m benchmarks.recall_latency FOLDER [--vectors FILE] [--others N] [--only sizes backends]

FOLDER is as for benchmarks.recall. LongMemEval's threads are repeated until one identity has
100,000 messages, and each of its questions is a turn, which records how long its note took. The
other identities are copies of the first, made in the database.
"""

import argparse
import itertools
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

from benchmarks.copying import copy_identity
from benchmarks.recall import load, running
from benchmarks.rig import read_cases, settle
from tests.support import backends

MESSAGES = 100_000
ROUNDS = 5
DEADLINE_MS = 250


def fill(rpc, identity, cases):
    threads, total = [], 0
    for messages in itertools.cycle(thread for case in cases for thread in case["threads"]):
        if total >= MESSAGES:
            break
        threads.append(messages[: MESSAGES - total])
        total += len(threads[-1])
    load(rpc, identity, threads)


def report(name, milliseconds):
    p99 = statistics.quantiles(milliseconds, n=100, method="inclusive")[-1]
    print(f"{name}: median {statistics.median(milliseconds):.1f} ms, p99 {p99:.1f} ms", flush=True)


def timed(action, *args, **params):
    started = time.perf_counter()
    action(*args, **params)
    return (time.perf_counter() - started) * 1000


def time_questions(rpc, name, cases):
    settle(rpc)
    questions = [question["text"] for case in cases for question in case["questions"]]
    records = [rpc.thread().turn(text)["recall"] for text in questions * (ROUNDS + 1)]
    settle(rpc)
    assert {each["outcome"] for each in records} == {"done"}
    report(name, [each["ms"] for each in records[len(questions) :]])  # The first round warms up.


def measure_sizes(arguments):
    cases = read_cases(arguments.folder / "recall" / "longmemeval.jsonl.gz")
    with running(arguments.folder, database={"synchronous": "normal"}) as (daemon, provider):
        rpc = daemon.start()
        fill(rpc, "default", cases)
        time_questions(rpc, "words only, one identity", cases)
        if arguments.vectors:
            from benchmarks.cached_embedder import CachedEmbedder

            provider.embed = CachedEmbedder(arguments.vectors)
            settle(daemon.restart(memory={"embedder": "lab/minilm"}))
            _relabel_vectors_as_local(daemon)
            del daemon.env["SESSIOND_OFFLINE"]
            time_questions(
                daemon.start(memory={"embedder": "local"}), "with the local embedder", cases
            )
            daemon.configure(memory={"embedder": None})
        if arguments.others:
            daemon.stop()
            copy_identity(daemon.database, [f"other {n}" for n in range(arguments.others)])
            rpc = daemon.start()
            assert rpc("memory/recall", identity="other 0", query="recipe")["hits"]
            time_questions(rpc, f"words only, beside {arguments.others} more", cases)


def _relabel_vectors_as_local(daemon):
    """They are the local model's own, so the daemon need not spend half an hour on them again."""
    daemon.stop()
    with closing(sqlite3.connect(daemon.database)) as db, db:
        db.execute("UPDATE message_vectors SET embedder = 'local'")
        db.execute("UPDATE index_progress SET name = replace(name, 'lab/minilm', 'local')")


def measure_backends(arguments):
    memory = {"recall_each_turn_ms": DEADLINE_MS, "block_deadline_ms": DEADLINE_MS}
    for mood in ("well", "hang", "block"):
        options = {"memory_backend": backends.NAME, "memory_backend_options": {"search": mood}}
        taken = []
        with running(arguments.folder, daemon=options, memory=memory) as (daemon, _):
            for _ in range(8):  # After three late reads recall rests, so start again each time.
                thread = daemon.restart().thread()
                thread("thread/context")
                for _ in range(5):
                    thread.turn("thanks")
                taken += [timed(thread.turn, "Where does my sister live?") for _ in range(3)]
        print(
            f"a turn, backend {mood}: median {statistics.median(taken):.1f} ms, "
            f"worst {max(taken):.1f} ms"
        )


MEASURES = {"sizes": measure_sizes, "backends": measure_backends}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=Path)
    parser.add_argument("--others", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    given = parser.parse_args()
    for measure in given.only:
        MEASURES[measure](given)
