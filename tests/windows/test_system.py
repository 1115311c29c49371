"""The commands, the daemon's processes and its files, on Windows."""

import json
import os
import signal
import subprocess
import sys
import threading
import tomllib
import winreg
from datetime import UTC, datetime

import pytest

from sessiond.cli.chat.attachments import dropped_paths
from sessiond.config.paths import Paths
from sessiond.platform import files, frozen, login, processes, timezone
from sessiond.store.sqlite import file_lock
from sessiond.transfer.chat import moment
from tests.support.provider import say
from tests.support.waiting import eventually

STUBBORN = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
open(sys.argv[1], "w").write(f"{os.getpid()} {child.pid}")
time.sleep(100)
"""
CHAT = """
import json, os, sys, urllib.request as web
body = {"model": "default", "messages": [{"role": "user", "content": sys.argv[1]}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
answer = json.load(web.urlopen(web.Request(url, json.dumps(body).encode(), headers)))
print(answer["choices"][0]["message"]["content"], end="")
sys.exit(7)
"""


def test_a_command_starts_the_daemon_and_text_stays_as_it_was_typed(process, provider):
    process.configure()
    provider.script("Zoë 🙂\n日本語")
    try:
        said = process.cli("ask", "%SESSIOND_HOME%", "*", "né 日本").stdout
        second = process.cli("serve", check=False)
    finally:
        assert "Stopped." in process.cli("stop").stderr
    assert said == "Zoë 🙂\n日本語\n"
    assert "%SESSIOND_HOME% * né 日本" in provider.requests()[0]["messages"][-1]["content"]
    assert second.returncode == 1 and "already running" in second.stderr
    assert "[daemon] stopping" in (process.home / "sessiond.log").read_text()
    assert not process.socket.exists()
    assert "No daemon is running; reading" in process.cli("thread", "list").stderr


def test_a_kill_frees_the_lock_and_ends_the_daemons_children_and_theirs(process, provider):
    pids = process.home / "pids"
    server = {"command": sys.executable, "args": ["-c", STUBBORN, str(pids)]}
    rpc = process.start(mcp_servers={"box": server}, agent={"mcp_servers": ["box"]})
    rpc.thread().start()
    children = list(map(int, eventually(lambda: pids.exists() and pids.read_text(), 60).split()))
    assert all(map(processes.is_alive, children))
    assert file_lock.owner(Paths.from_environment()) == "serve"
    process.kill()
    eventually(lambda: not any(map(processes.is_alive, children)))
    assert file_lock.owner(Paths.from_environment()) is None


def test_a_worker_ends_with_an_app_whose_other_children_do_not():
    app = """
import anyio, os, subprocess, sys
from sessiond.platform import processes
async def main():
    sleeper = [sys.executable, "-c", "import time; time.sleep(100)"]
    worker = await processes.start_worker(sleeper)
    own = subprocess.Popen(sleeper, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    print(worker.pid, own.pid, flush=True)
    os._exit(0)
processes.run_event_loop(main)
"""
    worker, own = map(int, subprocess.check_output([sys.executable, "-c", app]).split())
    eventually(lambda: not processes.is_alive(worker))
    assert processes.is_alive(own)
    os.kill(own, signal.SIGTERM)


def test_ctrl_break_lets_a_reply_finish(process, provider):
    """The daemon raises it on itself when a file appears, since wine has no console here."""
    cue, gate = process.home / "cue", provider.gate()
    script = f"""
import os, signal, threading, time
def press():
    while not os.path.exists({str(cue)!r}):
        time.sleep(0.01)
    signal.raise_signal(signal.SIGBREAK)
threading.Thread(target=press, daemon=True).start()
from sessiond.cli import main
main()
"""
    process.command = (sys.executable, "-c", script, "serve")
    provider.script(say("Slow ", gate, "answer"))
    thread = process.start(daemon={"shutdown_grace_s": 60}).thread().watched()
    thread.start()
    thread.rpc.event("text.delta")
    cue.touch()
    eventually(lambda: "[daemon] stopping" in process.log)
    gate.set()
    assert thread.rpc.event("turn.finished")["status"] == "completed"
    assert process.process.wait(60) == 0


def test_stdio_passes_bytes_unchanged(daemon, rpc):
    request = {"jsonrpc": "2.0", "id": 1, "method": "thread/create", "params": {"title": "Zoë"}}
    lines = b"\x1a\n" + json.dumps(request, ensure_ascii=False).encode() + b"\r\n"
    said = daemon.cli("stdio", input=lines).stdout
    refused, answered = map(json.loads, said.splitlines())
    assert "\r" not in said and "error" in refused
    assert rpc.on(answered["result"]["thread_id"])("thread/get")["title"] == "Zoë"


def test_wrap_runs_a_batch_file_and_revokes_its_token(daemon, rpc, provider, home):
    (home / "chat.py").write_text(CHAT)
    batch = f'@"{sys.executable}" "{home / "chat.py"}" %*\n@exit /b %errorlevel%\n'
    (home / "Chat.cmd").write_text(batch)
    daemon.env["PATH"] += f";{home}"
    provider.script("Hello")
    done = daemon.cli("wrap", "Chat.cmd", "two words", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "Hello", "")
    assert "two words" in provider.requests()[0]["messages"][-1]["content"]
    assert rpc("thread/list")["threads"][0]["app"] == "Chat"
    assert rpc("token/list")["tokens"] == []


def test_the_service_starts_at_login_until_it_is_removed(process, sessiond, home, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(home / "Zoë's data"))
    monkeypatch.setenv("OPENAI_API_KEY", "hush")
    key = rf"Software\sessiond-test-{os.getpid()}"
    monkeypatch.setattr("sessiond.platform.windows.login.RUN_KEY", key)
    process.configure()
    try:
        script = sessiond("service", "install").out.strip()
        assert script == str(home / "Zoë's data/sessiond/login.pyw")
        assert "hush" not in sessiond("service", "install", "--dry-run").out
        assert process.is_serving()
        sessiond("stop")
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, key) as listed:
            command = winreg.QueryValueEx(listed, "sessiond")[0]
        assert "pythonw.exe" in command and login.try_out(command) is None
        assert process.is_serving()
    finally:
        assert "kept" not in sessiond("service", "uninstall").err
    assert not process.socket.exists() and not os.path.lexists(script)
    with winreg.OpenKey(winreg.HKEY_CURRENT_USER, key) as listed:
        assert winreg.QueryInfoKey(listed)[1] == 0
    winreg.DeleteKey(winreg.HKEY_CURRENT_USER, key)


def test_the_bundle_installs_itself_and_python_can_remove_that(sessiond, home, monkeypatch):
    """Nothing is frozen here. `make bundle` runs the command in a real bundle."""
    monkeypatch.setenv("LOCALAPPDATA", str(home / "Zoë's data"))
    listed, program = {}, r"C:\An App\sessiond.exe"
    monkeypatch.setattr(login, "add", listed.__setitem__)
    monkeypatch.setattr(login, "remove", listed.pop)
    monkeypatch.setattr(login, "try_out", lambda command: None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "frozen", True, raising=False)
        patch.setattr(sys, "executable", program)
        patch.setattr(frozen, "_has_hook", True)
        assert "ship the bundle" in sessiond("service", "install", status=1).err
        patch.setattr(frozen, "_is_bundle", True)
        sessiond("service", "install")
    file, module = home / "Zoë's data/sessiond/login.toml", "sessiond.operate.bundle_login"
    assert listed == {"sessiond": f'"{program}" --sessiond-run {module} "{file}"'}
    assert tomllib.loads(file.read_text("utf-8"))["SESSIOND_HOME"] == str(home)
    assert "kept" not in sessiond("service", "uninstall").err
    assert not listed and not file.exists()


def test_the_usual_folder_is_made_private_and_doctor_says_so(daemon, rpc, sessiond, home):
    usual = Paths.from_environment({"LOCALAPPDATA": r"C:\Users\Zoë\AppData\Local"})
    assert str(usual.socket) == r"C:\Users\Zoë\AppData\Local\sessiond\sessiond.sock"
    assert usual.keys.parent == usual.data == usual.socket.parent
    assert files.is_own(home) and not files.exposure(home) and not files.exposure(daemon.socket)
    assert f"The daemon (pid {os.getpid()}) answers" in sessiond("doctor").out


def test_a_file_is_replaced_once_its_reader_lets_go(home):
    files.write_private(file := home / "env", [b"old\n"])
    reader = file.open("rb")
    with pytest.raises(PermissionError):
        file.unlink()
    threading.Timer(0.1, reader.close).start()
    files.write_private(file, [b"new\n"])
    assert file.read_bytes() == b"new\n" and os.listdir(home) == ["env"]  # noqa: PTH208


def test_files_that_are_dropped_on_the_chat_keep_their_backslashes(home):
    both = [home / "new notes.txt", home / "Zoë's.txt"]
    for file in both:
        file.touch()
    assert dropped_paths(f'"{both[0]}" {both[1]}') == both
    assert dropped_paths(both[0].as_uri()) == both[:1]


def test_times_before_1970_can_be_read_and_shown():
    assert moment(-86400 * 365) == "1969-01-01T00:00:00+00:00"
    early = datetime(1960, 6, 1, tzinfo=UTC)
    assert timezone.local(early) == early
    offset = datetime.now().astimezone().utcoffset()
    assert timezone.local_utc_offset() * 60 == offset.total_seconds()
