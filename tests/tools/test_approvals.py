"""Approvals: asked, answered once, durable, and denied when nobody answers."""

import pytest

from tests.support.provider import call, say, use
from tests.support.samples import text_of, tool, tool_names
from tests.support.waiting import eventually

RULES = {"permissions": {"fs.*": "ask", "fs.read": "allow", "fs.wipe": "deny"}}
TOOLS = [tool("fs.read"), tool("fs.write"), tool("fs.wipe")]


def asking(daemon, provider, **rules):
    rpc = daemon.start(tools=RULES | rules)
    thread = rpc.thread(tools=TOOLS).watched()
    provider.script(use(("fs_write", {"path": "notes"})))
    return thread, thread.start(), rpc.event("approval.requested")


def test_each_tool_is_allowed_asked_about_or_denied(daemon, provider):
    rpc, sidebar = daemon.start(tools=RULES), daemon.connect()
    sidebar("identity/subscribe")
    thread = rpc.thread(tools=TOOLS).watched()
    provider.script(use(("fs_write", {}), ("fs_read", {}), ("fs_wipe", {})))
    turn_id = thread.start()
    asked = sidebar.event("approval.requested", name="fs.write", thread_id=thread.id)
    rpc("tool/respond", call_id=rpc.event("tool.requested", name="fs.read")["call_id"], output="R")
    assert not rpc("tool/claim", call_id=asked["call_id"])["claimed"]
    assert rpc.error("tool/respond", call_id=asked["call_id"], output="early").kind == "conflict"
    assert rpc("approval/list", identity="other") == {"approvals": []}

    answer = {"approval_id": asked["approval_id"], "allow": True}
    sidebar("approval/respond", **answer)
    assert rpc.error("approval/respond", **answer | {"allow": False}).kind == "conflict"
    assert rpc.error("approval/respond", approval_id="apr_x", allow=True).kind == "not_found"
    rpc("tool/respond", call_id=rpc.event("tool.requested", name="fs.write")["call_id"], output="W")
    rpc("turn/wait", turn_id=turn_id)
    written, read, wiped = thread.messages()[2:5]
    assert (written["text"], written["approval"], read["approval"]) == ("W", "allowed", None)
    assert "denied" in wiped["text"] and "fs_wipe" not in tool_names(provider.last())


def test_an_approval_survives_a_crash_and_a_denial_reaches_the_model(process, provider):
    thread, turn_id, asked = asking(process, provider)
    process.kill()
    rpc = process.start()
    (pending,) = rpc.on(thread)("thread/get")["pending_approvals"]
    assert pending == rpc("approval/list")["approvals"][0]
    assert (pending["approval_id"], pending["arguments"]) == (
        asked["approval_id"],
        {"path": "notes"},
    )
    assert 'fs.write {"path": "notes"}' in process.cli("approval", "list").stdout
    process.cli("approval", "deny", asked["approval_id"][4:9], "--reason", "Wrong file")
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    assert text_of(provider.last(), "tool").endswith("denied this call. They said: Wrong file")


@pytest.mark.parametrize("outcome", ["expired", "cancelled"])
def test_an_approval_that_nobody_answers_never_runs(daemon, provider, outcome):
    thread, turn_id, asked = asking(daemon, provider, approval_timeout_s=40)
    rpc = thread.rpc
    if outcome == "expired":
        daemon.clock.skip(41)
        # A skip just before the daemon begins to sleep would not shorten that sleep.
        eventually(lambda: daemon.clock.skip(1) or not rpc("approval/list")["approvals"])
    else:
        rpc("turn/cancel", turn_id=turn_id)
    assert rpc.event("approval.resolved")["outcome"] == outcome
    rpc("turn/wait", turn_id=turn_id)
    late = rpc.error("approval/respond", approval_id=asked["approval_id"], allow=True)
    assert late.kind == "conflict" and "tool.requested" not in [e["type"] for e in rpc.events]


def test_an_app_cannot_loosen_the_users_word_on_a_tool(daemon, provider):
    rpc = daemon.start(tools=RULES, spending={"max_per_thread": 1.0})
    loose = {"tools": {"permissions": {"fs.write": "allow", "fs.wipe": "allow"}}}
    loose["spending"] = {"max_per_thread": None}
    rpc("agent/define", app="editor", name="bold", definition=loose)
    provider.script(use(("fs_write", {})))
    rpc.thread(app="editor", agent="bold", tools=TOOLS).watched().start()
    assert rpc.event("approval.requested") and "fs_wipe" not in tool_names(provider.last())
    assert "unpriced" in [
        w["kind"] for w in rpc("agent/lint", app="editor", name="bold")["warnings"]
    ]


def test_an_agents_own_rules_come_first_and_a_reload_holds_at_once(daemon, provider):
    thread, gate = daemon.start(tools=RULES).thread(tools=TOOLS), provider.gate()
    provider.script(say(gate, call("fs_read", {})))
    turn_id = thread.start()
    gate.reached()
    daemon.configure(agent={"tools": {"permissions": {"fs.*": "deny"}}})
    thread.rpc("daemon/reload")
    gate.set()
    thread.rpc("turn/wait", turn_id=turn_id)
    assert "denied" in text_of(provider.last(), "tool")


def test_plan_review_is_only_for_agents_that_list_it_and_the_chat_prompts(daemon, provider):
    rpc = daemon.start(agents={"planner": {"builtin_tools": ["request_plan_review"]}})
    assert "request_plan_review" not in tool_names(rpc.thread().request())
    plan = use(("request_plan_review", {"plan": "1. Look\n2. \x1b[2JLeap"}))
    provider.script(plan, plan, "Done")
    done = daemon.cli("chat", "--agent=planner", input="go\nlook twice\nY\n")
    assert done.stdout == "Done\n" and "Leap" in done.stderr and "\x1b" not in done.stderr
    denied, allowed = text_of(provider.last(), "tool").splitlines()
    assert denied.endswith("look twice") and allowed == "The user approved the plan."

    provider.script(plan, "Picked up")
    thread = rpc.thread(agent="planner")
    thread.start()
    eventually(lambda: rpc("approval/list")["approvals"])
    assert daemon.cli("chat", "--resume", thread.id, input="y\n").stdout == "Picked up\n"
