"""An approval that is given `always` holds in its thread, until it is revoked."""

import pytest

from sessiond import Client
from tests.support.provider import use
from tests.support.samples import tool

TOOLS = [tool("send"), tool("wipe")]
ASKS = {"tools": {"permissions": {"send": "ask", "wipe": "ask"}}}
SEND, WIPE = ("send", {}), ("wipe", {})


def asks(thread, provider, call=SEND):
    """Start a turn with one call, say whether it waits for an approval, and cancel it."""
    provider.script(use(call))
    thread.watched().rpc.take_events()
    turn_id = thread.start()
    thread.rpc.event("message.added", turn_id=turn_id)
    while not thread.rpc.event("message.added", turn_id=turn_id)["message"]["tool_calls"]:
        pass
    waiting = thread("thread/get")["pending_approvals"]
    thread.rpc("turn/cancel", turn_id=turn_id)
    return bool(waiting)


def allow_always(thread, provider, *calls):
    provider.script(use(*calls))
    turn_id = thread.watched().start()
    asked = thread.rpc.event("approval.requested", turn_id=turn_id)
    thread.rpc("approval/respond", approval_id=asked["approval_id"], allow=True, always=True)
    left = thread("thread/get")["pending_approvals"]
    thread.rpc("turn/cancel", turn_id=turn_id)
    return asked["can_always"], [each["name"] for each in left]


@pytest.mark.both_engines
def test_it_covers_one_tool_in_one_thread_until_it_is_revoked(daemon, provider):
    thread = daemon.start(**ASKS).thread(tools=TOOLS)
    assert allow_always(thread, provider, SEND, WIPE, SEND) == (True, ["wipe"])
    rpc = daemon.restart()
    thread = rpc.on(thread)
    assert thread("thread/get")["allowed_tools"] == ["send"]
    assert not asks(thread, provider) and asks(thread, provider, WIPE)
    assert asks(rpc.on(thread("thread/fork")["thread_id"]), provider)
    assert '"allowed_tools": ["send"]' in daemon.cli("export").stdout.replace('":[', '": [')

    allow_always(thread, provider, WIPE)
    with Client(daemon.socket) as host:
        assert host.thread(thread.id).revoke_approval("send") == ["wipe"]
        assert asks(thread, provider) and not asks(thread, provider, WIPE)
        assert host.thread(thread.id).revoke_approval() == []
    assert daemon.restart().on(thread)("thread/get")["allowed_tools"] == []


def test_a_denial_a_rail_and_a_plan_are_not_covered(daemon, provider):
    rpc = daemon.deciding().start(**ASKS, agent={"builtin_tools": ["request_plan_review"]})
    thread = rpc.thread(tools=TOOLS)
    plan = ("request_plan_review", {"plan": "Go"})
    assert allow_always(thread, provider, plan) == (False, [])
    allow_always(thread, provider, SEND)
    assert thread("thread/get")["allowed_tools"] == ["send"]
    assert (
        "always" in rpc.error("approval/respond", approval_id="a", allow=False, always=True).message
    )

    provider.decide = lambda state, question: {"noul": 0.6}
    daemon.reload(rails={"gate": {"tools": ["*"]}})
    assert asks(thread, provider) and allow_always(thread, provider, WIPE) == (False, [])
    daemon.reload(tools={"permissions": {"send": "deny"}})
    provider.script(use(SEND))
    thread.turn()
    assert "denied by the user's settings" in thread.texts()[-2]


def test_a_sub_agents_approval_and_progress_belong_to_the_thread_that_the_user_sees(
    daemon, provider
):
    agents = {"default": {"subagents": ["helper"]}, "helper": {"model": "lab/aide"}}
    rpc = daemon.start(**ASKS, agents=agents)
    thread = rpc.thread(tools=TOOLS).watched()
    provider.script(use(("delegate_task", {"tasks": [{"goal": "Send", "agent": "helper"}]})))
    provider.script(use(SEND), use(("send", {"path": "b"})), model="aide")
    turn_id = thread.start()
    with Client(daemon.socket) as host:
        host.respond_approval(
            rpc.event("approval.requested")["approval_id"], allow=True, always=True
        )
        for _ in range(2):
            call_id = rpc.event("tool.requested")["call_id"]
            host.report_progress(call_id, "Half")
            told = rpc.event("tool.progress", call_id=call_id, turn_id=turn_id)
            assert told["text"] == "Half" and told["subagent_id"]
            host.respond_tool(call_id, content=[{"type": "text", "text": "Sent"}])
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    assert thread("thread/get")["allowed_tools"] == ["send"]
