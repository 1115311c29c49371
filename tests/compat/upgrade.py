"""Has the first release's daemon write a large database, upgrades it, and compares every answer.

python -m tests.compat.upgrade [--messages N] [--engine sqlite|postgresql]
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.compat import sample
from tests.support import release
from tests.support.daemons import DaemonProcess
from tests.support.pictures import file_part, photo_part
from tests.support.postgres import LONG_LEASE_S, Postgres
from tests.support.provider import ScriptedProvider
from tests.support.samples import assistant, chatter, result, tool, user
from tests.support.waiting import eventually

IDENTITIES = ("ann", "bo", "cy")
_BATCHES_PER_THREAD = (1, 2, 1, 5, 1, 40)
_PATIENCE_S = 900
_CONFIG = {"context": {"idle_min_tokens": 10**8}}
_DIE_IN_THE_LAST_MIGRATION = """
import os, signal, sys
import sqlalchemy as sa
from sessiond.cli import main
from sessiond.store.schema import LATEST

@sa.event.listens_for(sa.Engine, "before_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith("UPDATE alembic_version") and f"='{LATEST}'" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

sys.argv[1:] = ["serve"]
main()
"""


def fill(rpc, messages):
    """Threads of 50 to 2,000 messages, with tools, files, turns, summaries, branches and forks."""
    written = 0
    for number, batches in enumerate(itertools.cycle(_BATCHES_PER_THREAD)):
        if written >= messages:
            return
        identity = IDENTITIES[number % 7 % len(IDENTITIES)]
        rpc("memory/add", identity=identity, text=f"Owns boat{number}", tags=["boats"])
        thread = rpc.thread(identity=identity, title=f"thread {number}", tools=[tool("look")])
        for batch in range(batches):
            ids = thread.append(_batch(f"mark{number}x{batch}"))
            thread.turn(f"Où est 東京 {batch}?")
            if batch % 15 == 1:
                thread.compact(keep_recent_tokens=200)
            if (written := written + len(ids) + 2) >= messages:
                break
        if number % 4 == 1:
            thread("thread/fork", message_id=ids[3])
        if number % 4 == 2:
            thread("thread/rewind", message_id=ids[-3])
            thread("thread/pin", message_id=ids[0])


def _batch(mark):
    files = [file_part("notes.txt", b"The deposit is held."), photo_part(5000, mark)]
    opening = [user([{"type": "text", "text": f"See {mark}"}, *files])]
    opening += [assistant(None, (mark, "look", {"path": "a"})), result(mark, "<b>é😀</b>")]
    return [*opening, assistant("Seen"), *chatter(22, words=30)]


def _pages(rpc, method, **params):
    while True:
        yield method, params, (page := rpc(method, **params))
        if not page.get("next_cursor"):
            return
        params = params | {"cursor": page["next_cursor"]}


def answers(rpc):
    """All that can be read, as `sample.lost` takes it."""
    yield from _pages(rpc, "usage/calls", all_identities=True)
    for identity in IDENTITIES:
        yield from _pages(rpc, "memory/list", identity=identity)
        for asked in _pages(rpc, "thread/list", identity=identity):
            yield asked
            for listed in asked[2]["threads"]:
                yield from _answers_about(rpc, {"thread_id": listed["thread_id"]})


def _answers_about(rpc, thread):
    for noun in ("get", "read", "generations", "turns"):
        yield from _pages(rpc, f"thread/{noun}", **thread)
    yield sample.EVENTS, thread, sample.ask(rpc, sample.EVENTS, thread)
    yield "thread/context", thread, {"request": rpc("thread/context", **thread)["request"]}
    for generation in rpc("thread/generations", **thread)["generations"][:-1]:
        yield from _pages(rpc, "thread/read", **thread, generation=generation["number"])


def _found(rpc, threads):
    """What a search finds of each thread's first mark. Scores and snippets may change."""
    return [
        sorted(hit["id"] for hit in rpc("history/search", **asked)["hits"])
        for number, identity in itertools.product(range(threads), IDENTITIES)
        for asked in [{"identity": identity, "query": f"mark{number}x0 "}]
    ]


def _settled(rpc):
    eventually(lambda: not rpc("daemon/status")["pending_index"], _PATIENCE_S, 0.2)
    return rpc


class Trial:
    """One database that the release wrote, and the upgrades of its copies."""

    def __init__(self, folder, source, provider, server, stack):
        self._folder, self._source, self._provider = folder, source, provider
        self._server, self._stack = server, stack
        self._url = server and server.create(empty=True)

    def write(self, messages):
        daemon = self._daemon("written", self._url)
        rpc = self._start(daemon, self._source)
        fill(rpc, messages)
        self._answers = list(answers(_settled(rpc)))
        self._threads = [asked for method, asked, _ in self._answers if method == "thread/get"]
        self._hits = _found(rpc, len(self._threads))
        assert any(self._hits)
        daemon.stop()
        return f"{len(self._threads):,} threads, {len(self._answers):,} answers"

    def upgrade(self, is_killed):
        """Yields what is wrong."""
        daemon = self._copy("killed" if is_killed else "whole")
        if is_killed:
            daemon.command = (sys.executable, "-c", _DIE_IN_THE_LAST_MIGRATION)
            daemon.process = daemon.spawn()
            assert daemon.process.wait(_PATIENCE_S) == -9, daemon.log
            del daemon.command
            yield from self._differences(self._start(daemon, self._source), "the release")
            daemon.stop()
        began, rpc = time.monotonic(), self._start(daemon)
        print(f"  served after {time.monotonic() - began:.1f} s", flush=True)
        yield from self._differences(rpc, "at once")
        if _found(_settled(rpc), len(self._threads)) != self._hits:
            yield "the rebuilt index finds other messages"
        for thread in self._threads:
            if (ended := rpc.on(thread["thread_id"]).turn())["status"] != "completed":
                yield f"{thread} cannot take a turn: {ended['error']}"
        daemon.stop()
        if (checked := daemon.cli("db", "check", check=False)).returncode:
            yield checked.stdout + checked.stderr
        yield from (line for line in daemon.log.splitlines() if " ERROR " in line)
        yield from self._provider.refusals

    def _differences(self, rpc, when):
        if _found(rpc, len(self._threads)) != self._hits:
            yield f"{when}: a search finds other messages"
        yield from (f"{when}: {each}" for each in sample.lost(rpc, self._answers))

    def _copy(self, name):
        if not self._server:
            shutil.copytree(self._folder / "written", self._folder / name)
            return self._daemon(name, None)
        original = self._url.rpartition("@/")[2].partition("?")[0]
        self._server.admin(f"CREATE DATABASE {name} OWNER sessiond TEMPLATE {original}")
        return self._daemon(name, self._server.url(name))

    def _daemon(self, name, url):
        daemon = DaemonProcess(self._folder / name, self._provider.url)
        daemon.configure(**_CONFIG, database={"url": url, "lease_s": LONG_LEASE_S})
        return self._stack.enter_context(closing(daemon))

    def _start(self, daemon, source=None):
        env = daemon.env
        daemon.env = env | {"PYTHONPATH": str(source)} if source else env
        daemon.process, daemon.env = daemon.spawn(), env

        def serves():
            assert daemon.process.poll() is None, daemon.log
            try:
                return daemon.is_serving()
            except OSError:
                return False

        eventually(serves, _PATIENCE_S, 0.05)
        if source:
            assert daemon.connect().error("token/list"), "this is not the release's daemon"
        return daemon.connect()


def main(messages, engine):
    problems = 0
    for name in [engine] if engine else ["sqlite", "postgresql"]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sd-")))
            if not release.extract(folder / "source"):
                sys.exit(release.UNREADABLE)
            provider = stack.enter_context(closing(ScriptedProvider()))
            provider.keeps_requests = False
            server = stack.enter_context(closing(Postgres())) if name == "postgresql" else None
            trial = Trial(folder, folder / "source", provider, server, stack)
            print(f"{name}: {messages:,} messages, {trial.write(messages)}", flush=True)
            for is_killed in (False, True):
                found = list(trial.upgrade(is_killed))
                how = "with a kill" if is_killed else "with no kill"
                print(f"  {how}: {len(found):,} differences", flush=True)
                print(*(f"    {each[:300]}\n" for each in found[:20]), sep="", end="")
                problems += len(found)
    sys.exit(bool(problems))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--engine", choices=["sqlite", "postgresql"])
    main(**vars(parser.parse_args()))
