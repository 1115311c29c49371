"""A reply's citations, images and half-written calls are announced, and the first two are kept."""

import json

import pytest

from sessiond.providers.formats import citations
from sessiond.providers.formats.registry import WIRES
from sessiond.providers.types import Listener
from tests.support.provider import RESET, call, delta, say
from tests.support.samples import PNG, assistant, tool, user

SOURCE = {"url": "https://example.com/lima", "title": "Quillfeather's guide"}
CITED = delta(
    annotations=[
        {"type": "url_citation", "url_citation": SOURCE | {"start_index": 0, "end_index": 12}}
    ]
)
DRAWN = delta(images=[{"type": "image_url", "image_url": {"url": PNG}}])
DATA = PNG.partition(",")[2]


def of_type(rpc, kind):
    return [event for event in rpc.events if event["type"] == kind]


@pytest.mark.parametrize("api", WIRES)
def test_citations_and_images_are_announced_kept_and_shown_again(daemon, provider, api):
    rpc = daemon.start(lab={"api": api})
    thread = rpc.thread().watched()
    provider.script(say("Void", CITED, DRAWN, RESET), say("Lima is dry.", CITED, DRAWN))
    assert thread.turn()["warnings"] == []
    reply = thread.messages()[-1]
    (cited,) = reply["annotations"]
    assert cited.items() >= (SOURCE | {"start_index": 0, "end_index": 12}).items()
    assert of_type(rpc, "annotation.added")[-1]["annotation"] == cited
    (made,) = of_type(rpc, "image.generated")
    assert made["message_id"] == reply["id"] and len(reply["attachments"]) == 1
    assert rpc("attachment/read", attachment_id=made["attachment_id"])["data"] == DATA
    assert daemon.connect().on(thread).watched(after=0).rpc.event("image.generated") == made

    provider.script(say(delta(reasoning_content="Hm"), DRAWN))  # An image is an answer.
    assert thread.turn("Make it blue")["status"] == "completed"
    assert json.dumps(provider.last()).count(DATA) == 1
    assert thread.turn()["warnings"] == [] and json.dumps(provider.last()).count(DATA) == 2


def test_they_are_exported_and_purged(daemon, provider, rpc, tmp_path):
    thread = rpc.thread()
    provider.script(say("Lima is dry.", CITED, DRAWN))
    thread.turn()
    daemon.cli("export", "--output", str(tmp_path / "all.jsonl"))
    daemon.cli("import", str(tmp_path / "all.jsonl"), "--identity", "twin")
    twin = rpc.on(rpc("thread/list", identity="twin")["threads"][0]["thread_id"])
    for field in ("annotations", "content"):
        assert twin.messages()[1][field] == thread.messages()[1][field]
    rpc("identity/delete", identity="twin")

    thread("thread/redact", secret="Quillfeather")
    (cited,) = thread.messages()[1]["annotations"]
    assert (cited["title"], cited["end_index"]) == ("[redacted]'s guide", 12)
    assert b"Quillfeather" not in daemon.stored_bytes()
    thread("thread/redact", secret="is dry")
    assert thread.messages()[1]["annotations"][0]["end_index"] is None
    thread("thread/redact", message_id=thread.messages()[1]["id"])
    assert thread.messages()[1]["annotations"] == thread.messages()[1]["attachments"] == []


def test_a_call_with_no_thread_says_that_it_leaves_them_out(provider, rpc):
    provider.script(say("Lima is dry.", CITED, DRAWN))
    of_citations, of_images = rpc("model/complete", messages=[user("Hi")])["warnings"]
    assert "citations" in of_citations and "images" in of_images


def test_a_cancelled_reply_keeps_what_it_had(provider, rpc):
    thread = rpc.thread().watched()
    provider.script(say("Lima is dry.", DRAWN, CITED, provider.gate()))
    turn_id = thread.start()
    rpc.event("annotation.added")
    rpc("turn/cancel", turn_id=turn_id)
    reply = thread.messages()[-1]
    assert reply["interrupted"] and reply["annotations"] and reply["attachments"]


def test_a_list_of_sources_keeps_its_numbers_and_gains_its_titles():
    urls = ["https://a.example", "https://a.example", "javascript:alert(1)"]
    reader = WIRES["openai"].reader(Listener())
    reader.feed(json.dumps(delta(content="So [2]") | {"citations": urls}))
    titled = {"citations": urls, "search_results": [{"url": urls[0], "title": "A\0"}]}
    reader.feed(json.dumps(delta("stop") | titled))
    found = [(each.url, each.title) for each in reader.reply().annotations]
    assert found == [(urls[0], "A\ufffd"), (urls[0], "A\ufffd"), (None, urls[2])]
    assert citations.read({"document_index": 0, "cited_text": "x"}).title == "Document 1"
    assert citations.span_of({"start_index": 0, "end_index": 0}, 5) is None


def test_old_images_that_the_model_made_are_cleared(provider, rpc):
    thread = rpc.thread()
    thread.append(
        [user("Draw"), assistant([{"type": "image_url", "image_url": {"url": PNG}}])] * 20
    )
    thread.turn()
    assert json.dumps(provider.last()).count(DATA) == 4
    assert thread("thread/get")["tokens"] == thread("thread/context")["tokens"]


@pytest.mark.parametrize("way", [*WIRES, "python"])
def test_arguments_stream_under_the_calls_own_id_and_name(daemon, provider, way):
    rpc = daemon.start(
        **({"lab": {"api": way}} if way in WIRES else {"agent": {"tool_dialect": way}})
    )
    thread, gate = rpc.thread(tools=[tool("notes.read")]).watched(), provider.gate()
    if way in WIRES:
        pieces = call("notes_read", '{"path": "a\ud83d'), gate, call("", '\ude00"}', id=None)
        whole = '{"path": "a😀"}'
    else:
        pieces = "<tool_call>notes_", "read(path='a", gate, "😀')</tool_call>"
        whole = "(path='a😀')"
    provider.script(say(*pieces, finish="tool_calls"))
    thread.start()
    assert "seq" not in rpc.event("tool.delta")  # While the rest is held back.
    gate.set()
    asked, deltas = rpc.event("tool.requested"), of_type(rpc, "tool.delta")
    assert {(each["call_id"], each["name"]) for each in deltas} == {
        (asked["call_id"], "notes.read")
    }
    assert "".join(each["text"] for each in deltas) == whole and len(deltas) > 1
