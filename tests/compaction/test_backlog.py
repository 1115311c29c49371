"""What was trimmed for want of a summary is summarized later, and no turn waits for that."""

import re

from sessiond.compaction import wording
from sessiond.core.errors import Unavailable
from sessiond.core.text import fence
from sessiond.runtime.compaction import backlog
from tests.support.agent_work import receipts
from tests.support.provider import Failure, say
from tests.support.samples import chatter, text_of
from tests.support.waiting import eventually

SMALL_WINDOWS = {"models": {"big": {"context_window": 10_000}, "small": {"context_window": 3000}}}


def listing(request):
    """A summary that names the topics which it was shown, and those of the summary before."""
    return "## Goal\n" + " ".join(dict.fromkeys(re.findall(r"day\d+", text_of(request))))


def after_an_outage(daemon, provider, days=4):
    thread = daemon.start(lab=SMALL_WINDOWS | {"max_attempts": 1}).thread().watched()
    provider.defaults["small"] = Failure(503)
    for day in range(days):
        thread.append(chatter(9, 490, f"day{day}"))
        thread.turn()
    assert set(receipts(thread)) == {("window", "trim")}
    provider.defaults["small"] = listing
    return thread


def summary(thread):
    return thread.generations()[-1]["summary"]


def test_no_turn_waits_for_the_backlog_and_later_trims_do_not_restart_it(daemon, provider):
    thread, gate = after_an_outage(daemon, provider), provider.gate()
    asked = len(provider.requests("small"))
    provider.script(lambda request: say(gate, listing(request)), model="small")
    daemon.clock.skip(200)
    gate.reached()
    thread.append(chatter(9, 490, "day4"))
    assert "in the background" in thread.turn("hi")["warnings"][0]
    assert len(provider.requests("small")) == asked + 1
    gate.set()
    thread.rpc.event("compaction.finished", trigger="backlog", outcome="held")
    thread.turn()
    assert receipts(thread)[-1] == ("backlog", "summary")
    assert summary(thread) == "## Goal\nday0 day1 day2 day3 day4"
    sent = text_of(provider.last())
    assert summary(thread) in sent and "without a summary" not in sent
    assert sum("day0 0 asked" in text_of(each) for each in provider.requests("small")[asked:]) == 1


def test_a_history_that_needs_many_calls_is_trimmed_at_once_and_summarized_later(daemon, provider):
    thread, gate = daemon.start(lab=SMALL_WINDOWS).thread().watched(), provider.gate()
    provider.script(lambda request: say(gate, listing(request)), model="small")
    provider.defaults["small"] = listing
    thread.append([*chatter(110, 20, "day0"), *chatter(110, 20, "day1"), *chatter(5, 490, "day2")])
    assert thread.turn("hi")["status"] == "completed" and receipts(thread) == [("window", "trim")]
    gate.set()
    thread.rpc.event("compaction.finished", trigger="backlog")
    thread.turn()
    assert summary(thread) == "## Goal\nday0 day1 day2"


def test_a_second_outage_keeps_what_was_summarized_before_it(daemon, provider):
    thread = daemon.start(lab=SMALL_WINDOWS | {"max_attempts": 1}).thread().watched()
    provider.defaults["small"] = lambda r: Failure(503) if "day1" in text_of(r) else listing(r)
    thread.append([*chatter(100, 20, "day0"), *chatter(150, 20, "day1"), *chatter(5, 490, "day2")])
    thread.turn()
    assert thread.rpc.event("compaction.finished", trigger="backlog")["outcome"] == "held"
    thread.turn()
    assert summary(thread) == "## Goal\nday0" and "without a summary" in text_of(provider.last())
    provider.defaults["small"] = listing
    daemon.clock.skip(200)
    eventually(lambda: thread.turn() and summary(thread) == "## Goal\nday0 day1 day2")


def test_a_secret_that_is_redacted_meanwhile_does_not_come_back(daemon, provider):
    thread, gate = after_an_outage(daemon, provider, days=2), provider.gate()
    provider.script(lambda request: say(gate, listing(request)), model="small")
    daemon.clock.skip(200)
    gate.reached()
    thread("thread/redact", secret="day0")
    gate.set()
    thread.rpc.event("compaction.finished", trigger="backlog", outcome="superseded")
    eventually(lambda: thread.turn() and summary(thread) == "## Goal\nday1")
    assert b"day0" not in daemon.stored_bytes()


def test_an_idle_backlog_that_cannot_be_stored_is_not_paid_for_in_a_loop(
    daemon, provider, monkeypatch
):
    async def full_disk(live, draft):
        raise Unavailable("The disk is full.", "Free some space.")

    rpc = daemon.start(lab={"max_attempts": 1}, context={"idle_min_tokens": 100})
    thread = rpc.thread().watched()
    thread.turn()
    thread.append(chatter(4, 300))
    provider.script(Failure(503), model="small")
    assert thread.compact(keep_recent_tokens=0)["method"] == "trim"
    thread.append(chatter(1))
    monkeypatch.setattr(backlog, "keep_pending", full_disk)
    daemon.clock.skip(301)
    rpc.event("compaction.finished", trigger="backlog")
    eventually(lambda: not rpc("daemon/status")["idle_jobs_running"])
    assert len(provider.requests("small")) == 2


def test_a_summary_that_was_fenced_by_an_earlier_release_is_replaced():
    digest = f"Folded.\n{fence('summary', 'Old <b>plan</b>', 1)}\nThat ends the record."
    assert "Old" not in wording.with_summary(digest, "New", has_gap=False)


def test_a_long_idle_summary_gives_way_to_a_turn_that_needs_room(daemon, provider):
    rpc, gate = daemon.start(lab=SMALL_WINDOWS, context={"idle_min_tokens": 100}), provider.gate()
    thread = rpc.thread().watched()
    thread.turn()
    thread.append(chatter(14, 490))
    provider.script(lambda request: say(gate, listing(request)), model="small")
    daemon.clock.skip(301)
    gate.reached()
    assert thread.turn()["status"] == "completed" and receipts(thread) == [("window", "trim")]
    assert rpc.event("compaction.finished", trigger="idle")["outcome"] == "superseded"
    gate.set()
