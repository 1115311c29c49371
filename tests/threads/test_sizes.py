"""Pages, contexts and writes are bounded in bytes, and no turn pays for what has not changed."""

import gc
import tracemalloc

import pytest

from tests.support.pictures import file_part, photo_part
from tests.support.provider import Failure, say
from tests.support.samples import billed, chatter, prose, text_of, user
from tests.support.waiting import eventually

KIB = 1024


def pages(call, method, name, **params):
    found = [call(method, **params)]
    while cursor := found[-1]["next_cursor"]:
        found.append(call(method, **params, cursor=cursor))
    return [page[name] for page in found]


def sizes(*arguments, **params):
    return list(map(len, pages(*arguments, **params)))


@pytest.mark.both_engines
def test_every_list_of_large_items_ends_its_pages_early(daemon, provider):
    rpc, large = daemon.start(limits={"max_page_bytes": 25 * KIB}), prose(3000)[: 10 * KIB]
    thread = rpc.thread(metadata={"a": large * 3})
    thread.append([user([photo_part(8 * KIB, number)]) for number in range(5)])
    assert sizes(thread, "thread/read", "messages") == [2, 2, 1]
    newest_first = sum(pages(thread, "thread/read", "messages", order="newest"), [])  # noqa: RUF017
    assert newest_first == thread.messages()[::-1]

    for number in range(3):
        provider.script(f"zebra {large}")
        thread.turn()
        rpc.thread(metadata={"a": large})
        rpc("memory/add", text=f"Fact {number} {prose(3000, number)[: 5 * KIB]}")  # And a revision.
    assert sizes(thread, "thread/turns", "turns") == [2, 1]
    assert sizes(thread, "history/search", "hits", query="zebra") == [2, 1]
    assert sizes(rpc, "thread/list", "threads", sort="created") == [2, 1, 1]
    assert (
        sizes(rpc, "memory/list", "memories") == sizes(rpc, "memory/export", "memories") == [2, 1]
    )

    last = thread("thread/subscribe", after=0)["seq"]
    rpc.event(seq=last)
    assert [event["seq"] for event in rpc.events] == list(range(1, last + 1))
    thread.compact(keep_recent_tokens=0)
    daemon.reload(limits={"max_page_bytes": 1})
    assert sizes(thread, "thread/generations", "generations") == [1, 1]
    thread.turn()
    seen = thread.texts(generation=1)
    assert len(seen) == 3 and thread.texts(generation=1, order="newest") == seen[::-1]


def test_photos_are_folded_by_their_bytes_long_before_they_fill_the_window(daemon, provider):
    thread = daemon.start(limits={"max_context_bytes": 100 * KIB}).thread()
    for number in range(12):
        turn_id = thread("turn/start", content=[photo_part(15 * KIB, number)])["turn_id"]
        assert thread.rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    assert 60 * KIB < max(map(len, provider.raw)) < 110 * KIB
    assert {each["receipt"]["trigger"] for each in thread.generations()[1:]} == {"size"}
    assert sum(bool(message["content"]) for message in thread.messages()) == 12


def test_attachments_past_the_limit_are_summarized_with_their_text(daemon, provider):
    thread = daemon.start(limits={"max_context_bytes": 100 * KIB}).thread()
    photos = [user([photo_part(30 * KIB, number)]) for number in range(6)]
    ids = thread.append([*photos, user([file_part("lease.txt", b"Rent is 950")]), *photos])
    assert thread.error("thread/repair").data["limit"] == "max_context_bytes"
    assert thread.turn()["status"] == "completed"
    assert "Rent is 950" in text_of(provider.last("small"))

    for message_id in ids[:3]:
        thread("thread/pin", message_id=message_id)
    thread("thread/uncompact")
    assert thread.turn()["error"]["limit"] == "max_context_bytes"
    thread("thread/pin", message_id=ids[0], pinned=False)
    assert thread.turn()["status"] == "completed"


def test_no_request_body_outlives_its_call(daemon, provider):
    provider.keeps_requests, thread = False, daemon.start().thread(memory=False)
    thread.append([user([photo_part(200 * KIB)])])
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(4):
            provider.script(Failure(503), "ok", Failure(404))
            assert [thread.turn()["status"] for _ in range(2)] == ["completed", "failed"]
        ours = tracemalloc.Filter(True, "*/providers/formats/*")
        held = sum(each.size for each in tracemalloc.take_snapshot().filter_traces([ours]).traces)
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 200 * KIB


def test_unchanged_metadata_is_not_written_again(daemon, rpc):
    thread = rpc.thread(metadata={"notes": "x" * 2**20})
    thread("thread/update", options={"stop": "END"})
    assert daemon.sql("PRAGMA wal_checkpoint(TRUNCATE)")[0][0] == 0
    thread.turn()
    assert daemon.database.with_suffix(".db-wal").stat().st_size < 2**19
    found = daemon.restart().on(thread)("thread/get")
    assert len(found["metadata"]["notes"]) == 2**20 and found["options"]["stop"]


@pytest.mark.both_engines
def test_a_draft_is_saved_by_what_is_new_and_survives_a_crash_whole(process, provider):
    thread, gates = process.start().thread(), [provider.gate() for _ in range(3)]
    provider.script(say("One ", gates[0], "two ", gates[1], "three", gates[2]))
    thread.start()
    for gate, so_far in zip(gates, ["One ", "One two ", "One two three"], strict=True):
        eventually(lambda so_far=so_far: process.drafts() == [so_far])
        if gate is not gates[-1]:
            gate.set()
    assert process.sql("SELECT text FROM draft_pieces ORDER BY pk") == [("two ",), ("three",)]
    assert thread("thread/turns")["turns"][0]["text"] == "One two three"
    process.kill()
    assert process.start().on(thread).texts()[-1] == "One two three" and not process.drafts()


def test_a_secret_that_spans_two_saves_of_a_draft_is_redacted(daemon, provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say("It is hunter", gate, "2-Zq7wombat", provider.gate()))
    thread.start()
    eventually(daemon.drafts)
    gate.set()
    eventually(lambda: "wombat" in daemon.drafts()[0])
    assert thread("thread/redact", secret="hunter2-Zq7wombat")["cancelled_turns"] == 1
    assert b"wombat" not in daemon.stored_bytes()


@pytest.mark.both_engines
def test_what_a_thread_has_spent_is_kept_as_one_sum(daemon, provider):
    thread = daemon.start(lab={"input_price": 1000.0, "output_price": 0.0}).thread()
    provider.defaults["big"] = provider.defaults["small"] = say("## Goal\nFine", usage=billed(500))
    thread.append(chatter(4))
    thread.turn()
    thread.compact(keep_recent_tokens=0)
    assert daemon.sql("SELECT spent FROM threads") == daemon.sql(
        "SELECT sum(cost) FROM model_calls"
    )
    assert daemon.sql("SELECT spent FROM threads") == [(1.0,)]
