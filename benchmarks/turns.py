"""What the host adds to one turn, by the size of the thread, beside other libraries.

    python -m benchmarks.turns [--peer-python PATH] [--data FOLDER] [--rounds N] [--save FILE]

A turn is timed at the Python client, from `send` to `turn.finished`, against a provider that
answers at once. Each sample has a thread of its own, which was given the history just before. Each
is checked: the whole history was sent, the whole reply streamed, and both messages stored. The
hosts alternate sample by sample, so that a change in the machine's speed falls on all of them.
The first release is one of them, if git has it. An *agent's step* is a turn on 500 messages in
which the model calls one of the app's tools, and then answers. FOLDER is as for benchmarks.recall.
"""

import argparse
import asyncio
import gc
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from benchmarks import instant_provider
from benchmarks.peers import PEERS, RELEASED, look
from benchmarks.rig import read_cases
from sessiond import AsyncClient
from tests.support import release
from tests.support.daemons import DaemonProcess, clean_environment
from tests.support.samples import assistant, prose, user

STEP = 500
SIZES = (10, 200, 2000, STEP)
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


def request_for(size):
    return instant_provider.LOOK_UP if size == STEP else REQUEST


def check(provider, size, text, kept, request):
    assert int(provider.stdout.readline()) > size * CHARS
    added = 4 if request == instant_provider.LOOK_UP else 2
    assert (text, kept) == ("".join(instant_provider.PIECES), size + added)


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
        yield "sessiond", await self._time(thread, size, request_for(size))
        if size == STEP:
            return
        self._used.append((thread.id, size + 4))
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
        thread = await host.create_thread(
            agent=agent, identity=identity, tools=[look] if size == STEP else None
        )
        await thread.append(history(size))
        await settle(host)
        return thread

    async def _time(self, thread, size, request=REQUEST):
        gc.collect()
        started = time.perf_counter()
        events = [event async for event in thread.send(request)]
        milliseconds = (time.perf_counter() - started) * 1000
        text = "".join(event.text for event in events if event.type == "text.delta")
        check(self._provider, size, text, (await thread.get()).message_count, request)
        assert not events[-1].recall or events[-1].recall.outcome == "done"
        return milliseconds


class Peer:
    def __init__(self, name, python, provider, url, folder, **environment):
        self._name, self._provider = name, provider
        self._process = subprocess.Popen(
            [python, "-P", Path(__file__).with_name("peers.py"), name, url, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=clean_environment(folder) | NO_TELEMETRY | environment,
            text=True,
        )
        self._process.stdout.readline()  # So that its imports disturb nobody's turn.

    def close(self):
        self._process.terminate()
        self._process.communicate()

    async def sample(self, host, size):
        job = {"history": history(size), "request": request_for(size), "has_tool": size == STEP}
        print(json.dumps(job), file=self._process.stdin, flush=True)
        milliseconds, text, kept = json.loads(self._process.stdout.readline())
        check(self._provider, size, text, kept, job["request"])
        yield self._name, milliseconds


def the_release(stack, provider, url, data):
    """Start the released daemon, and yield a peer that uses it. It needs the project's history."""
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    if not release.extract(home / "source"):
        return
    daemon, path = stack.enter_context(closing(DaemonProcess(home, url))), str(home / "source")
    daemon.env["PYTHONPATH"] = path
    if data:
        daemon.env["TIKTOKEN_CACHE_DIR"] = str(data.absolute() / "tiktoken")
    daemon.start(memory={"recall_each_turn_ms": 0})
    peer = Peer(RELEASED, sys.executable, provider, url, home, PYTHONPATH=path)
    yield stack.enter_context(closing(peer))


async def main(peer_python, data, rounds, save):
    samples = defaultdict(lambda: defaultdict(list))
    gc.freeze()
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        provider, url = stack.enter_context(instant_provider.running())
        daemon = stack.enter_context(closing(DaemonProcess(home, url)))
        hosts = [ours := Sessiond(daemon, provider, data), *the_release(stack, provider, url, data)]
        for name in PEERS if peer_python else ():
            hosts.append(stack.enter_context(closing(Peer(name, peer_python, provider, url, home))))
        for size in SIZES * rounds:
            async with AsyncClient(daemon.socket) as client:
                for number, host in itertools.product(range(WARM_UP + TIMED), hosts):
                    async for name, taken in host.sample(client, size):
                        timings = samples[name][size]
                        if number >= WARM_UP:
                            timings.append(taken)
            if size != STEP:
                samples["after a restart"][size] += (await ours.after_a_restart())[WARM_UP:]
    medians = {
        name: {size: statistics.median(each) for size, each in row.items()}
        for name, row in samples.items()
    }
    headings = ("a step" if size == STEP else size for size in SIZES)
    print(f"{'median ms, by messages':<32}", *(f"{each:>8}" for each in headings))
    for name, row in medians.items():
        print(f"{name:<32}", *(f"{median:8.1f}" for median in row.values()))
        row.pop(STEP, None)
    if save:
        save.write_text(json.dumps(medians))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="a Python that has benchmarks/peers.txt")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="where to write the medians, for benchmarks.plot")
    asyncio.run(main(**vars(parser.parse_args())))
