"""service install and uninstall, with stand-ins for systemctl and launchctl."""

import os
import platform
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sessiond.config.paths import Paths
from sessiond.store.sqlite.file_lock import owning

ANALYZE = shutil.which("systemd-analyze")
STAND_IN = """#!/bin/sh
echo "$*" >> "$HOME/calls"
case "$*" in
  ${FAIL:-nothing}) echo "It went wrong" >&2; exit 1 ;;
  bootstrap*) echo yes > "$HOME/loaded" ;;
  bootout*) : > "$HOME/loaded" ;;
  print*/sessiond) test -s "$HOME/loaded" ;;
esac
"""


def script(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)
    return file


@pytest.fixture(autouse=True)
def user(home, monkeypatch):
    """A user's folder, on a PATH that leads to no real service manager."""
    for name in ("systemctl", "launchctl"):
        script(home / "bin" / name, STAND_IN)
    for name in [name for name in os.environ if name.startswith(("XDG_", "DBUS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(platform, "system", lambda: "Linux")


@pytest.fixture
def units(home):
    return home / ".config" / "systemd" / "user"


def calls(home):
    """Since they were last asked for."""
    made = (home / "calls").read_text().splitlines()
    (home / "calls").write_text("")
    return [call.removeprefix("--user ") for call in made]


def test_install_and_uninstall_under_systemd(sessiond, home, units, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush")
    (home / "config.toml").write_text("")
    planned = sessiond("service", "install", "--dry-run").out
    assert not units.exists() and not (home / "calls").exists()

    written = [Path(line) for line in sessiond("service", "install").out.splitlines()]
    assert written == [units / "sessiond.service", units / "sessiond.socket"]
    service, socket = (file.read_text() for file in written)
    assert planned == f"{service}\n{socket}\n" and "hush" not in planned
    assert f'ExecStart="{sys.executable}" -P -m sessiond serve\n' in service
    assert f'Environment="SESSIOND_HOME={home}"\n' in service
    assert f"ListenStream={home}/sessiond.sock\n" in socket
    assert calls(home)[-2:] == ["daemon-reload", "enable --now sessiond.socket sessiond.service"]

    sessiond("service", "install")
    assert [call.split()[0] for call in calls(home) if "--now" in call] == ["disable", "enable"]
    sessiond("service", "uninstall")
    assert calls(home)[-2:] == ["disable --now sessiond.socket sessiond.service", "daemon-reload"]
    assert not list(units.iterdir()) and (home / "config.toml").exists()
    assert "not installed" in sessiond("service", "uninstall").err


@pytest.mark.skipif(not ANALYZE, reason="systemd-analyze is not installed")
def test_systemd_accepts_the_units_for_awkward_paths(sessiond, home, units, monkeypatch):
    program = script(home / "100% é $HOME" / "sessiond", "#!/bin/sh\n")
    monkeypatch.setenv("SESSIOND_HOME", str(home / 'my "50%" data'))
    sessiond("service", "install", program=program)

    def verify():
        command = [ANALYZE, "--user", "verify", "--recursive-errors=no", *units.iterdir()]
        env = os.environ | {"XDG_RUNTIME_DIR": str(home)}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert verify() == (0, "")
    program.unlink()
    assert str(program) in verify()[1]  # So it read that path, letter for letter.


def test_a_unit_that_a_person_wrote_or_edited_is_kept(sessiond, units):
    units.mkdir(parents=True)
    (unit := units / "sessiond.service").write_text("[Service]\n# by hand\n")
    assert "sessiond.service.bak" in sessiond("service", "install").err
    unit.write_text(edited := unit.read_text().replace("TimeoutStopSec=30", "TimeoutStopSec=99"))
    sessiond("service", "uninstall")
    assert {file.name: file.read_text() for file in units.iterdir()} == {
        "sessiond.service.bak": "[Service]\n# by hand\n",
        "sessiond.service.bak1": edited,
    }


def test_an_install_that_cannot_work_writes_nothing(sessiond, home, units, monkeypatch):
    def refusal(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return sessiond("service", "install", status=1).err

    assert "It went wrong" in refusal(FAIL="*")
    assert "Cannot run systemctl" in refusal(PATH=str(home / "empty"))
    assert "shorter SESSIOND_SOCKET" in refusal(SESSIOND_SOCKET=str(home / ("s" * 120)))
    assert "control characters" in refusal(HF_HOME="a\nExecStartPre=x")
    assert "is not a setting" in refusal(SESSIOND_CONTXT__X="1")
    with owning(Paths.from_environment()):
        assert "sessiond stop" in refusal()
    assert not units.exists()


def test_a_service_that_does_not_start_points_to_the_journal(sessiond, units, monkeypatch):
    monkeypatch.setenv("FAIL", "* enable *")
    assert "journalctl" in sessiond("service", "install", status=1).err
    assert (units / "sessiond.service").exists()


def test_install_and_uninstall_under_launchd(sessiond, home, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    program = script(home / "a & b" / "sessiond", '#!/bin/sh\necho "$* $LAB_KEY $SESSIOND_HOME"')
    plist = Path(sessiond("service", "install", program=program).out.strip())
    assert plist == home / "Library" / "LaunchAgents" / "sessiond.plist"
    assert calls(home)[-1] == f"bootstrap gui/{os.getuid()} {plist}"
    job = plistlib.loads(plist.read_bytes())
    assert (job["Label"], job["RunAtLoad"]) == ("sessiond", True)

    def launched():
        env = job["EnvironmentVariables"]
        return subprocess.check_output(
            job["ProgramArguments"], env=env, text=True, stderr=subprocess.STDOUT
        )

    assert launched() == f"serve  {home}\n"
    (home / "env").write_text("LAB_KEY=made-up\n")
    assert launched() == f"serve made-up {home}\n"
    (home / "env").write_text('LAB_KEY="never closed\n')
    assert launched() == f"serve  {home}\n"
    (home / "env").write_text("LAB_KEY= hush\n")
    assert "hush" not in launched()

    sessiond("service", "uninstall")
    assert f"bootout gui/{os.getuid()}/sessiond" in calls(home)
    assert not list(plist.parent.iterdir())
