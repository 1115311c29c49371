"""A decision model as an agent's model."""

import json

import pytest

from tests.support.provider import Failure
from tests.support.samples import chatter, chosen, tool


def offer(state, **more):
    return {"state": state, "options": {"left": "Go left", "right": None}, **more}


def start(daemon, provider, **config):
    provider.decide = lambda state, question: chosen("right", question)
    agent = {"model": "decision/default", "instructions": "Find the exit."}
    daemon.configure(context={"summarizer_model": None})
    return daemon.deciding().start(agent=agent, **config).thread(tools=[tool("move")]).watched()


def answer(thread, output, **more):
    asked = thread.rpc.event("tool.requested")
    thread.rpc("tool/respond", call_id=asked["call_id"], output=output, **more)
    return asked


def test_each_step_is_one_decision_on_the_current_state_alone(daemon, provider):
    thread = start(daemon, provider)
    thread.append(chatter(50))
    turn_id = thread.start(json.dumps(offer("room 0")))
    assert answer(thread, offer("room 1", question="Which door?", tool="history"))["arguments"] == {
        "path": "right"
    }
    call_id = thread.rpc.event("tool.requested")["call_id"]
    thread = daemon.restart().on(thread).watched()
    thread.rpc("tool/respond", call_id=call_id, output={"state": "hall", "options": ["out"]})
    assert answer(thread, "You are outside")["arguments"] == {"path": "out"}
    ended = thread.rpc("turn/wait", turn_id=turn_id)
    assert ended["status"] == "completed" and ended["usage"]["input_tokens"] == 180
    assert ended["text"].startswith("Done after 3 steps") and "You are outside" in ended["text"]
    asked = [(body["state"], body["questions"]["q"]["instructions"]) for body in provider.decided]
    assert asked == [("room 0", "Find the exit."), ("room 1", "Which door?")]

    assert thread.request() == {} and thread.error("thread/repair").kind == "conflict"
    assert thread.compact()["method"] == "trim" and not provider.log
    thread("thread/update", model="lab/big")
    assert thread.turn()["text"] == "ok" and "outside" in json.dumps(provider.last())


def test_with_no_tool_the_choice_is_the_answer(daemon, provider):
    thread = start(daemon, provider).rpc.thread()
    assert thread.turn(json.dumps(offer("here")))["text"] == "right"


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        ("outage", "provider_error"),
        ("invalid", "invalid_answer"),
        ("tool error", "invalid_params"),
        ("limit", "limit_exceeded"),
    ],
)
def test_a_failure_ends_the_turn_as_blocked_with_a_summary(daemon, provider, cause, kind):
    thread = start(daemon, provider, limits={"max_model_calls": 1 if cause == "limit" else 9})
    turn_id = thread.start(json.dumps(offer("room 0")))
    call_id = thread.rpc.event("tool.requested")["call_id"]
    provider.decide = lambda state, question: (
        Failure(401) if cause == "outage" else {"choice": "up"}
    )
    thread.rpc(
        "tool/respond", call_id=call_id, output=offer("room 1"), is_error=cause == "tool error"
    )
    ended = thread.rpc("turn/wait", turn_id=turn_id)
    assert (ended["status"], ended["error"]["kind"]) == ("blocked", kind)
    assert all(part in ended["text"] for part in ("after 1 step;", "right", "room 1"))
    assert ended["error"]["message"] in ended["text"] == thread.texts()[-1]


def test_free_text_is_blocked_with_the_shape_to_send(daemon, provider):
    ended = start(daemon, provider).turn("Write me a poem")
    assert ended["status"] == "blocked" and '"options"' in ended["error"]["hint"]


def test_its_calls_pass_through_the_rails(daemon, provider):
    thread = start(daemon, provider, rails={"gate": {"tools": ["*"]}})
    provider.decide = lambda state, q: {"noul": 1} if q["type"] == "noul" else chosen("left", q)
    ended = thread.turn(json.dumps(offer("room 0")))
    assert ended["status"] == "blocked" and "safety check refused" in ended["text"]
