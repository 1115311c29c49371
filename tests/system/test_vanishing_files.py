"""The database, its side files, the lock and the socket are taken from under a running daemon."""

import json
import re
import shutil
import stat
from contextlib import closing
from pathlib import Path

import pytest

from sessiond import Client
from sessiond.config.paths import Paths
from sessiond.core.errors import Conflict
from sessiond.server.upkeep import INTERVAL_S
from sessiond.store.sqlite import database as sqlite
from sessiond.store.sqlite import integrity
from sessiond.store.sqlite.file_lock import owner, owning
from tests.support.damage import sql
from tests.support.provider import say
from tests.support.rpc import Rpc
from tests.support.samples import user
from tests.support.waiting import eventually


@pytest.fixture
def thread(daemon, caplog):
    """It has one message. The error that a loss is logged as is expected."""
    thread = daemon.start().thread()
    thread.append([user("kept")])
    yield thread
    daemon.stop()
    caplog.get_records("call").clear()
    caplog.clear()


def texts(database):
    assert integrity.examine(database, thorough=True).problems == []
    return [text for (text,) in sql(database, "SELECT text FROM messages")]


def rescued(home):
    return list(home.glob("backups/rescued-*.db"))


def soon(daemon, check):
    return eventually(lambda: daemon.clock.skip(INTERVAL_S) or check())


def replace(daemon):
    shutil.copy(daemon.empty_database, daemon.home / "other")
    (daemon.home / "other").replace(daemon.database)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda daemon: daemon.database.unlink(), "deleted"),
        (lambda daemon: daemon.database.rename(daemon.home / "moved.db"), "moved"),
        (lambda daemon: shutil.rmtree(daemon.home), "deleted"),
        (replace, "replaced"),
    ],
    ids=["deleted", "renamed", "folder deleted", "replaced"],
)
def test_writes_are_refused_and_the_past_is_rescued(daemon, thread, sessiond, home, harm, cause):
    harm(daemon)
    error = thread.error("thread/append", messages=[user("refused")])
    (copy,) = rescued(home)
    assert error.kind == "unavailable" and cause in str(error)
    assert f"sessiond db restore {copy}" in error.data["hint"]
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    reads = [thread.rpc.post("thread/read", thread_id=thread.id) for _ in range(8)]
    assert {thread.rpc.result(each)["messages"][0]["text"] for each in reads} == {"kept"}
    daemon.stop()
    assert daemon.database.exists() == (cause == "replaced")
    assert cause != "replaced" or texts(daemon.database) == []
    assert cause != "moved" or texts(home / "moved.db") == ["kept"]
    sessiond("db", "restore", copy)
    assert daemon.start().on(thread).texts() == ["kept"]


@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_a_lost_side_file_leaves_all_in_the_database(daemon, thread, home, suffix):
    Path(f"{daemon.database}{suffix}").unlink()
    assert suffix in thread.rpc("daemon/status")["problem"]["message"]
    assert "start it again" in thread.error("thread/append", messages=[user("no")]).data["hint"]
    assert texts(shutil.copy(daemon.database, home / "as after a kill.db")) == ["kept"]
    assert not rescued(home) and daemon.restart().on(thread).turn()["status"] == "completed"


def test_a_database_that_was_emptied_takes_no_writes(daemon, thread):
    daemon.database.write_bytes(b"")
    error = thread.error("thread/append", messages=[user("no")])
    assert "was emptied" in str(error) and "db restore" in error.data["hint"]


def test_a_write_during_which_the_file_goes_is_not_acknowledged(daemon, thread, monkeypatch):
    commit = sqlite._commit
    thread.rpc("history/search", query="kept")  # The indexer has no write left to make.
    monkeypatch.setattr(sqlite, "_commit", lambda *it: (daemon.database.unlink(), commit(*it)))
    assert thread.error("thread/append", messages=[user("late")]).kind == "unavailable"


def test_an_idle_daemon_notices_and_status_and_doctor_tell(daemon, thread, sessiond, home):
    daemon.database.unlink()
    (copy,) = soon(daemon, lambda: rescued(home))
    assert re.search(f"Writes fail\n.*deleted.*{copy}", sessiond("status").out)
    found = json.loads(sessiond("doctor", "--json", status=1).out)
    assert "takes no more writes" in str(found)
    daemon.stop()
    assert f"saved its data as {copy}" in daemon.cli("doctor", check=False).stdout


