"""When prices have a thread shortened, and what it then reports."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.replay import Bill, Prices
from sessiond.compaction import policy
from sessiond.compaction.costs import Option
from tests.support.agent_work import TOOLS, is_cleared, receipts, rounds, work
from tests.support.messages_api import unmarked
from tests.support.provider import SUMMARY, Failure, say, use
from tests.support.samples import assistant, chatter, prose, text_of, user
from tests.support.waiting import eventually

PRICES = {"input_price": 4.0, "cached_price": 0.4, "cache_write_price": 5.0, "output_price": 20.0}
OWN_MODEL = {"summarizer_model": None}


def bills(requests):
    """The bill after each request."""
    bill = Bill(Prices())
    return [bill.charge(request) and bill.total for request in requests]


def test_a_busy_agent_is_cleared_in_batches_and_is_never_much_dearer_for_it(daemon, provider):
    rpc = daemon.start(agents={"off": {"model": "lab/big", "context": {"economize": False}}})
    thread, plain = (rpc.thread(tools=TOOLS, agent=a).watched() for a in ("default", "off"))
    work(thread, provider, 50)
    work(plain, provider, 50)
    ours, theirs = bills(provider.requests()[:51]), bills(provider.requests()[51:])
    assert ours[-1] < 0.75 * theirs[-1] and max(map(float.__truediv__, ours, theirs)) < 1.06
    assert 1 <= len(receipts(thread)) <= 4 and set(receipts(thread)) == {("economy", "clear")}
    assert all(not any(is_cleared(request)[-5:]) for request in provider.requests())
    assert receipts(plain) == []


@pytest.mark.parametrize(
    ("prices", "clearings"),
    [
        (PRICES | {"cached_price": 4.0}, range(4, 30)),
        (PRICES | {"cached_price": 0.04}, range(1)),
        ({"input_price": 0.0, "output_price": 0.0}, range(1)),
    ],
    ids=["no discount", "nearly free reads", "free"],
)
def test_the_prices_decide_how_often(daemon, provider, prices, clearings):
    thread = daemon.start(lab=prices).thread(tools=TOOLS).watched()
    work(thread, provider, 30)
    assert len(receipts(thread)) in clearings


def test_a_busy_chat_that_is_short_or_mostly_prose_is_left_alone(provider, rpc):
    short, chat = rpc.thread(tools=TOOLS).watched(), rpc.thread(tools=TOOLS)
    work(short, provider, 30, words=200)
    chat.append([user("Begin"), *rounds(10), *chatter(25, 500)])
    for _ in range(30):
        chat.turn()
    assert receipts(short) == receipts(chat) == [] and not provider.requests("small")
    reasons = [each("thread/context")["before_next_call"]["reason"] for each in (short, chat)]
    assert "short" in reasons[0] and "prose" in reasons[1]


def test_what_cannot_be_cleared_is_summarized_in_the_background_once_that_pays(daemon, provider):
    rpc, gate = daemon.start(tools={"never_clear": ["*"]}), provider.gate()
    thread = rpc.thread(tools=TOOLS).watched()
    provider.script(say(gate, SUMMARY), model="small")
    work(thread, provider, 75)
    gate.reached()
    assert receipts(thread) == []
    gate.set()
    eventually(lambda: thread("thread/context")["before_next_call"]["action"] == "apply_summary")
    thread.turn()
    assert receipts(thread) == [("economy", "summary")] and len(is_cleared(provider.last())) >= 5


def test_a_filling_window_is_cleared_so_that_no_summary_is_needed(daemon, provider):
    lab = PRICES | {"cached_price": 0.004, "context_window": 40_000}
    thread = daemon.start(lab=lab).thread(tools=TOOLS).watched()
    work(thread, provider, 25)
    assert set(receipts(thread)) == {("window", "clear")} and not provider.requests("small")


@pytest.mark.parametrize("economize", [True, False])
def test_an_idle_summary_waits_until_a_long_cache_is_cold(daemon, provider, economize):
    rpc = daemon.start(lab={"cache_ttl_s": 3600}, context={"economize": economize})
    thread = rpc.thread().watched()
    thread.append(chatter(20, 500))
    thread.turn()
    assert thread("thread/context")["when_idle"]["action"] == "summarize"
    daemon.clock.skip(301)
    assert rpc.event("compaction.finished")["outcome"] == "held"
    thread.turn("Back soon")
    assert "topic 0 answered" in text_of(provider.last())
    daemon.clock.skip(3500)
    assert thread.reasons() == ["start"]
    daemon.clock.skip(101)
    rpc.event("generation.opened")
    assert receipts(thread) == [("idle", "summary")] and len(provider.requests("small")) == 1


@pytest.mark.parametrize("never_clear", [[], ["*"]])
def test_a_held_summary_does_not_keep_a_busy_thread_long(daemon, provider, never_clear):
    rpc = daemon.start(lab={"cache_ttl_s": 3600}, tools={"never_clear": never_clear})
    thread = rpc.thread(tools=TOOLS).watched()
    thread.append(chatter(18, 500))
    thread.turn()
    daemon.clock.skip(301)
    assert rpc.event("compaction.finished")["outcome"] == "held"
    work(thread, provider, 35)
    assert receipts(thread)[0] == ("economy", "summary")
    assert never_clear or any(is_cleared(provider.last()))


def test_an_idle_summary_that_pays_at_once_does_not_wait(daemon, provider):
    rpc = daemon.start(lab={"cache_ttl_s": 3600, **PRICES, "cached_price": 2.0})
    thread = rpc.thread().watched()
    thread.append(chatter(30, 500))
    thread.turn()
    daemon.clock.skip(301)
    assert rpc.event("compaction.finished")["outcome"] == "compacted"


def test_an_idle_thread_is_only_cleared_if_that_is_enough(daemon, provider, rpc):
    thread = rpc.thread(tools=TOOLS).watched()
    work(thread, provider, 13)
    daemon.clock.skip(301)
    rpc.event("generation.opened")
    assert receipts(thread) == [("idle", "clear")] and not provider.requests("small")


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_the_turns_own_model_summarizes_at_the_end_of_its_warm_request(daemon, provider, api):
    rpc = daemon.start(lab={"cache_ttl_s": 3600, "api": api}, context=OWN_MODEL)
    thread = rpc.thread(tools=TOOLS, options={"parallel_tool_calls": False}).watched()
    thread.append(chatter(16, 500))
    for number in range(5):
        thread.turn(f"Note {number}: {prose(1200, number)}")
    provider.script(SUMMARY)
    daemon.clock.skip(301)
    assert rpc.event("compaction.finished")["method"] == "summary"
    turn, asked = map(unmarked, provider.requests()[-2:])
    items = "input" if api == "responses" else "messages"
    kept = len(asked[items]) - 2  # The question, and perhaps a filler.
    assert asked[items][:kept] == turn[items][:kept] and "Note 4" not in str(asked)
    same = ("tools", "system", "instructions", "tool_choice", "parallel_tool_calls")
    assert all(asked.get(field) == turn.get(field) for field in same)


def test_a_cache_with_no_mark_near_the_cut_is_not_counted_on(daemon, provider):
    thread = daemon.start(lab={"api": "anthropic"}, context=OWN_MODEL).thread(tools=TOOLS)
    thread.append(chatter(20, 500))
    thread.turn()
    provider.script(SUMMARY)
    assert thread.compact()["method"] == "summary" and "tools" not in provider.last()


@pytest.mark.parametrize(
    "answer", [use(("read", {})), "I will now read the file. " * 40, Failure(400)]
)
def test_a_model_that_goes_on_working_is_asked_again_with_markers(daemon, provider, answer):
    thread = daemon.start(context=OWN_MODEL).thread(tools=TOOLS)
    thread.append(chatter(20, 500))
    thread.turn()
    provider.script(answer, SUMMARY)
    assert thread.compact()["method"] == "summary"
    assert ["tools" in request for request in provider.requests()] == [True, True, False]


@pytest.mark.parametrize("why", ["cold", "markers are cheaper", "economize is off"])
def test_markers_are_used_when_extending_would_not_pay(daemon, provider, why):
    context = OWN_MODEL | {"economize": why != "economize is off", "idle_after_s": 0}
    thread = daemon.start(context=context).thread(tools=TOOLS)
    thread.append([user("Begin"), *rounds(8)] if "markers" in why else chatter(20, 500))
    thread.turn()
    daemon.clock.skip(301 if why == "cold" else 0)
    provider.script(SUMMARY)
    assert thread.compact()["method"] == "summary" and "tools" not in provider.last()


def test_usage_and_the_report_estimate_the_saving_net_of_summaries(daemon, provider, sessiond):
    def billing(text):
        return lambda request: say(text, usage=bill.charge(request, text))

    bill, rpc = Bill(Prices()), daemon.start(lab=PRICES)
    provider.defaults.update(big=billing("ok"), small=billing(SUMMARY))
    thread, plain = rpc.thread(), rpc.thread(identity="plain")
    for each in (thread, plain):
        bill.pause()
        each.append(chatter(20, 500))
        each.turn()
        if each is thread:
            assert each("usage/summary", by="total")["totals"][0]["saved"] is None
            each.compact()
        for _ in range(40):
            each.turn()
    (ours,), (theirs,) = (each("usage/summary", by="total")["totals"] for each in (thread, plain))
    assert ours["saved"] == pytest.approx(theirs["cost"] - ours["cost"], rel=0.1)
    assert ours["saved_tokens"] == pytest.approx(
        theirs["input_tokens"] - ours["input_tokens"], rel=0.1
    )
    said = f"About ${ours['saved']:.4f} was saved"
    assert (
        said in sessiond("usage").err
        and said in sessiond("thread", "report", thread.id, "-o", "-").out
    )
    assert (
        "Before it: leave it alone, as the thread is short"
        in sessiond("thread", "context", thread.id).out
    )


def test_a_pinned_message_is_not_counted_as_saved(rpc):
    thread = rpc.thread()
    ids = thread.append([user(prose(4000)), assistant("Noted"), *chatter(6, 300)])
    thread("thread/pin", message_id=ids[0])
    done = thread.compact(keep_recent_tokens=0)
    thread.turn()
    saved = thread("usage/summary", by="total")["totals"][0]["saved_tokens"]
    assert saved <= done["tokens_before"] - done["tokens_after"]


OPTION = st.builds(Option, st.integers(0, 10**5), st.floats(0, 1e6), st.floats(-1e5, 1e5))
SITUATION = st.builds(
    policy.Situation,
    tokens=st.integers(0, 10**6),
    prepare_at=st.just(650_000),
    compact_at=st.just(800_000),
    idle_min_tokens=st.just(16_000),
    left_alone=st.sampled_from([None, "it is short"]),
    options=st.builds(
        policy.Options,
        OPTION,
        OPTION,
        st.floats(1, 1e5),
        st.none() | st.floats(0, 1e6),
        st.sampled_from([1, 2, 16]),
    ),
)


@given(SITUATION)
def test_the_policy_gives_a_reason_and_never_trades_a_warm_cache_for_less(now):
    decision, clearing = policy.before_call(now), now.options.clearing
    assert decision.reason and policy.when_idle(now).reason
    if decision.trigger == "economy":
        assert not now.left_alone and now.summary != "writing"
    if decision[:2] == ("clear", "economy"):
        assert clearing.rent >= clearing.price
        assert policy.before_call(replace(now, is_warm=False)).action == "clear"
    if now.left_alone and now.is_warm and now.tokens < now.prepare_at and now.summary != "backlog":
        assert decision.action == "nothing"
