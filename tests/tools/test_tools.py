"""The tool loop, with tools that the app runs."""

import pytest

from tests.support.provider import call, say, use
from tests.support.samples import assistant, result, text_of, tool, user


def test_one_window_claims_a_call_and_results_keep_the_order_of_the_calls(daemon, provider, rpc):
    thread = rpc.thread(tools=[tool("fs.read")]).watched()
    other = daemon.connect()
    provider.script(use(("fs_read", {"path": "a"}), ("fs_read", {"path": "b"})), "done")
    turn_id = thread.start()
    first, second = rpc.event("tool.requested"), rpc.event("tool.requested")
    assert (first["name"], first["arguments"]) == ("fs.read", {"path": "a"})
    assert first["call_id"] not in ("call_0", second["call_id"])

    claims = [(c, c.post("tool/claim", call_id=first["call_id"])) for c in (rpc, other)]
    assert sorted(c.result(claim)["claimed"] for c, claim in claims) == [False, True]
    assert [c["claimed"] for c in thread("thread/get")["pending_calls"]] == [True, False]

    rpc("tool/respond", call_id=second["call_id"], output={"size": 2})
    assert rpc.error("tool/respond", call_id=second["call_id"], output="again").kind == "conflict"
    other("tool/respond", call_id=first["call_id"], output="A")
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "done"
    assert thread.texts() == ["hi", "", "A", '{"size":2}', "done"]
    assert text_of(provider.last(), "tool") == 'A\n{"size":2}'


def test_a_failed_tool_is_a_result_and_the_turn_goes_on(provider, rpc):
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {}), ("missing", {}), ("look", "{oops")), "recovered")
    turn_id = thread.start()
    call_id = rpc.event("tool.requested")["call_id"]
    rpc("tool/respond", call_id=call_id, output="No such file", is_error=True)
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "recovered"
    failed, missing, broken = text_of(provider.last(), "tool").splitlines()
    assert failed == "Error: No such file"
    assert "no tool 'missing'" in missing and "look" in missing
    assert "not a JSON object" in broken
    assert [e["type"] for e in rpc.events].count("tool.requested") == 1


def test_a_call_cut_off_before_its_arguments_is_not_run(provider, rpc):
    thread = rpc.thread(tools=[tool("erase")])
    provider.script(say(call("erase", ""), finish="length"))
    assert thread.turn()["status"] == "completed"
    assert "Not run" in text_of(provider.last(), "tool")


def test_a_call_that_nobody_answers_times_out(daemon, provider):
    rpc = daemon.start(agent={"tool_timeout_s": 0.05})
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {})))
    assert thread.turn()["status"] == "completed"
    assert "No answer came within 0.05 s" in text_of(provider.last(), "tool")
    call_id = rpc.event("tool.requested")["call_id"]
    assert rpc("tool/claim", call_id=call_id) == {"claimed": False}


def test_cancel_while_a_tool_never_answers_frees_the_lock_and_refuses_a_late_result(provider, rpc):
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {})))
    turn_id = thread.start()
    call_id = rpc.event("tool.requested")["call_id"]
    rpc("tool/claim", call_id=call_id)
    assert rpc("turn/cancel", turn_id=turn_id)["status"] == "cancelled"
    assert rpc.error("tool/respond", call_id=call_id, output="late").kind == "conflict"
    assert thread.turn(on_busy="reject")["status"] == "completed"
    assert "outcome unknown" in text_of(provider.last(), "tool")


def test_model_calls_per_turn_are_limited(daemon, provider):
    thread = daemon.start(limits={"max_model_calls": 3}).thread()
    provider.script(*[use(("missing", {}))] * 3)
    ended = thread.turn()
    assert (ended["status"], ended["error"]["limit"]) == ("failed", "max_model_calls")
    assert thread.turn()["status"] == "completed"


def test_names_that_providers_refuse_are_mapped_without_collisions(provider, rpc):
    names = ["a_b", "a.b", "a/b", "x" * 70, "x" * 71]
    thread = rpc.thread(tools=[tool(name) for name in names]).watched()
    sent = [each["function"]["name"] for each in thread.request()["tools"]][: len(names)]
    provider.script(use(*[(name, {}) for name in sent]))
    thread.start()
    assert [rpc.event("tool.requested")["name"] for _ in names] == names


def test_a_provider_without_tools_is_sent_none_and_reads_past_calls_as_text(daemon, provider):
    thread = daemon.start(lab={"tools": False}).thread(tools=[tool("look")])
    thread.append([user("go"), assistant(None, ("c", "look", {})), result("c", "seen")])
    thread.turn()
    assert "tools" not in provider.last()
    assert {m["role"] for m in provider.last()["messages"]} == {"system", "user", "assistant"}
    assert "[used look: {}]" in text_of(provider.last()) and "seen" in text_of(provider.last())


def answer(rpc, output, **more):
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output=output, **more)


def test_arguments_are_checked_and_the_error_says_what_to_mend(provider, rpc):
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {"path": 7})))
    thread.turn()
    assert "path: 7 is not of type 'string'" in text_of(provider.last(), "tool")
    assert "tool.requested" not in [event["type"] for event in rpc.events]


