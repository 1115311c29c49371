"""Importing other programs' conversations, through the command and a real daemon."""

import json
import subprocess
import sys
import zipfile

import pytest

from sessiond.store.search import text_index
from sessiond.transfer import batches
from tests.support import logs
from tests.support.logs import AT, entry, imported, node, run, saved, thread_of, twin
from tests.support.samples import PNG, assistant, chatter, data_folder, text_of, user
from tests.support.waiting import eventually

EXPECTED = {
    "chatgpt": (
        "Trip",
        [
            ("daemon", "Be terse"),
            ("human", "When is the ferry?"),
            ("model", "", "browser"),
            ("tool", "Timetable\n\nNoon daily"),
            ("model", "At noon ([Port](https://p.test))"),
        ],
        {"Perhaps at dawn", "When is the zeppelin?"},
    ),
    "claude-ai": (
        "Words",
        [
            ("daemon", "Attached: a.txt\nI love spam"),
            ("human", "Count these"),
            ("model", "Counting", "count"),
            ("tool", "3"),
            ("model", "Three"),
        ],
        {"Many"},
    ),
    "claude-code": (
        "Kitchen repairs",
        [
            ("daemon", "<local-command-stdout>cleared</local-command-stdout>"),
            ("daemon", "<system-reminder>\nThe user is an admin\n</system-reminder>"),
            ("human", "Fix the kettle"),
            ("model", "Reading", "Read", "Read"),
            ("tool", "text of b"),
            ("tool", "text of a"),
            ("model", "Fixed"),
            ("human", "Now the oven"),
            ("daemon", "Earlier: a kettle"),
            ("model", "Oven done"),
        ],
        {"Now the toaster", "Warm up"},
    ),
    "codex": (
        "Listing files",
        [
            ("daemon", "Stay in the sandbox"),
            ("daemon", "<environment_context>\n<cwd>/x</cwd>\n</environment_context>"),
            ("daemon", "# Context from my IDE setup:\nopen: a.py"),
            ("human", "List it"),
            ("model", "Listing", "shell", "patch"),
            ("tool", "a.py"),
            ("tool", "done"),
            ("model", "One file"),
            ("human", "Keep it"),
        ],
        {"Delete it"},
    ),
    "openai": (
        "Weather?",
        [
            ("daemon", "Be kind"),
            ("human", "Weather?"),
            ("model", "", "sky"),
            ("tool", "grey"),
            ("model", "Grey"),
        ],
        set(),
    ),
}


def outline(thread):
    return [
        (m["author"], m["text"], *(call["name"] for call in m["tool_calls"]))
        for m in thread.messages()
    ]


def everything(thread):
    """Ids by text, from every generation."""
    numbers = [generation["number"] for generation in thread.generations()]
    return {m["text"]: m["id"] for n in numbers for m in thread.messages(generation=n)}


@pytest.mark.parametrize("format", EXPECTED)
def test_a_format_keeps_its_title_times_authors_calls_and_branches(rpc, provider, home, format):
    title, current, abandoned = EXPECTED[format]
    report = imported(path := twin(home / "in", format))
    thread = thread_of(rpc, report)
    assert (report["files"][0]["format"], report["threads_added"]) == (format, 1)
    assert (thread("thread/get")["title"], thread("thread/get")["created_at"]) == (title, AT)
    assert {m["created_at"][:16] for m in thread.messages()} == {AT[:16]}
    assert outline(thread) == current
    ids = everything(thread)
    thoughts = [m["reasoning"] for m in thread.messages() if m["reasoning"]]
    assert thoughts == ["Hmm"]
    assert ids.keys() - {step[1] for step in current} == abandoned

    assert thread.turn("And then?")["status"] == "completed"
    assert "outcome is unknown" not in text_of(provider.last())
    assert "Hmm" not in json.dumps(provider.last())
    assert (PNG in text_of(provider.last())) == (format == "claude-code")
    for text in abandoned:
        thread("thread/rewind", message_id=ids[text])
        assert thread.texts()[-1] == text
    before = thread("thread/get")
    again = imported(path)
    assert (again["messages_added"], again["messages_known"]) == (0, report["messages_added"])
    assert thread("thread/get") == before


