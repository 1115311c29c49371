"""Whatever was exported can be imported, and no request or page is too large on the way."""

import json

import pytest

from sessiond.runtime.transfer import pieces
from tests.support.logs import imported, run, saved, thread_of
from tests.support.rpc import RpcError
from tests.support.samples import assistant, tool, user

HEADER = {"type": "sessiond", "version": 1, "identity": "default"}


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def copied(rpc, home):
    """Export everything, delete it, import it, and check that the next export is the same."""
    path = saved(home / "e.jsonl", run("export").stdout)
    rpc("identity/delete", identity="default")
    imported(path)
    assert run("export").stdout == path.read_text()


@pytest.mark.parametrize("limit", [128, 200])
def test_values_at_the_depth_limit_are_exported_and_imported(daemon, home, limit):
    rpc = daemon.start(limits={"max_json_depth": limit})
    assert "max_json_depth" in rpc.error("thread/create", metadata=nested(limit - 1)).message
    schema = {"name": "deep", "parameters": nested(limit - 4)}
    thread = rpc.thread(metadata=nested(limit - 2), tools=[schema])
    thread.append([user([{"type": "other", "more": nested(limit - 6)}])])
    copied(daemon.restart(limits={"max_json_depth": 128}), home)


def test_records_that_are_larger_than_a_frame_are_imported(daemon, home):
    rpc, text = daemon.start(limits={"max_frame_bytes": 20_000}), 'é "a" ' * 1500
    thread = rpc.thread(metadata={"note": text})
    thread("thread/update", tools=[{"name": "look", "description": text}, tool("clock")])
    thread.append([user([{"type": "text", "text": text}, {"type": "other"}])])
    thread.append([assistant(text)])
    copied(rpc, home)


def test_the_earliest_and_latest_times_are_exported_and_imported(rpc, home):
    times = ("0002-01-01T00:00:00+23:00", "9998-12-31T23:59:59-23:00")
    rpc.thread().append([user("Hi") | {"created_at": at} for at in times])
    copied(rpc, home)


def test_a_message_that_no_request_can_hold_fails_only_its_own_conversation(daemon, home):
    daemon.start(limits={"max_frame_bytes": 5000})
    chats = [[user("a"), user("b" * 6000)], [user("c" * 3000), assistant("d" * 3000)]]
    report = imported(saved(home / "chats.jsonl", chats), code=1)
    (error,) = report["files"][0]["errors"]
    assert report["messages_added"] == 3 and "max_frame_bytes" in error


def test_pieces_may_be_repeated_but_not_skipped_and_have_a_limit(daemon, monkeypatch):
    rpc = daemon.start(limits={"max_frame_bytes": 1000})
    thread = {"agent": "default", "created_at": 5}
    text = json.dumps({"type": "thread", "thread_id": "thr_1", "thread": thread})

    def send(index, text, is_last=False):
        piece = {"id": "a", "index": index, "text": text, "is_last": is_last}
        return rpc("transfer/restore", header=HEADER, records=[], piece=piece)["threads"]

    assert send(0, text[:9]) == send(0, text[:9]) == []
    with pytest.raises(RpcError, match="earlier pieces"):
        send(2, text[9:])
    assert send(1, text[9:], is_last=True)[0]["created"]
    with pytest.raises(RpcError, match="not JSON"):
        send(0, "{", is_last=True)
    monkeypatch.setattr(pieces, "_MIN_ROOM_BYTES", 0)
    with pytest.raises(RpcError, match="over 4,000 bytes"):
        for index in range(9):
            send(index, "x" * 500)


@pytest.mark.both_engines
def test_export_pages_are_bounded_in_bytes_whatever_makes_them_large(rpc):
    for _ in range(8):
        rpc.thread(metadata={"note": "x" * 150_000})
    url = "data:image/png;base64," + "A" * 150_000
    rpc.thread().append([user([{"type": "image_url", "image_url": {"url": url}}])] * 8)
    thoughts = [assistant("a") | {"key": str(n), "reasoning": "x" * 150_000} for n in range(8)]
    chain = [each | {"parent": str(n - 1) if n else None} for n, each in enumerate(thoughts)]
    rpc("transfer/import", conversations=[{"app": "a", "external_id": "b", "messages": chain}])
    for number in range(16):
        rpc("memory/add", text=f"{number} " + "é" * 19_000)
    kinds, cursor = [], None
    while cursor or not kinds:
        page = rpc("transfer/export", cursor=cursor)
        assert len(json.dumps(page, ensure_ascii=False).encode()) < 600_000
        kinds += [record["type"] for record in page["records"]]
        cursor = page["next_cursor"]
    assert [kinds.count(kind) for kind in ("memory", "thread", "message")] == [16, 10, 16]


def test_an_import_or_a_restore_may_name_an_apps_own_agent(rpc, home):
    for name in ("scribe", "editor"):
        rpc("agent/define", app="notes", name=name, definition={"model": "lab/big"})
    path = saved(home / "chat.json", [user("Hello")])
    assert "the app 'notes'" in run("import", "--agent", "scribe", path, code=1).stderr
    thread = thread_of(rpc, imported("--agent", "scribe", "--app", "notes", path))
    assert thread.turn()["status"] == "completed"

    plain = rpc.thread()
    path = saved(home / "e.jsonl", run("export").stdout)
    report = imported("--agent", "editor", "--identity", "ann", path, code=1)
    assert thread_of(rpc, report)("thread/get")["agent"] == "editor"
    (error,) = report["files"][0]["errors"]
    assert plain("thread/get")["thread_id"] in error and "the app 'notes'" in error
