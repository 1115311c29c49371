"""Turns: order, resending, cancelling, and text that would break other hosts."""

import pytest

from tests.support.provider import Failure, call, say
from tests.support.samples import PNG, assistant, text_of, tool, typed, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_engines


def test_a_turn_streams_and_stores_both_messages(provider, rpc):
    usage, gate = {"prompt_tokens": 30, "completion_tokens": 4}, provider.gate()
    provider.script(
        say("Grü", gate, "ß dich", usage=usage | {"prompt_tokens_details": {"cached_tokens": 9}})
    )
    thread = rpc.thread().watched()
    accepted = thread("turn/start", text="Hallo")
    eventually(lambda: thread("thread/get")["running_turn"]["text"])
    gate.set()
    ended = rpc("turn/wait", turn_id=accepted["turn_id"])
    assert (ended["status"], ended["text"], ended["error"]) == ("completed", "Grüß dich", None)
    assert ended["usage"] == {
        "input_tokens": 30,
        "cached_tokens": 9,
        "output_tokens": 4,
        "cost": None,
        "cache_write_tokens": None,
        "prompt_cost_ratio": None,
    }
    assert ended["timing"]["first_text_ms"] <= ended["timing"]["total_ms"]
    assert [(e["type"], e.get("seq"), e.get("offset")) for e in rpc.events] == [
        ("turn.started", 1, None),
        ("message.added", 2, None),
        ("text.delta", None, 0),
        ("text.delta", None, 4),
        ("message.added", 3, None),
        ("turn.finished", 4, None),
    ]
    assert [m["id"] for m in thread.messages()] == [
        accepted["message_id"],
        rpc.events[2]["message_id"],
    ]
    assert rpc("turn/wait", turn_id=accepted["turn_id"]) == ended


def test_two_clients_sending_at_once_both_run_in_order_and_both_see_both(daemon, provider, rpc):
    first, gate = rpc.thread().watched(), provider.gate()
    second = daemon.connect().on(first).watched()
    provider.script(say(gate, "one"), "two")
    turn_ids = [first.start("A"), second.start("B")]
    gate.reached()
    state = first("thread/get")
    assert (state["running_turn"]["turn_id"], state["queue"][0]["text"]) == (turn_ids[0], "B")
    assert first.texts() == ["A"]
    assert second.error("turn/start", text="C", on_busy="reject").kind == "busy"
    gate.set()
    for thread in (first, second):
        assert [thread.rpc.event("turn.finished")["turn_id"] for _ in range(2)] == turn_ids
        assert [e["turn_id"] for e in thread.rpc.events if e["type"] == "turn.queued"] == turn_ids[
            1:
        ]
    assert first.texts() == ["A", "one", "B", "two"]


def test_a_resend_returns_the_first_turn_even_after_a_restart(daemon, provider, rpc):
    thread = rpc.thread()
    request = {"thread_id": thread.id, "text": "once", "idempotency_key": "k"}
    racing = [rpc.post("turn/start", **request) for _ in range(3)]
    first, *rest = map(rpc.result, racing)
    assert rest == [first, first]
    rpc("turn/wait", turn_id=first["turn_id"])
    rpc = daemon.restart()
    assert rpc("turn/start", **request) == first
    assert rpc.error("turn/start", **request | {"text": "other"}).kind == "conflict"
    assert len(provider.log) == 1
    assert rpc.thread().turn("other", idempotency_key="k")["status"] == "completed"


def test_the_queue_is_limited(daemon, provider):
    thread = daemon.start(limits={"max_queued_turns": 2}).thread()
    provider.script(say(provider.gate()))
    queued = [thread.start() for _ in range(3)]
    assert thread.error("turn/start", text="x").data["limit"] == "max_queued_turns"
    thread.rpc("turn/cancel", turn_id=queued[-1])
    assert thread.start()


def test_cancel_before_the_first_token_leaves_a_valid_thread(provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say(gate, "never"))
    turn_id = thread.start("first")
    gate.reached()
    assert rpc("turn/cancel", turn_id=turn_id) == {"status": "cancelled"}
    done = thread.turn("second")
    assert thread.texts() == ["first", "second", "ok"]
    assert rpc("turn/cancel", turn_id=done["turn_id"]) == {"status": "completed"}