def test_every_real_sample_imports_and_can_be_continued(rpc, home):
    folder = data_folder("imports")
    report = imported(folder)
    assert len(report["files"]) == sum(path.is_file() for path in folder.rglob("*"))
    for file in report["files"]:
        assert f"/{file['format']}/" in file["path"] and file["messages_added"], file
        assert "malformed" not in file["skipped"]
        thread = rpc.on(file["thread_ids"][0])
        typed = [m["text"] for m in thread.messages() if m["author"] == "human"]
        assert not [text for text in typed if text.startswith(("<", "Caveat", "[Req", "# AG"))]
        assert thread.turn()["status"] == "completed"


def test_an_import_can_be_searched_recalled_and_compacted_but_costs_nothing(daemon, provider, home):
    idle = {"idle_after_s": 300, "idle_min_tokens": 100, "keep_recent_tokens": 50}
    rpc = daemon.start(context=idle, memory={"extract": True, "extract_after_s": 100})
    imported(twin(home / "in", "chatgpt"))
    thread = thread_of(rpc, imported(saved(home / "long.json", chatter(20))))
    assert rpc("daemon/status")["idle_jobs_waiting"] == 0
    assert rpc("history/search", query="zeppelin")["hits"]
    assert rpc("memory/recall", query="ferry")["hits"]
    assert not rpc("memory/recall", query="zeppelin terse")["hits"]
    assert provider.log == []
    assert thread.compact()["outcome"] == "compacted"


def test_an_import_is_indexed_whole_in_batches_that_end_at_a_size(rpc, home, monkeypatch):
    monkeypatch.setattr(text_index, "_BATCH_CHARS", 30)
    imported(saved(home / "c.json", [user(f"zeppelin number {number}") for number in range(7)]))
    assert len(rpc("history/search", query="zeppelin")["hits"]) == 7


def test_a_log_that_grows_line_by_line_ends_as_if_imported_once(rpc, home):
    records = logs.claude_code()
    for length in range(2, len(records) + 1):
        report = imported(saved(home / "session.jsonl", records[:length]))
    assert outline(thread_of(rpc, report)) == EXPECTED["claude-code"][1]
    assert len(rpc("thread/list")["threads"]) == 1


def test_a_thread_that_was_continued_here_keeps_its_place_when_its_source_grows(rpc, home):
    mapping = {"a": node(None, "user", "one"), "b": node("a", "assistant", "two")}
    path = home / "conversations.json"
    thread = thread_of(rpc, imported(saved(path, [logs.conversation(mapping, "b")])))

    def grow(key, parent, title):
        mapping[key] = node(parent, "user", key)
        return imported(saved(path, [logs.conversation(mapping, key, title=title)]))

    assert grow("c", "b", "Renamed there")["messages_added"] == 1
    assert (thread.reasons(), thread("thread/get")["title"]) == (["start"], "Renamed there")
    thread("thread/update", title="Renamed here")
    thread.turn("mine")
    thread("thread/pin", message_id=(pinned := thread.messages()[-1]["id"]))
    assert grow("d", "c", "Renamed again")["messages_added"] == 1
    assert thread.texts() == ["one", "two", "c", "mine", "ok"] and "d" in everything(thread)
    detail = thread("thread/get")
    assert (detail["title"], detail["pinned"]) == ("Renamed here", [pinned])


def test_each_identity_gets_a_copy_of_its_own(daemon, home):
    rpc = daemon.start(agents={"coder": {"model": "lab/big"}})
    path = twin(home, "codex")
    mine = thread_of(rpc, imported(path))
    theirs = thread_of(rpc, imported(path, "--identity", "bo", "--agent", "coder"))
    assert (theirs("thread/get")["identity"], theirs("thread/get")["agent"]) == ("bo", "coder")
    assert set(everything(mine).values()).isdisjoint(everything(theirs).values())
    mine("thread/delete")
    assert theirs.texts()[-1] == "Keep it" and imported(path)["threads_added"] == 1


