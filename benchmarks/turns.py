"""What the host adds to one turn, by the size of the thread, beside other libraries.

    python -m benchmarks.turns [--peer-python PATH] [--data FOLDER] [--rounds N] [--save FILE]

A turn is timed at the Python client, from `send` to `turn.finished`, against a provider that
answers at once. Each sample has a thread of its own, which was given the history just before. Each
is checked: the whole history was sent, the whole reply streamed, and both messages stored. The
hosts alternate sample by sample, so that a change in the machine's speed falls on all of them.
FOLDER is as for benchmarks.recall.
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
from functools import cache
from pathlib import Path

from benchmarks import instant_provider
from benchmarks.peers import PEERS
from benchmarks.rig import read_cases
from sessiond import AsyncClient
from tests.support.daemons import DaemonProcess, clean_environment
from tests.support.samples import assistant, prose, user

SIZES = (10, 200, 2000)
WARM_UP, TIMED = 1, 8
CHARS = 400
REQUEST = prose(CHARS, seed="request")[:CHARS]
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@cache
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
        self._used = []
        self._case = data and read_cases(data / "recall" / "locomo.jsonl.gz")[0]
        self._questions = itertools.cycle(self._case["questions"] if data else ())
        if data:
            daemon.env["TIKTOKEN_CACHE_DIR"] = str(data.absolute() / "tiktoken")
        daemon.start(
            memory={"recall_each_turn_ms": 0},
            agents={"recall": {"memory": {"recall_each_turn_ms": 250}}},
        )

    async def sample(self, host, size):
        """Yields the time of each way of running."""
        thread = await self._seeded(host, size, "default")
        self._used.append((thread.id, size + 4))
        yield "sessiond", await self._time(thread, size)
        yield "sessiond, the next turn", await self._time(thread, size + 2)
        yield "with recall", await self._time(await self._seeded(host, size, "recall"), size)
        if self._case:
            thread = await self._seeded(host, size, "recall", self._case["threads"])
            asked = next(self._questions)["text"]
            yield "with recall from other threads", await self._time(thread, size, asked)

    async def after_a_restart(self):
        used, self._used = self._used, []
        self._daemon.restart()
        async with AsyncClient(self._daemon.socket) as host:
            await (await host.create_thread()).append(history(2))  # It waits for the vocabulary.
            return [await self._time(host.thread(thread_id), size) for thread_id, size in used]

    async def _seeded(self, host, size, agent, past=()):
        identity = f"user{next(self._numbers)}"
        for messages in past:
            await (await host.create_thread(identity=identity)).append(messages)
        thread = await host.create_thread(agent=agent, identity=identity)
        await thread.append(history(size))
        await settle(host)
        return thread

    async def _time(self, thread, size, request=REQUEST):
        gc.collect()
        started = time.perf_counter()
        events = [event async for event in thread.send(request)]
        milliseconds = (time.perf_counter() - started) * 1000
        text = "".join(event.text for event in events if event.type == "text.delta")
        check(self._provider, size, text, (await thread.get()).message_count)
        assert not events[-1].recall or events[-1].recall.outcome == "done"
        return milliseconds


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
        self._process.stdout.readline()  # So that its imports disturb nobody's turn.

    def close(self):
        self._process.terminate()
        self._process.communicate()

    async def sample(self, host, size):
        job = {"history": history(size), "request": REQUEST}
        print(json.dumps(job), file=self._process.stdin, flush=True)
        milliseconds, text, kept = json.loads(self._process.stdout.readline())
        check(self._provider, size, text, kept)
        yield self._name, milliseconds


async def main(peer_python, data, rounds, save):
    samples = defaultdict(lambda: defaultdict(list))
    gc.freeze()
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        provider, url = stack.enter_context(instant_provider.running())
        daemon = stack.enter_context(closing(DaemonProcess(home, url)))
        hosts = [ours := Sessiond(daemon, provider, data)]
        for name in PEERS if peer_python else ():
            hosts.append(stack.enter_context(closing(Peer(name, peer_python, provider, url, home))))
        for size in SIZES * rounds:
            async with AsyncClient(daemon.socket) as client:
                for number, host in itertools.product(range(WARM_UP + TIMED), hosts):
                    async for name, taken in host.sample(client, size):
                        timings = samples[name][size]
                        if number >= WARM_UP:
                            timings.append(taken)
            samples["after a restart"][size] += (await ours.after_a_restart())[WARM_UP:]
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
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="where to write the medians, for benchmarks.plot")
    asyncio.run(main(**vars(parser.parse_args())))
