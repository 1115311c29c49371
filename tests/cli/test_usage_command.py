"""What things cost, as `usage`, `thread turns` and `thread context` tell it."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.billing import PRICES, reply
from tests.support.console import run
from tests.support.provider import SUMMARY, use
from tests.support.samples import chatter, tool

DAY_S = 86_400


def test_usage_sums_by_day_model_thread_and_purpose(daemon, provider):
    rpc = daemon.start(lab=PRICES, context={"idle_after_s": 0})
    assert "No model calls" in run("usage").err
    daemon.clock.freeze()
    first_day = datetime.fromtimestamp(daemon.clock.now() / 1000, UTC).astimezone()
    trip, other = rpc.thread(title="Trip"), rpc.thread(title="Other")
    trip.append(chatter(4))
    provider.script(reply("a", 1000, 0), reply("b", 1000, 900), reply("c", 2000, 0), "unbilled")
    provider.script(reply(SUMMARY, 500, None), model="small")
    trip.turn()
    trip.turn()
    daemon.clock.skip(2 * DAY_S)
    trip.turn()
    trip.compact(keep_recent_tokens=0)
    other.turn()
    provider.script(reply("theirs", 7000, 0))
    rpc.thread(identity="bo").turn()

    days = run("usage")
    assert days.rows[0] == {
        "day": first_day.date().isoformat(),
        "calls": "2",
        "input": "2000",
        "cached": "45%",
        "output": "20",
        "cost": "$0.0139",
        "cache misses": "first 1",
    }
    assert days.rows[1]["cost"] == "$0.0270+" and "idle 1" in days.rows[1]["cache misses"]
    assert "leaves out 1 call " in days.err
    total = run("usage", "--json").json["total"]
    # The summarizer said nothing of its cache, so it has no part in the rate.
    assert (total["calls"], total["cache_rate"]) == (5, pytest.approx(900 / 4000))
    shown = run("usage", columns=100)
    assert "$0.0409+" in shown.out.splitlines()[-1] and "cache had expired" in shown.err

    def costs(by, *flags):
        return [(row[by], row["cost"]) for row in run("usage", "--by", by, *flags).rows]

    assert costs("model") == [("lab/big", "$0.0349+"), ("lab/small", "$0.0060")]
    assert costs("purpose") == [("turn", "$0.0349+"), ("summary", "$0.0060")]
    assert costs("thread") == [(trip.id, "$0.0409"), (other.id, "-")]
    assert costs("thread", "--all-identities")[0][1] == "$0.0710"
    between = (first_day + timedelta(days=1)).isoformat()
    assert costs("model", "--until", between) == [("lab/big", "$0.0139")]
    assert len(costs("day", "--since", between)) == 1
    assert costs("day", "--limit=1") == costs("day")[1:]

    trip("thread/delete")
    calls = run("usage", "--calls", "--thread", trip.id[:10]).rows
    assert [(row["purpose"], row["cached"], row["cache miss"]) for row in calls] == [
        ("summary", "-", "-"),
        ("turn", "0", "idle 2 d"),
        ("turn", "900", "-"),
        ("turn", "0", "first"),
    ]
    assert "No thread" in run("usage", "--thread=zzz", status=1).err
    assert "Give one" in run("usage", "--calls", "--by=day", status=2).err
    assert "earlier than" in run("usage", "--since=1d", "--until=2d", status=2).err


def test_turns_and_context_show_times_and_cost(daemon, provider):
    rpc = daemon.start(lab=PRICES)
    thread = rpc.thread(tools=[tool("clock")]).watched()
    calling = use(("clock", {}))
    calling.usage = reply("", 400, 0).usage
    provider.script(calling, reply("noon", 500, 400))
    turn_id = thread.start()
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output="12:00")
    turn = rpc("turn/wait", turn_id=turn_id)

    (row,) = run("thread", "turns", thread.id).rows
    times = turn["timing"]["first_text_ms"], turn["timing"]["first_tool_call_ms"]
    assert (int(row["text ms"]), int(row["tool ms"])) == times
    assert row["cost"] == "$0.0074" and row["prompt"] == f"{turn['usage']['prompt_cost_ratio']:.0%}"

    context, shown = thread("thread/context"), run("thread", "context", thread.id)
    assert [(row["segment"], int(row["tokens"])) for row in shown.rows] == [
        (each["name"], each["tokens"]) for each in context["segments"]
    ]
    bars = [len(row[""]) for row in sorted(shown.rows, key=lambda row: int(row["tokens"]))]
    assert bars == sorted(bars) and 0 < bars[0] < bars[-1]
    assert f"${context['next_call']['cost']:.4f}" in shown.out and "miss" not in shown.out
    assert run("thread", "context", thread.id, "--request").json == context["request"]
    daemon.clock.skip(3600)
    assert "cache had expired" in run("thread", "context", thread.id).out
