"""Who may connect, who may read the files, and what may reach the log."""

import json
import os
import stat
import sys

import pytest

from tests.support.provider import Failure, delta, say, use
from tests.support.samples import MCP_SERVER, chatter, tool, user

NOBODY = 65534


def test_every_file_is_private_whatever_the_umask(process):
    process.forks, before = False, os.umask(0)
    try:
        process.configure()
        process.home.chmod(0o755)
        process.cli("ask", "hi")
        process.cli("db", "backup")
        made = [path for path in process.home.rglob("*") if path.name != "config.toml"]
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (process.home, *made)}
    finally:
        os.umask(before)
        process.cli("stop")
    assert {"sessiond.sock", "sessiond.db-wal", "backups"} < modes.keys()
    assert {name for name, mode in modes.items() if mode & 0o077} == set()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_refused_even_if_the_socket_is_open_to_all(process):
    process.start()
    process.home.chmod(0o711)
    process.socket.chmod(0o666)
    os.seteuid(NOBODY)
    try:
        stranger = process.connect()
    finally:
        os.seteuid(0)
    with pytest.raises(ConnectionError):
        stranger("thread/list")
    assert "refused a connection from another user" in process.log


def test_no_key_text_or_provider_body_reaches_the_log(process, provider):
    process.env["LAB_KEY"] = "PRIVATE-key"
    box = {
        "command": sys.executable,
        "args": [MCP_SERVER, str(process.home)],
        "env": {"K": "PRIVATE"},
    }
    rpc = process.start(
        lab={"api_key_env": "LAB_KEY", "headers": {"x-team": "PRIVATE"}, "max_attempts": 2},
        agent={"instructions": "PRIVATE", "mcp_servers": ["box"], "subagents": ["default"]},
        mcp_servers={"box": box},
        tools={"permissions": {"*": "allow"}},
        memory={"embedder": "lab/vectors"},
        daemon={"log_level": "debug"},
    )
    refusal = Failure(400, {"error": "PRIVATE"})
    provider.embed = lambda text: refusal
    provider.defaults["small"] = "PRIVATE and not JSON"
    rpc("memory/add", text="PRIVATE fact")
    thread = rpc.thread(title="PRIVATE", metadata={"k": "PRIVATE"}, tools=[tool("f", "PRIVATE")])
    thread.append([user("PRIVATE"), *chatter(3)])
    calls = [
        ("box_fail", {"text": "PRIVATE"}),
        ("PRIVATE", "PRIVATE"),
        ("f", {"path": ["PRIVATE"]}),
    ]
    provider.script(
        use(*calls, ("delegate_task", {"goal": "Something PRIVATE"})),
        say(delta(reasoning_content="PRIVATE"), "PRIVATE", b"data: PRIVATE\n\n"),
        say({"error": {"message": "PRIVATE"}}),
        refusal,
    )
    assert thread.turn("PRIVATE fact?", context="PRIVATE")["status"] == "failed"
    thread.error("memory/extract")
    provider.script(refusal, model="small")
    thread.compact(keep_recent_tokens=0, instructions="PRIVATE")
    rpc("history/search", query="PRIVATE")
    rpc.error("PRIVATE", PRIVATE="PRIVATE")
    rpc.socket.sendall(b"PRIVATE\n" + json.dumps({"PRIVATE": 1}).encode() + b"\n")
    rpc("initialize")
    process.stop()
    assert process.log.count("[turn] failed") == 2 and "PRIVATE" not in process.log
