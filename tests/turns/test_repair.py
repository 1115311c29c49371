"""A provider that refuses a request for good does not wedge the thread."""

import json

import pytest

from tests.support.provider import SUMMARY, Failure
from tests.support.samples import assistant, chatter, result, text_of, user


def refuse_poison(provider):
    refusal = Failure(400, {"error": {"message": "Content policy violation"}})
    provider.defaults["big"] = lambda body: refusal if "POISON" in json.dumps(body) else "ok"


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_repair_finds_each_offender_and_erases_nothing(daemon, provider, api):
    refuse_poison(provider)
    thread = daemon.start(lab={"api": api}).thread()
    calls = assistant(None, ("a", "read", {}), ("b", "read", {}))
    tools = [user("Read both"), calls, result("a", "fine"), result("b", "POISON in a page")]
    ids = thread.append([*chatter(30), *tools, *chatter(9), user("POISON"), *chatter(20)])
    error = thread.turn()["error"]
    assert "Content policy" in error["message"] and f"thread repair {thread.id}`" in error["hint"]

    before = thread.messages()
    assert f"Set aside {ids[63]}, {ids[82]};" in daemon.cli("thread", "repair", thread.id).stdout
    assert len(provider.log) < 22 and thread.messages() == before
    assert thread.turn("poison in a page")["status"] == "completed"
    assert "fine" in json.dumps(provider.last())
    assert thread("thread/repair") == {"generation": 1, "message_ids": []}
    assert "repair" in [each["key"] for each in thread("usage/summary", by="purpose")["totals"]]


def test_repair_drops_a_recall_note_that_is_refused(provider, rpc):
    refuse_poison(provider)
    rpc.thread().append([user("My orchard has POISON ivy")])
    thread = rpc.thread()
    assert thread.turn("What grows in my orchard?")["status"] == "failed"
    assert thread("thread/repair") == {"generation": 1, "message_ids": []}
    assert thread.turn()["status"] == "completed" and "orchard" in text_of(provider.last())


def test_repair_says_when_no_message_is_at_fault_and_changes_nothing(daemon, provider):
    refuse_poison(provider)
    rpc = daemon.start(agents={"bad": {"instructions": "POISON"}})
    thread = rpc.thread(agent="bad")
    thread.turn()
    assert "No message is at fault" in thread.error("thread/repair").message

    thread = rpc.thread()
    thread.append(chatter(5))
    provider.script(f"{SUMMARY} POISON", model="small")
    thread.compact(keep_recent_tokens=0)
    assert "uncompact" in thread.error("thread/repair").data["hint"]
    provider.script(Failure(401))
    assert "401" in thread.error("thread/repair").message
    assert thread.reasons() == ["start", "compact"]
