"""Idle compaction: when it runs, and that nobody waits for it."""

import pytest

from tests.support.provider import SUMMARY, Failure, say
from tests.support.samples import chatter, text_of, user
from tests.support.waiting import eventually

IDLE = {"idle_after_s": 300, "idle_min_tokens": 1000, "keep_recent_tokens": 200}


@pytest.fixture
def rpc(daemon):
    return daemon.start(context=IDLE)


def used(rpc, exchanges=20, **params):
    thread = rpc.thread(**params).watched()
    thread.append(chatter(exchanges))
    thread.turn()
    return thread


def scheduled(rpc):
    return rpc("daemon/status")["idle_jobs_waiting"]


def test_only_a_large_idle_thread_that_has_had_a_turn_is_compacted(daemon, provider):
    rpc = daemon.start(context=IDLE, agents={"off": {"context": {"idle_after_s": 0}}})
    imported = rpc.thread()
    imported.append([m | {"created_at": "2001-01-01T00:00:00Z"} for m in chatter(20)])
    untouched = [imported, used(rpc, 1), used(rpc, agent="off")]
    thread = used(rpc)
    daemon.clock.skip(200)
    thread.append([user("old", created_at="2001-01-01T00:00:00Z")])
    daemon.clock.skip(200)
    assert scheduled(rpc) == 1 and provider.requests("small") == []

    daemon.clock.skip(101)
    assert rpc.event("compaction.finished")["outcome"] == "compacted"
    assert thread.generations()[1]["receipt"]["trigger"] == "idle"
    assert [each.reasons() for each in untouched] == [["start"]] * 3
    assert scheduled(rpc) == 0 and len(provider.requests("small")) == 1


def test_a_thread_that_is_already_idle_is_compacted_once_after_a_restart(daemon, provider):
    thread = used(daemon.start(context=IDLE | {"idle_min_tokens": 10**6}))
    daemon.clock.skip(1000)
    thread = daemon.restart(context={"idle_min_tokens": 100}).on(thread)
    eventually(lambda: thread.reasons() == ["start", "compact"])
    rpc = daemon.restart()
    daemon.clock.skip(1000)
    assert rpc.thread().turn() and scheduled(rpc) == 1  # The new thread, and no other.
    assert rpc.on(thread).reasons() == ["start", "compact"]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_concurrency_is_bounded(daemon, provider, concurrency):
    rpc, gate = (
        daemon.start(context=IDLE, daemon={"idle_concurrency": concurrency}),
        provider.gate(),
    )
    threads = [used(rpc) for _ in range(5)]
    provider.defaults["small"] = say(gate, SUMMARY)
    daemon.clock.skip(301)
    provider.wait_for(concurrency, "small")
    assert scheduled(rpc) == 5 - concurrency
    gate.set()
    assert {rpc.event("generation.opened")["thread_id"] for _ in threads} == {t.id for t in threads}


def test_after_a_night_asleep_overdue_jobs_are_staggered(daemon, rpc):
    for _ in range(3):
        used(rpc)
    daemon.clock.freeze()
    daemon.clock.skip(8 * 3600)
    for waiting in (2, 1, 0):
        rpc.event("generation.opened")
        assert scheduled(rpc) == waiting
        daemon.clock.skip(1)


def test_a_user_who_returns_waits_for_nothing_and_keeps_the_warm_cache(daemon, provider, rpc):
    thread, gate = used(rpc), provider.gate()
    provider.script(say(gate, SUMMARY), model="small")
    daemon.clock.skip(301)
    gate.reached()
    assert thread.turn("I am back", on_busy="reject")["status"] == "completed"
    gate.set()
    assert rpc.event("compaction.finished")["outcome"] == "held"
    thread.turn("Still here")
    assert thread.reasons() == ["start"] and "topic 0 asked" in text_of(provider.last())

    thread = daemon.restart().on(thread).watched()
    daemon.clock.skip(301)
    thread.rpc.event("generation.opened")
    sent = text_of(thread.request())
    assert all(text in sent for text in (SUMMARY, "I am back", "Still here"))
    assert len(provider.requests("small")) == 1


def test_a_held_summary_is_applied_at_a_turn_that_finds_the_cache_cold(daemon, provider):
    rpc, gate = daemon.start(context=IDLE, lab={"cache_ttl_s": 60}), provider.gate()
    thread = used(rpc)
    provider.script(say(gate, SUMMARY), model="small")
    daemon.clock.skip(301)
    gate.reached()
    thread.turn()
    gate.set()
    rpc.event("compaction.finished", outcome="held")
    daemon.clock.skip(61)
    thread.turn("Later")
    assert SUMMARY in text_of(provider.last())
    assert thread.generations()[1]["receipt"]["trigger"] == "cold_cache"


def test_a_message_that_arrives_meanwhile_is_carried_over(daemon, provider, rpc):
    thread, gate = used(rpc), provider.gate()
    provider.script(say(gate, SUMMARY), model="small")
    daemon.clock.skip(301)
    gate.reached()
    thread.append([user("Meanwhile")])
    gate.set()
    rpc.event("generation.opened")
    assert thread.texts(generation=1)[-1] == "Meanwhile"


def test_a_summary_of_a_thread_that_was_deleted_or_rewound_is_dropped(daemon, provider, rpc):
    deleted, rewound, gate = used(rpc), used(rpc), provider.gate()
    provider.defaults["small"] = say(gate, SUMMARY)
    daemon.clock.skip(301)
    provider.wait_for(2, "small")
    deleted("thread/delete")
    rewound("thread/rewind", message_id=rewound.messages()[1]["id"])
    gate.set()
    assert rpc.event("compaction.finished", thread_id=rewound.id)["outcome"] == "superseded"
    rpc.event("compaction.finished", thread_id=deleted.id)
    assert rewound.reasons() == ["start", "rewind"] and len(rpc("thread/list")["threads"]) == 1


def test_a_failure_changes_nothing_and_the_back_off_outlives_a_restart(daemon, provider):
    rpc = daemon.start(context=IDLE | {"summarizer_backoff_s": 1000})
    thread = used(rpc)
    provider.script(Failure(404), "", model="small")
    for wait in (301, 1001):
        daemon.clock.skip(wait)
        assert rpc.event("compaction.finished")["outcome"] == "failed"
    rpc = daemon.restart()
    thread = rpc.on(thread).watched()
    daemon.clock.skip(1500)
    eventually(lambda: scheduled(rpc) == 1)
    assert thread.reasons() == ["start"] and len(provider.requests("small")) == 2
    daemon.clock.skip(501)
    assert rpc.event("compaction.finished")["outcome"] == "compacted"


def test_an_undone_compaction_is_not_redone_until_there_is_something_new(daemon, rpc):
    thread = used(rpc)
    daemon.clock.skip(301)
    rpc.event("compaction.finished")
    thread("thread/uncompact")
    assert scheduled(rpc) == 0
    thread.turn()
    assert scheduled(rpc) == 1


def test_a_large_message_that_was_carried_over_is_compacted_in_its_turn(daemon, provider, rpc):
    thread, gate = used(rpc), provider.gate()
    provider.script(say(gate, SUMMARY), model="small")
    daemon.clock.skip(301)
    gate.reached()
    thread.append(chatter(20))
    gate.set()
    rpc.event("compaction.finished")
    daemon.clock.skip(301)
    rpc.event("generation.opened", generation=2)
    assert "topic 10 answered" not in text_of(thread.request())
