"""Exporting, and reading an export back."""

import json
import stat

import pytest

from sessiond.store.queries import transfer
from sessiond.transfer import batches
from tests.support.daemons import ROOT, DaemonThread
from tests.support.logs import imported, lines, run, saved, thread_of, twin
from tests.support.provider import call, delta, say, use
from tests.support.samples import PNG, assistant, chatter, result, text_of, tool, user


@pytest.fixture
def move(home, provider, monkeypatch):
    """Call it to start a daemon in an empty home, which the commands then use."""
    other = DaemonThread(home / "other", provider.url)

    def start(**config):
        monkeypatch.setenv("SESSIOND_HOME", str(other.home))
        return other.start(**config)

    yield start
    other.close()


def exported(*arguments):
    return run("export", *arguments).stdout


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def fork(thread, **params):
    return thread.rpc.on(thread("thread/fork", **params)["thread_id"])


def eventful(rpc, provider):
    """Threads that have been through everything. One is the fork of a fork of a deleted thread."""
    old = rpc("memory/add", text="Lives in Oslo")["memory_id"]
    rpc("memory/supersede", memory_id=old, text="Lives in Lima")
    thread = rpc.thread(title="Plans", tools=[tool("clock")], metadata={"tab": 1}, external_id="x")
    picture = {"type": "image_url", "image_url": {"url": PNG}}
    ids = thread.append([user([{"type": "text", "text": "See\u2028"}, picture]), *chatter(6)])
    thread("thread/pin", message_id=ids[1])
    thread("thread/update", options={"temperature": 0.5, "seed": None})
    provider.script(use(("memory", {"action": "search", "query": "Lima"})))
    thread.turn("hello", context="an open file")
    thread.compact(keep_recent_tokens=100)
    summarized = fork(thread)
    summarized.turn("in the fork", model="lab/other")
    thread("thread/rewind", message_id=ids[4])
    thread.turn("another way")
    thread("thread/repair", message_id=ids[3])
    thread("thread/rewind", message_id=ids[8])
    thread("thread/update", archived=True)

    doomed = rpc.thread()
    ids = doomed.append(chatter(3, label="doomed"))
    short, long = fork(doomed, message_id=ids[1]), fork(doomed)
    grandchild = fork(long)
    doomed("thread/delete")
    return [thread, summarized, short, long, grandchild, rpc.thread()]


def state(thread):
    detail = thread("thread/get")
    numbers = range(detail["generation"] + 1)
    for local in ("seq", "tokens"):
        del detail[local]
    return detail, thread.messages(), [thread.messages(generation=n) for n in numbers]


def test_export_import_export_gives_the_same(rpc, provider, home, move, monkeypatch):
    threads = eventful(rpc, provider)
    rpc.thread(identity="bo").append([user("bo's secret")])
    run("export", "--output", path := home / "all.jsonl")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and "secret" not in path.read_text()
    assert imported(path)["messages_added"] == 0 and exported() == path.read_text()

    calls = len(provider.log)
    there = move(context={"idle_min_tokens": 1}, memory={"extract": True})
    monkeypatch.setattr(batches, "MAX_BATCH", 4)
    monkeypatch.setattr(transfer, "_STRETCH_MESSAGES", 3)
    report = imported(path)
    assert (report["threads_added"], report["memories_added"]) == (len(threads), 2)
    assert exported() == path.read_text()
    assert [state(there.on(thread)) for thread in threads] == list(map(state, threads))
    assert there("memory/export") == rpc("memory/export")
    assert there("daemon/status")["idle_jobs_waiting"] == 0 and len(provider.log) == calls

    there.on(threads[0])("thread/delete")
    for thread in threads[1:]:
        assert there.on(thread).texts() == thread.texts()
    assert there.on(threads[1]).turn()["status"] == "completed"


