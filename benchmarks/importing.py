"""Time and memory of a large import, and what it does to turns that run meanwhile. Linux only.

    python -m benchmarks.importing [--megabytes 200] [--formats chatgpt ...] [--data FOLDER]
        [--no-turns]

Each input is generated, and imported into an empty home by the real command. Memory is each
process's peak resident size, the daemon's up to the moment that its word index has caught up. All
the while another identity takes turns, with recall, against a provider that answers at once,
and a second connection pings the daemon, to see how much CPU time it spends before each answer.
"""

import argparse
import itertools
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from benchmarks import instant_provider
from benchmarks.rig import cpu_seconds
from sessiond import Client
from tests.support.daemons import DaemonProcess
from tests.support.waiting import eventually

MESSAGES = 30
"""In each conversation."""
STARTED = 1_700_000_000


class Prose:
    """Text whose 30,000 made-up words are as unevenly used as a language's."""

    def __init__(self):
        self.random = rng = random.Random(0)
        syllables = [a + b for a in "bcdfghklmnprstvw" for b in ("a", "e", "i", "o", "u", "er")]
        words = ["".join(rng.choices(syllables, k=1 + len(str(n)) // 2)) for n in range(30_000)]
        weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
        self.sentences = [
            " ".join(rng.choices(words, cum_weights=weights, k=16)) + "." for _ in range(50_000)
        ]

    def message(self, number):
        """Requests are about 250 characters long, and replies about 2,000."""
        return " ".join(self.random.choices(self.sentences, k=(3, 24)[number % 2]))


def chatgpt(prose):
    """One list on one line. Every third conversation has a reply that was written again."""
    for n in itertools.count():
        steps = [(f"{n}-{k}", f"{n}-{k - 1}", k) for k in range(MESSAGES)]
        if n % 3 == 0:
            steps.append((f"{n}-again", f"{n}-8", 9))
        mapping = {
            node: {
                "id": node,
                "parent": parent,
                "message": {
                    "author": {"role": ("user", "assistant")[k % 2]},
                    "create_time": STARTED + 100 * n + k,
                    "content": {"content_type": "text", "parts": [prose.message(k)]},
                },
            }
            for node, parent, k in steps
        }
        last = f"{n}-{MESSAGES - 1}"
        whole = {"id": f"c{n}", "title": f"Chat {n}", "mapping": mapping, "current_node": last}
        yield ("," if n else "[") + json.dumps(whole), len(steps)


def sessiond(prose):
    yield json.dumps({"type": "sessiond", "version": 1, "identity": "default"}) + "\n", 0
    prefix = {"model": "lab/big", "tools": [], "instructions": {"stable": "Be brief."}}
    for n in itertools.count():
        at, parent = (STARTED + 100 * n) * 1000, None
        opening = {"reason": "start", "created_at": at, "prefix": prefix}
        records = [
            {"type": "thread", "thread": {"agent": "default", "created_at": at}},
            {"type": "generation", "generation": opening},
        ]
        for k in range(MESSAGES):
            role, author = (("user", "human"), ("assistant", "model"))[k % 2]
            text = prose.message(k)
            said = {"id": f"msg_{prose.random.getrandbits(64):016x}", "parent_id": parent}
            said |= {"role": role, "author": author, "created_at": at + k}
            said |= {"text": text, "tokens": len(text) // 4}
            records.append({"type": "message", "message": said})
            parent = said["id"]
        records.append({"type": "end", "after": parent, "thread": {"last_write_at": at + MESSAGES}})
        place = {"thread_id": f"thr_{prose.random.getrandbits(64):016x}", "number": 0}
        yield "".join(json.dumps(record | place) + "\n" for record in records), MESSAGES


def claude_code(prose):
    """The whole file is one session."""
    for k in itertools.count():
        role = ("user", "assistant")[k % 2]
        record = {"type": role, "sessionId": "s", "uuid": f"u{k}", "parentUuid": f"u{k - 1}"}
        yield json.dumps(record | {"message": {"content": prose.message(k)}}) + "\n", 1


FORMATS = {"chatgpt": chatgpt, "sessiond": sessiond, "claude-code": claude_code}


def generate(name, path, megabytes):
    """Returns the number of messages."""
    total = 0
    with path.open("w") as file:
        size = 0
        for text, count in FORMATS[name](Prose()):
            size, total = size + file.write(text), total + count
            if size >= megabytes * 10**6:
                break
        if name == "chatgpt":
            file.write("]")
    return total


def peak_megabytes(pid):
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 10**6
    return 0


def share_read(pid, path):
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if link.resolve() == path.resolve():
                position = Path(f"/proc/{pid}/fdinfo/{link.name}").read_text().split()[1]
                return int(position) / path.stat().st_size
    return 0


def time_turn(host, provider):
    thread, started = host.create_thread(identity="bystander"), time.perf_counter()
    pieces = [e.text for e in thread.send("Plan my trip to Lima") if e.type == "text.delta"]
    taken = (time.perf_counter() - started) * 1000
    assert "".join(pieces) == "".join(instant_provider.PIECES) and provider.stdout.readline()
    time.sleep(0.1)
    return taken


@contextmanager
def pinging(daemon):
    """Yields a list, which gets the daemon's CPU time during each ping, in milliseconds."""
    rpc, waits, done = daemon.connect(), [], threading.Event()

    def ping():
        while not done.wait(0.02):
            before = cpu_seconds(daemon.process.pid)
            rpc("initialize")
            waits.append((cpu_seconds(daemon.process.pid) - before) * 1000)

    thread = threading.Thread(target=ping)
    thread.start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


def run_command(daemon, between, *arguments):
    """Returns its seconds, its peak memory and its output."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "sessiond", *arguments]
        process = subprocess.Popen(command, env=daemon.env, stdout=output)
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            between(process.pid)
        assert process.returncode == 0
        output.seek(0)
        return time.perf_counter() - started, peak, output.read()


def measure(name, megabytes, provider, url, data, with_turns):
    with tempfile.TemporaryDirectory() as home, closing(DaemonProcess(home, url)) as daemon:
        path = Path(home, "input.json")
        messages = generate(name, path, megabytes)
        if data:
            daemon.env["TIKTOKEN_CACHE_DIR"] = str(data.absolute() / "tiktoken")
        daemon.start(memory={"recall_each_turn_ms": 250, "block_deadline_ms": 250})
        with Client(daemon.socket) as host:
            host.create_thread().context()  # Waits for the vocabulary to load.
            quiet, turns = [time_turn(host, provider) for _ in range(10)], []
            at_rest, started = peak_megabytes(daemon.process.pid), time.perf_counter()

            marks = [cpu_seconds(daemon.process.pid)]

            def take_turn(pid=None):
                if len(marks) < 4 and share_read(pid, path) >= len(marks) / 4:
                    marks.append(cpu_seconds(daemon.process.pid))
                if with_turns:
                    turns.append(time_turn(host, provider))
                else:
                    time.sleep(0.1)

            with pinging(daemon) as waits:
                seconds, client, output = run_command(
                    daemon, take_turn, "import", "--json", str(path)
                )
                assert json.loads(output)["messages_added"] == messages
                eventually(lambda: not host.status().pending_index, 3600, pause=0.1)
            indexed, peak = time.perf_counter() - started, peak_megabytes(daemon.process.pid)
            marks.append(cpu_seconds(daemon.process.pid))
        with pinging(daemon) as export_waits:
            export = run_command(
                daemon, lambda _: time.sleep(0.1), "export", "--output", "/dev/null"
            )
    print(
        f"{name}, {megabytes} MB, {messages:,} messages\n"
        f"  import {seconds:.1f} s, indexed at {indexed:.1f} s, export {export[0]:.1f} s\n"
        f"  daemon CPU s: {marks[-1] - marks[0]:.1f}, by quarter of the file: "
        f"{', '.join(f'{end - start:.0f}' for start, end in itertools.pairwise(marks))}\n"
        f"  peak MB: command {client:.0f}, daemon {peak:.0f} (at rest {at_rest:.0f}), "
        f"export command {export[1]:.0f}\n"
        f"  worst ping, ms of daemon CPU: import {max(waits):.0f}, export {max(export_waits):.0f}",
        flush=True,
    )
    if with_turns:
        print(
            f"  {len(turns)} turns, ms: median {statistics.median(turns):.0f}, "
            f"p95 {statistics.quantiles(turns, n=20)[-1]:.0f}, worst {max(turns):.0f} "
            f"(at rest {statistics.median(quiet):.0f})",
            flush=True,
        )


def main(arguments):
    with instant_provider.running() as (provider, url):
        for name, megabytes in itertools.product(arguments.formats, arguments.megabytes):
            measure(name, megabytes, provider, url, arguments.data, arguments.turns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--data", type=Path, help="a folder whose tiktoken/ holds the vocabulary")
    parser.add_argument("--no-turns", dest="turns", action="store_false", help="only import")
    main(parser.parse_args())
