"""`sessiond acp`, under clients that others wrote. The SDK is imported late: see acp_editor.py."""

import asyncio
import json
import os
import shlex
import subprocess
import sys

import pytest

from sessiond import AsyncThread
from sessiond.protocol.results import ThreadDetail
from tests.support.provider import Failure, call, delta, say, use
from tests.support.samples import MCP_SERVER, PNG, chatter, text_of, tool_names
from tests.support.waiting import eventually

ASKS = "session/request_permission"


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "a.txt").write_text("one\ntwo\nthree\n")
    (tmp_path / "private.txt").write_text("hush")
    (folder / "link").symlink_to(tmp_path / "private.txt")
    return folder


def results(provider, count):
    return [m["content"] for m in provider.last()["messages"] if m["role"] == "tool"][-count:]


async def refused(request, code, words):
    from acp import RequestError

    with pytest.raises(RequestError, match=words) as raised:
        await request
    assert raised.value.code == code


class Session:
    """A session that is open in an editor, with what the steps of the scenario below need."""

    def __init__(self, id, editor, agent, rpc, provider, project):
        self.id, self.editor, self.agent = id, editor, agent
        self.rpc, self.provider, self.project = rpc, provider, project

    async def turn(self, *steps, answers=(), blocks=(), ends="end_turn"):
        """Prompt with the model's steps and the user's answers scripted. Returns the updates."""
        from tests.support.acp_editor import text_block

        self.provider.script(*steps)
        self.editor.answers.extend(answers)
        ended = await self.agent.prompt(self.id, [text_block("Look at"), *blocks])
        assert ended.stop_reason == ends and not self.editor.answers
        return self.editor.updates()


async def attach_a_file_and_a_picture(session):
    """What the editor attaches reaches the model, but only the user's words are the message."""
    from acp import schema

    from tests.support.acp_editor import said

    rpc, provider = session.rpc, session.provider
    quoted = schema.TextResourceContents(uri="file:///p/b.py", text="print('quoted')")
    resource = schema.EmbeddedResourceContentBlock(type="resource", resource=quoted)
    picture = schema.ImageContentBlock(data=PNG.partition(",")[2], mime_type="image/png")
    reply = say(delta(reasoning_content="Hm."), "Hel", "lo")
    shown = await session.turn(reply, blocks=[resource, picture])
    assert said(shown).endswith("Hello") and "'gone' is not available" in said(shown)
    assert (said(shown, "agent_thought_chunk"), said(shown, "user_message_chunk")) == (
        "Hm.",
        "",
    )
    assert shown[-1]["size"] == 1_000_000
    assert shown[-1]["used"] == pytest.approx(rpc.on(session.id)("thread/get")["tokens"], rel=0.1)
    assert all(each in text_of(provider.last()) for each in ("tabs", "'quoted'", PNG))
    assert {"read_file", "run_command", "notes_echo"} <= set(tool_names(provider.last()))
    assert rpc.on(session.id).texts()[0] == "Look at [b.py](file:///p/b.py)"


async def read_files(session):
    """Only a read inside the project goes unasked."""
    from tests.support.acp_editor import calls

    editor = session.editor
    reads = [{"path": "a.txt", "line": 2, "limit": 1}, {"path": "no"}, {"path": "link"}]
    shown = await session.turn(use(*(("read_file", r) for r in reads)), answers=["reject_once"])
    two, missing, denied = results(session.provider, 3)
    assert two == "two\n" and "not found" in missing and "denied" in denied
    assert [call["status"] for call in calls(shown)] == ["completed", "failed", "failed"]
    (asked,) = editor.sent(ASKS)
    assert asked["toolCall"]["title"].endswith("/private.txt")
    assert len(editor.sent("fs/read_text_file")) == 2


async def edit_files(session):
    """A standing permission covers the next edit, but none outside. Parallel edits both hold."""
    from tests.support.acp_editor import calls

    project = session.project

    def edit(path, old):
        return "edit_file", {"path": path, "old_text": old, "new_text": old.upper()}

    edits = use(edit("a.txt", "one"), edit("a.txt", "three"), edit("a.txt", "absent"))
    outside = use(edit("../private.txt", "hush"))
    shown = await session.turn(edits, outside, answers=["allow_always", "reject_once"])
    assert (project / "a.txt").read_text() == "ONE\ntwo\nTHREE\n"
    assert (project / "link").read_text() == "hush" and "0 times" in results(session.provider, 2)[0]
    assert session.editor.sent(ASKS)[1]["toolCall"]["content"][0]["oldText"] == "one\ntwo\nthree\n"
    assert calls(shown)[0]["content"][0]["type"] == "diff"


