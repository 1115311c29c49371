"""An app on a release's Python client. It uses most of that client, and checks what it is told.

    PYTHONPATH=RELEASE python app.py FRAMES.json

It needs a daemon with `CONFIG` whose model gives `REPLIES`. It writes down the frames of its first
connection, and prints the file that `sessiond` was imported from.
"""

import json
import sys
from pathlib import Path
from unittest import mock

CONFIG = {
    "providers": {"lab": {"input_price": 1.0, "output_price": 2.0}},
    "tools": {"permissions": {"wipe": "ask"}},
}
REPLIES = [
    *("Hello Ada", "Hello again", "Hello Bo", 400),
    *([("look", {"path": "a"})], [("wipe", {"path": "a"})], "Left alone"),
    *([("add", {"a": 2, "b": 3})], "Five"),
]
"""Each is a text, a list of tool calls, or an HTTP status."""


def converse(sessiond, host):
    thread = host.create_thread(title="Notes", app="desk", external_id="7", metadata={"n": 1})
    *events, end = thread.send("I am Ada", context="an open file")
    assert "".join(each.text for each in events if each.type == "text.delta") == "Hello Ada"
    assert (end.status, end.text, end.usage.cost > 0) == ("completed", "Hello Ada", True)
    assert list(thread.regenerate())[-1].text == "Hello again"
    assert list(thread.edit("I am Bo"))[-1].text == "Hello Bo"
    assert [message.text for message in thread.read()] == ["I am Bo", "Hello Bo"]
    failed = thread.ask("This is refused")
    assert (failed.status, failed.error.kind) == ("failed", "request_rejected"), failed
    assert len(thread.turns()) == 4 and thread.update(title="Names").title == "Names"
    assert [each.thread_id for each in host.list_threads(app="desk")] == [thread.id]


def reshape(sessiond, host):
    thread = host.create_thread(title="Bees")
    said = [("user", "I keep bees in Cusco. " * 200), ("assistant", "Nice. " * 200)]
    said += [("user", "My code is hunter22"), ("assistant", "Noted")]
    ids = thread.append([{"role": role, "content": text} for role, text in said])
    assert host.search_history("Cusco")[0].thread_id == thread.id
    thread.pin(ids[3])
    folded = host.compact_thread(thread.id, sessiond.CompactOptions(keep_recent_tokens=0))
    assert isinstance(folded, sessiond.Compacted), folded
    assert thread.uncompact() < thread.rewind(ids[2]) == thread.generations()[-1].number
    assert thread.context().request["model"] == "big"
    thread.redact(secret="hunter22")
    fork = thread.fork(title="Copy")
    assert fork.read()[-1].text == "My code is [redacted]"
    thread.delete()
    try:
        thread.get()
    except sessiond.NotFound as error:
        assert error.hint
    else:
        raise AssertionError("the thread is still there")


def answer_tools(sessiond, host):
    tools = [{"name": name, "parameters": {"type": "object"}} for name in ("look", "wipe")]
    thread = host.create_thread(title="Tools", tools=tools)
    for event in thread.send("Tidy up"):
        if isinstance(event, sessiond.events.ToolRequested):
            assert event.arguments == {"path": "a"} and host.claim_tool(event.call_id)
            host.respond_tool(event.call_id, {"files": 2})
        elif isinstance(event, sessiond.events.ApprovalRequested):
            assert [each.name for each in host.list_approvals()] == ["wipe"]
            host.respond_approval(event.approval_id, allow=False, reason="Not today")
    assert event.text == "Left alone" and len(thread.read()) == 6


def remember(sessiond, host):
    moved = host.supersede_memory(host.add_memory("Lives in Oslo", tags=["home"]), "Lives in Lima")
    host.pin_memory(moved)
    assert [each.text for each in host.search_memories("Lima")] == ["Lives in Lima"]
    assert host.recall("Lima") and host.explain_memory(moved)
    assert host.edit_memory(moved, confidence=0.5).confidence == 0.5
    host.import_memories([{"text": "Drinks tea"}], identity="bo")
    assert [each["text"] for each in host.export_memories(identity="bo")] == ["Drinks tea"]
    assert host.forget_memory(moved) and host.list_memories() == []
    host.delete_identity("bo")


def operate(sessiond, host):
    host.define_agent("desk", "reader", {"instructions": "Read closely."})
    assert "reader" in [each.name for each in host.list_agents(app="desk")]
    assert "Read closely." in str(host.agent_prompt("reader", app="desk").segments)
    assert host.lint_agent("reader", app="desk") == host.list_mcp_servers() == host.reload() == []
    host.delete_agent("desk", "reader")
    assert host.usage(by="total")[0].calls == len(host.model_calls()) > 0
    assert host.status().version


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def main():
    import sessiond
    from sessiond.client.channel import Channel

    with (
        mock.patch.object(Channel, "_send", autospec=True, side_effect=Channel._send) as sent,
        mock.patch.object(
            Channel, "_dispatch", autospec=True, side_effect=Channel._dispatch
        ) as got,
        sessiond.Client() as host,
    ):
        both = mock.Mock()
        both.attach_mock(sent, "sent")
        both.attach_mock(got, "got")
        for step in (converse, reshape, answer_tools, remember, operate):
            step(sessiond, host)
    Path(sys.argv[1]).write_text(json.dumps([call.args[1] for call in both.mock_calls]))

    with sessiond.Client() as host:  # It serves functions in the background, in no fixed order.
        thread = host.create_thread(tools=[add])
        assert thread.ask("What is 2 + 3?").text == "Five" and thread.read()[2].text == "5"
    print(sessiond.__file__)


if __name__ == "__main__":
    main()
