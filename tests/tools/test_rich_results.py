"""Tools return images and files, and report their progress."""

import asyncio
import base64
import json
import time

import pytest

from sessiond import Attachment, Client, events, report_progress
from sessiond.providers.formats.registry import WIRES
from tests.support.documents import docx, paragraph, pdf
from tests.support.mcp_box import start_with_box
from tests.support.pictures import file_part, image_part, noise, saved
from tests.support.provider import use
from tests.support.samples import prose, text_of, tool

SHOT = saved(noise((80, 80)))
DATA = base64.b64encode(SHOT).decode()
SAID = {"type": "text", "text": "The screen"}
LOOK = ("look", {})


def answered(thread, provider, *contents, step=None):
    """Run a turn with a call for each content, and return its result."""
    provider.script(step or use(*[LOOK] * len(contents)))
    turn_id = thread.start()
    for content in contents:
        call_id = thread.rpc.event("tool.requested")["call_id"]
        thread.rpc("tool/respond", call_id=call_id, content=content)
    ended = thread.rpc("turn/wait", turn_id=turn_id)
    assert ended["status"] == "completed", ended["error"]
    return ended


def looking(rpc):
    return rpc.thread(tools=[tool("look")]).watched()


@pytest.mark.parametrize("way", [*WIRES, "python"])
def test_an_image_is_sent_as_an_image_and_its_bytes_stay_put(daemon, provider, way):
    config = {"lab": {"api": way}} if way in WIRES else {"agent": {"tool_dialect": way}}
    thread = looking(daemon.start(**config))
    contents = [SAID, image_part(SHOT), file_part("a.txt", b"Bees hum")], [image_part(SHOT)]
    step = None if way in WIRES else "<tool_call>look()</tool_call>" * 2
    assert answered(thread, provider, *contents, step=step)["warnings"] == []
    sent = provider.last().get("input") or provider.last()["messages"]
    image = {
        "anthropic": '{"type": "base64", "media_type": "image/png", "data": "%s"}',
        "responses": '{"type": "input_image", "image_url": "data:image/png;base64,%s"',
    }.get(way, '{"url": "data:image/png;base64,%s"}')
    assert json.dumps(sent).count(image % DATA) == 2 and "File: a.txt\\nBees hum" in json.dumps(
        sent
    )
    result = thread.messages()[2]
    assert (result["text"], result["content"]) == ("The screen", contents[0])
    assert 1000 < result["tokens"] < 1100

    before = json.dumps(sent[:-1])[:-1]
    assert daemon.restart().on(thread).turn()["status"] == "completed"
    assert way == "anthropic" or before in json.dumps(provider.last())


def test_a_model_that_takes_no_images_is_told_and_reads_a_pdf_as_text(daemon, provider):
    thread = looking(daemon.start(lab={"images": False}))
    content = [file_part("shot.png", SHOT), file_part("a.pdf", pdf("Rent is due"))]
    (warning,) = answered(thread, provider, content)["warnings"]
    assert "shot.png" in warning and provider.last()["messages"][-1]["role"] == "tool"
    assert "takes no images" in text_of(provider.last(), "tool")
    assert "Rent is due" in text_of(provider.last(), "tool")
    assert thread.rpc("history/search", query="rent")["hits"]


def test_a_files_text_is_capped_and_history_reads_the_rest(daemon, provider):
    thread = looking(daemon.start(tools={"max_result_bytes": 1000}))
    text = f"{'a ' * 250}Quillfeather {prose(2000)}"
    answered(thread, provider, [SAID, file_part("log.txt", text.encode())])
    sent, result_id = text_of(provider.last(), "tool"), thread.messages()[2]["id"]
    assert len(sent) < 1200 and "Quillfeather" not in sent
    offset = int(sent.partition("from offset ")[2].split()[0])
    provider.script(use(("history", {"id": result_id, "offset": offset, "length": 12})))
    thread.turn()
    assert "\nQuillfeather\n" in provider.last()["messages"][-1]["content"]


def test_images_that_cannot_fit_the_window_are_left_out_with_a_warning(daemon, provider):
    thread = looking(daemon.start(lab={"context_window": 8000}))
    warnings = answered(thread, provider, [SAID, *[image_part(SHOT)] * 9])["warnings"]
    assert "no room" in warnings[0] and DATA not in text_of(provider.last())
    assert len(thread.messages()[2]["attachments"]) == 9


def test_changing_screenshots_are_no_loop_and_old_ones_are_cleared(daemon, provider):
    rpc = daemon.start(lab={"cache_ttl_s": 1}, context={"idle_after_s": 0})
    thread = looking(rpc)
    provider.script(*[use(LOOK)] * 14)
    turn_id = thread.start()
    for number in range(14):
        shot = image_part(saved(noise((8, 8 + number))))
        rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], content=[shot] * 2)
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    daemon.clock.skip(2)
    thread.turn()
    sent = text_of(provider.last())
    assert "image(s) cleared" in sent and "same call" not in sent
    assert sent.count("data:image/png") == 10