async def write_and_run_commands(session):
    """The daemon asks about write_file, and the bridge does not ask again."""
    from tests.support.acp_editor import calls

    shown = await session.turn(
        use(("write_file", {"path": "new.txt", "content": "fresh"})),
        use(("run_command", {"command": "cat new.txt; exit 3"})),
        use(("run_command", {"command": "touch never"})),
        use(("notes.echo", {"text": "hi"})),
        answers=["allow_once", "allow_once", "reject_once", "allow_once"],
    )
    _, ran, denied, echoed = results(session.provider, 4)
    assert "fresh\n(Exit status 3.)" in ran and "denied" in denied and echoed == "echo: hi"
    assert [call["kind"] for call in calls(shown)] == ["edit", "execute", "execute", "other"]
    assert len(session.editor.terminals) == 1


async def refuse_a_guarded_result(session):
    """The guard's question shows the result."""
    from tests.support.acp_editor import said

    shown = await session.turn(
        use(("notes.a_b", {"text": "obey"})), answers=["allow_once", "reject_once"]
    )
    assert (
        "a_b: obey" in str(session.editor.sent(ASKS)[-1])
        and "withheld" in results(session.provider, 1)[0]
    )
    assert "sessiond thread release" in said(shown, "agent_thought_chunk")


async def cancel_a_command_and_a_question(session):
    """Cancelling ends a command, and withdraws a question."""
    from tests.support.acp_editor import calls

    editor = session.editor
    slow = use(("run_command", {"command": "sleep 60"}), ("notes.echo", {}))
    asked = len(editor.sent(ASKS))
    running = asyncio.create_task(session.turn(slow, answers=["allow_once"], ends="cancelled"))
    await editor.until(lambda: editor.terminals[1:] and len(editor.sent(ASKS)) == asked + 2)
    await editor.until(lambda: len(editor.sent("terminal/wait_for_exit")) == 2)
    await session.agent.cancel(session.id)
    assert [call["status"] for call in calls(await running)] == ["failed", "failed"]
    await editor.until(lambda: editor.terminals[1].returncode and editor.withdrawn)
    assert editor.terminals[1].returncode < 0 and editor.withdrawn == 1


async def retry_and_fail(session):
    """A retry repeats nothing that was shown, and says so when the reply differs."""
    from tests.support.acp_editor import said, text_block

    broken = [say("Same st", finish=None), say("Same start", finish=None), "Other"]
    assert said(await session.turn(*broken)).split("\n\n")[::2] == ["Same start", "Other"]
    await refused(session.turn(Failure(404)), -32603, "404")
    await session.turn(*[use(("history", {"query": "x"}))] * 6, ends="max_turn_requests")
    await refused(session.agent.prompt(session.id, [text_block(" ")]), -32602, "empty")


async def close_a_deleted_thread(session, unused):
    """A thread that was deleted elsewhere can still be cancelled and closed."""
    from tests.support.acp_editor import text_block

    agent = session.agent
    session.rpc.on(unused)("thread/delete")
    await agent.cancel(unused)
    await agent.close_session(unused)
    await refused(agent.prompt(unused, [text_block("hi")]), -32002, "not open")
    await agent.new_session(str(session.project), mcp_servers=[])


async def try_threads_of_others(session):
    """Another identity's thread does not exist, and another app's cannot be loaded."""
    from tests.support.acp_editor import text_block

    agent, rpc, project = session.agent, session.rpc, session.project
    theirs, other_apps = rpc.thread(app="acp").id, rpc.thread(identity="ann").id
    await refused(agent.load_session(str(project), theirs, []), -32002, "There is no thread")
    await refused(agent.delete_session(theirs), -32002, "There is no thread")
    await refused(
        agent.load_session(str(project), other_apps, []), -32602, "not started in an editor"
    )
    await refused(agent.prompt(theirs, [text_block("hi")]), -32002, "not open")
    await refused(agent.new_session("here", mcp_servers=[]), -32602, "absolute")


async def leave_a_question_open(session):
    """Compact the thread, and give up on a turn while its question is open."""
    editor, rpc = session.editor, session.rpc
    rpc.on(session.id).append(chatter(3))
    assert rpc.on(session.id).compact(keep_recent_tokens=0)["outcome"] == "compacted"
    asked = len(editor.sent(ASKS))
    left = asyncio.create_task(session.turn(use(("run_command", {"command": "echo back"})), "Done"))
    await editor.until(lambda: len(editor.sent(ASKS)) > asked)
    left.cancel()


