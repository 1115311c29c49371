"""Editing or regenerating any message, and moving among the versions."""

import random

import pytest

from sessiond import Client
from tests.support.provider import use
from tests.support.samples import assistant, chatter, text_of, user

pytestmark = pytest.mark.both_engines


def redo(thread, method, **params):
    return thread.rpc("turn/wait", turn_id=thread(f"turn/{method}", **params)["turn_id"])


def test_an_app_edits_an_earlier_message_and_switches_back(daemon, rpc, provider):
    provider.script("A1", "A2", "B1", "B1 again")
    with Client(daemon.socket) as host:
        thread = host.create_thread()
        thread.ask("a"), thread.ask("more")
        first = thread.read()[0]
        list(thread.edit("b", message_id=first.id))
        list(thread.regenerate(message_id=thread.read()[1].id))
        request, reply = thread.read()
        assert request.sibling_ids == [first.id, request.id]
        assert [thread.message(each).text for each in reply.sibling_ids] == ["B1", "B1 again"]
        assert host.call("message/get", message_id=first.id)["sibling_ids"] == request.sibling_ids
        assert thread.switch(first.id) == thread.switch(first.id)
        assert [message.text for message in thread.read()] == ["a", "A1", "more", "A2"]
        thread.ask("on")
        assert "B1" not in text_of(provider.last()) and "A2" in text_of(provider.last())


def test_any_message_of_an_answer_regenerates_the_whole_answer(rpc, provider):
    provider.script(use(("history", {"query": "x"})), "First", "Later", "Second")
    thread = rpc.thread()
    thread.turn("a"), thread.turn("b")
    _, call, result, *_ = thread.messages()
    assert "cannot be edited" in thread.error("turn/edit", text="x", message_id=call["id"]).message
    assert rpc.thread().error("turn/regenerate", message_id=call["id"]).kind == "not_found"
    assert rpc.error("message/get", message_id="msg_0").kind == "not_found"
    redo(thread, "regenerate", message_id=result["id"])
    assert (
        thread.texts() == ["a", "Second"] and thread.messages()[1]["sibling_ids"][0] == call["id"]
    )


def test_editing_a_folded_message_unfolds_and_switching_back_needs_no_summary(rpc, provider):
    thread = rpc.thread()
    ids = thread.append([user("a"), assistant("Kept"), *chatter(4, words=80)])
    thread.compact(keep_recent_tokens=0)
    redo(thread, "edit", text="b", message_id=ids[2])
    assert "Kept" in text_of(provider.last()) and "scripted summary" not in text_of(provider.last())
    thread("thread/switch", message_id=ids[2])
    thread.turn()
    assert "scripted summary" in text_of(provider.last()) and len(provider.requests("small")) == 1


@pytest.mark.parametrize("seed", range(3))
def test_siblings_and_switches_match_a_tree_through_forks_and_an_export(daemon, rpc, home, seed):
    chance, thread = random.Random(seed), rpc.thread()
    thread.turn()
    known, paths = {}, []
    for step in range(22):
        path = thread.messages()
        known |= {each["id"]: each for each in path}
        paths.append([each["id"] for each in path])
        for message in path:
            wanted = [
                id_ for id_, each in known.items() if each["parent_id"] == message["parent_id"]
            ]
            assert message["sibling_ids"] == wanted
        chosen = chance.choice(list(known.values()))
        if step == 8:
            thread, known, paths = rpc.on(thread("thread/fork")["thread_id"]), {}, []
        elif (dice := chance.random()) < 0.25:
            thread.turn()
        elif dice < 0.5:
            thread("thread/switch", message_id=chosen["id"])
            last_through_it = [each for each in paths if chosen["id"] in each][-1]
            assert [each["id"] for each in thread.messages()] == last_through_it
        elif chosen["role"] == "user" and dice < 0.8:
            redo(thread, "edit", text=f"edit {step}", message_id=chosen["id"])
        else:
            redo(thread, "regenerate", message_id=chosen["id"])
    daemon.cli("export", thread.id, "--output", str(home / "one.jsonl"))
    daemon.cli("import", str(home / "one.jsonl"), "--identity", "bo")
    copy = rpc.on(rpc("thread/list", identity="bo")["threads"][0]["thread_id"])
    counts = [[len(each["sibling_ids"]) for each in one.messages()] for one in (thread, copy)]
    assert counts[0] == counts[1]


def test_an_event_and_a_sealed_generation_have_the_siblings_of_their_time(rpc):
    thread = rpc.thread().watched()
    thread.turn()
    for _ in range(2):
        rpc("turn/wait", turn_id=thread("turn/regenerate")["turn_id"])
    ids = thread.messages()[1]["sibling_ids"]
    in_time = [ids[:1], ids[:2], ids]
    assert [thread.messages(generation=n)[1]["sibling_ids"] for n in range(3)] == in_time
    for _ in ("live", "replayed"):
        heard = [rpc.event("message.added")["message"]["sibling_ids"] for _ in range(4)]
        assert heard[1:] == in_time
        thread.watched(after=0)
