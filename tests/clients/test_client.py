"""The Python clients."""

import asyncio
import inspect
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import sessiond
from sessiond import AsyncClient, AsyncThread, Client, Compacted, CompactOptions, Empty, Skipped
from sessiond.client.channel import Channel
from sessiond.client.feed import Feed
from sessiond.client.repeating import is_repeatable
from sessiond.protocol import events, results
from sessiond.server.handlers import METHODS
from tests.support.provider import say, use
from tests.support.samples import chatter, prose, tool, typed


def text_of(stream):
    return "".join(event.text for event in stream if event.type == "text.delta")


def test_a_conversation_and_its_compaction(provider, rpc):
    provider.script(say("Go ", "north"))
    with Client() as host:
        thread = host.create_thread(title="Trip")
        assert isinstance(host.compact_thread(thread.id), Empty)
        assert text_of(thread.send("Plan my trip")) == "Go north"
        assert isinstance(host.compact_thread(thread.id, CompactOptions(min_tokens=8000)), Skipped)
        thread.append(chatter(400, 5))
        outcome = host.compact_thread(thread.id, CompactOptions(keep_recent_tokens=100))
        assert isinstance(outcome, Compacted) and outcome.tokens_after < outcome.tokens_before
        assert len(thread.read(generation=0)) == 802
        assert [found.title for found in host.list_threads()] == ["Trip"]


def test_send_starts_the_turn_even_if_nobody_reads_its_events(rpc):
    with Client() as host:
        thread = host.create_thread()
        thread.send("one")
        assert text_of(thread.send("two")) == "ok"
        assert [message.text for message in thread.read()] == ["one", "ok", "two", "ok"]


def test_an_app_runs_a_tool_from_inside_the_event_loop(provider, rpc, home, monkeypatch):
    provider.script(use(("look", {"path": "a"})), "done")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    with Client("~/sessiond.sock") as host:
        for event in host.create_thread(tools=[tool("look")]).send("hi"):
            if event.type == "tool.requested" and host.claim_tool(event.call_id):
                host.respond_tool(event.call_id, event.arguments["path"].upper())
    assert event.text == "done" and provider.last()["messages"][-1]["content"] == "A"


def test_errors_are_typed_and_the_client_recovers_from_a_restart(daemon):
    with pytest.raises(sessiond.Unavailable, match="sessiond serve"), Client():
        pass
    daemon.start()
    with pytest.raises(sessiond.NotFound), Client() as host:
        thread = host.create_thread()
        daemon.restart()
        host.add_memory("Not sent twice, but this could not have reached the old daemon")
        assert thread.ask("hi").status == "completed"
        with pytest.raises(sessiond.InvalidParams):
            thread.update(metadata={"set": {1}})
        host.thread("thr_0").send("hi")


def test_resending_a_finished_turn_yields_its_end(provider, rpc):
    with Client() as host:
        thread = host.create_thread()
        first, again = (list(thread.send("hi", idempotency_key="k"))[-1] for _ in range(2))
        assert thread.ask("hi", idempotency_key="k").turn_id == first.turn_id
    assert (again.turn_id, again.text, len(provider.log)) == (first.turn_id, "ok", 1)


def test_one_client_serves_many_threads(provider, rpc):
    provider.defaults["big"] = typed
    with Client() as host, ThreadPoolExecutor(6) as pool:
        thread = host.create_thread()
        replies = pool.map(lambda number: text_of(thread.send(f"n{number}")), range(12))
        assert list(replies) == [f"n{number}" for number in range(12)]


def test_a_reader_that_falls_behind_resumes_by_itself(daemon, provider, monkeypatch):
    take, taken = Feed.take, set()
    monkeypatch.setattr(
        Feed, "take", lambda feed, event: (taken.add(event.type), take(feed, event))
    )
    rpc = daemon.start(limits={"max_subscriber_backlog_bytes": 10_000})
    provider.script(say(*[prose(2000)] * 70))
    with Client() as host:
        stream = host.create_thread().send("hi")
        rpc("turn/wait", turn_id=next(stream).turn_id)
        assert text_of(stream) == prose(2000) * 70
    assert "subscription.lagged" in taken


async def test_the_async_client_watches_and_sends_at_once(provider, rpc):
    seen, sidebar = [], []

    async def collect(stream, into):
        async for event in stream:
            into.append(event)
            if event.type == "thread.deleted":
                return

    async with AsyncClient() as host, anyio.create_task_group() as tasks:
        thread = await host.create_thread()
        await thread.append(chatter(200, 1))
        tasks.start_soon(collect, thread.watch(after=0), seen)
        tasks.start_soon(collect, host.watch_threads(), sidebar)
        assert text_of([event async for event in thread.send("hi")]) == "ok"
        while not seen or seen[-1].type != "turn.finished":
            await anyio.sleep(0.01)
        await thread.delete()
    assert [event.seq for event in seen if event.seq] == list(range(1, 405))
    assert {event.type for event in sidebar} == {"thread.updated", "thread.deleted"}


@pytest.mark.skipif(sys.platform == "win32", reason="It is about anyio's Unix sockets")
@pytest.mark.parametrize("by_closing", [False, True])
async def test_a_read_that_ends_as_data_arrives_prints_nothing(home, caplog, by_closing):
    with socket.create_server(str(home / "peer"), family=socket.AF_UNIX) as listening:
        channel = await Channel.connect(home / "peer", print)
        reading = asyncio.create_task(channel.read_until(lambda: False))
        await anyio.wait_all_tasks_blocked()
        with listening.accept()[0] as peer:
            peer.send(b"{")
            await asyncio.sleep(0)  # The loop has seen the data, but not yet told the reader.
            await channel.close() if by_closing else reading.cancel()
            with pytest.raises(sessiond.Unavailable if by_closing else asyncio.CancelledError):
                await reading
            await channel.close()
    assert not caplog.records


def test_a_feed_makes_up_for_a_reset_that_it_missed():
    def subscribed(text):
        turn = results.RunningTurn(turn_id="t", message_id="m", text=text)
        return results.Subscribed(seq=1, running_turn=turn)

    feed = Feed("thread", None)
    for text in ("né", "née", "other"):
        feed.attach(subscribed(text))
    shown = [(vars(event).get("text"), vars(event).get("offset")) for event in feed.queue]
    assert shown == [("né", 0), ("e", 3), (None, None), ("other", 0)]


def test_an_event_from_a_later_release_is_passed_on():
    assert events.read_event({"type": "moon.rose", "thread_id": "t", "phase": 3}).phase == 3


def test_using_a_client_loads_no_server_code(rpc):
    code = "import sessiond, sys; sessiond.Client().status(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.split(".")[1] for name in loaded if name.startswith("sessiond.")}
    assert ours == {"client", "config", "core", "platform", "protocol"}
    assert "pydantic_settings" not in loaded


def test_both_clients_have_the_same_methods():
    def public(kind):
        return {name for name, _ in inspect.getmembers(kind) if not name.startswith("_")}

    assert public(Client) == public(AsyncClient) and public(sessiond.Thread) == public(AsyncThread)


def test_the_client_resends_only_what_the_daemon_declares_safe():
    declared = {name for name, each in METHODS.items() if each.repeatable or each.refuses_repeat}
    assert {name for name in METHODS if is_repeatable(name, {})} == declared
    assert "turn/wait" in declared and "turn/start" not in declared
