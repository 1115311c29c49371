"""How late each chunk is when many threads stream at once.

    python -m benchmarks.streams [--data FOLDER] [--streams N ...] [--seconds N]

A provider in a process of its own sends each stream 50 chunks a second, and each chunk says when it
was sent. The delay runs from then to its receipt by the one Python client that started the turns,
all in the same instant. The first three figures are of the chunks that were sent while every stream
was open; the next two are of all chunks, so they include that rush and the one at the end. Bare
httpx reads the same streams straight from the provider. No text may be lost or out of order, and
each stored reply must equal what was sent.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import statistics
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

from benchmarks.rig import Provider, cpu_seconds, daemon_on, settle
from sessiond import AsyncClient

RATE = 50


async def paced(chunks, model, body):
    started = time.monotonic()
    for number in range(chunks):
        await asyncio.sleep(started + (number + 1) / RATE - time.monotonic())
        yield f"{number}:{time.monotonic_ns() // 1000} "


def serve(chunks, pipe):
    pipe.send(Provider(partial(paced, chunks)).url)
    pipe.recv()


@contextmanager
def provider_url(chunks):
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=serve, args=(chunks, theirs), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        process.join()


async def through_sessiond(thread):
    arrivals = []
    async for event in thread.send("Tell me a story."):
        if event.type == "text.delta":
            arrivals.append((time.monotonic(), event.text))
    assert event.status == "completed"
    return arrivals


async def through_httpx(client, url):
    arrivals = []
    async with client.stream("POST", f"{url}/chat/completions", json={"model": "big"}) as response:
        async for line in response.aiter_lines():
            if line.startswith("data: {"):
                text = json.loads(line[6:])["choices"][0]["delta"].get("content", "")
                arrivals.append((time.monotonic(), text))
    return arrivals


def times_of(arrivals, chunks):
    """When each chunk was sent, and its delay, in seconds."""
    marks = [(at, *map(int, mark.split(":"))) for at, text in arrivals for mark in text.split()]
    assert [number for _, number, _ in marks] == list(range(chunks))
    return [(sent / 1e6, at - sent / 1e6) for at, _, sent in marks]


def p99(delays):
    return statistics.quantiles(delays, n=100)[-1]


async def measure(name, readers, chunks, daemon_pid=None):
    pids = [pid for pid in (os.getpid(), daemon_pid) if pid]
    started, before = time.monotonic(), list(map(cpu_seconds, pids))
    streams = await asyncio.gather(*readers)
    seconds = time.monotonic() - started
    shares = [(cpu_seconds(pid) - cpu) / seconds for pid, cpu in zip(pids, before, strict=True)]
    times = [times_of(arrivals, chunks) for arrivals in streams]
    first, last = max(each[0][0] for each in times), min(each[-1][0] for each in times)
    every = [delay for each in times for _, delay in each]
    steady = [delay for each in times for sent, delay in each if first <= sent <= last]
    figures = (statistics.median(steady), p99(steady), p99(every), max(every))
    print(
        f"{f'{len(streams)}, {name}':<16}{len(steady) / (last - first):9,.0f}",
        *(f"{delay * 1000:9.1f}" for delay in figures),
        *(f"{share:11.0%}" for share in shares),
        flush=True,
    )
    return ["".join(text for _, text in arrivals) for arrivals in streams]


async def compare(daemon, url, count, chunks):
    async with AsyncClient(daemon.socket) as host:
        threads = [await host.create_thread() for _ in range(count)]
        texts = await measure(
            "sessiond", map(through_sessiond, threads), chunks, daemon.process.pid
        )
        assert [(await thread.read())[-1].text for thread in threads] == texts
    await asyncio.to_thread(settle, daemon.connect())
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(limits=limits, timeout=60, trust_env=False) as client:
        await measure("bare httpx", [through_httpx(client, url) for _ in range(count)], chunks)


def main(data, streams, seconds):
    chunks = seconds * RATE
    with provider_url(chunks) as url, daemon_on(url, data) as daemon:
        rpc = daemon.start()
        settle(rpc)
        first = rpc.thread().watched()  # So that no stream pays for the process's first call.
        turn_id = first.start()
        rpc.event("text.delta")
        rpc("turn/cancel", turn_id=turn_id)
        delays = (f"{name:>9}" for name in ("p50 ms", "p99 ms", "all: p99", "worst"))
        print(f"{'streams':<16} chunks/s", *delays, " client CPU", " daemon CPU")
        for count in streams:
            asyncio.run(compare(daemon, url, count, chunks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder whose tiktoken/ holds the vocabulary")
    parser.add_argument("--streams", type=int, nargs="+", default=[50, 200])
    parser.add_argument("--seconds", type=int, default=10)
    main(**vars(parser.parse_args()))