def test_a_result_past_its_cap_is_stored_whole_and_the_rest_can_be_read(daemon, provider):
    rpc = daemon.start(tools={"result_caps": {"tiny*": 300}})
    thread = rpc.thread(tools=[tool("big"), tool("tiny")]).watched()
    long, short = f"HEAD {'é' * 9000} MIDDLE {'é' * 9000} TAIL", " <b>as it is</b>\r\n" * 100
    provider.script(use(("big", {}), ("big", {}), ("tiny", {})))
    turn_id = thread.start()
    for output in (long, short, short):
        answer(rpc, output)
    rpc("turn/wait", turn_id=turn_id)
    cut, whole, tiny = (message["content"] for message in provider.last()["messages"][-3:])
    stored = thread.messages()[2]
    assert stored["text"] == long and whole == short and len(tiny) < 500
    assert cut.startswith("HEAD") and cut.endswith("TAIL") and stored["id"] in cut
    assert "MIDDLE" not in cut and len(cut.encode()) < 16 * 1024 + 200

    provider.script(use(("history", {"id": stored["id"], "offset": 8900})))
    thread.turn()
    assert "MIDDLE" in provider.last()["messages"][-1]["content"]


@pytest.mark.parametrize("allowed", [1, 3])
def test_a_call_that_keeps_failing_is_stopped(daemon, provider, allowed):
    rpc = daemon.start(tools={"max_identical_failures": allowed})
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.defaults["big"] = lambda body: (
        "Blocked" if "tool_choice" in body else use(("look", {}))
    )
    turn_id = thread.start()
    for _ in range(allowed):
        answer(rpc, "No such file", is_error=True)
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "Blocked"
    assert [event["type"] for event in rpc.events].count("tool.requested") == allowed
    assert f"has failed {allowed} times" in text_of(provider.last(), "tool")


@pytest.mark.parametrize(("allowed", "runs"), [(2, 5), (4, 7), (0, 12)])
def test_a_call_that_keeps_giving_the_same_result_is_warned_of_and_then_ended(
    daemon, provider, allowed, runs
):
    rpc = daemon.start(tools={"max_identical_results": allowed})
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.defaults["big"] = lambda body: (
        "Done" if "tool_choice" in body or len(provider.log) > 12 else use(("look", {}))
    )
    turn_id = thread.start()
    for _ in range(runs):
        answer(rpc, "The same")
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "Done"
    told = ["same result" in request["messages"][-1]["content"] for request in provider.log]
    assert [at for at, is_told in enumerate(told) if is_told] == [allowed] * bool(allowed)


def test_polling_goes_on_while_its_result_changes(provider, rpc):
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(*[use(("look", {}))] * 12)
    turn_id = thread.start()
    for step in range(12):
        answer(rpc, f"{step // 3 * 25}% done")
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "ok"
    assert "same result" not in text_of(provider.last()) and "tool_choice" not in provider.last()


def test_at_the_call_limit_the_model_gets_a_last_chance_to_answer(daemon, provider):
    thread = daemon.start(limits={"max_model_calls": 2}).thread()
    provider.script(use(("history", {"query": "x"})), "What I have")
    assert thread.turn()["text"] == "What I have"
    first, last = provider.log
    assert (last["tool_choice"], last["tools"]) == ("none", first["tools"])
    assert "Answer now" in last["messages"][-1]["content"]


def test_a_steering_message_joins_the_turn_at_its_next_step_even_after_a_crash(process, provider):
    rpc = process.start()
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {})), "Blue it is")
    turn_id = thread.start("Paint it")
    call_id = rpc.event("tool.requested")["call_id"]
    steer = {"on_busy": "steer", "idempotency_key": "k"}
    assert thread.start("In blue", **steer) == rpc.event("turn.steered")["turn_id"] == turn_id
    process.kill()
    thread = process.start().on(thread)
    assert thread.start("In blue", **steer) == turn_id
    thread.rpc("tool/respond", call_id=call_id, output="seen")
    thread.rpc("turn/wait", turn_id=turn_id)
    assert thread.texts() == ["Paint it", "", "seen", "In blue", "Blue it is"]


def test_a_steer_during_the_last_reply_is_answered_and_one_with_no_turn_starts_one(provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say("Red", gate), "Blue")
    turn_id = thread.start("Paint it")
    gate.reached()
    thread.start("No, blue", on_busy="steer")
    gate.set()
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "Blue"
    assert thread.turn("Thanks", on_busy="steer")["turn_id"] != turn_id
    assert thread.texts() == ["Paint it", "Red", "No, blue", "Blue", "Thanks", "ok"]


def test_schemas_are_sent_in_a_portable_shape_and_checked_as_given(provider, rpc):
    by = [{"properties": {name: {"type": "array"}}, "required": [name]} for name in ("ids", "tags")]
    slow = {"type": "string", "pattern": r"^(\w+\s?)*$"}
    named = {"properties": {"slow": slow, "letters": {"pattern": r"^\p{L}+$"}}}
    schemas = {"bare": {"type": "object"}, "union": {"oneOf": by}, "named": named}
    thread = rpc.thread(tools=[{"name": name, "parameters": s} for name, s in schemas.items()])
    provider.script(
        use(("union", {}), ("named", {"slow": "a " * 9 + "a" * 60 + "!", "letters": "1"}))
    )
    thread.turn()
    bare, union = (each["function"]["parameters"] for each in provider.last()["tools"][:2])
    assert bare == {"type": "object", "properties": {}}
    assert union["properties"] == {name: {"type": "array", "items": {}} for name in ("ids", "tags")}
    assert "do not fit" in thread.texts()[2] and "letters: '1' does not match" in thread.texts()[3]


def test_a_steer_during_the_last_allowed_call_gets_a_turn_of_its_own(daemon, provider):
    thread, gate = daemon.start(limits={"max_model_calls": 2}).thread(), provider.gate()
    provider.script(use(("history", {"query": "x"})), say(gate, "Last"))
    turn_id = thread.start()
    gate.reached()
    steered = thread.start("Also", on_busy="steer")
    gate.set()
    assert steered != turn_id and thread.rpc("turn/wait", turn_id=steered)["text"] == "ok"
