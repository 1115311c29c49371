"""What the host adds to one turn, by the size of the thread.

    python -m benchmarks.turns [--peer-python PATH] [--data FOLDER] [--rounds N]

A turn is timed at the Python client, from `send` to `turn.finished`, against a provider that
answers at once. Each timed turn has a thread of its own, so the history is exactly the stated size.
Each is checked: the whole history was sent, the whole reply streamed, and both messages stored.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from benchmarks.instant_provider import PIECES
from sessiond import AsyncClient
from tests.support.daemons import DaemonProcess, clean_environment
from tests.support.samples import assistant, prose, user

SIZES = (10, 200, 2000)
WARM_UP, TIMED = 3, 15
CHARS = 400
REQUEST = prose(CHARS, seed="request")[:CHARS]


def history(size):
    return [(user, assistant)[n % 2](prose(CHARS, n)[:CHARS]) for n in range(size)]


def check(provider, size, text):
    assert int(provider.stdout.readline()) > size * CHARS
    assert text == "".join(PIECES)


async def settle(host):
    while (await host.status()).pending_index:
        await asyncio.sleep(0.05)


async def time_turns(host, provider, thread_ids, size):
    samples = []
    for thread in map(host.thread, thread_ids):
        started = time.perf_counter()
        pieces = [event.text async for event in thread.send(REQUEST) if event.type == "text.delta"]
        samples.append((time.perf_counter() - started) * 1000)
        check(provider, size, "".join(pieces))
        assert (await thread.get()).message_count == size + 2
    return samples[WARM_UP:]


async def time_sessiond(provider, url, size, data):
    """Yields the samples of each way of running."""
    with tempfile.TemporaryDirectory() as home, closing(DaemonProcess(home, url)) as daemon:
        if data:
            daemon.env["TIKTOKEN_CACHE_DIR"] = str(data.absolute() / "tiktoken")
        daemon.start(
            memory={"recall_each_turn_ms": 0},
            agents={"recall": {"memory": {"recall_each_turn_ms": 250}}},
        )

        async def seeded(host, agent):
            threads = [
                await host.create_thread(agent=agent, identity=f"{agent}{n}")
                for n in range(WARM_UP + TIMED)
            ]
            for thread in threads:
                await thread.append(history(size))
            await settle(host)
            return [thread.id for thread in threads]

        async with AsyncClient(daemon.socket) as host:
            for name, agent in (("sessiond", "default"), ("with recall", "recall")):
                yield name, await time_turns(host, provider, await seeded(host, agent), size)
            cold = await seeded(host, "default")
        daemon.restart()
        async with AsyncClient(daemon.socket) as host:
            await (await host.create_thread()).context()  # Waits for the vocabulary to load.
            yield "after a restart", await time_turns(host, provider, cold, size)


def time_peer(python, provider, url, size):
    job = {"url": url, "history": history(size), "request": REQUEST, "turns": WARM_UP + TIMED}
    output = subprocess.check_output(
        [python, Path(__file__).with_name("peer.py")],
        input=json.dumps(job).encode(),
        env=clean_environment("") | {"PYDANTIC_AI_NO_BANNER": "1", "OTEL_SDK_DISABLED": "true"},
    )
    turns = [json.loads(line) for line in output.splitlines()]
    for _, text in turns:
        check(provider, size, text)
    return [milliseconds for milliseconds, _ in turns[WARM_UP:]]


async def main(arguments):
    samples = defaultdict(lambda: defaultdict(list))
    command = [sys.executable, "-m", "benchmarks.instant_provider"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as provider:
        url = f"http://127.0.0.1:{int(provider.stdout.readline())}/v1"
        for size in SIZES * arguments.rounds:
            async for name, taken in time_sessiond(provider, url, size, arguments.data):
                samples[name][size] += taken
            if arguments.peer_python:
                samples["pydantic-ai"][size] += time_peer(
                    arguments.peer_python, provider, url, size
                )
    print(f"{'median ms, by messages':<24}", *(f"{size:>8}" for size in SIZES))
    for name, by_size in samples.items():
        print(f"{name:<24}", *(f"{statistics.median(by_size[size]):8.1f}" for size in SIZES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="a Python that has pydantic-ai-slim[openai]")
    parser.add_argument("--data", type=Path, help="a folder whose tiktoken/ holds the vocabulary")
    parser.add_argument("--rounds", type=int, default=3)
    asyncio.run(main(parser.parse_args()))
