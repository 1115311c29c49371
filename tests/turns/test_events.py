"""Subscriptions: resuming from a cursor, slow readers, and the sidebar."""

import pytest

from tests.support.provider import say, use
from tests.support.samples import chatter, prose, tool, user


def durable(events):
    return [event for event in events if "seq" in event]


def test_a_client_that_leaves_mid_reply_returns_to_what_it_missed_once(daemon, provider, rpc):
    thread, first, second = rpc.thread().watched(), provider.gate(), provider.gate()
    provider.script(say("Olá ", first, "meu ", second, "amigo"))
    thread.start()
    rpc.event("text.delta")
    cursor = durable(rpc.events)[-1]["seq"]
    rpc.close()
    first.set()
    second.reached()

    back = daemon.connect()
    text = back.on(thread)("thread/subscribe", after=cursor)["running_turn"]["text"]
    second.set()
    assert back.event("turn.finished")["status"] == "completed"
    for delta in (event for event in back.events if event["type"] == "text.delta"):
        assert delta["offset"] == len(text.encode())
        text += delta["text"]
    assert text == "Olá meu amigo"
    assert [event["seq"] for event in durable(back.events)] == [cursor + 1, cursor + 2]


def test_a_replay_equals_what_was_sent_live(daemon, provider, rpc):
    thread = rpc.thread(tools=[tool("look")]).watched()
    thread.append(chatter(3))
    provider.script(use(("look", {"path": "x"})))
    thread.start()
    call_id = rpc.event("tool.requested")["call_id"]
    queued = thread.start("queued")
    rpc("tool/respond", call_id=call_id, output="seen")
    rpc("turn/wait", turn_id=queued)
    thread.compact(keep_recent_tokens=0)

    later = daemon.restart()
    later.on(thread).watched(after=0)
    later.event("generation.opened")
    assert later.events == durable(rpc.events)


def test_a_subscriber_that_never_reads_is_told_to_resume_and_slows_no_turn(daemon, provider):
    rpc = daemon.start(limits={"max_subscriber_backlog_bytes": 50_000})
    thread, slow = rpc.thread(), daemon.connect()
    slow.on(thread).watched()
    provider.defaults["big"] = prose(20_000)
    for _ in range(8):
        assert thread.turn()["status"] == "completed"
    after = slow.event("subscription.lagged")["after"]
    assert after == durable(slow.events)[-1]["seq"] < 32
    slow.on(thread).watched(after=after)
    slow.event("turn.finished", seq=32)
    assert [event["seq"] for event in durable(slow.events)] == list(range(1, 33))


def test_unsubscribing_ends_the_events(rpc):
    thread = rpc.thread().watched().watched()
    thread.turn()
    assert [event["seq"] for event in durable(rpc.events)] == [1, 2, 3, 4]
    thread("thread/unsubscribe")
    thread.turn()
    assert len(durable(rpc.events)) == 4


def test_a_sidebar_hears_of_its_own_identity_only(rpc):
    rpc("identity/subscribe")
    rpc.thread(identity="bo").turn()
    thread = rpc.thread()
    thread("thread/update", title="Trip")
    thread("thread/delete")
    assert [(event["type"], event["thread_id"]) for event in rpc.events] == [
        (f"thread.{what}", thread.id) for what in ("created", "updated", "deleted")
    ]
    assert rpc.events[1]["thread"]["title"] == "Trip"


@pytest.mark.both_engines
def test_the_messages_of_a_large_append_are_each_announced_in_order(rpc):
    thread = rpc.thread(memory=False).watched()
    appends = [
        rpc.post("thread/append", thread_id=thread.id, messages=[user("a")] * 1001) for _ in "ab"
    ]
    ids = [each for append in appends for each in rpc.result(append)["message_ids"]]
    thread.append([user("last")])
    rpc.event(seq=len(ids) + 1)
    assert [event["message"]["id"] for event in rpc.events[:-1]] == ids


def test_a_subscriber_hears_of_a_deletion_that_cuts_its_replay_short(daemon):
    rpc = daemon.start(limits={"max_unread_bytes": 1000, "max_page_bytes": 1000})
    thread, slow = rpc.thread(memory=False), daemon.connect()
    thread.append([user(prose(20_000))] * 6)
    slow.on(thread).watched(after=0)
    thread.append([user("late")])
    thread("thread/delete")
    slow.event("thread.deleted")
