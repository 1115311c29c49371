"""What a redaction costs on a large database, and how long it keeps other requests waiting.

    python -m benchmarks.purging [--data FOLDER] [--messages N] [--url POSTGRESQL_URL]

A third of the messages are tool results, with JSON inside JSON. One message in a hundred holds the
secret, escaped. There are also twenty files of 3 MB that are not text, and a JSON file of 10 MB
with the secret. Meanwhile another client calls `initialize`, which needs only the event loop.
"""

import argparse
import base64
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from benchmarks.rig import cpu_seconds, daemon_on, passages, settle
from tests.support.provider import ScriptedProvider
from tests.support.samples import assistant, result, user

SECRET = "p&ss/Zq7 wombat"
PER_THREAD = 600


def attached(data):
    return user([{"type": "file", "file": {"file_data": base64.b64encode(data).decode()}}])


def fill(rpc, texts, messages):
    for _ in range(messages // PER_THREAD):
        said = []
        for number in range(PER_THREAD // 3):
            page = json.dumps({"body": json.dumps({"text": next(texts), "url": "/a%20b"})})
            text = next(texts) + (f" {quote(SECRET)}" if number % 33 == 32 else "")
            said += [user(text), assistant(next(texts), ("c", "get", {})), result("c", page)]
        (thread := rpc.thread()).append(said)
    for seed in range(20):
        thread.append([attached(random.Random(seed).randbytes(3 * 10**6))])
    rows = [next(texts) for _ in range(10**4)]
    rpc.thread().append([attached(json.dumps([*rows, quote(SECRET)]).encode())])
    return thread


def measure(daemon, thread, dry_run):
    other, waits, pid = daemon.connect(), [], daemon.process.pid
    thread.rpc.socket.settimeout(None)
    cpu, began = cpu_seconds(pid), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(thread, "thread/redact", secret=SECRET, dry_run=dry_run)
        while not work.done():
            asked = time.perf_counter()
            other("initialize")
            waits.append(time.perf_counter() - asked)
            time.sleep(0.02)
    changed = work.result()["counts"]["messages"]
    print(
        f"{'preview' if dry_run else 'redaction'} of {changed} messages:"
        f" {cpu_seconds(pid) - cpu:.1f} s of CPU, {time.perf_counter() - began:.1f} s in all;"
        f" the longest wait was {max(waits) * 1000:.0f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--messages", type=int, default=60_000)
    parser.add_argument("--url")
    given = parser.parse_args()
    with closing(ScriptedProvider()) as provider, daemon_on(provider.url, given.data) as daemon:
        rpc = daemon.start(database={"url": given.url}, memory={"extract": False})
        thread = fill(rpc, passages(given.data, 1000), given.messages)
        settle(rpc)
        if not given.url:
            print(f"{daemon.database.stat().st_size / 1e6:.0f} MB")
        for dry_run in (True, False):
            measure(daemon, thread, dry_run)


if __name__ == "__main__":
    main()
