"""Providers, clients, clocks and disks that misbehave."""

import base64
import itertools
import random
import resource
import socket
import time
from contextlib import ExitStack

import pytest

from sessiond.compaction import plan
from sessiond.store.sqlite import integrity
from tests.support.provider import RESET, Stream, say, use
from tests.support.samples import PNG, chatter, prose, tool, user
from tests.support.waiting import eventually

YEAR_S = 365 * 86400


def test_a_provider_that_resets_the_connection_is_tried_again(provider, rpc):
    provider.script(say(RESET), say("half", RESET), "whole")
    assert rpc.thread().turn()["text"] == "whole"


def dripping():
    while True:
        time.sleep(0.01)
        yield "drip "


@pytest.mark.parametrize(
    ("items", "lab", "said"),
    [
        (dripping(), {"call_timeout_s": 0.3}, "had not ended after 0.3 s"),
        (itertools.repeat("x".ljust(2**18)), {}, "characters with no end"),
        (itertools.repeat(b"data: " + b"x" * 2**20), {}, "an event with no end"),
    ],
    ids=["drips", "text without end", "a line without end"],
)
def test_a_reply_that_never_ends_fails_its_turn_and_the_thread_goes_on(
    daemon, provider, items, lab, said
):
    provider.script(Stream(items))
    thread = daemon.start(lab=lab).thread()
    assert said in thread.turn()["error"]["message"]
    daemon.reload(lab=dict.fromkeys(lab))
    assert thread.turn()["status"] == "completed"


def test_a_thousand_connections(process):
    process.forks, (allowed, most) = False, resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (allowed, most))
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, most))  # The daemon inherits this.
        thread = process.start().thread()
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, 2000), most))
        crowd = [process.connect().on(thread).watched().rpc for _ in range(1000)]
        thread.turn()
        assert {each.event("turn.finished")["text"] for each in crowd} == {"ok"}
        for each in crowd:
            each.close()
        eventually(lambda: thread.rpc("daemon/status")["connections"] == 1)


@pytest.mark.parametrize("jump_s", [YEAR_S, -YEAR_S])
def test_a_clock_that_jumps_stops_nothing(daemon, provider, jump_s):
    config = {"tools": {"permissions": {"pay": "ask"}}, "context": {"idle_min_tokens": 0}}
    rpc, gate = daemon.start(**config), provider.gate()
    idle, asking, streaming = rpc.thread(), rpc.thread(tools=[tool("pay")]).watched(), rpc.thread()
    idle.append(chatter(60))
    idle.turn()
    provider.script(use(("pay", {})), say(gate, "done"))
    asking.start()
    rpc.event("approval.requested")
    turn_id = streaming.start()
    gate.reached()

    daemon.clock.set_by(jump_s)
    gate.set()
    timing = rpc("turn/wait", turn_id=turn_id)["timing"]
    assert 0 <= timing["first_text_ms"] <= timing["total_ms"]
    daemon.clock.skip(601)
    assert rpc.event("approval.resolved")["outcome"] == "expired"
    eventually(lambda: daemon.clock.skip(1) or idle.reasons() == ["start", "compact"])
    assert streaming.turn("later")["status"] == "completed"
    assert streaming.texts() == ["hi", "done", "later", "ok"]


def test_a_bug_in_one_turn_or_background_job_fails_that_one_alone(
    daemon, provider, caplog, monkeypatch
):
    rpc, gate = daemon.start(context={"idle_min_tokens": 0}), provider.gate()
    bystander, victim, idle = rpc.thread(), rpc.thread(), rpc.thread()
    idle.append(chatter(60))
    idle.turn()
    provider.script(say(gate, "unharmed"))
    turn_id = bystander.start()
    gate.reached()
    with monkeypatch.context() as patch:
        patch.setattr(plan.Plan, "__init__", lambda *args, **more: 1 / 0)
        patch.setattr(daemon.host.catalogue, "prepare", lambda model: 1 / 0)
        assert victim.turn()["error"]["kind"] == "internal"
        daemon.clock.skip(301)
        eventually(lambda: "[scheduler] failed" in caplog.text)
    gate.set()
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "unharmed"
    assert victim.turn()["status"] == "completed"
    eventually(lambda: daemon.clock.skip(10) or idle.reasons() == ["start", "compact"])
    caplog.clear()


def test_a_disk_that_really_fills_writes_nothing_by_halves_and_recovers(process):
    thread = process.start().thread()
    thread.turn()
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, (2**21, most))
    error = thread.error("thread/append", messages=[user(prose(200_000, n)) for n in range(5)])
    assert error.data["retryable"] and "free space" in error.data["hint"].lower()
    assert thread.texts() == ["hi", "ok"]
    resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, (most, most))
    assert thread.turn()["status"] == "completed"
    assert integrity.examine(process.database, thorough=True).problems == []


def test_one_image_through_compactions_and_forks_is_stored_once_and_reclaimed(daemon):
    def size():
        pages, page_size = (
            daemon.sql(f"PRAGMA {each}")[0][0] for each in ("page_count", "page_size")
        )
        return pages * page_size

    opening, _, small = PNG.partition(",")
    data = base64.b64decode(small)
    large = base64.b64encode(data[:33] + random.Random(0).randbytes(3 * 2**20) + data[33:]).decode()
    image = {"type": "image_url", "image_url": {"url": f"{opening},{large}"}}
    thread = daemon.start(
        context={"compaction_method": "trim", "user_words_max_tokens": 0}
    ).thread()
    (pictured,) = thread.append([user([image])])
    for _ in range(200):
        thread.append(chatter(1))
        assert thread.compact(keep_recent_tokens=0)["outcome"] == "compacted"
    forks = [thread.rpc.on(thread("thread/fork")["thread_id"]) for _ in range(10)]
    assert len(large) < size() < 1.5 * len(large)
    thread("thread/delete")
    for fork in forks:
        (first,) = fork("thread/read", limit=1)["messages"]
        assert (first["id"], first["content"]) == (pictured, [image])
        fork("thread/delete")
    eventually(lambda: size() < 2**20)


def test_an_export_that_stalls_does_not_keep_the_wal_from_being_emptied(daemon, rpc):
    thread, reader = rpc.thread(), daemon.connect()
    thread.append(chatter(1500))
    cursor = reader("transfer/export")["next_cursor"]
    reader.post("transfer/export", cursor=cursor)
    reader.socket.recv(1, socket.MSG_PEEK)
    thread.rpc.thread().turn()
    eventually(lambda: daemon.sql("PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)])