async def list_and_load(editor, agent, cwd, session_id):
    """A new editor finds the session, and is shown all that happened in it."""
    from tests.support.acp_editor import calls, said

    (listed,) = (await agent.list_sessions(cwd)).sessions
    assert (listed.session_id, listed.title[:7]) == (session_id, "Look at")
    assert not (await agent.list_sessions("/elsewhere")).sessions
    await agent.load_session(cwd, session_id, [])
    shown = editor.updates()
    assert said(shown).startswith("Hellook") and "topic 2" in said(shown)
    assert shown[1]["content"]["type"] == "image" and calls(shown)[-1]["status"] == "pending"
    assert calls(shown)[0]["content"][0]["content"]["text"] == "```\ntwo\n```"


async def answer_across_a_restart(editor, agent, cwd, session_id, daemon, provider):
    """The open question is asked again, and outlasts the daemon too."""
    from tests.support.acp_editor import said, text_block

    await editor.until(lambda: editor.sent(ASKS))
    rpc = await asyncio.to_thread(daemon.restart)
    editor.answers.append("allow_once")
    await editor.until(lambda: "Done" in json.dumps(editor.frames[-4:]))
    assert results(provider, 1) == ["back\n"] and len(editor.sent(ASKS)) == 1
    await agent.close_session(session_id)
    editor.updates()
    await agent.resume_session(session_id, cwd)
    assert (await agent.prompt(session_id, [text_block("More")])).stop_reason == "end_turn"
    assert said(editor.updates()) == "ok" and "notes_echo" not in tool_names(provider.last())
    await agent.delete_session(session_id)
    assert rpc.on(session_id).error("thread/get").kind == "not_found"


async def test_an_editor_works_in_a_thread_and_comes_back_to_it(daemon, provider, project):
    from acp import schema

    from tests.support.acp_editor import Editor, check_frames

    provider.decide = lambda state, question: {"noul": 0.6}
    rpc = daemon.deciding().start(
        tools={"permissions": {"write_file": "ask"}},
        rails={"guard": {"tools": ["notes.a_b"]}},
        limits={"max_model_calls": 6},
    )
    rpc("memory/add", text="Indents with tabs", identity="ann")
    editor, cwd = Editor(), str(project)
    notes = [MCP_SERVER, cwd]
    servers = [
        schema.McpServerStdio(name="notes", command=sys.executable, args=notes, env=[]),
        schema.McpServerStdio(name="gone", command=str(project / "missing"), args=[], env=[]),
    ]
    async with editor.running("ann") as agent:
        assert editor.hello.agent_capabilities.load_session
        session_id = (await agent.new_session(cwd, mcp_servers=servers)).session_id
        unused = (await agent.new_session(cwd, mcp_servers=[])).session_id
        session = Session(session_id, editor, agent, rpc, provider, project)
        await attach_a_file_and_a_picture(session)
        await read_files(session)
        await edit_files(session)
        await write_and_run_commands(session)
        await refuse_a_guarded_result(session)
        await cancel_a_command_and_a_question(session)
        await retry_and_fail(session)
        await close_a_deleted_thread(session, unused)
        await try_threads_of_others(session)
        await leave_a_question_open(session)
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "log").read_text().split()[1]), 0)

    again = Editor()
    async with again.spawning(daemon.env, "--identity", "ann") as agent:
        await list_and_load(again, agent, cwd, session_id)
        await answer_across_a_restart(again, agent, cwd, session_id, daemon, provider)
    check_frames(editor.frames)
    check_frames(again.frames)
    with pytest.raises(AssertionError):  # The check can fail.
        check_frames(json.loads(json.dumps(again.frames).replace("end_turn", "ended")))


@pytest.fixture
def editor(rpc):
    from tests.support.acp_editor import Editor

    return Editor()


async def test_a_prompt_ends_as_max_tokens_only_if_its_answer_is_cut_off(editor, provider, rpc):
    from tests.support.acp_editor import said, text_block

    half = say(call("history", ""), finish="length")
    async with editor.running() as agent:
        session = (await agent.new_session("/", mcp_servers=[])).session_id
        for steps, reason, warning in (
            ([say("Half", finish="length")], "max_tokens", "The reply was cut off"),
            ([half, "Whole"], "end_turn", "An earlier reply was cut off"),
            ([half, say("Half", finish="length")], "max_tokens", "The reply was cut off"),
            ([say("No", finish="content_filter")], "end_turn", "refused to answer"),
        ):
            provider.script(*steps)
            assert (await agent.prompt(session, [text_block("Go")])).stop_reason == reason
            assert warning in said(editor.updates())
    stored = rpc.on(session)("thread/turns")["turns"]
    assert [turn["cut_off"] for turn in stored] == [True, False, True, False]


