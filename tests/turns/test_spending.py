"""Every call is accounted for, held to the caps, and says why it missed the cache."""

import pytest

from tests.support.provider import SUMMARY, say, use
from tests.support.samples import billed, chatter, tool
from tests.support.waiting import eventually

PRICES = {"input_price": 2.0, "cached_price": 0.2, "output_price": 10.0}


def costing(dollars, text="ok"):
    return say(text, usage=billed(9000) | {"cost": dollars})


def totals(rpc, by):
    return {each["key"]: each for each in rpc("usage/summary", by=by)["totals"]}


def test_calls_are_totalled_by_purpose_and_an_unknown_cost_is_never_zero(daemon, provider):
    rpc = daemon.start(lab={"models": {"big": PRICES}})
    thread = rpc.thread()
    thread.append(chatter(1, words=250))
    provider.script(say("ok", usage=billed(1000, 100, cached=500)))
    usage = thread.turn()["usage"]
    provider.script("None", say(SUMMARY, usage=billed(900)), model="small")
    thread("memory/extract")
    thread.compact(keep_recent_tokens=0)
    thread("thread/delete")
    found = totals(rpc, "purpose")
    assert found["turn"]["cost"] == usage["cost"] == pytest.approx(0.0021)
    assert found["turn"]["cache_rate"] == 0.5 and 0 < usage["prompt_cost_ratio"] < 0.5
    assert (found["summary"]["input_tokens"], found["summary"]["cost"]) == (900, None)
    assert (found["extraction"]["calls"], found["extraction"]["unpriced_calls"]) == (1, 1)
    assert totals(rpc, "model").keys() == {"lab/big", "lab/small"}
    assert rpc("usage/summary", identity="other")["totals"] == []


def test_the_next_calls_cost_is_estimated_from_the_state_of_the_cache(daemon, provider):
    thread = daemon.start(lab=PRICES).thread()
    thread.append(chatter(20))
    provider.script(say("ok", usage=billed(3000)))
    thread.turn()
    warm = thread("thread/context")["next_call"]
    daemon.clock.skip(301)
    cold = thread("thread/context")["next_call"]
    assert (warm["cached_tokens"], warm["miss"]) == (3000, None)
    assert (cold["cached_tokens"], cold["miss"]) == (0, "idle")
    assert cold["cost"] == pytest.approx(cold["input_tokens"] * 2e-6) and warm["cost"] < 0.001


def test_a_cache_write_has_its_own_price(daemon, provider):
    provider.script(say("ok", usage=billed(1000, 0, written=1000)))
    thread = daemon.start(lab=PRICES | {"cache_write_price": 7.0}).thread()
    assert thread.turn()["usage"]["cost"] == pytest.approx(0.007)


def test_the_cap_per_turn_stops_a_tool_loop_and_the_next_turn_starts_afresh(daemon, provider):
    thread = daemon.start(spending={"max_per_turn": 1.0}).thread()
    provider.script(*[costing(0.6, use(("history", {"query": "x"})).items[0])] * 2)
    assert thread.turn()["error"]["limit"] == "max_per_turn" and len(provider.log) == 2
    assert "cost of lab/big is unknown" in thread.turn()["warnings"][0]


@pytest.mark.parametrize("cap", ["max_per_thread", "max_per_day"])
def test_a_cap_counts_background_work_stops_it_and_outlasts_a_restart(daemon, provider, cap):
    thread = daemon.start(spending={cap: 1.0}, context={"idle_min_tokens": 0}).thread()
    daemon.clock.skip(86400 - (daemon.clock.now() / 1000 + daemon.clock.utc_offset() * 60) % 86400)
    provider.script(costing(0.5))
    provider.script(costing(0.5, SUMMARY), model="small")
    thread.append(chatter(60))
    thread.turn()
    daemon.clock.skip(400)
    eventually(lambda: thread.reasons() == ["start", "compact"])

    thread = daemon.restart().on(thread)
    assert thread.turn()["error"]["limit"] == cap
    thread.append(chatter(60))
    assert thread.compact()["method"] == "trim" and len(provider.log) == 2
    assert (thread.rpc.thread().turn()["status"] == "completed") == (cap == "max_per_thread")
    daemon.clock.skip(86400)
    assert (thread.turn()["status"] == "completed") == (cap == "max_per_day")


def test_each_miss_names_the_first_segment_that_differed_or_the_idle_time(daemon, provider):
    def miss(cached=0, **agent):
        if agent:
            daemon.configure(agent=agent)
            rpc("daemon/reload")
        provider.script(say("ok", usage=billed(2000, cached=cached)))
        thread.turn()
        return thread("usage/calls")["calls"][0]

    rpc = daemon.start(agent={"instructions": {"stable": "S", "volatile": "V"}})
    thread = rpc.thread()
    thread.append(chatter(5))
    assert [miss(cached)["miss"] for cached in (0, 1990, 0)] == ["first", None, "provider"]
    daemon.clock.skip(400)
    late = miss()
    assert late["miss"] == "idle" and late["idle_ms"] >= 400_000
    assert miss(instructions={"volatile": "W"})["miss"] == "volatile"
    assert miss(instructions={"stable": "T", "volatile": "X"})["miss"] == "stable"
    thread("thread/update", tools=[tool("look")])
    assert miss()["miss"] == "tools"
    thread.compact(keep_recent_tokens=0)
    assert miss()["miss"] == "summary"
    thread.append(chatter(5))
    rpc("memory/add", text="Has a cat")
    thread.compact(keep_recent_tokens=0)
    assert miss()["miss"] == "memory"
    thread("thread/rewind", message_id=thread.messages()[-2]["id"])
    assert miss()["miss"] == "messages"