def test_reasoning_approvals_and_sub_agents_survive(daemon, provider, home, move):
    config = {
        "lab": {"api": "anthropic"},
        "agent": {"subagents": ["default"], "tools": {"permissions": {"clock": "ask"}}},
    }
    rpc = daemon.start(**config)
    rpc.thread().append([user("The ferry to Ushuaia leaves at noon")])
    thread = rpc.thread(tools=[tool("clock")]).watched()
    task = {"tasks": [{"goal": "Find out the time in Lima"}]}
    thought = delta(reasoning_content="Let me see")
    provider.script(
        say(thought, call("clock", {}), finish="tool_calls"),
        use(("delegate_task", task)),
        "Ten o'clock",
        say(thought, "At noon"),
    )
    turn_id = thread.start("When does the ferry to Ushuaia leave?")
    rpc("approval/respond", approval_id=rpc.event("approval.requested")["approval_id"], allow=False)
    assert rpc("turn/wait", turn_id=turn_id)["recall"]["ids"]
    child = rpc.on(rpc.event("subagent.started")["subagent_id"])
    path = saved(home / "e.jsonl", exported(thread.id))
    alone = saved(home / "child.jsonl", exported(child.id))

    there = move(**config)
    assert imported(path)["threads_added"] == 2 and exported() == path.read_text()
    assert [state(there.on(each)) for each in (thread, child)] == [state(thread), state(child)]
    _, asked, denied, *_ = there.on(thread).messages()
    assert (asked["reasoning"], denied["approval"]) == ("Let me see", "denied")
    # The provider refuses a signature that covered the recall note, which stayed behind.
    provider.script(use(("delegate_task", {"action": "list"})))
    assert there.on(thread).turn()["status"] == "completed"
    assert there.on(thread).texts()[-2].startswith(f"{child.id} done")

    parent_id, child_id = imported(path, "--identity", "bo")["files"][0]["thread_ids"]
    assert there.on(child_id)("thread/get")["parent_id"] == parent_id != thread.id
    orphan = thread_of(there, imported(alone, "--identity", "cy"))
    assert orphan("thread/get")["parent_id"] is None and orphan.turn()["status"] == "completed"


def test_a_thread_of_an_apps_agent_arrives_before_the_app_defines_it(rpc, home, move):
    agent = {"app": "notes", "name": "scribe", "definition": {"model": "lab/big"}}
    rpc("agent/define", **agent)
    (thread := rpc.thread(app="notes", agent="scribe")).turn("hello")
    path = saved(home / "e.jsonl", exported())

    there = move()
    imported(path)
    assert there.on(thread).texts() == ["hello", "ok"] and exported() == path.read_text()
    assert "scribe" in there.on(thread).error("turn/start", text="hi").message
    there("agent/define", **agent)
    assert there.on(thread).turn()["status"] == "completed"