def test_a_turn_whose_reply_cannot_be_stored_fails_with_the_cause(daemon, thread, provider):
    provider.script(say("half", gate := provider.gate(), "done"))
    with Client(daemon.socket) as host:
        events = host.thread(thread.id).send("hi")
        turn_id = next(events).turn_id
        gate.reached()
        daemon.database.unlink()
        gate.set()
        *_, ended = events
    assert ended.status == "failed" and "deleted" in ended.error.message
    eventually(lambda: not thread.rpc("daemon/status")["running_turns"])
    assert "deleted" in str(thread.rpc.error("turn/wait", turn_id=turn_id))


def test_a_rescue_that_fails_is_tried_again_at_the_stop(daemon, thread, home):
    (home / "backups").touch()
    daemon.database.unlink()
    assert "could not be saved" in str(thread.error("thread/append", messages=[user("no")]))
    (home / "backups").unlink()
    daemon.stop()
    assert texts(*rescued(home)) == ["kept"]


def test_status_tells_of_a_disk_that_refuses_writes_until_one_works(daemon, thread, monkeypatch):
    def read_only(connection, group):
        connection.connection.driver_connection.execute("PRAGMA query_only=ON")
        commit(connection, group)
        connection.connection.driver_connection.execute("PRAGMA query_only=OFF")

    commit = sqlite._commit
    with monkeypatch.context() as patch:
        patch.setattr(sqlite, "_commit", read_only)
        assert "readonly" in str(thread.error("thread/append", messages=[user("no")]))
        assert "readonly" in thread.rpc("daemon/status")["problem"]["message"]
    thread.append([user("yes")])
    assert thread.rpc("daemon/status")["problem"] is None


def test_a_deleted_lock_file_lets_in_no_second_owner(daemon, thread):
    paths, lock = Paths.from_environment(), Path(f"{daemon.database}.lock")
    lock.unlink()
    with pytest.raises(Conflict, match="already running"), owning(paths):
        pass
    assert owner(paths) == "serve" and soon(daemon, lock.exists)
    assert thread.turn()["status"] == "completed"


def test_a_daemon_whose_home_has_a_new_owner_stops_and_harms_nothing(daemon, process, home, caplog):
    daemon.clock.freeze()
    daemon.start().thread().append([user("first")])
    shutil.rmtree(home)
    home.mkdir()
    (second := process.start().thread()).append([user("second")])
    soon(daemon, lambda: "[daemon] stopping" in caplog.text)
    daemon.stop()
    assert process.connect().on(second).turn()["status"] == "completed"
    process.kill()
    assert texts(*rescued(home)) == ["first"] and texts(process.database)[0] == "second"
    caplog.clear()


@pytest.mark.parametrize("folder", ["run", "long" * 30])
def test_it_listens_again_each_time_the_socket_and_its_folder_go(daemon, home, folder):
    daemon.socket = home / folder / "s.sock"
    daemon.env["SESSIOND_SOCKET"] = str(daemon.socket)
    daemon.configure()
    daemon._launch()
    with closing(Rpc(daemon.socket.resolve())) as old:
        for _ in range(2):
            shutil.rmtree(daemon.socket.parent)
            soon(daemon, daemon.socket.exists)
            assert "pid" in daemon.cli("status").stdout and old("daemon/status")
    address = daemon.socket.resolve()
    assert stat.S_IMODE(address.stat().st_mode) == 0o600
    daemon.stop()
    assert not daemon.socket.is_symlink() and not address.exists()


def test_it_listens_in_the_data_folder_while_the_sockets_cannot_be_made(daemon, home):
    daemon.socket = home / "run" / "s.sock"
    daemon.env["SESSIOND_SOCKET"] = str(daemon.socket)
    daemon.clock.freeze()
    daemon.start()
    shutil.rmtree(home / "run")
    (home / "run").touch()
    soon(daemon, (home / "sessiond.sock").exists)
    del daemon.env["SESSIOND_SOCKET"]
    assert "pid" in daemon.cli("status").stdout
    (home / "run").unlink()
    assert soon(daemon, daemon.socket.exists)


@pytest.mark.both_engines
def test_stop_works_right_after_the_socket_was_removed(process):
    process.start()
    process.socket.unlink()
    assert "Stopped" in process.cli("stop").stderr and process.process.wait(10) == 0