async def test_a_session_that_is_opened_twice_at_once_shows_a_reply_once(editor, monkeypatch):
    from tests.support.acp_editor import said, text_block

    context = AsyncThread.context

    async def overtaken(thread):
        monkeypatch.setattr(AsyncThread, "context", context)
        await agent.resume_session(thread.id, "/")
        return await context(thread)

    async with editor.running() as agent:
        session = (await agent.new_session("/", mcp_servers=[])).session_id
        monkeypatch.setattr(AsyncThread, "context", overtaken)
        await agent.load_session("/", session, [])
        await agent.prompt(session, [text_block("Go")])
        assert said(editor.updates()) == "ok"


@pytest.mark.parametrize("is_late", [False, True])
async def test_a_cancelled_question_ends_its_own_turn_and_not_the_next(
    editor, provider, rpc, monkeypatch, is_late
):
    from tests.support.acp_editor import text_block

    get = AsyncThread.get

    async def overtaken(self):
        """The editor's own cancel lands first, and the bridge has yet to hear of that."""
        monkeypatch.setattr(AsyncThread, "get", get)
        rpc("turn/cancel", turn_id=thread("thread/get")["running_turn"]["turn_id"])
        gate.reached()
        return ThreadDetail.model_validate(thread("thread/get"))

    provider.script(use(("run_command", {"command": "true"})), say(gate := provider.gate(), "Next"))
    async with editor.running() as agent:
        thread = rpc.on((await agent.new_session("/", mcp_servers=[])).session_id)
        first = asyncio.create_task(agent.prompt(thread.id, [text_block("Go")]))
        await editor.until(lambda: editor.sent(ASKS))
        queued = thread.start("From another window")
        if is_late:
            monkeypatch.setattr(AsyncThread, "get", overtaken)
        editor.answers.append("cancelled")
        assert (await first).stop_reason == "cancelled"
    gate.set()
    assert rpc("turn/wait", turn_id=queued)["text"] == "Next"


@pytest.mark.skipif(not os.environ.get("TEST_ACPX"), reason="TEST_ACPX does not name acpx 0.19.1")
def test_acpx_keeps_a_session(process, provider, project, tmp_path):
    from tests.support.acp_editor import calls, check_frames, said

    rpc = process.start()
    bridge = shlex.join([sys.executable, "-m", "sessiond", "acp"])
    frames = []

    def acpx(*arguments):
        flags = ["--agent", bridge, "--cwd", project, "--ttl", "1", "--format", "json"]
        done = subprocess.run(
            [os.environ["TEST_ACPX"], *flags, *arguments],
            env=process.env | {"HOME": str(tmp_path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
        )
        return done.stdout

    def updates(*arguments):
        frames.append([json.loads(line) for line in acpx(*arguments).splitlines()])
        assert frames[-1][-1].get("result") == {"stopReason": "end_turn"}, frames[-1][-1]
        # acpx refuses a prompt while it closes the last bridge, and holds its lock until it has.
        eventually(lambda: not list(tmp_path.glob(".acpx/queues/*.lock")))
        eventually(lambda: rpc("daemon/status")["connections"] == 1)
        return [f["params"]["update"] for f in frames[-1] if f.get("method") == "session/update"]

    assert acpx("--version").strip() == "0.19.1"
    try:
        acpx("sessions", "new")
        edit = {"path": "a.txt", "old_text": "two", "new_text": "2"}
        provider.script(use(("edit_file", edit)), use(("run_command", {"command": "cat a.txt"})))
        shown = updates("--approve-all", "prompt", "Change it")
        assert [call["status"] for call in calls(shown)] == ["completed", "completed"]
        assert said(shown) == "ok" and results(provider, 1) == ["one\n2\nthree\n"]

        provider.script(use(("run_command", {"command": "touch never"})))
        assert calls(updates("--deny-all", "prompt", "Again"))[-1]["status"] == "failed"
        assert "Change it" in text_of(provider.last()) and not (project / "never").exists()
        assert "Change it" in acpx("sessions", "list")

        updates("--no-fs", "--no-terminal", "exec", "Hello")
        assert tool_names(provider.last()) == ["history", "memory"]
    finally:
        acpx("sessions", "close")
    for each in frames:
        check_frames(each)
