"""A client outlives its connection and its daemon, and shows nothing twice."""

import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from anyio.streams.buffered import BufferedByteReceiveStream

from sessiond import AsyncClient, Client, Unavailable
from sessiond.client import launch
from sessiond.client.feed import Feed
from sessiond.config.paths import Paths
from sessiond.daemon import report_fault
from sessiond.platform import streams
from sessiond.protocol import events, results
from tests.support.daemons import WINDOWS
from tests.support.provider import say, use
from tests.support.samples import user
from tests.support.waiting import eventually


class EventRelay:
    """Stands between a client and the test's daemon, and hangs up when it is told to."""

    def __init__(self, daemon):
        self.path = daemon.home / "relay.sock"
        self.lose_answer_to = []
        self._daemon, self._pairs, self._stack = daemon, [], ExitStack()
        listening = self._stack.enter_context(streams.listening_at(self.path))
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.start_task_soon(self._accept, listening).cancel)

    def cut(self):
        self._portal.call(self._cut)

    def close(self):
        self._stack.close()

    async def _cut(self):
        pairs, self._pairs = self._pairs, []  # The client may be back before the last is shut.
        for scope, ended in pairs:
            scope.cancel()
            await ended.wait()

    async def _accept(self, listening):
        asyncio.get_running_loop().set_exception_handler(report_fault)  # As the daemon does.
        async with await streams.acceptor(listening) as door, anyio.create_task_group() as tasks:
            while True:
                tasks.start_soon(self._join, await door.accept())

    async def _join(self, near):
        far, doomed, ended = await streams.connect(self._daemon.socket), set(), anyio.Event()
        async with near, far, anyio.create_task_group() as tasks:
            self._pairs.append((tasks.cancel_scope, ended))
            for ends in ((near, far), (far, near)):
                tasks.start_soon(self._pass, *ends, doomed, tasks.cancel_scope)
        ended.set()

    async def _pass(self, source, sink, doomed, pair):
        lines = BufferedByteReceiveStream(source)
        with suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
            while True:
                frame = json.loads(line := await lines.receive_until(b"\n", 2**24))
                if frame.get("method") in self.lose_answer_to:
                    self.lose_answer_to.remove(frame["method"])
                    doomed.add(frame["id"])
                elif frame.get("id") in doomed:
                    break
                await sink.send(line + b"\n")
        pair.cancel()


@pytest.fixture
def relay(daemon, rpc):
    between = EventRelay(daemon)
    yield between
    between.close()


def text_of(seen):
    return "".join(event.text for event in seen if event.type == "text.delta")


def read_until(stream, text):
    seen = []
    while not text_of(seen).endswith(text):
        seen.append(next(stream))
    return seen


def has_no_gap(seen):
    numbers = [event.seq for event in seen if event.seq]
    return numbers == list(range(numbers[0], numbers[-1] + 1))


def test_a_connection_that_drops_mid_reply_loses_and_repeats_nothing(provider, rpc, relay):
    first, second = provider.gate(), provider.gate()
    provider.script(say("Né ", first, "à Zürich ", second, "🙂"), "missed whole")
    with Client(relay.path) as host:
        thread = host.create_thread()
        stream = thread.send("hi")
        seen = read_until(stream, "Né ")
        relay.cut()
        first.set()
        eventually(lambda: "Zürich" in rpc.on(thread)("thread/get")["running_turn"]["text"])
        seen += read_until(stream, "Zürich ")
        watching = thread.watch()
        watched = read_until(watching, "Zürich ")
        relay.cut()
        second.set()
        rpc("turn/wait", turn_id=seen[0].turn_id)
        rpc.on(thread).turn()
        seen += stream
        watched += read_until(watching, "missed whole")
    deltas = [(event.offset, event.text) for event in seen if event.type == "text.delta"]
    assert deltas == [(0, "Né "), (4, "à Zürich "), (15, "🙂")]
    assert has_no_gap(seen) and seen[-1].status == "completed"
    assert has_no_gap(watched) and text_of(watched) == "Né à Zürich 🙂missed whole"


async def test_a_request_whose_answer_is_lost_takes_effect_once(provider, rpc, relay):
    ran = []

    def clock() -> str:
        ran.append(True)
        return "10:15"

    provider.script(use(("clock", {})), "It is 10:15")
    async with AsyncClient(relay.path) as host:
        thread = await host.create_thread(tools=[clock])
        relay.lose_answer_to += ["turn/start", "tool/respond", "thread/append", "thread/read"]
        seen = [event async for event in thread.send("When?")]
        await thread.append([{"role": "user", "content": "thanks"}])
        texts = [message.text for message in await thread.read()]
        assert texts == ["When?", "", "10:15", "It is 10:15", "thanks"] and ran == [True]
        assert has_no_gap(seen) and text_of(seen) == "It is 10:15" and not relay.lose_answer_to

        relay.lose_answer_to.append("thread/fork")
        with pytest.raises(Unavailable, match="thread/fork, which may have taken effect") as raised:
            await thread.fork()
        assert raised.value.details == {"outcome": "unknown"}
        assert len(await host.list_threads()) == 2


def test_a_sidebar_is_told_to_list_again_after_a_gap(rpc, relay):
    with Client(relay.path) as host:
        stream = host.watch_threads(prime=True)
        for _ in range(2):
            assert next(stream).type == "subscription.lagged"
            made = rpc.thread()
            assert next(stream).thread.thread_id == made.id
            relay.cut()


def test_a_watch_ends_as_usual_if_its_thread_is_deleted_during_a_gap(rpc, relay):
    thread = rpc.thread()
    thread.append([user("hi")])
    with Client(relay.path) as host:
        stream = host.thread(thread.id).watch(after=0)
        next(stream)
        relay.cut()
        thread("thread/delete")
        last = list(stream)[-1]
    assert (last.type, last.thread_id) == ("thread.deleted", thread.id)