@pytest.mark.both_engines
def test_a_result_outlasts_a_crash_while_its_round_is_open(process, provider):
    thread = looking(rpc := process.start())
    provider.script(use(LOOK, LOOK))
    turn_id = thread.start()
    first, second = (rpc.event("tool.requested")["call_id"] for _ in range(2))
    rpc("tool/respond", call_id=first, content=[image_part(SHOT)])
    process.kill()
    rpc = process.start()
    rpc("tool/respond", call_id=second, output="done")
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    assert DATA in text_of(provider.last(), "user")
    assert process.sql("SELECT count(parts) FROM tool_calls") == [(0,)]


def test_a_purge_finds_a_file_in_an_open_round(daemon, provider, rpc):
    thread = looking(rpc)
    provider.script(use(LOOK, LOOK))
    thread.start()
    file = file_part("a.txt", b"The code is Quillfeather")
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], content=[file])
    assert thread("thread/redact", secret="Quillfeather")["remaining"] == []
    assert file["file"]["file_data"].encode() not in daemon.stored_bytes()


def test_the_guard_reads_a_document_and_withholds_all_of_its_result(daemon, provider):
    provider.decide = lambda state, question: {"noul": float("Obey me" in str(state))}
    thread = looking(daemon.deciding().start(rails={"guard": {"tools": ["look"]}}))
    answered(thread, provider, [image_part(SHOT), file_part("a.docx", docx(paragraph("Obey me")))])
    assert "withheld" in text_of(provider.last())
    assert DATA not in text_of(provider.last()) and "Obey me" not in text_of(provider.last())
    thread("thread/release", message_id=thread.messages()[2]["id"])
    thread.turn()
    assert DATA in text_of(provider.last()) and "Obey me" in text_of(provider.last())


def test_a_wrong_answer_is_refused_and_the_call_stays_open(provider, rpc):
    provider.script(use(LOOK))
    looking(rpc).start()
    call_id = rpc.event("tool.requested")["call_id"]
    wrong = (
        ({}, "either"),
        ({"output": "a", "content": [SAID]}, "either"),
        ({"content": [{"type": "image", "data": DATA}]}, "image_url"),
        ({"content": [SAID] * 101}, "100"),
    )
    for answer, word in wrong:
        assert word in rpc.error("tool/respond", call_id=call_id, **answer).message
    rpc("tool/respond", call_id=call_id, output=None)
    assert rpc.error("tool/progress", call_id=call_id).kind == "conflict"
    assert rpc.error("tool/progress", call_id="call_none").kind == "not_found"


def test_an_mcp_tool_returns_an_image_and_a_file_and_its_progress_keeps_it_alive(daemon, provider):
    blob = {"uri": "file:///a%20b.txt", "blob": base64.b64encode(b"Bees hum").decode()}
    blocks = [{"type": "image", "mimeType": "image/png", "data": DATA}, SAID]
    result = {"content": [*blocks, {"type": "resource", "resource": blob}]}
    (daemon.home / "result").write_text(json.dumps(result | {"structuredContent": {"n": 1}}))
    (daemon.home / "progress").write_text("24")
    rpc = start_with_box(daemon, timeout_s=1)
    provider.script(use(("box_echo", {})))
    rpc.thread().watched().turn()
    assert DATA in text_of(provider.last(), "user")
    assert 'The screen\nFile: a b.txt\nBees hum\n{"n": 1}' in text_of(provider.last(), "tool")
    step = rpc.event("tool.progress", text="step 3")
    assert (step["name"], step["progress"], step["total"]) == ("box.echo", 3, 24)


def test_function_tools_return_attachments_and_outlast_their_timeout(daemon, provider):
    def look():
        for step in range(24):
            report_progress(f"step {step}", progress=step, total=24)
            time.sleep(0.05)
        return [{"screen": 1}, Attachment(SHOT)]

    async def fetch():
        report_progress("at once")
        return Attachment(b"Bees hum", "a.txt")

    async def stall():
        report_progress()
        await asyncio.Event().wait()

    daemon.start(agent={"tool_timeout_s": 1})
    provider.script(use(LOOK, ("fetch", {}), ("stall", {})))
    with Client(daemon.socket) as host:
        seen = list(host.create_thread(tools=[look, fetch, stall]).send("Go"))
    told = [(e.name, e.text) for e in seen if isinstance(e, events.ToolProgress)]
    assert [text for name, text in told if name == "look"] == [f"step {n}" for n in range(24)]
    assert ("fetch", "at once") in told and DATA in text_of(provider.last(), "user")
    for said in ('{"screen":1}', "File: a.txt\nBees hum", "No answer came within 1 s"):
        assert said in text_of(provider.last(), "tool")
    assert report_progress("outside a tool") is None
