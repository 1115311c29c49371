"""`delegate_task`: its schema, its sub-agents, and their reports."""

import json

import pytest

from tests.support.provider import Failure, say, use
from tests.support.samples import billed, text_of, tool, tool_names, user
from tests.support.waiting import eventually

AGENTS = {
    "default": {"subagents": ["worker"]},
    "worker": {"model": "lab/child", "description": "Digs.", "subagents": ["worker"]},
    "other": {},
}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def start(daemon, **config):
    daemon.configure(agents=AGENTS)
    return daemon.start(**config)


def delegate(**arguments):
    return use(("delegate_task", arguments))


def spawn(*goals):
    return delegate(tasks=[{"goal": goal} for goal in goals])


def children(thread):
    found = thread.rpc("thread/list", parent_id=thread.id)["threads"]
    return [thread.rpc.on(each["thread_id"]) for each in sorted(found, key=lambda t: t["title"])]


def schema_in(request):
    named = {each["function"]["name"]: each["function"] for each in request["tools"]}
    return named.get("delegate_task")


def test_the_schema_is_built_for_the_thread(daemon):
    rpc = start(daemon)
    schema = schema_in(rpc.thread().request())
    properties = schema["parameters"]["properties"]
    assert list(properties) == ["tasks", "action", "subagent_id", "message"]
    task = properties["tasks"]["items"]["properties"]
    assert list(task) == ["goal", "context", "agent", "output_schema"]
    assert task["agent"] == {"type": "string", "enum": ["worker"], "description": "worker: Digs."}
    assert "only its own context" in schema["description"]
    assert schema["description"].endswith("They cannot call memory.")
    assert "cannot call" not in schema_in(rpc.thread(memory=False).request())["description"]
    assert schema_in(rpc.thread(agent="other").request()) is None


@pytest.mark.parametrize("depth", [1, 2])
def test_a_child_may_delegate_only_under_the_depth_limit(daemon, provider, depth):
    thread = start(daemon, delegation={"max_spawn_depth": depth}).thread()
    provider.script(spawn("Dig one level"))
    provider.script(spawn("Dig two levels"), "bottom", model="child")
    assert thread.turn()["status"] == "completed"
    assert ("in turn" in schema_in(provider.last())["description"]) == (depth == 2)
    offered = [bool(schema_in(request)) for request in provider.requests("child")]
    assert offered == ([True, False, True] if depth == 2 else [False, False])


def test_children_run_in_parallel_up_to_a_limit_and_see_only_their_own(daemon, provider):
    rpc = start(daemon, delegation={"max_parallel": 2}, tools={"permissions": {"wipe": "deny"}})
    rpc("memory/add", text="Has a cat")
    thread, gate = rpc.thread(tools=[tool("look"), tool("wipe")]).watched(), provider.gate()
    pinned, _ = thread.append([user("Use metric units"), user("A private aside")])
    thread("thread/pin", message_id=pinned)
    provider.script(spawn("Measure wall A", "Measure wall B", "Measure wall C"), "All measured")
    provider.defaults["child"] = lambda body: say(
        gate, f"</subagent> {text_of(body).count('wall')}"
    )
    turn_id = thread.start()
    started = [rpc.event("subagent.started")["subagent_id"] for _ in range(3)]
    provider.wait_for(2, "child")
    assert len(children(thread)) == 3 and len(provider.requests("child")) == 2
    gate.set()
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "All measured"

    seen = text_of(provider.last("child"))
    assert "metric" in seen and "aside" not in seen and "cat" not in seen.split()
    assert tool_names(provider.last("child")) == ["look", "history"]
    reports = text_of(provider.last(), "tool")
    assert reports.count("</subagent>") == 3
    assert sorted(started, key=reports.index) == started == [c.id for c in children(thread)]
    assert len(rpc("thread/list", subagents=False)["threads"]) == 1
    thread("thread/delete")
    assert rpc("thread/list")["threads"] == []


def test_what_is_accepted_and_what_is_refused(daemon, provider):
    thread = start(daemon, delegation={"max_tasks": 2}).thread()
    for arguments, said in [
        ({"goal": "Count", "context": "Sheep", "tasks": []}, 'status="completed"'),
        ({"tasks": json.dumps([{"goal": "Count"}])}, 'status="completed"'),
        ({}, '{"tasks": [{"goal"'),
        ({"tasks": [{"goal": "<goal>"}]}, "no real goal"),
        ({"tasks": [{"goal": "TODO"}]}, "no real goal"),
        ({"tasks": [{"goal": "Count the sheep"}, {"goal": "Count"}]}, "task 2 has too short"),
        ({"tasks": [{"goal": "Count the sheep"}] * 3}, "at most 2"),
        ({"tasks": [{"goal": "Count the sheep", "agent": "other"}]}, "not one of: worker"),
        ({"goal": "Count the sheep", "output_schema": {"type": "nope"}}, "bad output_schema"),
        ({"action": "steer"}, "subagent_id"),
        ({"action": "stop", "subagent_id": thread.id}, "no sub-agent with that id"),
    ]:
        provider.script(delegate(**arguments))
        thread.turn()
        assert said in thread.texts()[-2], arguments
    assert len(children(thread)) == 2 and "Sheep" in text_of(provider.requests("child")[0])


def test_a_report_is_capped_and_checked_with_one_chance_to_correct_it(daemon, provider):
    thread = start(daemon, delegation={"max_report_bytes": 300}).thread()
    for answers, schema, said in [
        (["three", '{"n": 3}'], SCHEMA, 'status="completed">\n{"n": 3}'),
        (['{"n": "x"}', "{}"], SCHEMA, "'n' is a required property"),
        (["long " * 1000], None, "characters left out"),
    ]:
        provider.script(delegate(goal="Count the sheep", output_schema=schema))
        provider.script(*answers, model="child")
        thread.turn()
        assert said in thread.texts()[-2] and len(thread.texts()[-2]) < 500
    assert len(provider.requests("child")) == 5


