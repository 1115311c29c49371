"""Turns that an app's own loop ends, and turns that go on with no new message."""

from tests.support.provider import Failure, use
from tests.support.samples import text_of, tool


def test_a_failed_turn_goes_on_from_its_results_and_runs_no_tool_again(daemon, provider):
    rpc = daemon.start(lab={"max_attempts": 1})
    thread = rpc.thread(tools=[tool("look")]).watched()
    assert thread.error("turn/continue").kind == "conflict"
    provider.script(use(("look", {})), Failure(503), "Found it", "Found it again")
    turn_id = thread.start("Find it")
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output="under the bed")
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "failed"
    rpc("turn/wait", turn_id=thread("turn/continue")["turn_id"])
    assert provider.raw[-1] == provider.raw[-2]
    assert "leaves the model nothing" in thread.error("turn/continue").message
    again = thread("turn/continue", message_id=thread.messages()[2]["id"])
    rpc("turn/wait", turn_id=again["turn_id"])
    assert thread.texts() == ["Find it", "", "under the bed", "Found it again"]
    daemon.stop()
    daemon.cli("db", "check")


def test_a_result_may_end_the_turn(rpc, provider):
    thread = rpc.thread(tools=[tool("submit")]).watched()
    provider.script(use(("submit", {})))
    turn_id = thread.start(options={"output_schema": {"type": "object"}})
    call_id = rpc.event("tool.requested")["call_id"]
    rpc("tool/respond", call_id=call_id, output="taken", end_turn=True)
    ended = rpc("turn/wait", turn_id=turn_id)
    assert (ended["status"], ended["output"], len(provider.log)) == ("completed", None, 1)
    assert thread.texts()[-1] == "taken"


def test_an_app_driven_turn_is_still_one_after_a_restart(daemon, provider):
    thread = daemon.start().thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {})))
    turn_id = thread.start(app_driven=True)
    thread.rpc.event("tool.requested")
    rpc = daemon.restart(agent={"tool_timeout_s": 0.01})
    assert (rpc("turn/wait", turn_id=turn_id)["status"], len(provider.log)) == ("cancelled", 1)


def test_a_thread_can_go_back_to_before_its_first_message(rpc, provider):
    thread = rpc.thread(memory=False)
    thread.turn("first")
    thread("thread/rewind", message_id=None)
    thread.turn("other")
    assert "first" not in text_of(provider.last(), "user")
    assert [len(each["sibling_ids"]) for each in thread.messages()] == [2, 1]
