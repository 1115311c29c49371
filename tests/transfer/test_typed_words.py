"""What a person typed arrives once and in place, or the report says why it did not."""

import json
import random
import re
from collections import Counter

import pytest

from tests.support import logs
from tests.support.logs import AT, entry, imported, node, parsed, run, saved
from tests.support.samples import data_folder, user


def read(records, skipped=None):
    (conversation,) = parsed(logs.lines(records), skipped=skipped)
    return [(m["role"], m["content"]) for m in conversation["messages"]]


class Log:
    """Writes a Claude Code log in which each message follows the last."""

    def __init__(self):
        self.records, self.last = [], None

    def say(self, type, content, **more):
        uuid = f"u{len(self.records)}"
        self.records.append(entry(uuid, self.last, type, content, uuid, **more))
        self.last = uuid

    def queue(self, operation, content=None):
        known = {"type": "queue-operation", "sessionId": "s1", "operation": operation}
        at = f"{AT[:-1]}.{len(self.records):06}Z"
        self.records.append(known | {"timestamp": at} | ({"content": content} if content else {}))

    def attach(self, prompt):
        self.say("attachment", None, attachment={"type": "queued_command", "prompt": prompt})
        del self.records[-1]["message"]

    def call(self):
        self.say("assistant", [{"type": "tool_use", "id": "c", "name": "Read", "input": {}}])

    def result(self):
        self.say("user", [{"type": "tool_result", "tool_use_id": "c", "content": "text"}])


def test_a_prompt_that_only_the_queue_logged_follows_the_result_that_it_waited_for():
    log = Log()
    log.say("user", "Fix it")
    log.queue("enqueue", "No, use tabs")
    log.queue("enqueue", "Everywhere")
    log.call()
    log.queue("remove")
    log.records.append(log.records[-1])  # Both left in the same millisecond.
    log.result()
    log.say("assistant", "Tabs it is")
    assert read(log.records) == [
        ("user", "Fix it"),
        ("assistant", ""),
        ("tool", "text"),
        ("user", "No, use tabs"),
        ("user", "Everywhere"),
        ("assistant", "Tabs it is"),
    ]
    assert read(log.records * 2) == read(log.records)


@pytest.mark.parametrize("seed", range(30))
def test_queued_prompts_are_kept_once_and_in_place_however_they_left_the_queue(seed):
    rng, log, expected, taken_back = random.Random(seed), Log(), [], 0
    for turn in range(6):
        log.say("user", f"ask {turn}")
        typed = rng.choices(["yes", "go on", "yes\nplease"], k=rng.randrange(4))
        for text in typed:
            log.queue("enqueue", text)
        log.call()
        log.result()
        way = rng.choice(["remove", "named", "attach after", "attach first", "dequeue", "popAll"])
        for text in typed:
            if way == "attach first":
                log.attach(text)
            log.queue(way if way in ("dequeue", "popAll") else "remove", text * (way == "named"))
            if way == "attach after":
                log.attach(text)
            if way == "dequeue":
                log.say("user", text)
        log.say("assistant", f"answer {turn}")
        expected += [f"ask {turn}", *(typed if way != "popAll" else ()), f"answer {turn}"]
        taken_back += len(typed) * (way == "popAll")
    found = read(log.records, skipped := Counter())
    assert [text for role, text in found if text and role != "tool"] == expected
    assert skipped["queued prompt that was taken back"] == skipped.total() == taken_back


def test_queued_commands_and_notifications_are_not_repeated_and_an_unsent_prompt_is_kept():
    log, command = Log(), "<command-name>/model</command-name><command-args>big</command-args>"
    log.queue("enqueue", "/model big")
    log.queue("dequeue")
    log.say("user", command)
    log.queue("enqueue", "<task-notification>done</task-notification>")
    log.queue("enqueue", "Never sent")
    log.say("assistant", "Working")
    assert read(log.records) == [
        ("system", command),
        ("assistant", "Working"),
        ("user", "Never sent"),
    ]


def codex(*steps):
    def record(kind, *texts):
        if kind == "event":
            return {"type": "event_msg", "payload": {"type": "user_message", "message": texts[0]}}
        item = {"type": "message", "role": kind, "content": [{"text": text} for text in texts]}
        return {"type": "response_item", "payload": item}

    return [record(*step) for step in steps]


@pytest.mark.parametrize("heading", ["## My request for Codex:", "## My request:"])
def test_the_files_that_codex_lists_are_context_and_not_the_title(heading):
    files = "# Files mentioned by the user:\n\n## a.png: /tmp/a.png"
    text = f"\n{files}\n\n{heading}\nMake it blue\n"
    records = codex(("user", "<image name=[Image #1]>", "</image>", text), ("event", text))
    (system, context), request = read(records)
    assert (system, request) == ("system", ("user", "Make it blue")) and files in context
    assert parsed(logs.lines(records))[0]["title"] == "Make it blue"


