"""A real daemon process that is killed or stopped, and started again."""

from sessiond import StorageFull
from tests.support.provider import say, use
from tests.support.samples import chatter, text_of, tool
from tests.support.waiting import eventually


def test_a_claimed_call_ends_once_as_outcome_unknown_and_is_never_rerun(process, provider):
    rpc = process.start()
    thread = rpc.thread(tools=[tool("pay")]).watched()
    provider.script(use(("pay", {})))
    turn_id = thread.start()
    rpc("tool/claim", call_id=rpc.event("tool.requested")["call_id"])
    process.kill()

    rpc = process.start(agent={"tool_timeout_s": 0.2})
    thread = rpc.on(thread).watched(after=0)
    rpc.event("turn.finished", turn_id=turn_id, status="completed")
    (outcome,) = [m["text"] for m in thread.messages() if m["role"] == "tool"]
    assert "interrupted, outcome unknown" in outcome
    assert [event["type"] for event in rpc.events].count("tool.requested") == 1


def test_after_a_kill_answers_are_kept_claims_stand_and_the_rest_is_offered_again(
    process, provider
):
    rpc = process.start()
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(*[("look", {})] * 3))
    turn_id = thread.start()
    answered, claimed, unclaimed = (rpc.event("tool.requested")["call_id"] for _ in range(3))
    rpc("tool/respond", call_id=answered, output="one")
    rpc("tool/claim", call_id=claimed)
    cursor = thread("thread/get")["seq"]
    process.kill()

    rpc = process.start()
    rpc.on(thread).watched(after=cursor)
    assert rpc.event("tool.requested")["call_id"] == unclaimed
    assert rpc("tool/claim", call_id=claimed) == {"claimed": False}
    rpc("tool/respond", call_id=unclaimed, output="three")
    rpc("tool/respond", call_id=claimed, output="two")
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    assert text_of(provider.last(), "tool") == "one\ntwo\nthree"


def test_a_kill_during_a_compaction_changes_nothing_and_frees_the_lock(process, provider):
    rpc, gate = process.start(), provider.gate()
    thread = rpc.thread()
    thread.append(chatter(5))
    provider.script(say(gate), model="small")
    rpc.post("thread/compact", thread_id=thread.id, keep_recent_tokens=0)
    gate.reached()
    process.kill()
    thread = process.start().on(thread)
    assert thread.turn(on_busy="reject")["status"] == "completed"
    assert thread.reasons() == ["start"]


def test_a_graceful_stop_finishes_the_reply_and_keeps_the_queue(process, provider):
    rpc, gate = process.start(daemon={"shutdown_grace_s": 30}), provider.gate()
    thread = rpc.thread().watched()
    provider.script(say("half ", gate, "and half"))
    thread.start("first")
    queued = thread.start("second")
    gate.reached()
    process.terminate()
    eventually(lambda: "stopping" in process.log)
    assert thread.error("turn/start", text="third").kind == "unavailable"
    gate.set()
    assert rpc.event("turn.finished")["text"] == "half and half"
    assert process.process.wait(20) == 0
    assert len(provider.log) == 1
    assert process.start()("turn/wait", turn_id=queued)["status"] == "completed"


def test_a_reply_that_outlasts_the_grace_period_is_kept_as_interrupted(daemon, provider, rpc):
    provider.script(say("half", provider.gate()))
    rpc.thread().watched().start()
    rpc.event("text.delta")
    daemon.stop()
    ended = rpc.event("turn.finished")
    assert (ended["status"], ended["text"]) == ("interrupted", "half")


def test_a_deletion_that_was_cut_short_is_finished_at_the_next_start(daemon, rpc, monkeypatch):
    from sessiond.store.purge import deletion

    def count():
        return daemon.sql("SELECT count(*) FROM messages")[0][0]

    thread = rpc.thread()
    thread.append(chatter(2))
    with monkeypatch.context() as patch:
        patch.setattr(deletion, "drop", lambda *args: None)
        thread("thread/delete")
    assert count() == 4 and rpc("history/search", query="harbour")["hits"] == []
    daemon.restart()
    eventually(lambda: count() == 0)


def test_a_turn_whose_end_cannot_be_stored_fails_alone(daemon, provider, rpc, monkeypatch):
    from sessiond.store.queries import tool_calls

    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {})))
    turn_id = thread.start()
    rpc.event("tool.requested")
    monkeypatch.setattr(tool_calls, "mark_recorded", lambda *args: 1 / 0)
    rpc("turn/cancel", turn_id=turn_id)
    assert rpc.event("turn.finished")["error"]["kind"] == "internal"
    rpc = daemon.restart()
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "failed"
    assert rpc.on(thread).turn()["status"] == "completed"


def test_a_running_turn_that_lost_its_lock_does_not_stop_the_next_start(daemon, provider, rpc):
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {})))
    turn_id = thread.start()
    rpc.event("tool.requested")
    daemon.stop()
    daemon.sql("UPDATE threads SET lock_holder = NULL")
    assert daemon.start()("turn/wait", turn_id=turn_id)["status"] == "interrupted"


def test_a_reply_that_meets_a_full_disk_is_stored_once_there_is_room(daemon, rpc, monkeypatch):
    from sessiond.store.queries import turns

    def full(*args):
        raise StorageFull("Full.", "Free some.")

    thread = rpc.thread().watched()
    with monkeypatch.context() as patch:
        patch.setattr(turns, "move", full)
        thread.start()
        assert rpc.event("turn.retrying")["reason"] == "storage_full"
        assert thread.texts() == ["hi"]
    daemon.clock.skip(1)
    assert rpc.event("turn.finished")["text"] == "ok"
