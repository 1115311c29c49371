"""Thread commands with no THREAD."""

import pytest

from tests.support.console import run
from tests.support.samples import chatter, tool, user


@pytest.fixture
def threads(daemon, rpc):
    """An older thread and the latest, followed by some that do not count."""
    made = []
    for more in ({}, {"tools": [tool("weather")]}, {"identity": "bo"}, {}):
        made.append(rpc.thread(title=f"Thread {len(made)}", **more))
        made[-1].append(chatter(3, label=f"label{len(made) - 1}"))
        daemon.clock.skip(1)
    made[-1]("thread/update", archived=True)
    rpc.thread(title="Empty")
    return made


def test_with_no_thread_at_all_it_says_what_to_do(rpc):
    assert "sessiond chat" in run("thread", "show", status=1).err


def test_reading_takes_the_latest_and_names_it(threads):
    latest = threads[1]
    for verb in ("show", "tail", "generations", "turns", "context", "tree"):
        done = run("thread", verb)
        assert done.out == run("thread", verb, latest.id).out == run("thread", verb, "last").out
        assert f"{latest.id}: Thread 1" in done.err
    assert "label1" in run("thread", "report", "-o", "-").out
    assert run("tool", "search", "the weather").rows[0]["name"] == "weather"
    assert "No thread" in run("thread", "show", "", status=1).err


def test_one_argument_of_two(threads):
    older, latest = threads[:2]
    ids = [each["id"] for each in latest.messages()]
    run("thread", "pin", ids[0][4:12])
    assert latest("thread/get")["pinned"] == ids[:1]
    assert "Missing argument 'MESSAGE'" in run("thread", "rewind", older.id, status=2).err
    run("thread", "rewind", ids[3])
    assert len(latest.messages()) == 4

    run("thread", "rename", "A new name")
    assert "Missing argument" in run("thread", "rename", older.id[4:12], status=2).err
    assert "in quotes" in run("thread", "rename", "Two", "words", status=1).err
    assert [each("thread/get")["title"] for each in (older, latest)] == ["Thread 0", "A new name"]

    for given, source, size in ((ids[1], latest, 2), (older.id[4:12], older, 6)):
        fork = latest.rpc.on(run("thread", "fork", given).out.strip())("thread/get")
        assert (fork["forked_from"], fork["message_count"]) == (source.id, size)


def test_a_number_is_a_generation_unless_it_names_a_thread(daemon, rpc, monkeypatch):
    made = []
    for digits in ("2", "a"):
        with monkeypatch.context() as patch:
            patch.setattr("secrets.token_hex", lambda size, digits=digits: digits * 2 * size)
            made.append(rpc.thread())
        for _ in range(3):
            made[-1].append(chatter(3, label=f"label{digits}"))
            made[-1].compact(keep_recent_tokens=0)
        daemon.clock.skip(1)
    for given, number, label in (("1", 1, "labela"), ("last 2", 2, "labela"), ("2", 3, "label2")):
        done = run("thread", "diff", *given.split())
        assert f" to {number} (compact)" in done.out and label in done.out
    assert "write `last 2`" in done.err


def test_nothing_is_destroyed_unnamed_and_unasked(threads, rpc):
    older, latest, _, archived = threads
    latest.append([user("my secret")])
    for verb in ("delete", "redact"):
        assert "name the thread" in run("thread", verb, "--yes", status=2).err
    assert "Thread 1" in run("thread", "delete", columns=80, typed="n\n", status=1).err
    run("thread", "redact", latest.messages()[-1]["id"], columns=80, typed="y\n")
    assert "my secret" not in latest.texts()
    run("thread", "delete", columns=80, typed="y\n")
    run("thread", "archive", "--remove")
    assert not archived("thread/get")["archived"]
    run("thread", "archive", archived.id)
    run("thread", "delete", "--yes", "last")
    left = {each["thread_id"] for each in rpc("thread/list")["threads"]}
    assert archived.id in left and not left & {older.id, latest.id}
