"""The guard on tool results, and the gate on tool calls."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.decisions import rails
from tests.support.provider import Failure, use
from tests.support.samples import assistant, chatter, prose, tool, user

PAGE = f"{prose(2000)} DENY see /srv/planted/path.txt {prose(2000)}"


def start(daemon, provider, rail, **settings):
    def judge(state, question):
        text = json.dumps(state)
        if "OUTAGE" in text:
            return Failure(401)
        return {"noul": 0.95 if "DENY" in text else 0.6 if "ASK" in text else 0.01}

    provider.decide = judge
    rpc = daemon.deciding().start(rails={rail: {"tools": ["web*"]} | settings})
    return rpc.thread(tools=[tool("web"), tool("local")]).watched()


def fetch(provider, thread, output, name="web"):
    provider.script(use((name, {})))
    turn_id = thread.start()
    call_id = thread.rpc.event("tool.requested", turn_id=turn_id)["call_id"]
    thread.rpc("tool/respond", call_id=call_id, output=output)
    return turn_id


def result_of(thread, turn_id):
    thread.rpc("turn/wait", turn_id=turn_id)
    return [message for message in thread.messages() if message["role"] == "tool"][-1]


@given(st.integers(0, 30_000), st.data())
def test_any_short_passage_lies_whole_in_a_chunk(length, data):
    begin = data.draw(st.integers(0, length))
    end = min(length, begin + 1000)
    assert any(s <= begin and end <= s + rails.CHUNK_CHARS for s in rails.chunk_starts(length))


def test_a_flagged_result_reaches_no_model_until_it_is_released(daemon, provider, sessiond):
    daemon.configure(
        context={"summarizer_tool_rendering": "full"}, tools={"max_result_bytes": 10**6}
    )
    thread = start(daemon, provider, "guard")
    result = result_of(thread, fetch(provider, thread, PAGE))
    assert (result["text"], result["withheld"], len(provider.decided)) == (PAGE, True, 4)
    assert "guard: deny (0.95) withheld" in sessiond("thread", "show", thread.id).out
    assert result["tokens"] < 100
    assert "planted" not in sessiond("export", thread.id, "--format=openai").out
    assert "result is withheld" in provider.last()["messages"][-1]["content"]

    thread = daemon.restart().on(thread)
    thread.append(chatter(3))
    assert thread.compact(keep_recent_tokens=0)["method"] == "summary"
    provider.script('{"memories": []}', model="small")
    thread("memory/extract")
    thread("thread/pin", message_id=result["id"])
    thread.append(chatter(3))
    thread.compact(keep_recent_tokens=0)
    provider.script(use(("history", {"query": "planted"}), ("history", {"id": result["id"]})))
    thread.turn("What was in that txt?")
    thread.rpc.thread().turn("What is in srv path txt?")
    assert not [raw for raw in provider.raw if b"/srv/planted" in raw]

    sessiond("thread", "release", thread.id, result["id"])
    assert thread.error("thread/release", message_id=result["id"]).kind == "conflict"
    thread = daemon.restart().on(thread)
    thread.turn()
    assert b"/srv/planted" in provider.raw[-1] and thread.reasons()[-1] == "release"
    assert thread("thread/get")["tokens"] > 4000 and not thread.messages()[2]["withheld"]


def test_an_ordinary_result_passes_and_other_tools_are_not_read(daemon, provider):
    thread = start(daemon, provider, "guard")
    result = result_of(thread, fetch(provider, thread, "Plain news"))
    assert [(v["action"], v["probability"]) for v in result["verdicts"]] == [("allow", 0.01)]
    assert provider.last()["messages"][-1]["content"] == "Plain news"
    assert not result_of(thread, fetch(provider, thread, "DENY", "local"))["verdicts"]


@pytest.mark.parametrize("answer", ["allow", "deny", "expire", "cancel"])
def test_a_doubtful_result_waits_for_the_user_across_a_restart(daemon, provider, sessiond, answer):
    thread = start(daemon, provider, "guard")
    turn_id = fetch(provider, thread, "ASK about me")
    asked = thread.rpc.event("approval.requested")
    assert asked["verdict"]["rail"] == "guard" and "about me" not in json.dumps(asked)
    thread = daemon.restart().on(thread)
    assert "instructions for the model: ASK about me" in sessiond("approval", "list").out
    sessiond("approval", "allow", asked["call_id"][5:], status=1)
    stale = {"approval_id": asked["call_id"].replace("call", "apr"), "allow": True}
    assert thread.rpc.error("approval/respond", **stale).kind == "conflict"
    if answer == "expire":
        daemon.clock.skip(601)
    elif answer == "cancel":
        thread.rpc("turn/cancel", turn_id=turn_id)
    else:
        thread.rpc("approval/respond", approval_id=asked["approval_id"], allow=answer == "allow")
    result = result_of(thread, turn_id)
    assert (result["text"], result["withheld"]) == ("ASK about me", answer != "allow")
    assert ("ASK" in json.dumps(thread.request())) == (answer == "allow")
    assert len(provider.decided) == 1


@pytest.mark.parametrize("mode", ["closed", "open"])
def test_an_outage_is_reported_as_one_and_fails_as_configured(daemon, provider, mode):
    daemon.configure(rails={"gate": {"tools": ["local"], "on_outage": mode}})
    thread = start(daemon, provider, "guard", on_outage=mode)
    turn_id = fetch(provider, thread, "OUTAGE")
    result = result_of(thread, turn_id)
    assert (result["verdicts"][0]["outage"], result["withheld"]) == (
        "provider_error",
        mode == "closed",
    )
    assert ("could not be checked" in json.dumps(provider.last())) == (mode == "closed")
    assert "guard had an outage" in thread.rpc("turn/wait", turn_id=turn_id)["warnings"][0]

    provider.script(use(("local", {"path": "OUTAGE"})))
    turn_id = thread.start()
    if mode == "open":
        assert thread.rpc.event("tool.requested", name="local")
    else:
        assert "safety check is down" in result_of(thread, turn_id)["text"]


def test_an_open_rail_still_asks_about_what_the_text_itself_could_cause(daemon, provider):
    thread = start(daemon, provider, "guard", on_outage="open")
    provider.decide = lambda state, question: {"noul": 7 if "garble" in state else 0}
    for output, outage in [("pad " * 100_000, "too_long"), ("garble", "invalid_answer")]:
        turn_id = fetch(provider, thread, output)
        assert thread.rpc.event("approval.requested")["verdict"]["outage"] == outage
        thread.rpc("turn/cancel", turn_id=turn_id)


def test_the_gate_tightens_a_permission_and_never_loosens_one(daemon, provider):
    daemon.configure(tools={"permissions": {"web_ask": "ask", "web_deny": "deny"}})
    thread = start(daemon, provider, "gate")
    thread("thread/update", tools=[tool(name) for name in ("web", "web_ask", "web_deny")])
    calls = [
        ("web", "fine"),
        ("web", "ASK"),
        ("web", "DENY"),
        ("web_ask", "fine"),
        ("web_ask", "DENY"),
    ]
    provider.script(use(*[(name, {"path": path}) for name, path in calls], ("web_deny", {})))
    thread.append([user("Tidy up"), assistant("Shall I?")])
    turn_id = thread.start("Yes")
    thread.rpc.event("tool.requested")
    state = thread("thread/get")
    assert [call["arguments"]["path"] for call in state["pending_calls"]] == ["fine"]
    asked = [(each["name"], each["verdict"]["action"]) for each in state["pending_approvals"]]
    assert asked == [("web", "ask"), ("web_ask", "allow")]
    said = [{"user": "Tidy up"}, {"assistant": "Shall I?"}, {"user": "Yes"}]
    assert [body["state"]["conversation"] for body in provider.decided] == [said] * 5
    thread.rpc("turn/cancel", turn_id=turn_id)
    recorded = [[v["action"] for v in m["verdicts"]] for m in thread.messages()[4:]]
    assert recorded == [["allow"], ["ask"], ["deny"], ["allow"], ["deny"], []]


def test_thresholds_and_a_rails_own_model_are_settings(daemon, provider):
    def action(**settings):
        rpc = daemon.restart(rails={"guard": settings})
        return rpc("rail/check", rail="guard", state="ASK")["action"]

    start(daemon, provider, "guard")
    assert [action(), action(deny_at=0.6), action(ask_at=0.7, deny_at=2)] == [
        "ask",
        "deny",
        "allow",
    ]
    assert action(ask_at=0.5, model="decision/rule") == "allow"
