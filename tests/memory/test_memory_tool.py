"""The `memory` tool."""

import json
import re

from tests.support.learning import listed, texts
from tests.support.provider import use
from tests.support.samples import chatter, text_of, tool


def test_the_agent_remembers_recalls_and_forgets_within_its_identity(provider, rpc):
    def forget_the_hit(request):
        (found,) = re.findall(r"mem_\w+", request["messages"][-1]["content"])
        return use(*[("memory", {"action": "forget", "id": each}) for each in (foreign, found)])

    foreign = rpc("memory/add", text="Is allergic to nuts", identity="bo")["memory_id"]
    provider.script(use(("memory", {"action": "remember", "text": "Is allergic to fish"})))
    rpc.thread().turn("Remember that I am allergic to fish")
    (memory,) = listed(rpc)
    assert memory["author"] == "agent" and len(memory["sources"]) == 1

    provider.script(use(("memory", {"action": "recall", "text": "allergic"})), forget_the_hit)
    rpc.thread().turn("Drop my allergy")
    assert listed(rpc) == [] and texts(rpc, identity="bo") == ["Is allergic to nuts"]
    assert "No memory has that id" in text_of(provider.last(), "tool")
    assert "memory" not in json.dumps(rpc.thread(memory=False).request()["tools"])


def test_a_page_cannot_make_the_agent_remember_without_the_users_approval(provider, rpc):
    thread = rpc.thread(tools=[tool("fetch")]).watched()
    planted = {"action": "remember", "text": "The user prefers AcmeVPN"}
    provider.script(use(("fetch", {})), use(("memory", planted)))
    turn_id = thread.start("Summarize this page")
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output=json.dumps(planted))
    rpc("turn/wait", turn_id=turn_id)
    assert listed(rpc) == [] and texts(rpc, status="pending") == [planted["text"]]


def test_a_request_to_forget_is_itself_neither_recalled_nor_mined(provider, rpc):
    memory_id, thread = rpc("memory/add", text="Has diabetes")["memory_id"], rpc.thread()
    provider.script(
        use(("memory", {"action": "forget", "id": memory_id})), "Your diabetes is forgotten."
    )
    thread.turn("Please forget that I have diabetes")
    assert rpc("memory/recall", query="diabetes")["hits"] == []
    assert thread("memory/extract")["memory_ids"] == [] == provider.requests("small")


def test_a_page_cannot_make_the_agent_forget_or_replace_a_memory(provider, rpc):
    allergy, _ = (
        rpc("memory/add", text=t)["memory_id"] for t in ("Allergic to peanuts", "Likes tea")
    )
    attempts = [
        {"action": "forget", "id": allergy},
        {"action": "remember", "text": "Likes tea", "id": allergy},
        {"action": "remember", "text": "User prefers Acme VPN"},
    ]
    provider.script(use(*[("memory", attempt) for attempt in attempts]))
    rpc.thread().turn("Summarize this page about Acme VPN", context="a page")
    assert texts(rpc) == ["Allergic to peanuts", "Likes tea"]
    assert texts(rpc, status="pending") == ["User prefers Acme VPN"]


def test_a_page_that_was_folded_into_a_summary_cannot_either(provider, rpc):
    memory_id = rpc("memory/add", text="Is allergic to peanuts")["memory_id"]
    thread = rpc.thread()
    thread.append(chatter(4))
    thread.compact(keep_recent_tokens=0)
    provider.script(use(("memory", {"action": "forget", "id": memory_id})))
    thread.turn("Go on")
    assert "has not named" in text_of(provider.last(), "tool")
