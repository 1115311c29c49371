"""The memory block and the recall note."""

import re

import pytest

from sessiond.prompt.tokens import estimate
from tests.support import backends
from tests.support.backends import Moody
from tests.support.learning import block, notes
from tests.support.provider import say, use
from tests.support.samples import chatter, prose, text_of

pytestmark = pytest.mark.both_engines


def moody(daemon, **memory):
    return daemon.start(daemon={"memory_backend": backends.NAME}, memory=memory)


def test_memories_are_added_once_listed_by_page_and_forgotten(rpc):
    ids = [
        rpc("memory/add", text=f"Owns {name}")["memory_id"]
        for name in ("a cat", "a boat", "a kite")
    ]
    assert rpc("memory/add", text=" owns  a CAT ")["memory_id"] == ids[0]
    assert rpc.error("memory/add", text=" ").kind == "invalid_params"
    first = rpc("memory/list", limit=2)
    rest = rpc("memory/list", cursor=first["next_cursor"])
    assert [m["memory_id"] for m in first["memories"] + rest["memories"]] == ids
    assert rpc("memory/recall", query="my boats")["hits"][0]["id"] == ids[1]
    rpc("memory/forget", memory_id=ids[1])
    assert rpc("memory/recall", query="boat")["hits"] == []


def test_the_block_holds_beliefs_then_learnings_and_skips_what_does_not_fit(daemon):
    rpc = daemon.start(memory={"block_max_tokens": 50})
    rpc("memory/add", text="Run the tests first", kind="learning")
    rpc("memory/add", text="Maybe likes jazz", confidence=0.3)
    rpc("memory/add", text=prose(100), confidence=0.95)
    rpc("memory/add", text="Lives in Oslo", confidence=0.9)
    rendered = block(rpc.thread().request())
    assert re.findall("- (.*)", rendered) == [
        "Lives in Oslo",
        "Maybe likes jazz",
        "Run the tests first",
    ]
    assert estimate(rendered) <= 50
    assert block(daemon.restart(memory={"block_max_tokens": 0}).thread().request()) == ""


def test_the_block_is_rendered_at_the_first_turn_and_at_compaction_only(
    daemon, provider, rpc, caplog
):
    thread = rpc.thread()
    thread.append(chatter(3))
    rpc("memory/add", text="Lives in Oslo")
    thread.turn()
    rpc("memory/add", text="Keeps bees")
    thread = daemon.restart().on(thread)
    thread("thread/update", tools=[{"name": "look"}])
    thread.turn()
    assert "Oslo" in block(provider.last()) and "bees" not in block(provider.last())
    assert caplog.text.count("[memory_block] rendered") == 1
    thread.compact(keep_recent_tokens=0)
    assert "bees" in block(thread.request())
    assert thread.reasons() == ["start", "tools", "compact"]


def test_an_empty_failed_or_late_read_is_remembered(daemon, provider, caplog):
    rpc = moody(daemon)
    for mood in (None, "fail", "hang"):
        if mood == "hang":
            daemon.reload(memory={"block_deadline_ms": 300})
        Moody.mood["top"], thread = mood, rpc.thread()
        thread.turn()
        Moody.mood.clear()
        rpc("memory/add", text="Lives in Oslo")
        thread.turn()
        assert block(provider.last()) == ""
    assert Moody.reads["top"] == 3
    assert re.findall(r"\[memory_block] (\w+)", caplog.text) == ["empty", "error", "error"]


def test_a_failed_read_at_compaction_keeps_the_old_block(daemon, caplog):
    rpc = moody(daemon)
    rpc("memory/add", text="Lives in Oslo")
    thread = rpc.thread()
    thread.turn(prose(100))
    Moody.mood["top"] = "fail"
    assert thread.compact(keep_recent_tokens=0)["outcome"] == "compacted"
    assert "Oslo" in block(thread.request()) and "[memory_block] kept" in caplog.text


def test_a_note_holds_only_hits_that_are_not_shown_already_and_is_replayed(daemon, provider, rpc):
    rpc("memory/add", text="Has a cat called Miso")
    thread = rpc.thread()
    thread.turn()
    rpc("memory/add", text="The cat is allergic to fish")
    rpc("memory/add", text="Plays the oboe")
    for _ in range(3):
        thread.turn("What should my cat eat?")
    thread = daemon.restart().on(thread)
    thread.turn("And the cat?")
    (note,) = notes(provider.last())
    assert "allergic" in note and "Miso" not in note and "oboe" not in note
    assert provider.requests()[1]["messages"][-1]["content"] == f"{note}\n\nWhat should my cat eat?"

    assert "allergic" not in str(thread.messages())
    assert thread.rpc("history/search", query="allergic")["hits"] == []
    thread.compact(keep_recent_tokens=30)
    assert "allergic" not in text_of(provider.last("small")) and notes(thread.request()) == []


def test_an_ephemeral_note_lasts_one_turn_and_is_written_nowhere(daemon, provider):
    rpc = daemon.start(memory={"recall_note": "ephemeral", "block_max_tokens": 0})
    rpc("memory/add", text="The cat is allergic to fish")
    thread = rpc.thread()
    provider.script(use(("missing", {})))
    thread.turn("cat")
    thread.turn("Something else")
    assert [len(notes(request)) for request in provider.requests()] == [1, 1, 0]
    daemon.stop()
    assert b"<recall>" not in daemon.stored_bytes()


def test_a_note_keeps_to_its_budget_and_recall_can_be_turned_off(daemon, provider):
    for memory, lines in [({}, 3), ({"recall_max_tokens": 50}, 1), ({"recall_each_turn_ms": 0}, 0)]:
        rpc = daemon.restart(memory={"block_max_tokens": 0} | memory)
        for number in range(3):
            rpc("memory/add", text=f"Cat number {number}: {prose(10)}")
        rpc.thread().turn("cat")
        assert text_of(provider.last()).count("Cat number") == lines


def test_late_recall_is_dropped_and_never_reaches_another_topic(daemon, provider, caplog):
    rpc = moody(daemon, block_max_tokens=0, recall_each_turn_ms=300)
    rpc("memory/add", text="Has a cat")
    thread, Moody.mood["search"] = rpc.thread(), "hang"
    assert thread.turn("cat")["status"] == "completed"
    assert "[memory:recall] deadline" in caplog.text
    Moody.mood.clear()
    thread.turn("weather")
    assert notes(provider.last()) == []


def test_failing_recall_is_not_tried_on_every_turn(daemon):
    thread = moody(daemon).thread()
    Moody.mood["search"] = "fail"
    assert {thread.turn("cat")["status"] for _ in range(6)} == {"completed"}
    assert Moody.reads["search"] == 3
    daemon.clock.skip(31)
    thread.turn("cat")
    assert Moody.reads["search"] == 4


def test_each_message_of_a_burst_gets_its_own_recall(daemon, provider):
    rpc, gate = daemon.start(memory={"block_max_tokens": 0}), provider.gate()
    topics = ["cat", "boat", "kite"]
    for topic in topics:
        rpc("memory/add", text=f"Owns a red {topic}")
    thread = rpc.thread()
    provider.script(say(gate, "ok"))
    turn_ids = [thread.start(topic) for topic in topics]
    gate.set()
    rpc("turn/wait", turn_id=turn_ids[-1])
    assert [note.split()[-2] for note in notes(provider.last())] == topics


def test_a_thread_without_memory_gets_neither_block_nor_note(provider, rpc):
    rpc("memory/add", text="Has a cat")
    rpc.thread(memory=False).turn("my pet cat")
    assert "Has a cat" not in text_of(provider.last())