def test_a_codex_request_is_kept_once_whether_an_event_an_item_or_both_logged_it():
    done, yes, shown = ("assistant", "Done"), ("user", "yes"), ("event", "yes")
    records = codex(yes, shown, done, shown, yes, done, shown, done, yes, done, shown)
    assert read(records) == [yes, done] * 4 + [yes]


def chatgpt(*nodes, skipped=None):
    return read([logs.conversation(dict(zip("abc", nodes, strict=False)), None)], skipped)


@pytest.mark.parametrize(
    "metadata", [{}, {"content_references": [{"matched_text": "x", "alt": None}, 7]}]
)
def test_chatgpts_markers_keep_their_names_without_references(metadata):
    marked = (
        'Go to <entity|["city","Lima","in Peru"]>, see <url|Ferries|https://f.test> or '
        '<url|Port|turn0search1>.<cite|turn0search2> Buy <product_entity|["turn0","Skates"]>【注】'
    ).translate(str.maketrans("<|>", "\ue200\ue202\ue201"))
    assert chatgpt(node(None, "assistant", marked, metadata=metadata)) == [
        ("assistant", "Go to Lima, see [Ferries](https://f.test) or Port. Buy Skates【注】")
    ]


def test_a_chatgpt_message_that_is_only_a_file_keeps_its_name_and_an_unknown_kind_is_counted():
    lease = node(None, "user", "", metadata={"attachments": [{"name": "lease.pdf"}]})
    unknown = node("a", "user", "", {"content_type": "hologram", "words": "Hi"})
    assert chatgpt(lease, unknown, skipped=(skipped := Counter())) == [
        ("system", "Attached: lease.pdf")
    ]
    assert skipped == {"unknown type hologram": 1}


def test_text_that_is_in_another_field_or_kind_of_part_is_kept():
    said = {"sender": "human", "text": "Hello", "content": [{"type": "text", "text": ""}]}
    assert read([{"uuid": "a", "chat_messages": [said]}]) == [("user", "Hello")]
    parts = read([user([{"type": "input_text", "text": "Hello"}])])[0][1]
    assert parts == [{"type": "text", "text": "Hello"}]


def test_a_file_in_windows_1252_is_refused_but_one_cut_inside_a_character_is_only_torn(rpc, home):
    line = json.dumps(user("Un café"), ensure_ascii=False) + "\n"
    for text in (line, f"[{line}]"):
        (path := home / "chat.json").write_bytes(text.encode("cp1252"))
        error = run("import", path, code=1).stderr
        assert "not UTF-8" in error and "Un caf" in error and "Save it as UTF-8" in error
    assert rpc("thread/list")["threads"] == []
    path.write_bytes((line * 2).encode()[:-4])
    report = imported(path)
    assert (report["messages_added"], report["files"][0]["skipped"]) == (1, {"torn last line": 1})


def test_a_named_file_or_folder_that_yields_nothing_is_an_error(rpc, home):
    path = saved(home / "in" / "s.jsonl", [{"type": "file-history-snapshot", "sessionId": "s"}])
    assert "No message was found" in run("import", path, code=1).stderr
    assert "holds no conversations" in run("import", path.parent, code=1).stderr
    assert "It is empty" in run("import", saved(path, ""), code=1).stderr
    header = {"type": "sessiond", "version": 1, "identity": "default"}
    assert "malformed (1)" in run("import", saved(path, [header, {"type": "end"}]), code=1).stderr
    assert imported(saved(path, [header]))["threads_added"] == 0


def typed_in(value, is_users=False):
    """Find the user's texts in any of the formats, by a walk that knows none of their shapes."""
    if isinstance(value, list):
        for item in value:
            yield from typed_in(item, is_users)
    elif isinstance(value, dict) and value.get("type") != "tool_result":
        author = value.get("author") if isinstance(value.get("author"), dict) else value
        is_users |= author.get("role") == "user" or value.get("sender") == "human"
        is_users |= value.get("type") in ("user_message", "queued_command", "queue-operation")
        for name, item in value.items():
            if name in ("content", "text", "parts", "prompt", "message") or not is_users:
                yield from typed_in(item, is_users)
    elif isinstance(value, str) and is_users:
        yield value


def test_every_line_that_was_typed_in_the_real_samples_is_read():
    checked = 0
    for path in data_folder("imports").glob("*/*"):
        text = path.read_text()
        whole = f"[{','.join(filter(None, text.split(chr(10))))}]"
        source = json.loads(whole if path.suffix == ".jsonl" else text)
        contents = [m["content"] for each in parsed(text) for m in each["messages"]]
        kept = re.sub(r"\s", "", "".join(typed_in(contents, is_users=True)))
        for line in "\n".join(typed_in(source)).split("\n"):
            assert re.sub(r"\s", "", line) in kept, path.name
            checked += 1
    assert checked > 100
