"""What the host adds to one turn, by the size of the thread, beside other libraries.

    python -m benchmarks.turns [--peer-python PATH] [--data FOLDER] [--rounds N] [--save FILE]

A turn is timed at the Python client, from `send` to `turn.finished`, against a provider that
answers at once. Each sample has a thread of its own, which was given the history just before. Each
is checked: the whole history was sent, the whole reply streamed, and both messages stored. In each
round every host takes its turns at every size. FOLDER is as for benchmarks.recall.
"""

import argparse
import asyncio
import gc
import itertools
import json
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import instant_provider
from benchmarks.peers import PEERS
from benchmarks.recall import read_cases
from sessiond import AsyncClient
from tests.support.daemons import DaemonProcess, clean_environment
from tests.support.samples import assistant, prose, user

SIZES = (10, 200, 2000)
WARM_UP, TIMED = 1, 5
CHARS = 400
REQUEST = prose(CHARS, seed="request")[:CHARS]
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def history(size):
    return [(user, assistant)[n % 2](prose(CHARS, n)[:CHARS]) for n in range(size)]


def check(provider, size, text, kept):
    assert int(provider.stdout.readline()) > size * CHARS
    assert (text, kept) == ("".join(instant_provider.PIECES), size + 2)


async def settle(host):
    while (await host.status()).pending_index:
        await asyncio.sleep(0.05)


class Sessiond:
    def __init__(self, daemon, provider, data):
        self._daemon, self._provider, self._numbers = daemon, provider, itertools.count()
        self._case = data and read_cases(data / "recall" / "locomo.jsonl.gz")[0]
        self._questions = itertools.cycle(self._case["questions"] if data else ())
        if data:
            daemon.env["TIKTOKEN_CACHE_DIR"] = str(data.absolute() / "tiktoken")
        daemon.start(
            memory={"recall_each_turn_ms": 0},
            agents={"recall": {"memory": {"recall_each_turn_ms": 250}}},
        )

    async def round(self, size):
        """Yields the samples of each way of running."""
        async with AsyncClient(self._daemon.socket) as host:
            plain = await self._seeded(host, size, "default")
            yield "sessiond", await self._time(plain, size)
            yield "sessiond, the next turn", await self._time(plain, size + 2)
            yield "with recall", await self._time(await self._seeded(host, size, "recall"), size)
            if self._case:
                threads = await self._seeded(host, size, "recall", self._case["threads"])
                asked = (question["text"] for question in self._questions)
                yield "with recall from other threads", await self._time(threads, size, asked)
        self._daemon.restart()
        async with AsyncClient(self._daemon.socket) as host:
            await (await host.create_thread()).context()  # Waits for the vocabulary to load.
            cold = [host.thread(thread.id) for thread in plain]
            yield "after a restart", await self._time(cold, size + 4)

    async def _seeded(self, host, size, agent, past=()):
        threads = []
        for _ in range(WARM_UP + TIMED):
            identity = f"user{next(self._numbers)}"
            for messages in past:
                await (await host.create_thread(identity=identity)).append(messages)
            threads.append(await host.create_thread(agent=agent, identity=identity))
            await threads[-1].append(history(size))
        await settle(host)
        return threads

    async def _time(self, threads, size, requests=None):
        samples = []
        for thread, request in zip(threads, requests or itertools.repeat(REQUEST), strict=False):
            gc.collect()
            started = time.perf_counter()
            events = [event async for event in thread.send(request)]
            samples.append((time.perf_counter() - started) * 1000)
            text = "".join(event.text for event in events if event.type == "text.delta")
            check(self._provider, size, text, (await thread.get()).message_count)
            assert not events[-1].recall or events[-1].recall.outcome == "done"
        return samples[WARM_UP:]


class Peer:
    def __init__(self, name, python, provider, url, folder):
        self._name, self._provider = name, provider
        self._process = subprocess.Popen(
            [python, "-P", Path(__file__).with_name("peers.py"), name, url, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=clean_environment(folder) | NO_TELEMETRY,
            text=True,
        )
        self._ask(history(2), 0)  # So that its imports disturb nobody's turn.

    def close(self):
        self._process.terminate()
        self._process.communicate()

    async def round(self, size):
        turns = self._ask(history(size), WARM_UP + TIMED)
        for _, text, kept in turns:
            check(self._provider, size, text, kept)
        yield self._name, [milliseconds for milliseconds, _, _ in turns[WARM_UP:]]

    def _ask(self, messages, turns):
        job = {"history": messages, "request": REQUEST, "turns": turns}
        print(json.dumps(job), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


async def main(peer_python, data, rounds, save):
    samples = defaultdict(lambda: defaultdict(list))
    gc.freeze()
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        provider, url = stack.enter_context(instant_provider.running())
        hosts = [Sessiond(stack.enter_context(closing(DaemonProcess(home, url))), provider, data)]
        for name in PEERS if peer_python else ():
            hosts.append(stack.enter_context(closing(Peer(name, peer_python, provider, url, home))))
        for size, host in itertools.product(SIZES * rounds, hosts):
            async for name, taken in host.round(size):
                samples[name][size] += taken
    medians = {name: {n: statistics.median(row[n]) for n in SIZES} for name, row in samples.items()}
    print(f"{'median ms, by messages':<32}", *(f"{size:>8}" for size in SIZES))
    for name, row in medians.items():
        print(f"{name:<32}", *(f"{median:8.1f}" for median in row.values()))
    if save:
        save.write_text(json.dumps(medians))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="a Python that has benchmarks/peers.txt")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--save", type=Path, help="where to write the medians, for benchmarks.plot")
    asyncio.run(main(**vars(parser.parse_args())))
