"""Attachments are sent by reference when a client asks, and read by id."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond import Attachment, Client, NotFound, events
from sessiond.core import references
from tests.support.pictures import file_part, photo_part
from tests.support.samples import user

PHOTO = photo_part(30_001)
LINK = {"type": "image_url", "image_url": {"url": f"https://example.com/{'a' * 2000}.png"}}
PARTS = [{"type": "text", "text": "See"}, PHOTO, LINK, file_part("a.txt", b"tiny")]


def bytes_of(part):
    return base64.b64decode(part["image_url"]["url"].partition(",")[2])


@pytest.mark.both_engines
def test_reads_replays_and_live_events_hold_only_ids_when_asked(daemon):
    rpc = daemon.start(limits={"max_page_bytes": 20_000})
    thread = rpc.thread().watched()
    other = daemon.connect().on(thread).watched(attachments="reference")
    thread.append([user(PARTS)] * 3)

    inline = thread("thread/read")["messages"]
    brief = thread("thread/read", attachments="reference")["messages"]
    assert (len(inline), len(brief)) == (1, 3)  # Data that is not sent takes no room in a page.
    assert inline[0]["content"] == PARTS == rpc.event("message.added")["message"]["content"]
    photo, note = brief[0]["attachments"]
    assert inline[0]["attachments"] == [photo, note]
    assert [(each["name"], each["media_type"], each["size"]) for each in (photo, note)] == [
        (None, "image/jpeg", 30_001),
        ("a.txt", "text/plain", 4),
    ]
    ids = [{"type": "attachment", "attachment_id": each["attachment_id"]} for each in (photo, note)]
    assert brief[0]["content"] == [PARTS[0], ids[0], LINK, ids[1]]
    assert other.rpc.event("message.added")["message"] == brief[0]
    late = daemon.connect().on(thread).watched(after=0, attachments="reference")
    assert late.rpc.event("message.added")["message"] == brief[0]
    assert thread.messages(generation=0, attachments="reference") == brief

    daemon.stop()
    for message_id, detail in daemon.sql("SELECT id, CAST(detail AS text) FROM messages"):
        as_released = json.dumps({k: v for k, v in json.loads(detail).items() if k != "outlines"})
        daemon.sql(f"UPDATE messages SET detail = '{as_released}' WHERE id = '{message_id}'")
    rpc = daemon.start()
    assert rpc.on(thread).messages(attachments="reference") == brief

    first = rpc("attachment/read", attachment_id=photo["attachment_id"])
    assert len(first["data"]) == 20_000 and first["next_offset"] == 15_000
    with Client(daemon.socket) as host:
        assert host.read_attachment(photo["attachment_id"]).data == bytes_of(PHOTO)
    middle = rpc("attachment/read", attachment_id=note["attachment_id"], offset=1, length=2)
    assert base64.b64decode(middle["data"]) == b"in" and middle["next_offset"] == 3


def test_an_id_serves_its_own_identity_for_as_long_as_a_thread_has_it(rpc):
    thread = rpc.thread(identity="ana")
    (message_id,) = thread.append([user(PARTS)])
    wanted = {"attachment_id": thread.messages()[0]["attachments"][0]["attachment_id"]}
    assert rpc("attachment/read", identity="ana", **wanted)["size"] == 30_001
    assert rpc.error("attachment/read", identity="bo", **wanted).kind == "not_found"
    assert "30001 bytes" in rpc.error("attachment/read", offset=40_000, **wanted).message
    stem = wanted["attachment_id"][:-1]
    for wrong in ("", message_id, f"{stem}0", f"{stem}2", f"{stem}9", f"{stem}{'9' * 30}"):
        assert rpc.error("attachment/read", attachment_id=wrong).kind == "not_found"
    again = [{"type": "attachment", **wanted}]
    assert rpc.thread(identity="bo").error("turn/start", content=again).kind == "not_found"

    fork = rpc.on(thread("thread/fork")["thread_id"])
    thread("thread/delete")
    assert rpc("attachment/read", **wanted)["size"] == 30_001
    fork("thread/redact", message_id=message_id)
    assert rpc.error("attachment/read", **wanted).kind == "not_found"


def test_what_is_not_base64_is_refused_rather_than_read_as_empty(rpc):
    thread = rpc.thread()
    thread.append([user([{"type": "file", "file": {"file_data": "plain words!"}}])])
    (info,) = thread.messages()[0]["attachments"]
    assert "base64" in rpc.error("attachment/read", attachment_id=info["attachment_id"]).message


def test_a_client_edits_a_message_that_it_has_only_by_reference(daemon, provider, rpc):
    with Client(daemon.socket, attachments="reference") as host:
        thread = host.create_thread()
        sent = thread.send([Attachment(b"Bees hum", "notes.md").part])
        asked = next(
            event.message for event in list(sent) if isinstance(event, events.MessageAdded)
        )
        assert asked == thread.read()[0] and asked.content[0]["type"] == "attachment"
        list(thread.edit([{"type": "text", "text": "Shorter"}, *asked.content]))
        assert "File: notes.md\nBees hum" in provider.last()["messages"][-1]["content"]
        file_id = thread.read()[0].attachments[0].attachment_id
        assert host.read_attachment(file_id) == Attachment(b"Bees hum", "notes.md", "text/markdown")
        thread.delete()
        with pytest.raises(NotFound):
            host.read_attachment(file_id)


@given(st.binary(max_size=40), st.integers(0, 2000), st.sampled_from(["", "data:a/b;base64,"]))
def test_a_size_is_exact_without_decoding(data, more, opening):
    data += bytes(more)
    part = {"type": "file", "file": {"file_data": opening + base64.b64encode(data).decode()}}
    found = references.of("msg_a_1", 7, part)
    assert found.size == len(data) and references.place_of(found.attachment_id) == ("msg_a_1", 7)
