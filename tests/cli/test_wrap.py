"""`sessiond wrap`: what the program gets, and that it behaves as if it were run directly."""

import importlib.util
import json
import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.waiting import eventually

SESSIOND = [sys.executable, "-m", "sessiond"]
CHAT = """
import json, os, urllib.request as web
body = {"model": "default", "messages": [{"role": "user", "content": "Hi"}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
answer = json.load(web.urlopen(web.Request(url, json.dumps(body).encode(), headers)))
print(json.dumps({**os.environ, "said": answer["choices"][0]["message"]["content"]}))
"""
LISTENS = """
import signal as s
awaited = {s.SIGINT, s.SIGUSR1}
s.pthread_sigmask(s.SIG_BLOCK, awaited)
print("ready", flush=True)
heard = []
while (number := s.sigwait(awaited)) == s.SIGINT:
    heard.append(number)
    print("interrupted", flush=True)
print("typed", input(), "after", len(heard), flush=True)
"""


def test_the_program_reaches_the_daemon_which_keeps_the_users_own_key(process, provider):
    process.configure(lab={"api_key_env": "OPENAI_API_KEY"})
    process.env |= {"OPENAI_API_KEY": "the-users-own", "no_proxy": "example.org"}
    process.env.pop("NO_PROXY", None)
    provider.script("Hello")
    try:
        done = process.cli("wrap", "--identity", "ada", sys.executable, "-c", CHAT)
        rpc = process.connect()
        [thread] = rpc("thread/list", identity="ada")["threads"]
        assert rpc("token/list")["tokens"] == []
    finally:
        process.cli("stop")
    seen = json.loads(done.stdout)
    assert (seen["said"], done.stderr) == ("Hello", "")
    assert thread["app"] == os.path.basename(sys.executable)  # noqa: PTH119
    assert seen["OPENAI_API_BASE"] == seen["OPENAI_BASE_URL"]
    assert seen["NO_PROXY"] == seen["no_proxy"] == "example.org,127.0.0.1,localhost"
    assert "the-users-own" not in done.stdout
    assert provider.headers[-1]["authorization"] == "Bearer the-users-own"


def test_inside_a_wrap_the_token_is_no_providers_key_and_another_wrap_has_its_own(daemon):
    rpc = daemon.start(lab={"api_key_env": "OPENAI_API_KEY"})
    script = """
        "$@" wrap --app inner printenv OPENAI_API_KEY; echo $OPENAI_API_KEY
        "$0" -c 'from sessiond.config.keys import *; print(Keys(Path()).get("OPENAI_API_KEY"))'
    """
    done = daemon.cli("wrap", "--", "sh", "-c", script, sys.executable, *SESSIOND)
    inner, outer, for_a_provider = done.stdout.split()
    assert inner != outer and outer.startswith("sk-") and for_a_provider == "None"
    assert rpc("token/list")["tokens"] == []


@pytest.mark.parametrize(("script", "status"), [("cat; exit 7", 7), ("cat; kill -9 $$", -9)])
def test_its_streams_and_its_status_are_the_programs(daemon, rpc, script, status):
    done = daemon.cli("wrap", "sh", "-c", script, input="piped", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (status, "piped", "")
    assert rpc("token/list")["tokens"] == []


def test_a_signal_is_passed_on_unless_it_was_ignored(daemon, rpc):
    command = ["nohup", *SESSIOND, "wrap", "sh", "-c", "kill -HUP $$; echo ready; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=daemon.env, **pipes) as wrap:
        assert wrap.stdout.readline() == b"ready\n"
        wrap.terminate()
        assert wrap.wait(30) == -signal.SIGTERM
    assert rpc("token/list")["tokens"] == []


def test_in_a_shell_ctrl_c_comes_once_and_ctrl_z_suspends(daemon, rpc, home):
    (home / "listens.py").write_text(LISTENS)
    ours, theirs = pty.openpty()
    screen = bytearray()

    def type_until(keys, text):
        def is_shown():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return text.encode() in screen

        screen.clear()
        os.write(ours, keys.encode())
        eventually(is_shown)

    command = ["sh", "-c", f'exec bash --norc -i <>"{os.ttyname(theirs)}" >&0 2>&0']
    env = daemon.env | {"HISTFILE": os.devnull}
    shell = subprocess.Popen(command, env=env, cwd=home, start_new_session=True)
    try:
        type_until(f"{' '.join(SESSIOND)} wrap {sys.executable} listens.py\n", "ready")
        wrap = os.tcgetpgrp(ours)
        type_until("\x03", "interrupted")
        type_until("\x1a", "Stopped")
        type_until("fg\n", "listens.py")
        os.kill(wrap, signal.SIGINT)
        type_until("", "interrupted")
        os.kill(wrap, signal.SIGUSR1)
        type_until("this\n", "typed this after 2")
        type_until("echo status $?\n", "status 0")
    finally:
        os.close(ours)
        os.close(theirs)
        with suppress(subprocess.TimeoutExpired):
            shell.wait(5)
        shell.kill()
    assert rpc("token/list")["tokens"] == []


def test_what_cannot_run_starts_no_daemon(sessiond, home):
    (home / "plain").write_text("")
    assert "no command 'no-such'" in sessiond("wrap", "no-such", status=127).err
    assert "not executable" in sessiond("wrap", home / "plain", status=126).err
    assert [path.name for path in home.iterdir()] == ["plain"]


def test_a_failure_leaves_no_token(rpc, sessiond, home, monkeypatch):
    find = importlib.util.find_spec
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda n: None if n == "uvicorn" else find(n))
        assert "needs the `http` extra" in sessiond("wrap", "true", status=1).err
    (home / "script").write_text("#!/no/such/shell\n")
    (home / "script").chmod(0o700)
    assert "#! line" in sessiond("wrap", home / "script", status=126).err
    assert rpc("token/list")["tokens"] == []


def test_a_token_that_cannot_be_revoked_is_named(process):
    process.start()
    done = process.cli("wrap", *SESSIOND, "stop")
    [(token_id,)] = process.sql("SELECT id FROM tokens")
    assert f"Run `sessiond token revoke {token_id}`" in done.stderr
