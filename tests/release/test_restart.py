"""Today's Python client and command meet the released daemon, and restart it."""

import json
import os
import platform
import shlex
import sys

import pytest

from sessiond import Busy, Client, EmbeddedClient, InvalidParams, __version__
from sessiond.config.paths import Paths
from sessiond.core.version import is_older
from sessiond.operate import restart, service
from sessiond.server.handlers import daemon as handlers
from tests.support.daemons import ROOT
from tests.support.provider import say, use
from tests.support.release import RELEASED_VERSION, stop_whichever
from tests.support.samples import tool

BOTH = f"version {RELEASED_VERSION}, older than this client's {__version__}"


@pytest.fixture(autouse=True)
def no_service(home, monkeypatch):
    """A user who has installed none, whatever this machine's user has."""
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


def test_an_older_daemon_is_named_and_then_replaced_with_no_turn_lost(
    released_daemon, provider, sessiond, home, monkeypatch
):
    other_app = released_daemon.start(tools={"permissions": {"wipe": "ask"}})
    with Client() as host:
        thread = host.create_thread()
        assert list(thread.send("Before"))[-1].text == "ok"
        for newer, lacked in (
            (host.list_tokens, "token/list"),
            (lambda: host.create_thread(scope="work"), "`scope` in thread/create"),
        ):
            with pytest.raises(InvalidParams, match=f"{BOTH}, and lacks {lacked}.*restart") as no:
                newer()
            assert no.value.details["daemon_version"] == RELEASED_VERSION
        with pytest.raises(InvalidParams, match=f"`sort`: .*{BOTH}, which may be the cause"):
            host.call("thread/list", sort="size")
        for command in (["token", "list"], ["thread", "list", "--scope", "work"]):
            assert BOTH in sessiond(*command, status=1).err
        assert BOTH in sessiond("status").err

        asking = other_app.thread(tools=[tool("wipe")]).watched()
        provider.script(use(("wipe", {})))
        asking.start()
        approval_id = other_app.event("approval.requested")["approval_id"]
        provider.script(say("Half ", gate := provider.gate(), "and half"))
        turn_id = other_app.thread().start()
        gate.reached()
        assert "still working in 1 thread," in sessiond("restart", "--wait=0", status=1).err

        with monkeypatch.context() as patch:  # The reply ends only once the command waits for it.
            patch.setattr("sessiond.cli.commands.restart.say", lambda text: gate.set())
            sessiond("restart", "--if-older")

        assert host.status().version == __version__ and host.list_tokens() == []
        result = host.wait_turn(turn_id)
        assert (result.status, result.text) == ("completed", "Half and half")
        assert [each.approval_id for each in host.list_approvals()] == [approval_id]
        assert list(thread.send("After"))[-1].text == "ok"
        assert "Before" in json.dumps(provider.last())
        assert host.restart_daemon(if_older=True) is False
        with pytest.raises(InvalidParams, match=r"^There is no method"):
            host.call("no/such")
    assert list(home.glob("backups/before-upgrade-0001-*"))


def test_a_turn_is_interrupted_only_if_that_is_asked_for(process, provider, request):
    request.addfinalizer(lambda: stop_whichever(process.socket))
    provider.script(say("Half ", gate := provider.gate()))
    turn_id = process.start().thread().start()
    gate.reached()
    with Client() as host:
        with pytest.raises(Busy, match="left running"):
            host.restart_daemon(wait_s=0)
        assert host.restart_daemon(wait_s=0.1, interrupt=True) is True
        assert host.create_thread().id and host.status().pid != process.process.pid
        assert host.wait_turn(turn_id).status == "interrupted"


def test_a_daemon_that_must_not_be_replaced_is_left_running(daemon, sessiond, home, monkeypatch):
    assert "No daemon" in sessiond("restart").err
    assert Client(start=True).restart_daemon() is False and not daemon.socket.exists()
    daemon.start()

    def refusal():
        said = sessiond("restart", status=1).err
        assert daemon.is_serving()
        return said

    with monkeypatch.context() as patch:
        patch.setattr(handlers, "__version__", "0.10.0")
        assert f"version 0.10.0, newer than this command's {__version__}" in refusal()
        assert "left running" in sessiond("restart", "--if-older").err
    with monkeypatch.context() as patch:
        patch.setenv("SESSIOND_HOME", str(home / "other"))
        patch.setenv("SESSIOND_SOCKET", str(daemon.socket))
        assert "own SESSIOND_HOME" in refusal()
    (home / "config.toml").write_text("[daemon]\nlog_levle = 1\n")
    assert "log_level" in refusal()
    monkeypatch.setitem(sys.modules, "a2a", None)
    (home / "config.toml").write_text('[http]\nlisten = "127.0.0.1:0"\na2a = true\n')
    assert "the `a2a` extra" in refusal()


def test_an_embedded_host_is_left_to_its_app(daemon, sessiond):
    daemon.configure()
    with EmbeddedClient() as host:
        assert "embedded in an app" in sessiond("restart", status=1).err
        assert host.status().pid == os.getpid()


@pytest.mark.skipif(sys.platform == "win32", reason="its stand-ins are shell scripts")
@pytest.mark.parametrize(("system", "is_current"), [("Linux", True), ("Darwin", False)])
def test_a_service_is_started_again_by_its_manager(
    released_daemon, released_source, sessiond, home, monkeypatch, system, is_current
):
    pid = released_daemon.start()("daemon/status")["pid"]
    source = shlex.quote(str(ROOT if is_current else released_source))
    (home / "bin").mkdir()
    for name in ("systemctl", "launchctl"):
        (stand_in := home / "bin" / name).write_text(f"""#!/bin/sh
            case "$*" in
              "--user show -p MainPID sessiond.service") echo MainPID={pid} ;;
              "print gui/"*/sessiond) printf '{{\\n\\tpid = {pid}\\n}}\\n' ;;
              "--user start sessiond.service" | "kickstart gui/"*/sessiond)
                PYTHONPATH={source} "{sys.executable}" -P -m sessiond serve \\
                  > "$HOME/service.log" 2>&1 &
            esac""")
        stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setattr(platform, "system", lambda: system)
    unit = service.manager(Paths.from_environment()).files[0]
    unit.parent.mkdir(parents=True)
    unit.touch()

    said = sessiond("restart", status=int(not is_current)).err
    assert ("Restarted" if is_current else "sessiond service install") in said
    started = __version__ if is_current else RELEASED_VERSION
    assert f"ready version={started}" in (home / "service.log").read_text()


def test_an_older_daemon_that_gets_in_first_is_replaced_in_its_turn(
    released_daemon, sessiond, monkeypatch
):
    released_daemon.start()
    launch = restart._launch

    async def too_late(paths):
        monkeypatch.setattr(restart, "_launch", launch)
        released_daemon.start()
        return await launch(paths)

    monkeypatch.setattr(restart, "_launch", too_late)
    assert sessiond("restart", "--json").json["version"] == __version__
    assert released_daemon.log.count(f"ready version={RELEASED_VERSION}") == 2


def test_the_version_is_past_the_release():
    assert is_older(RELEASED_VERSION, __version__) and not is_older("0.2.0rc1", "0.2.0")
