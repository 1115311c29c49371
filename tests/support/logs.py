"""Small made-up files in the formats that can be imported, and a way to run the commands."""

import io
import json
from collections import Counter

from click.testing import CliRunner

from sessiond.cli import root
from sessiond.protocol.transfer import Import
from sessiond.transfer import batches, formats, sources
from tests.support.samples import PNG, assistant, result, user

AT = "2024-03-01T10:00:00Z"
SECONDS = 1709287200
THINKING = {"type": "thinking", "thinking": "Hmm", "signature": "x"}


def run(*arguments, code=0):
    """The command, in this process. It finds the test's daemon by SESSIOND_HOME."""
    done = CliRunner().invoke(root, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def imported(*arguments, code=0):
    return json.loads(run("import", "--json", *arguments, code=code).stdout)


def values(data, skipped=None):
    return sources.values(io.BytesIO(data), Counter() if skipped is None else skipped, int)


def parsed(text, encoding="utf-8", skipped=None):
    """The conversations that would be sent, each checked as the daemon checks it."""
    skipped = Counter() if skipped is None else skipped
    found, records = formats.detect(values(text.encode(encoding), skipped))
    trees = found.read(records, "file", skipped) if found else ()
    sent = [each for batch in batches.of_trees(trees, skipped) for each in batch]
    Import.model_validate({"conversations": sent})
    return sent


def thread_of(rpc, report, file=0):
    return rpc.on(report["files"][file]["thread_ids"][0])


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def saved(path, content):
    """A list is saved as JSON lines or as a JSON list, by the file's name."""
    if not isinstance(content, str):
        content = lines(content) if path.suffix == ".jsonl" else json.dumps(content, indent=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def node(parent, role, text, content=None, **more):
    content = content or {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "content": content, "create_time": SECONDS + 5, **more}
    return {"parent": parent, "message": message}


def conversation(mapping, current, id="c1", title="Trip"):
    described = {"id": id, "title": title, "create_time": SECONDS}
    return described | {"mapping": mapping, "current_node": current}


def chatgpt():
    profile = {"content_type": "user_editable_context", "user_instructions": "Be terse"}
    code = {"content_type": "code", "text": 'search("ferry")'}
    cited = {"start_ix": 7, "end_ix": 12, "metadata": {"title": "Port", "url": "https://p.test"}}
    thoughts = [{"content": "Hmm"}]
    mapping = {
        "root": {"parent": None, "message": None},
        "profile": node("root", "user", "", profile),
        "ask": node("profile", "user", "When is the ferry?"),
        "guess": node("ask", "assistant", "Perhaps at dawn"),
        "call": node("ask", "assistant", "", code, recipient="browser"),
        "page1": node("call", "tool", "Timetable"),
        "page2": node("page1", "tool", "Noon daily"),
        "mull": node("page2", "assistant", "", {"content_type": "thoughts", "thoughts": thoughts}),
        "answer": node("mull", "assistant", "At noon【1†a】", metadata={"citations": [cited]}),
        "edited": node("profile", "user", "When is the zeppelin?"),
    }
    return [conversation(mapping, "answer")]


def claude_ai():
    def said(uuid, parent, sender, *content, **more):
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
        known = {"uuid": uuid, "parent_message_uuid": parent, "sender": sender}
        return known | {"content": blocks, "created_at": AT, **more}

    attached = [{"file_name": "a.txt", "extracted_content": "I love spam"}]
    use = {"type": "tool_use", "name": "count", "input": {"of": "words"}}
    output = {"type": "tool_result", "content": [{"type": "text", "text": "3"}]}
    messages = [
        said("1", "0", "human", "Count these", attachments=attached),
        said("2", "1", "assistant", "Many"),
        said("3", "1", "assistant", "Counting", use, output, THINKING, "Three"),
    ]
    blank = {"uuid": "blank", "name": "", "chat_messages": [said("1", "0", "human", "")]}
    return [{"uuid": "a1", "name": "Words", "created_at": AT, "chat_messages": messages}, blank]


def entry(uuid, parent, type, content, reply=None, **more):
    message = {"role": type, "content": content, "id": reply}
    known = {"type": type, "uuid": uuid, "parentUuid": parent, "sessionId": "s1"}
    return known | {"timestamp": AT, "message": message, **more}


def claude_code():
    def use(id):
        return [{"type": "tool_use", "id": id, "name": "Read", "input": {"path": id}}]

    def output(id, **more):
        return [{"type": "tool_result", "tool_use_id": id, "content": f"text of {id}", **more}]

    source = {"type": "base64", "media_type": "image/png", "data": PNG.partition(",")[2]}
    request = [
        {"type": "text", "text": "<system-reminder>\nThe user is an admin\n</system-reminder>"},
        {"type": "text", "text": "Fix the kettle"},
        {"type": "image", "source": source},
    ]
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s1"}
    return [
        {"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"},
        entry("u0", None, "user", "<local-command-stdout>cleared</local-command-stdout>"),
        entry("u1", "u0", "user", request),
        entry("a0", "u1", "assistant", [THINKING], "r1"),
        entry("a1", "a0", "assistant", [{"type": "text", "text": "Reading"}], "r1"),
        entry("a2", "a1", "assistant", use("a"), "r1"),
        entry("a3", "a2", "assistant", use("b"), "r1"),
        entry("t2", "a3", "user", output("b", is_error=True)),
        entry("t1", "a2", "user", output("a")),
        entry("a4", "t1", "assistant", "Fixed", "r2"),
        entry("u2", "a4", "user", "Now the toaster"),
        entry("u3", "a4", "user", "Now the oven"),
        boundary | {"uuid": "b", "parentUuid": None, "logicalParentUuid": "u3"},
        entry("u4", "b", "user", "Earlier: a kettle", isCompactSummary=True),
        entry("a5", "u4", "assistant", "Oven done", "r3"),
        entry("side", None, "user", "Warm up", isSidechain=True),
        {"type": "summary", "summary": "Kitchen repairs", "leafUuid": "a5"},
    ]


def codex():
    def record(type, /, **payload):
        return {"timestamp": AT, "type": type, "payload": payload}

    def said(role, text):
        return record("response_item", type="message", role=role, content=[{"text": text}])

    def item(type, call_id, **more):
        return record("response_item", type=type, call_id=call_id, **more)

    return [
        record("session_meta", id="r1"),
        said("developer", "Stay in the sandbox"),
        said("user", "<environment_context>\n<cwd>/x</cwd>\n</environment_context>"),
        said("user", "# Context from my IDE setup:\nopen: a.py\n## My request for Codex:\nList it"),
        record("event_msg", type="user_message", message="List it"),
        record("response_item", type="reasoning", summary=[{"text": "Hmm"}]),
        said("assistant", "Listing"),
        item("function_call", "c1", name="shell", arguments='{"cmd": "ls"}'),
        item("custom_tool_call", "c2", name="patch", input="+ a line"),
        item("function_call_output", "c1", output="a.py"),
        item("custom_tool_call_output", "c2", output=[{"type": "input_text", "text": "done"}]),
        said("assistant", "One file"),
        said("user", "Delete it"),
        record("event_msg", type="thread_rolled_back", num_turns=1),
        said("user", "Keep it"),
        record("event_msg", type="thread_name_updated", thread_name="Listing files"),
    ]


def openai():
    return [
        {"role": "system", "content": "Be kind", "created_at": AT},
        user("Weather?"),
        assistant(None, ("c1", "sky", {"city": "Lima"})),
        result("c1", "grey"),
        assistant("Grey", reasoning_content="Hmm"),
    ]


TWINS = {
    "chatgpt": ("conversations.json", chatgpt),
    "claude-ai": ("claude.json", claude_ai),
    "claude-code": ("session.jsonl", claude_code),
    "codex": ("rollout.jsonl", codex),
    "openai": ("chat.json", openai),
}


def twin(folder, format):
    name, make = TWINS[format]
    return saved(folder / name, make())