def test_a_reply_that_a_crash_cuts_short_is_shown_once(process, provider, home, monkeypatch):
    def program():
        """A forked daemon starts far sooner. tests/cli has a client start the real command."""
        process.start()
        return [sys.executable, "-c", "import os; print(os.getpid())"]

    monkeypatch.setattr(launch, "_program", program)
    saved = provider.gate()
    provider.script(say("Half ", saved, "a thought", provider.gate()), "next")
    process.start()
    with Client(start=True) as host:
        thread = host.create_thread()
        stream, queued = thread.send("one"), thread.send("two")
        seen = read_until(stream, "Half ")
        eventually(lambda: "Half " in str(process.sql("SELECT * FROM turns")))
        saved.set()
        seen += read_until(stream, "thought")
        process.kill()
        seen += stream
        assert text_of(queued) == "next"
    started = eventually(lambda: (home / "sessiond.log").read_text().strip())
    eventually(lambda: not Path(f"/proc/{started}").exists())  # It is not left as a zombie.
    assert text_of(seen) == "Half a thought" and "text.reset" not in [e.type for e in seen]
    added = [event.message for event in seen if event.type == "message.added"]
    assert [message.interrupted for message in added] == [False, True]
    assert seen[-1].status == "interrupted"


def test_a_frozen_app_starts_the_installed_command_and_never_itself(home, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(Unavailable, match="no `sessiond` on its PATH"), Client(start=True):
        pass
    if WINDOWS:
        (home / "sessiond.cmd").write_text("@echo error: told to %*")
    else:
        (home / "sessiond").write_text('#!/bin/sh\necho "error: told to $*"')
        (home / "sessiond").chmod(0o700)
    with pytest.raises(Unavailable, match="did not start: told to serve"), Client(start=True):
        pass


async def test_a_start_that_meets_a_stopping_daemon_is_tried_again(home, monkeypatch):
    script = f"""import os
os.chdir({str(home)!r})
os.mkdir("serving" if os.path.exists("tried") else "tried")
print("error: A daemon is already running.")"""
    monkeypatch.setattr(launch, "_program", lambda: [sys.executable, "-c", script])
    monkeypatch.setattr(launch, "_RIVAL_PATIENCE_S", 0)

    async def connect():
        if not (home / "serving").exists():
            raise Unavailable("Nobody answers.", "Wait.")
        return "connected"

    assert await launch.launch_and_connect(Paths.from_environment(), connect) == "connected"


def test_a_message_sent_during_a_restart_waits_for_the_new_daemon(daemon, provider):
    rpc = daemon.start(daemon={"shutdown_grace_s": 60})
    provider.script(say(slow := provider.gate(), "late"))
    rpc.thread().start()
    slow.reached()
    with Client() as host, ThreadPoolExecutor() as pool:
        thread = host.create_thread()
        rpc("daemon/stop")
        eventually(daemon.host.stopping.is_set)
        assert rpc.on(thread).error("turn/start", text="no").data["stopping"]
        asked = pool.submit(thread.ask, "hi")
        slow.set()
        daemon.restart()
        assert asked.result().text == "ok" and len(thread.turns()) == 1


def test_patience_ends_and_a_watcher_does_not_undo_a_stop(daemon, rpc):
    with Client(start=True, reconnect_s=0.2) as host:
        thread = host.create_thread()
        thread.ask("hi")
        stream = thread.watch(after=0)
        next(stream)
        daemon.stop()
        with pytest.raises(Unavailable, match=r"not back within 0\.2 s") as raised:
            list(stream)
    assert type(raised.value) is Unavailable and not daemon.socket.exists()


def test_closing_a_client_ends_what_waits_on_it(rpc):
    host = Client()
    thread = host.create_thread()
    thread.ask("hi")
    stream = thread.watch(after=0)
    with ThreadPoolExecutor() as pool:
        seen = []
        waiting = pool.submit(lambda: [seen.append(event) for event in stream])
        eventually(lambda: seen and seen[-1].type == "turn.finished")
        host.close()
        with pytest.raises(Unavailable, match="was closed"):
            waiting.result()
    eventually(lambda: rpc("daemon/status")["connections"] == 1)


def test_a_stream_whose_client_closes_between_two_events_does_not_end_as_if_whole(provider, rpc):
    provider.script(say("Half", provider.gate()))
    with Client() as host:
        thread = host.create_thread()
        sending, unread = thread.send("hi"), thread.watch(after=0)
        read_until(sending, "Half")
    for stream in (sending, unread):
        with pytest.raises(Unavailable, match="was closed"):
            next(stream)


def test_two_threads_can_close_a_client_at_once(rpc, monkeypatch):
    close, began = AsyncClient.close, threading.Event()

    async def overtaken(self):
        monkeypatch.setattr(AsyncClient, "close", close)
        began.set()
        await anyio.sleep_forever()

    with Client() as host, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(AsyncClient, "close", overtaken)
        first = pool.submit(host.close)
        assert began.wait(20)
        host.close()
        assert first.exception() is None


def test_a_feed_goes_by_offsets():
    feed = Feed("thread", None)
    feed.attach(results.Subscribed(seq=1, running_turn=None))
    for text, offset in (("né", 0), ("né", 0), ("ée", 1), ("later", 9)):
        feed.take(events.TextDelta(message_id="m", text=text, offset=offset))
    assert [(event.text, event.offset) for event in feed.queue] == [("né", 0), ("e", 3)]
    assert not feed.is_attached
