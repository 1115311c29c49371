"""Compaction inside a turn."""

import pytest

from tests.support.provider import SUMMARY, Failure, say, use
from tests.support.samples import chatter, prose, text_of, tool, typed, user

OVERFLOW = Failure(400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}})


def start(daemon, **context):
    return daemon.start(lab={"models": {"big": {"context_window": 10_000}}}, context=context)


def sized(rpc, tokens, **params):
    thread = rpc.thread(**params).watched()
    thread.append(chatter(tokens // 1000, 490))
    return thread


def triggers(thread):
    return [each["receipt"]["trigger"] for each in thread.generations()[1:]]


def test_past_the_threshold_a_turn_compacts_first_and_its_request_is_last(daemon, provider):
    thread = sized(start(daemon, compact_at=0.5, prepare_at=1.0), 6000)
    assert thread.turn("Now task B")["status"] == "completed"
    assert triggers(thread) == ["window"] and SUMMARY in text_of(provider.last())
    assert typed(provider.last()) == "Now task B"

    thread = sized(daemon.restart(context={"compact_at": 0.8}), 6000)
    thread.turn()
    assert triggers(thread) == [] and len(provider.requests("small")) == 1


def test_thirty_large_results_in_one_turn_are_each_budgeted(daemon, provider):
    rpc = start(daemon)
    thread = rpc.thread(tools=[tool("read")]).watched()
    provider.script(*[use(("read", {}))] * 30)
    turn_id = thread.start("Read <every> file")
    for number in range(30):
        call_id = rpc.event("tool.requested")["call_id"]
        rpc("tool/respond", call_id=call_id, output=f"file {number}: {prose(1500)}")
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    for number, request in enumerate(provider.requests()):
        assert len(text_of(request).split()) < 8000
        assert text_of(request, "user").count("Read <every> file") == 1
        assert number == 0 or request["messages"][-1]["content"].startswith(f"file {number - 1}:")


def test_a_summary_is_prepared_ahead_so_that_the_turn_does_not_wait(daemon, provider):
    rpc, gate = start(daemon, prepare_at=0.5), provider.gate()
    thread = sized(rpc, 6000)
    provider.script(say(gate, SUMMARY), say(provider.gate()), model="small")
    thread.turn()
    gate.reached()
    assert thread.turn("while it is written")["status"] == "completed"
    assert triggers(thread) == []
    gate.set()
    assert thread.turn(prose(2200))["status"] == "completed"
    assert triggers(thread) == ["window"]
    assert SUMMARY in text_of(provider.last()) and "while it is written" in text_of(provider.last())


def test_an_overflow_error_compacts_and_retries_once(provider, rpc):
    thread = sized(rpc, 3000)
    provider.script(OVERFLOW, "fits")
    assert thread.turn()["text"] == "fits" and triggers(thread) == ["overflow"]

    thread = sized(rpc, 3000)
    provider.script(OVERFLOW, OVERFLOW)
    error = thread.turn()["error"]
    assert error["kind"] == "context_overflow" and "larger window" in error["hint"]
    assert len(provider.requests()) == 4
    assert thread.turn()["status"] == "completed"


def test_a_window_that_the_server_reports_is_remembered(provider, rpc):
    thread = sized(rpc, 5000)
    provider.script(Failure(400, {"error": {"type": "exceed_context_size_error", "n_ctx": 4096}}))
    thread.turn()
    assert thread("thread/context")["context_window"] == 4096


def test_a_request_too_large_for_the_window_does_not_wedge_the_thread(daemon, provider):
    provider.defaults["big"] = lambda r: OVERFLOW if len(text_of(r).split()) > 10_000 else "ok"
    thread = start(daemon).thread()
    assert thread.turn(prose(20_000))["error"]["kind"] == "context_overflow"
    assert thread.turn("Something small")["status"] == "completed"


def test_when_the_prefix_alone_is_too_large_it_stops_and_says_why(daemon, provider):
    daemon.configure(tools={"never_defer": ["huge"]})
    rpc = start(daemon)
    thread = sized(rpc, 4000, tools=[tool("huge", prose(8200))])
    for _ in range(4):
        assert thread.turn()["status"] == "completed"
    assert "the tools" in rpc.event("compaction.finished", outcome="futile")["reason"]
    assert len(provider.requests("small")) <= 2


def test_a_failing_summarizer_inside_a_turn_falls_back_to_the_trim_and_says_so(daemon, provider):
    rpc = start(daemon)
    provider.defaults["small"] = Failure(500)
    assert sized(rpc, 9000).turn()["status"] == "completed"
    finished = rpc.event("compaction.finished")
    assert finished["method"] == "trim" and "summarizer failed" in finished["reason"]


def test_reported_usage_calibrates_the_count(daemon, provider):
    thread = sized(start(daemon, prepare_at=1.0), 4000)
    provider.script(say("a", usage={"prompt_tokens": 3}), say("b", usage={"prompt_tokens": 9000}))
    thread.turn()
    thread.turn()
    assert triggers(thread) == []
    thread.turn()
    assert triggers(thread) == ["window"]


def test_a_turn_can_be_cancelled_while_it_compacts(daemon, provider):
    rpc, gate = start(daemon), provider.gate()
    thread = sized(rpc, 9000)
    provider.script(say(gate), model="small")
    turn_id = thread.start()
    gate.reached()
    assert rpc("turn/cancel", turn_id=turn_id)["status"] == "cancelled"
    assert triggers(thread) == []
    assert thread.turn()["status"] == "completed"


@pytest.mark.parametrize("words", [4200, 50_000])
def test_a_result_that_the_model_has_not_seen_is_never_folded(daemon, provider, words):
    daemon.configure(tools={"max_result_bytes": 10**6})
    rpc = start(daemon, compaction_method="trim")
    thread = sized(rpc, 3000, tools=[tool("deploy")])
    provider.script(use(("deploy", {}), ("missing", {})))
    turn_id = thread.start()
    output = f"BEGIN {prose(words)} END"
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output=output)
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    sent, small = (message["content"] for message in provider.last()["messages"][-2:])
    stored = thread.messages()[-3]
    assert stored["text"] == output and small.endswith("history, memory.")
    assert sent.startswith("BEGIN") and sent.endswith("END") and len(sent.split()) < 8000
    assert sent == output if words < 8000 else stored["id"] in sent
    assert sent in text_of(daemon.restart().on(thread).request())


def test_one_large_request_does_not_stop_later_compactions(daemon):
    thread = start(daemon).thread()
    thread.turn(prose(8200))
    thread.turn()
    assert thread("thread/get")["tokens"] < 2000


def test_pins_that_fill_the_window_cause_no_compaction_on_every_turn(daemon, provider):
    thread = start(daemon).thread()
    thread("thread/pin", message_id=thread.append([user(prose(10_500)), *chatter(2)])[0])
    assert {thread.turn()["status"] for _ in range(4)} == {"completed"}
    assert provider.requests("small") == []


def test_the_request_keeps_its_recall_note_through_a_compaction(daemon, provider):
    rpc = daemon.start(memory={"block_max_tokens": 0})
    rpc("memory/add", text="The cat is allergic to fish")
    provider.script(OVERFLOW)
    sized(rpc, 3000).turn("Feed my cat")
    assert ["allergic" in text_of(request) for request in provider.requests()] == [True, True]