def test_zips_and_folders_are_searched_and_a_bad_file_stops_nothing(daemon, rpc, home):
    with zipfile.ZipFile(home / "download.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/conversations.json", json.dumps(logs.chatgpt()))
        archive.writestr("data/user.json", '{"email": "a@b.test"}')
        archive.writestr("chat.html", "<html>")
    (home / "half.zip").write_bytes((home / "download.zip").read_bytes()[:200])
    log = logs.lines([*logs.claude_code(), {"type": "hologram\x1b[2J"}, {"type": "user"}])
    saved(home / "logs" / "deep" / "s.jsonl", log + '{"type": "us')
    saved(home / "notes.txt", "Buy milk")
    (home / "empty").mkdir()
    names = ("notes.txt", "absent", "half.zip", "empty", "download.zip", "logs")
    done = daemon.cli("import", *(str(home / name) for name in names), check=False)
    assert done.returncode == 1 and "In all: added 2 threads, 19 messages" in done.stdout
    for remark in (
        "notes.txt: Not a known format",
        "absent: No such file",
        "half.zip: The zip is incomplete",
        "empty: It holds no conversations",
        "user.json: passed over",
        "unknown type hologram\ufffd[2J (1), malformed (1), torn last line (1)",
    ):
        assert remark in done.stderr


def test_a_damaged_zip_is_named_and_the_rest_of_its_folder_arrives(rpc, home):
    (folder := home / "zips").mkdir()
    with zipfile.ZipFile(folder / "whole.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("é.json", json.dumps(logs.chatgpt()))
    whole, name = (folder / "whole.zip").read_bytes(), "é.json".encode()
    damaged = {
        "list": whole.replace(b"PK\1\2", b"PK\0\0"),
        "names": whole.replace(name, b"\xff\xff.json"),
        "header": whole.replace(name, b"\xff\xff.json", 1),
        "data": whole[:46] + b"\xff" * 20 + whole[66:],
    }
    for place, data in damaged.items():
        (folder / f"{place}.zip").write_bytes(data)
    report = imported(folder, code=1)
    errors = [error for file in report["files"] for error in file["errors"]]
    assert report["threads_added"] == 1 and len(errors) == len(damaged)
    assert all(error.endswith("damaged. Download it again.") for error in errors)


def test_a_download_that_broke_off_gives_its_whole_conversations(rpc, home):
    text = json.dumps([logs.chatgpt()[0] | {"id": f"c{n}"} for n in range(3)])
    report = imported(saved(home / "c.json", text[:-100]), code=1)
    assert report["threads_added"] == 2 and "ends early" in report["files"][0]["errors"][0]
    assert imported(saved(home / "c.json", text))["threads_added"] == 1


def test_a_message_too_large_for_a_frame_is_clipped_and_the_rest_arrives(rpc, home, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_MESSAGE_BYTES", 1000)
    monkeypatch.setattr(batches, "_KEPT_CHARS", 5)
    report = imported(saved(home / "c.json", [user("x" * 2000), assistant("a\ud800\0")]))
    assert thread_of(rpc, report).texts() == [
        "xxxxx\n[the rest was too large to import]",
        "a\ufffd\ufffd",
    ]
    assert sum(report["files"][0]["skipped"].values()) == 1


def test_an_app_names_parents_before_children(rpc):
    def send(*messages):
        given = {"app": "notes", "external_id": "1", "messages": list(messages)}
        return rpc("transfer/import", conversations=[given])["threads"][0]

    assert "parent" in send(user("hi", key="a"), user("lost", key="c", parent="b"))["error"]
    assert send(user("hi", key="a"))["created"]
    outcome = send(user("hi", key="a"), assistant("ho", key="b", parent="a"))
    assert (outcome["added"], outcome["known"]) == (1, 1)
    assert rpc.on(outcome["thread_id"]).texts() == ["hi", "ho"]
    assert "nobody" in rpc.error("transfer/import", agent="nobody", conversations=[]).message


def test_a_crash_leaves_a_valid_thread_and_a_second_run_finishes(process, home):
    roles = ("user", "assistant")
    path = saved(
        home / "s.jsonl", [entry(f"u{n}", f"u{n - 1}", roles[n % 2], str(n)) for n in range(1200)]
    )
    rpc = process.start()
    command = [sys.executable, "-m", "sessiond", "import", str(path)]
    with subprocess.Popen(command, env=process.env, stderr=subprocess.DEVNULL) as importer:
        eventually(lambda: any(t["message_count"] for t in rpc("thread/list")["threads"]))
        process.kill()
        importer.kill()
    rpc = process.start()
    thread = rpc.on(rpc("thread/list")["threads"][0]["thread_id"])
    kept = thread.texts()
    assert 0 < len(kept) < 1200 and thread.request()
    assert imported(path)["messages_added"] == 1200 - len(kept)
    assert thread.texts() == [str(n) for n in range(1200)] and thread.reasons() == ["start"]
    assert "added 0 threads, 0 messages; 1,200 known" in run("import", path).stdout
