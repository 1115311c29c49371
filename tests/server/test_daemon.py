"""Starting up: one daemon per database, its socket, its files and its database."""

import os
import resource
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from blockbuster import blockbuster_ctx

from sessiond import Client, SessiondError
from sessiond.config.paths import Paths
from sessiond.platform.posix import sockets
from tests.support.daemons import DaemonThread
from tests.support.samples import chatter
from tests.support.waiting import eventually


def test_of_two_daemons_that_start_together_one_serves(process):
    process.configure()
    pair = [process.spawn(), process.spawn()]
    try:
        loser = eventually(lambda: next((p for p in pair if p.poll() is not None), None), 60)
        (winner,) = (p for p in pair if p is not loser)
        eventually(lambda: "[daemon] ready" in process.log)
        assert loser.returncode == 1 and "already running" in process.log
        assert process.connect()("daemon/status")["pid"] == winner.pid
    finally:
        for each in pair:
            each.kill()
            each.wait()


def test_a_stale_socket_is_replaced_but_a_live_one_or_a_file_is_not(daemon):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(daemon.socket))
        other.listen()
        with pytest.raises(SessiondError, match="Another daemon is listening"):
            daemon.start()
    assert daemon.start()("initialize")
    daemon.stop()
    daemon.socket.write_text("precious")
    with pytest.raises(SessiondError, match="not a socket"):
        daemon.start()
    assert daemon.socket.read_text() == "precious"


def test_clients_find_a_daemon_whose_home_has_a_very_long_path(home, provider, monkeypatch):
    deep = DaemonThread(home / ("d?%#" * 38), provider.url)
    monkeypatch.setenv("SESSIOND_HOME", str(deep.home))
    with closing(deep):
        deep.start()
        with Client() as host:
            assert host.create_thread().ask("hi").text == "ok"
        assert deep.database.stat().st_size


def test_a_peer_with_another_uid_is_refused(daemon, rpc, monkeypatch):
    with closing(socket.socketpair()[0]) as own:
        assert sockets.peer_user_id(own) == os.getuid()
    rpc("initialize")
    monkeypatch.setattr(sockets, "peer_user_id", lambda peer: os.getuid() + 1)
    with pytest.raises(ConnectionError):
        daemon.connect()("initialize")


def test_places_follow_xdg_unless_overridden(home, monkeypatch):
    monkeypatch.delenv("SESSIOND_HOME")
    for name in ("CONFIG_HOME", "DATA_HOME", "RUNTIME_DIR"):
        (home / name).mkdir()
        monkeypatch.setenv(f"XDG_{name}", str(home / name))
    paths = Paths.from_environment()
    assert paths.config == home / "CONFIG_HOME/sessiond/config.toml"
    assert paths.database == home / "DATA_HOME/sessiond/sessiond.db"
    assert paths.socket == home / "RUNTIME_DIR/sessiond/sessiond.sock"
    monkeypatch.setenv("SESSIOND_SOCKET", str(home / "s"))
    assert Paths.from_environment().socket == home / "s"


def test_a_database_from_a_newer_release_is_refused_untouched(daemon):
    daemon.start()
    daemon.stop()
    with closing(sqlite3.connect(daemon.database)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    before = daemon.database.read_bytes()
    with pytest.raises(SessiondError, match="newer sessiond"):
        daemon.start()
    assert daemon.database.read_bytes() == before


def test_a_damaged_database_is_refused_with_advice(process):
    process.database.write_bytes(b"this is not a database" * 100)
    done = process.cli("serve", check=False)
    assert done.returncode == 1 and "Restore a backup" in done.stderr


def test_the_log_level_is_a_setting_that_a_flag_overrides(process):
    process.start(daemon={"log_level": "error"}).thread().turn()
    assert process.log == ""
    process.command = (*process.command, "--log-level", "info")
    process.restart().thread().turn()
    assert "[turn]" in process.log


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit, to leave no core file")
def test_a_fatal_signal_leaves_each_threads_stack_in_the_log(process):
    process.start().thread().turn("the harbour")
    resource.prlimit(process.process.pid, resource.RLIMIT_CORE, (0, 0))
    process.process.send_signal(signal.SIGSEGV)
    assert process.process.wait(30) == -signal.SIGSEGV
    assert "Segmentation fault" in process.log and "in serve" in process.log
    assert "harbour" not in process.log


def test_nothing_blocks_the_event_loop(daemon, rpc):
    def work():
        thread = rpc.thread().watched()
        rpc("memory/add", text="Likes the harbour")
        thread.append(chatter(200))
        assert thread.turn("harbour")["status"] == "completed"
        assert thread.compact()["method"] == "summary"
        assert rpc("history/search", query="bread")["hits"]
        thread("thread/delete")

    work()  # Libraries import some of their parts on first use.
    with blockbuster_ctx("sessiond"):
        work()


def test_importing_the_client_loads_no_server_code():
    code = "import sessiond, sys; print({'sqlalchemy', 'httpx', 'tiktoken'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
