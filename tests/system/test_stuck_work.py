"""Hostile input ends, and a cancel or a stop works whatever a worker or a plug-in is doing."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from sessiond.core import jsontext, schemas
from sessiond.memory.filters import PassThroughFilter
from sessiond.prompt.request import RequestBuilder
from sessiond.providers.pacing import CHARS_PER_ROUND
from tests.support.provider import say, use
from tests.support.samples import (
    ENDLESS_SCHEMA,
    FILTER_SCHEMA,
    chatter,
    nested_filter,
    text_of,
    tool,
    user,
)
from tests.support.waiting import eventually


def hang():
    Path(os.environ["SESSIOND_HOME"], "hanging").touch()
    threading.Event().wait()


class HangingReranker:
    async def rerank(self, query, tools):
        hang()


class HangingFilter(PassThroughFilter):
    def for_recall(self):
        hang()


@pytest.fixture
def hold(monkeypatch):
    """Makes a function's next call run, and then not return until the test ends."""
    released = threading.Event()

    def patch(owner, name):
        original, reached = getattr(owner, name), threading.Event()

        def held(*arguments):
            monkeypatch.setattr(owner, name, original)
            result = original(*arguments)
            reached.set()
            released.wait()
            return result

        monkeypatch.setattr(owner, name, held)
        return reached

    yield patch
    released.set()


def test_a_valid_call_deep_in_a_recursive_schema_runs(rpc, provider):
    thread = rpc.thread(tools=[{"name": "find", "parameters": FILTER_SCHEMA}]).watched()
    provider.script(
        use(("find", nested_filter(16, {"field": 7}))), use(("find", nested_filter(16)))
    )
    thread.start()
    assert rpc.event("tool.requested")["arguments"] == nested_filter(16)
    assert "do not fit the schema" in text_of(provider.last(), "tool")


def test_a_report_of_an_open_fence_and_blank_lines_arrives(daemon, provider):
    thread = daemon.start(agent={"subagents": ["default"]}).thread()
    task = {"goal": "Count the walls", "output_schema": {"type": "object"}}
    provider.script(use(("delegate_task", {"tasks": [task]})), *["```" + "\n" * 1500 + "."] * 2)
    assert thread.turn()["status"] == "completed"
    assert "it is not JSON" in text_of(provider.last())


def test_a_message_of_slashes_and_hanzi_is_compacted(rpc):
    thread = rpc.thread()
    thread.append([user("/中" * 50_000 + " /文档/报告.pdf"), *chatter(2)])
    thread.compact(keep_recent_tokens=0)
    assert "/文档/报告.pdf" in text_of(thread.request()).partition("<identifiers>")[2]


def test_a_burst_of_text_is_passed_on_in_parts(rpc, provider):
    thread, reply = rpc.thread().watched(), "".join(map(str, range(20_000)))
    provider.script(say(reply, "!"))
    assert thread.turn()["text"] == reply + "!"
    deltas = [event["text"] for event in rpc.take_events() if event["type"] == "text.delta"]
    assert "".join(deltas) == reply + "!" and max(map(len, deltas)) <= 4 * CHARS_PER_ROUND


def test_arguments_with_too_many_values_are_refused(rpc, provider):
    provider.script(use(("look", json.dumps({"a": [0] * jsontext.MOST_VALUES}))))
    assert rpc.thread(tools=[tool("look")], memory=False).turn()["status"] == "completed"
    assert "over 250,000 values" in text_of(provider.last(), "tool")


@pytest.mark.parametrize(("owner", "name"), [(schemas, "problems"), (RequestBuilder, "extend")])
def test_a_cancel_leaves_a_worker_behind_and_the_thread_goes_on(rpc, provider, hold, owner, name):
    thread, request = rpc.thread(tools=[tool("look")], memory=False), "word " * 9000
    provider.script(*[use(("look", {}))] * (owner is schemas))
    reached = hold(owner, name)
    turn_id = thread.start(request)
    assert reached.wait(20)
    assert rpc("turn/cancel", turn_id=turn_id)["status"] == "cancelled"
    assert thread.turn()["text"] == "ok"
    assert text_of(provider.last()).count(request) == 1


def test_cancel_and_sigterm_work_during_an_endless_check_and_a_hung_reranker(process, provider):
    rpc = process.start(tools={"reranker": f"{__name__}:HangingReranker", "defer_above_tokens": 1})
    rpc.post("tool/search", thread_id=rpc.thread(tools=[tool("look")]).id, query="thing")
    eventually((process.home / "hanging").exists)
    provider.script(use(*[("call_tool", {"name": "find", "arguments": {}})] * 100))
    turn_id = rpc.thread(tools=[{"name": "find", "parameters": ENDLESS_SCHEMA}]).start()
    provider.wait_for(1)
    assert rpc("turn/cancel", turn_id=turn_id)["status"] == "cancelled"
    process.stop()


def test_sigterm_works_while_a_reload_hangs_in_a_plug_in(process):
    process.start()
    process.configure(memory={"filter": f"{__name__}:HangingFilter"})
    process.process.send_signal(signal.SIGHUP)
    eventually((process.home / "hanging").exists)
    process.stop()


def test_a_stop_that_is_stuck_ends_by_force_and_says_where():
    script = """
import os, signal
from sessiond.platform import processes
async def stuck():
    with processes.receive_daemon_signals(), processes.stop_deadline(lambda: 0.05):
        os.kill(os.getpid(), signal.SIGTERM)
        while True: pass
processes.run_event_loop(stuck)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode == 1 and b"in stuck" in done.stderr