def test_an_export_that_is_cut_anywhere_leaves_valid_threads_and_can_be_finished(
    rpc, provider, home, move
):
    fork = eventful(rpc, provider)[1]
    header, *rest = records(whole := exported(fork.id))
    there = move()
    for record in rest:
        (outcome,) = there("transfer/restore", header=header, records=[record])["threads"]
        assert not outcome["error"] and there.on(fork).request()
    assert exported() == whole and state(there.on(fork)) == state(fork)

    there.on(fork)("thread/delete")
    report = imported(saved(home / "e.jsonl", whole[: len(whole) // 2]), code=1)
    assert "ends inside" in report["files"][0]["errors"][0]
    assert imported(saved(home / "e.jsonl", whole))["messages_known"] == report["messages_added"]
    assert exported() == whole


def test_a_later_export_adds_what_is_new_unless_the_thread_went_another_way(rpc, home, move):
    followed, diverged = rpc.thread(), rpc.thread()
    for thread in (followed, diverged):
        thread.append(chatter(3))
    earlier = saved(home / "earlier.jsonl", exported())
    for thread in (followed, diverged):
        thread.turn("later")
        thread.compact(keep_recent_tokens=20)
    later = saved(home / "later.jsonl", exported())

    there = move()
    imported(earlier)
    there.on(diverged).turn("elsewhere")
    report = imported(later, code=1)
    (error,) = report["files"][0]["errors"]
    assert error.startswith(f"{diverged.id}: The thread has gone another way")
    assert report["messages_added"] == 2 and state(there.on(followed)) == state(followed)
    assert there.on(diverged).texts()[-2:] == ["elsewhere", "ok"]
    assert imported(earlier)["messages_added"] == 0


def test_an_export_cannot_reach_another_identitys_threads_or_memories(rpc, provider, home):
    memory_id = rpc("memory/add", identity="ann", text="Owns a canoe")["memory_id"]
    anns = rpc.thread(identity="ann")
    anns.turn("ann's words")
    fork(anns).turn("and more")
    before = exported("--identity", "ann")

    copy = thread_of(rpc, report := imported(saved(home / "e.jsonl", before), "--identity", "bo"))
    assert copy.id != anns.id and copy.texts() == anns.texts()
    assert rpc.on(report["files"][0]["thread_ids"][1])("thread/get")["forked_from"] == copy.id
    assert imported(home / "e.jsonl", "--identity", "bo")["messages_added"] == 0
    assert imported(home / "e.jsonl")["files"][0]["identity"] == "ann"

    header = {"type": "sessiond", "version": 1, "identity": "eve"}
    thread = {"agent": "default", "created_at": 1, "identity": "ann"}
    tip = anns.messages()[-1]["id"]
    borrower = {"type": "thread", "thread_id": anns.id, "shares": tip, "thread": thread}
    report = imported(saved(home / "x.jsonl", [header, borrower]), code=1)
    assert "forked from is missing" in report["files"][0]["errors"][0]
    stranger = [header | {"identity": "ann"}, borrower | {"thread_id": anns.id[:5]}]
    report = imported(saved(home / "x.jsonl", stranger), code=1)
    assert "Pass --identity ann" in report["files"][0]["errors"][0]
    assert exported("--identity", "ann") == before
    assert rpc.error("transfer/export", identity="bo", thread_ids=[anns.id]).kind == "not_found"

    rpc("memory/edit", memory_id=memory_id, text="Owns a yacht")
    copy.turn()
    assert "canoe" in text_of(provider.last()) and "yacht" not in text_of(provider.last())


def test_what_was_forgotten_stays_forgotten(rpc, provider, home, move):
    source = rpc.thread()
    source.append([user("I keep ferrets"), assistant("I see.")])
    fact = {"text": "Keeps ferrets", "quote": "I keep ferrets", "confidence": 0.9}
    provider.script(json.dumps({"memories": [fact]}), model="small")
    (memory_id,) = source("memory/extract")["memory_ids"]
    (shown := rpc.thread()).turn()
    assert "ferrets" in text_of(provider.last())
    rpc("memory/forget", memory_id=memory_id)
    path = saved(home / "e.jsonl", exported())

    there = move()
    assert imported(path)["memories_added"] == 0 and exported() == path.read_text()
    assert there("memory/recall", query="ferrets")["hits"] == []
    there.on(shown).turn()
    assert "ferrets" not in text_of(provider.last())


def test_a_newer_or_damaged_export_is_named(rpc, home, move):
    thread = rpc.thread()
    thread.append(chatter(3))
    thread.compact(keep_recent_tokens=20)
    whole = exported()
    move()
    for old, new, complaint in (
        ('"version":1', '"version":2', "Upgrade sessiond"),
        ('"role":"user"', '"role":"king"', "A message record is damaged: `role`"),
        ('"id":"msg_', '"id":"mem_', "`id` is not valid"),
        ('"undo_to":0', '"undo_to":1', "`fold.undo_to` is not valid"),
    ):
        report = imported(saved(home / "e.jsonl", whole.replace(old, new)), code=1)
        assert complaint in report["files"][0]["errors"][0]
    spelt = lines([*records(whole), {"type": "later"}]).replace("\n", "\r\n\r\n")
    (home / "e.jsonl").write_bytes(spelt.encode("utf-8-sig"))
    assert imported(home / "e.jsonl")["files"][0]["skipped"] == {"unknown type later": 1}
    assert exported() == whole


def test_the_manuals_example_can_be_imported(rpc, home):
    example = (ROOT / "docs" / "transfer.md").read_text().split("```json\n")[1].split("```")[0]
    thread = thread_of(rpc, imported(saved(home / "e.jsonl", example)))
    assert thread.texts() == ["Hello"] and thread.turn()["status"] == "completed"


def test_markdown_and_openai_messages_hold_the_current_branch(daemon, rpc, home):
    messages = [
        user("Run it \x1b[2J"),
        assistant(None, ("c1", "run", {"a": 1})),
        result("c1", "```\n# not a heading"),
        assistant("Cut off:\n```python\nx ="),
    ]
    thread = rpc.thread(title="A run")
    thread.append(messages)
    imported(twin(home, "chatgpt"))

    text = daemon.cli("export", thread.id[:10], "--format", "openai").stdout
    assert json.loads(text) == {"messages": messages}
    assert thread_of(rpc, imported(saved(home / "back.jsonl", text))).texts() == thread.texts()
    page = exported("--format", "markdown")
    assert "# A run\n" in page and "# Trip\n" in page and "zeppelin" not in page
    assert "````\n```\n# not a heading\n````" in page and "x =\n```\n" in page
    assert "\x1b" not in page and 'Calls `run`:\n\n```json\n{"a": 1}\n```' in page

    done = daemon.cli("export", "--output", str(home / "no" / "file"), check=False)
    assert done.returncode == 1 and "cannot be written" in done.stderr