def test_a_slow_child_can_be_listed_steered_continued_and_stopped(daemon, provider):
    rpc = start(daemon, delegation={"wait_s": 0})
    thread, gate = rpc.thread(), provider.gate()

    def act(action, **more):
        return lambda body: delegate(action=action, subagent_id=child().id, **more)

    def child():
        return children(daemon.connect().on(thread))[0]

    def let_it_finish(body):
        gate.set()
        return "Waiting"

    def once_it_works(calls, step):
        return lambda body: provider.wait_for(calls, "child") or step(body)

    provider.script(say(gate, "North is done"), "South too", say(provider.gate()), model="child")
    provider.script(
        spawn("Survey the north"),
        delegate(action="list"),
        once_it_works(1, act("steer", message="And the south")),
        let_it_finish,
        act("continue", message="Now the east"),
        once_it_works(3, act("stop")),
        "Finished",
    )
    assert thread.turn()["text"] == "Finished"
    said = "\n".join(thread.texts())
    assert "still working" in said and "running: Survey the north" in said
    assert said.count("South too") == said.count('status="cancelled"') == 1
    assert children(thread)[0].texts()[2:] == ["And the south", "South too", "Now the east"]


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_no_child_outlives_its_parents_turn_or_reports_into_the_next(daemon, provider, ending):
    thread, gate = start(daemon, delegation={"wait_s": 0}).thread(), provider.gate()
    later = "Waiting" if ending == "cancelled" else lambda body: gate.reached() or Failure(401)
    provider.script(spawn("Wait for ever"), later)
    provider.script(say(gate), model="child")
    turn_id = thread.start()
    gate.reached()
    provider.wait_for(2)
    ended = thread.rpc("turn/cancel" if ending == "cancelled" else "turn/wait", turn_id=turn_id)
    assert ended["status"] == ending and 'status="cancelled"' in thread.texts()[-1]
    assert children(thread)[0]("thread/turns")["turns"][0]["status"] == "cancelled"
    thread.turn("Something else")
    assert provider.last()["messages"][-1]["content"] == "Something else"


@pytest.mark.parametrize("wait_s", [0, 600])
def test_children_survive_a_crash_and_each_reports_exactly_once(process, provider, wait_s):
    thread, gate = start(process, delegation={"wait_s": wait_s}).thread(), provider.gate()
    provider.script(spawn("The quick task", "The slow task"))
    provider.defaults["child"] = lambda body: "QUICK" if "quick" in text_of(body) else say(gate)
    turn_id = thread.start()
    gate.reached()
    eventually(lambda: "QUICK" in children(thread)[0].texts())
    process.kill()
    provider.defaults["child"] = "SLOW"
    thread = process.start().on(thread)
    assert thread.rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    thread.turn()
    said = "\n".join(thread.texts())
    assert (said.count("QUICK"), said.count("SLOW"), len(children(thread))) == (1, 1, 2)


def test_a_childs_calls_and_approvals_reach_the_app_that_watches_the_parent(daemon, provider):
    daemon.configure(agent={"tools": {"permissions": {"write": "ask"}}})
    rpc = start(daemon)
    thread = rpc.thread(tools=[tool("write")]).watched()
    provider.script(spawn("Write it down"))
    provider.script(use(("write", {})), "Written", model="child")
    turn_id = thread.start()
    asked = rpc.event("approval.requested", turn_id=turn_id)
    assert thread("thread/get")["pending_approvals"][0]["subagent_id"] == asked["subagent_id"]
    rpc("approval/respond", approval_id=asked["approval_id"], allow=True)
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output="fine")
    rpc("turn/wait", turn_id=turn_id)
    assert "Written" in text_of(provider.last(), "tool")


def test_a_child_has_a_share_of_the_cap_and_its_calls_are_accounted_for(daemon, provider):
    rpc = start(daemon, spending={"max_per_turn": 1.0})
    thread = rpc.thread()
    provider.script(spawn("Spend it all"))
    costly = use(("history", {"query": "x"}))
    costly.usage = billed(10_000) | {"cost": 0.3}
    provider.defaults["child"] = costly
    assert thread.turn()["status"] == "completed"
    assert "share of the cap is $0.5" in text_of(provider.last(), "tool")
    totals = {t["key"]: t for t in thread("usage/summary", by="purpose")["totals"]}
    assert (totals["subagent"]["calls"], totals["subagent"]["cost"]) == (2, 0.6)


def test_shares_are_never_given_twice_and_cover_a_childs_own_children(daemon, provider):
    rpc = start(daemon, spending={"max_per_turn": 8.0}, delegation={"max_spawn_depth": 2})
    thread, gate = rpc.thread(), provider.gate()
    provider.script(use(*[("delegate_task", {"goal": f"Take share {n}"}) for n in range(3)]))
    provider.script(*[say(gate, "done")] * 3, model="child")
    turn_id = thread.start()
    provider.wait_for(3, "child")
    caps = daemon.sql(
        "SELECT CAST(assignment ->> 'cap' AS real) FROM threads WHERE parent_id IS NOT NULL "
        " ORDER BY pk"
    )
    assert caps == [(4.0,), (2.0,), (1.0,)]
    gate.set()
    rpc("turn/wait", turn_id=turn_id)

    provider.script(spawn("Pass it on"))
    provider.script(spawn("Overspend"), say("x", usage=billed(9000) | {"cost": 5}), model="child")
    thread.turn()
    assert "share of the cap is $4" in thread.texts()[-2]
