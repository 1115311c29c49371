"""Hosts in the caller's process: an app's own, and one that only reads while no daemon runs."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import anyio
import pytest

from sessiond import (
    AsyncEmbeddedClient,
    Client,
    CompactOptions,
    ConfigError,
    Conflict,
    EmbeddedClient,
    Unavailable,
)
from sessiond.config.paths import Paths
from sessiond.config.settings import DatabaseSettings
from sessiond.embedded import read_only_host
from sessiond.platform import files
from sessiond.store.read_only import open_read_only
from tests.support.console import run
from tests.support.daemons import WINDOWS
from tests.support.mcp_box import noted, start_with_box
from tests.support.provider import say, use
from tests.support.samples import chatter, user
from tests.support.waiting import SLOWNESS


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'")
        return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}


def test_an_app_can_be_the_host_and_hand_its_data_to_a_daemon(daemon, provider, home):
    def clock() -> str:
        return "10:15"

    provider.script(use(("clock", {})), "done")
    with EmbeddedClient(settings=daemon.config) as host:
        host.add_memory("Likes a quiet harbour")
        thread = host.create_thread(title="Trip", tools=[clock])
        assert list(thread.send("When?"))[-1].text == "done"
        assert "quiet harbour" in provider.last()["messages"][0]["content"]
        assert host.status().pid == os.getpid() and "Trip" in run("thread", "list").out
        assert "embedded in an app" in run("stop", status=1).err
        with pytest.raises(Conflict, match="already running"):
            daemon.start()
        private = [home] if WINDOWS else home.glob("sessiond.*")  # There, files inherit from it.
        assert {files.exposure(path) for path in private} == {None}
    assert daemon.start().on(thread).texts() == ["When?", "", "10:15", "done"]
    with pytest.raises(Conflict, match=r"has an owner.*Client\("), EmbeddedClient():
        pass
    assert daemon.connect().thread().turn()["text"] == "ok"


async def test_an_embedded_host_keeps_to_its_own_home(daemon, rpc, home):
    with pytest.raises(ConfigError, match=r"memory\.extrct"):
        await AsyncEmbeddedClient(home / "app", settings={"memory": {"extrct": True}}).status()
    with pytest.raises(ConfigError, match="nested dicts"):
        AsyncEmbeddedClient(settings="config.toml")
    async with AsyncEmbeddedClient(home / "app", settings=daemon.config) as host:
        assert (await (await host.create_thread()).ask("hi")).text == "ok"
    assert rpc("thread/list")["threads"] == [] and not (home / "app/sessiond.sock").exists()


def test_an_app_that_never_closes_its_host_still_ends(daemon, rpc):
    daemon.stop()
    code = "import sessiond; print(sessiond.EmbeddedClient().create_thread().ask('hi').text)"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=60 * SLOWNESS
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok\n", "")


def test_a_stopped_daemon_gives_the_same_answers(daemon, rpc):
    memory_id = rpc("memory/add", text="Likes a quiet harbour")["memory_id"]
    thread = rpc.thread(title="Trip")
    thread.append(chatter(4))
    thread.compact(keep_recent_tokens=0)
    thread.turn("and the harbour?")
    thread("thread/fork")
    verbs = ("show", "tail", "generations", "diff", "context", "turns", "tree")
    commands = [
        *(("thread", verb, thread.id) for verb in verbs),
        ("thread", "compact", thread.id, "--dry-run", "--keep-recent-tokens=0"),
        ("thread", "list"),
        ("search", "harbour"),
        ("usage", "--by=purpose"),
        ("memory", "list"),
        ("memory", "recall", "harbour"),
        ("memory", "why", memory_id),
        ("export", thread.id, "--format=markdown"),
    ]
    running = [run(*command).out for command in commands]
    daemon.stop()
    stored = daemon.database.read_bytes()
    for command, expected in zip(commands, running, strict=True):
        stopped = run(*command)
        assert stopped.out == expected != "" and "No daemon is running" in stopped.err
    assert "and the harbour?" in run("export").out
    assert "No thread" in run("thread", "show", "zzz", status=1).err
    assert daemon.database.read_bytes() == stored and not daemon.socket.exists()


def test_looking_after_a_crash_recovers_nothing_and_calls_nobody(process, provider):
    provider.embed = lambda text: [1.0, 0.5]
    rpc = process.start()
    overdue, busy = rpc.thread(), rpc.thread()
    overdue.append(chatter(8))
    overdue.turn()
    provider.script(say("Half", gate := provider.gate()))
    busy.start("first")
    gate.reached()
    busy.start("queued")
    process.kill()
    with closing(sqlite3.connect(process.database)) as connection, connection:
        connection.execute("UPDATE index_progress SET last_pk = 0")
    # A daemon would now resume the queue, index, embed, mine, compact and ask for the window.
    process.configure(
        lab={"context_window": None},
        context={"idle_after_s": 0.001, "idle_min_tokens": 1, "keep_recent_tokens": 0},
        memory={"extract": True, "embedder": "lab/vectors"},
        mcp_servers={"box": {"command": "touch", "args": [str(process.home / "started")]}},
        agent={"mcp_servers": ["box"]},
    )
    stored, calls = dump(process.database), len(provider.log)

    assert [row["status"] for row in run("thread", "turns", busy.id).rows] == ["running", "queued"]
    assert "The index lacks 19 new messages" in run("search", "harbour").err
    with read_only_host(Paths.from_environment()) as (socket, _), Client(socket) as host:
        assert host.thread(overdue.id).context().tokens > 800
        host.recall("harbour")
        assert "no daemon is running" in host.agent_prompt().warnings[0]
        for change in (
            lambda: host.thread(overdue.id).ask("hi"),
            lambda: host.compact_thread(overdue.id, CompactOptions(keep_recent_tokens=0)),
            lambda: host.add_memory("new"),
            lambda: host.list_mcp_servers(start=True),
        ):
            with pytest.raises(Unavailable, match="sessiond serve"):
                change()
    assert (len(provider.log), provider.listings, provider.embedded) == (calls, 0, [])
    assert dump(process.database) == stored and not (process.home / "started").exists()


def test_the_request_keeps_the_tools_of_a_server_that_is_not_started(daemon):
    thread = start_with_box(daemon).thread()
    thread.turn()
    request = thread.request()
    daemon.stop()
    before = noted(daemon)
    assert run("thread", "context", thread.id, "--request").json == request
    assert "box_" in str(request["tools"]) and noted(daemon) == before


def test_a_daemon_can_start_while_its_data_is_being_read(daemon):
    daemon.start().thread().append([user("hello")])
    daemon.stop()
    with read_only_host(Paths.from_environment()) as (socket, _), Client(socket) as host:
        assert len(host.list_threads()) == 1
        assert daemon.start().thread().turn()["status"] == "completed"
        assert len(host.list_threads()) == 2


def test_sqlite_itself_refuses_a_write(daemon):
    daemon.start().thread()
    daemon.stop()

    async def write_by_way_of_a_read():
        async with open_read_only(daemon.database, DatabaseSettings()) as database:
            with pytest.raises(Unavailable, match="readonly"):
                await database.read(lambda db: db.exec_driver_sql("UPDATE threads SET title = 1"))

    anyio.run(write_by_way_of_a_read)


def test_what_cannot_be_read_is_named_and_left_alone(daemon, home):
    assert "there is no database" in run("thread", "list", status=1).err
    assert list(home.iterdir()) == []
    daemon.start()
    daemon.stop()
    with closing(sqlite3.connect(daemon.database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "A newer sessiond" in run("usage", status=1).err
    daemon.database.write_bytes(b"")
    assert "is empty" in run("usage", status=1).err
    daemon.database.write_bytes(b"not a database" * 100)
    assert f"{daemon.database}: The database is damaged" in run("search", "x", status=1).err
    assert daemon.database.read_bytes() == b"not a database" * 100
    (home / "config.toml").write_text("[contxt]")
    assert "Did you mean 'context'?" in run("thread", "list", status=1).err
