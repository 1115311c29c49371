"""`sessiond stdio`, as the app that runs it sees it."""

import json
import os
import select
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.support.provider import say


def line(method, id=None, **params):
    request = {"jsonrpc": "2.0"} | ({"id": id} if id else {}) | {"method": method, "params": params}
    return json.dumps(request).encode() + b"\n"


@contextmanager
def sidecar(env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "sessiond", "stdio"]
    with subprocess.Popen(command, env=env, bufsize=0, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def test_it_starts_a_daemon_and_answers_each_line_that_has_an_answer(process):
    process.configure(limits={"max_frame_bytes": 1000})
    lines = [
        b"\xef\xbb\xbf" + line("thread/create", 1, title="Zoë\u2028").replace(b"\n", b"\r\n"),
        b"\n  \nnot JSON\n",
        line("thread/list"),
        line("thread/create", title="x" * 1000),
        line("thread/list", 2).rstrip(),
    ]
    try:
        done = process.cli("stdio", input=b"".join(lines))
    finally:
        process.cli("stop")
    frames = [json.loads(each) for each in done.stdout.splitlines()]
    assert {each["id"] for each in frames if "result" in each} == {1, 2}
    refused = [each["error"]["data"]["kind"] for each in frames if "error" in each]
    assert (refused, done.stderr) == (["parse_error", "limit_exceeded"], "")


def test_events_and_answers_still_come_after_its_input_closes(daemon, rpc, provider):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say("Slow ", gate, "answer"))
    with sidecar(daemon.env) as child:
        child.stdin.write(line("thread/subscribe", 1, thread_id=thread.id))
        child.stdin.write(line("turn/start", 2, thread_id=thread.id, text="Hi"))
        frames = map(json.loads, child.stdout)
        turn_id = next(each for each in frames if each.get("id") == 2)["result"]["turn_id"]
        child.stdin.write(line("turn/wait", 3, turn_id=turn_id))
        child.stdin.close()
        gate.set()
        rest = list(frames)
        assert child.wait(30) == 0
    assert [each["result"]["text"] for each in rest if each.get("id") == 3] == ["Slow answer"]
    assert "text.delta" in [each["params"]["type"] for each in rest if "params" in each]


def test_it_ends_with_an_error_when_the_daemon_goes_though_its_input_is_open(daemon, rpc):
    with sidecar(daemon.env) as child:
        child.stdin.write(line("initialize", 1))
        assert json.loads(child.stdout.readline())["id"] == 1
        daemon.stop()
        assert (child.wait(30), child.stdout.read()) == (1, b"")
        assert child.stderr.read().startswith(b"error: The connection to the daemon was lost.")


def test_an_app_that_does_not_read_is_held_back_and_loses_nothing(daemon):
    daemon.start(limits={"max_unread_bytes": 1000, "max_unanswered_bytes": 100_000})
    request = line("no/such", "x" * 3000)  # Short enough for a pipe to take whole or not at all.
    with sidecar(daemon.env) as child:
        child.stdin.write(request)
        child.stdout.readline()
        os.set_blocking(child.stdin.fileno(), False)
        sent = 0
        while select.select([], [child.stdin], [], 0.3)[1]:
            with suppress(BlockingIOError):
                sent += os.write(child.stdin.fileno(), request) // len(request)
            assert sent < 5000
        out, err = child.communicate(timeout=60)
    assert (len(out.splitlines()), err, child.returncode) == (sent, b"", 0)