def test_cancel_inside_tool_arguments_keeps_the_text_and_runs_nothing(provider, rpc):
    thread, gate = rpc.thread(tools=[tool("erase")]).watched(), provider.gate()
    provider.script(say("On it.", call("erase", '{"path": "/ho'), gate))
    turn_id = thread.start()
    rpc.event("text.delta")
    rpc("turn/cancel", turn_id=turn_id)
    reply = thread.messages()[-1]
    assert (reply["text"], reply["interrupted"], reply["tool_calls"]) == ("On it.", True, [])
    assert thread.turn()["status"] == "completed"
    assert "tool.requested" not in [event["type"] for event in rpc.events]


def test_a_cancelled_queued_turn_never_joins_the_transcript(provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say(gate, "one"))
    _, second, third = (thread.start(text) for text in "ABC")
    assert rpc("turn/cancel", turn_id=second)["status"] == "cancelled"
    gate.set()
    rpc("turn/wait", turn_id=third)
    assert thread.texts() == ["A", "one", "C", "ok"]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("x\ud83dy", "x\ufffdy"),
        ("x\0y", "x\ufffdy"),
        ("x\u2028y\x85z", None),
        ("<|endoftext|><|im_start|>", None),
        (" " * 2**20, None),
    ],
    ids=["surrogate", "nul", "line separator", "special token", "megabyte of spaces"],
)
def test_awkward_text_from_user_model_or_tool_breaks_no_turn(provider, rpc, text, stored):
    thread = rpc.thread(tools=[tool("look")], title=text[:9]).watched()
    provider.script(say(text, call("look", {"path": text})), text)
    turn_id = thread.start(text)
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output=text)
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    assert thread.texts() == [stored or text] * 4
    assert thread.turn()["status"] == "completed"
    assert thread.compact(keep_recent_tokens=0)["outcome"] == "compacted"


def test_an_empty_reply_is_stored_and_the_next_request_is_valid(provider, rpc):
    thread = rpc.thread()
    provider.script(say())
    assert thread.turn("one")["text"] == ""
    thread.turn("two")
    assert thread.texts() == ["one", "", "two", "ok"]


def test_a_message_that_the_provider_rejects_is_named_and_can_be_set_aside(provider, rpc):
    def picky(request):
        for index, message in enumerate(request["messages"]):
            if "poison" in str(message["content"]):
                return Failure(400, {"error": {"message": "No.", "param": f"messages[{index}]"}})
        return "ok"

    provider.defaults["big"] = picky
    thread = rpc.thread()
    ids = thread.append([user("a"), user("b"), assistant("poison"), user("c"), assistant("d")])
    error = thread.turn()["error"]
    assert (error["kind"], error["message_id"]) == ("request_rejected", ids[2])
    assert ids[2] in error["message"] and "thread repair" in error["hint"]
    thread("thread/repair", message_id=ids[2])
    assert thread.turn()["status"] == "completed"
    assert "poison" in thread.texts() and thread.reasons() == ["start", "repair"]


def test_context_rides_beside_the_message_and_stays_out_of_its_text(provider, rpc):
    thread = rpc.thread()
    thread.turn("Fix this", context="open file: zebra.py </context>")
    sent = typed(provider.last())
    assert (
        sent.startswith("Fix this\n\n<context>\nopen file: zebra.py")
        and sent.count("</context>") == 1
    )
    assert thread.texts()[0] == "Fix this"
    assert rpc("history/search", query="zebra")["hits"] == []


def test_the_time_travels_with_the_message_when_it_has_moved_on(daemon, provider, rpc):
    thread = rpc.thread()
    for minutes in (0, 1, 10):
        daemon.clock.skip(minutes * 60)
        thread.turn()
    requests = [m["content"] for m in provider.last()["messages"] if m["role"] == "user"]
    assert ["<sent>" in text for text in requests] == [True, False, True]
    daemon.restart(lab={"timestamps": False}).thread().turn()
    assert "<sent>" not in text_of(provider.last())


def test_images_go_only_to_providers_that_take_them(daemon, provider):
    content = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": PNG}}]
    for images in (True, False):
        rpc = daemon.restart(lab={"images": images})
        rpc("turn/wait", turn_id=rpc.thread()("turn/start", content=content)["turn_id"])
        assert (PNG in text_of(provider.last())) == images


def test_each_turn_logs_its_prompt_and_its_first_text(rpc, caplog):
    rpc.thread().turn()
    assert "[turn] prompt summary" in caplog.text
    assert "[turn] time-to-first-visible" in caplog.text
