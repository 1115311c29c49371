"""Wire capture, and the turn's line in the log."""

import gzip
import json
import re
from dataclasses import replace

import pytest

from sessiond.core.captures import first_difference
from tests.support.provider import Failure, say, use
from tests.support.samples import billed, tool
from tests.support.waiting import eventually


def captured(thread):
    return thread("thread/captures")["captures"]


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_captures_are_the_exact_bytes_and_say_where_the_prefix_moved(daemon, provider, api):
    rpc = daemon.start(lab={"api": api})
    thread = rpc.thread(capture=True, instructions="Answer in Dutch.")
    provider.script(Failure(503), "Goedendag")
    thread.turn("Hej då")
    thread.turn("two")
    thread("thread/update", instructions="Answer in Danish.")
    thread.turn("three")
    found = captured(thread)
    assert [each["request"].encode() for each in found] == provider.raw
    assert [each["status"] for each in found] == [503, 200, 200, 200]
    assert "scripted failure" in found[0]["response"]
    assert re.search("data: .*Goedendag", found[1]["response"])
    first, again, longer, changed = (each["difference"] for each in found)
    assert (first, again, longer["only_adds"], changed["only_adds"]) == (None, None, True, False)
    assert "Dutch" in changed["before"] and "Danish" in changed["after"]


@pytest.mark.both_engines
def test_they_are_few_hold_no_key_and_go_when_capture_is_turned_off(daemon, provider, home):
    key = "sk-made-up-0123456789abcdef"
    (home / "env").write_text(f"LAB_KEY={key}\n")
    thread = daemon.start(lab={"api_key_env": "LAB_KEY"}).thread()
    thread.turn()
    assert captured(thread) == []
    thread("thread/update", capture=True)
    for number in range(9):
        thread.turn(f"number {number}")
    refusal = gzip.compress(json.dumps({"error": {"message": f"Bad key {key}"}}).encode())
    provider.script(Failure(401, refusal, {"content-encoding": "gzip"}))
    assert thread.turn()["status"] == "failed"
    found = captured(daemon.restart().on(thread))
    assert (len(found), "Bad key [" in found[-1]["response"]) == (8, True)
    assert key.encode() not in daemon.stored_bytes()
    thread = daemon.connect().on(thread)
    thread("thread/update", capture=False)
    assert captured(thread) == []


def test_large_ones_are_cut_and_fewer_are_kept(rpc, provider, monkeypatch):
    monkeypatch.setattr("sessiond.providers.wiretap.MAX_REQUEST_BYTES", 3000)
    monkeypatch.setattr("sessiond.providers.wiretap.MAX_RESPONSE_BYTES", 100)
    monkeypatch.setattr("sessiond.store.queries.captures.MOST_BYTES", 20_000)
    thread = rpc.thread(capture=True)
    for _ in range(4):
        thread.turn("é" * 1000)
    found = captured(thread)
    assert [(len(e["request"].encode()) // 10, len(e["response"])) for e in found] in (
        [(299, 100)] * 2,
        [(300, 100)] * 2,
    )
    assert found[-1]["request_bytes"] == len(provider.raw[-1])


def test_a_redaction_drops_them_though_the_reply_came_in_pieces(daemon, rpc, provider):
    thread, other = rpc.thread(capture=True), rpc.thread(capture=True, identity="guest")
    provider.script(say("It is hunter", "2-of-the-night"))
    thread.turn()
    other.turn()
    done = thread("thread/redact", secret="hunter2-of-the-night")
    assert (done["counts"]["captures"], done["remaining"]) == (1, [])
    assert b"of-the-night" not in daemon.stored_bytes()
    assert (len(captured(thread)), len(captured(other))) == (0, 1)


def test_the_command_shows_the_difference_and_prints_a_body(daemon, rpc, provider):
    thread = rpc.thread(tools=[tool("look", "Looks.")])
    thread.turn()
    assert "--capture" in daemon.cli("thread", "captures").stderr
    daemon.cli("thread", "set", "--capture")
    thread.turn()
    thread("thread/update", tools=[tool("look", "Looks \x1b[31maround.")])
    thread.turn()
    shown = daemon.cli("thread", "captures").stdout
    assert "first differs from 1 at tools[0].function.description" in shown
    assert "\x1b" not in shown
    assert daemon.cli("thread", "captures", "--request", "2").stdout.encode() == provider.raw[-1]


def test_a_difference_is_found_in_the_order_of_the_cache():
    def path(old, new):
        return first_difference(json.dumps(old), json.dumps(new)).path

    old = {"temperature": 1, "messages": ["a", "b"], "tools": ["t"]}
    assert path(old, {"temperature": 0, "messages": ["x", "b"], "tools": []}) == "tools[0]"
    assert path(old, old | {"temperature": 0, "messages": ["a"]}) == "messages[1]"
    assert path(old, old | {"temperature": 0, "messages": ["a", "b", "c"]}) == "temperature"
    assert first_difference('{"cut": "abc', '{"cut": "abd').path == "body"


def test_the_log_gives_a_turns_times_and_cached_tokens(rpc, provider, caplog):
    looking = replace(use(("history", {"query": "x"})), usage=billed(400))
    provider.script(looking, say("ok", usage=billed(500, cached=300)))
    timing = rpc.thread().turn()["timing"]
    wanted = (
        f"first_tool_call_ms={timing['first_tool_call_ms']} total_ms={timing['total_ms']} "
        "input_tokens=900 cached_tokens=300"
    )
    eventually(lambda: wanted in caplog.text)
