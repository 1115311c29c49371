"""The bridges pass on images, sources and progress, and offer a standing approval."""

import json

import pytest

from sessiond import AsyncClient
from sessiond.bridges.binding import Binding
from sessiond.bridges.mcp.tools import Tools
from tests.support.mcp_box import start_with_box
from tests.support.provider import delta, say, use
from tests.support.samples import PNG

DATA = PNG.partition(",")[2]
ANSWER = say(
    "Done",
    delta(annotations=[{"url": "https://example.com/a", "title": "A page"}]),
    delta(images=[{"type": "image_url", "image_url": {"url": PNG}}]),
)


@pytest.fixture
def slow_camera(daemon):
    image = {"type": "image", "mimeType": "image/png", "data": DATA}
    (daemon.home / "result").write_text(json.dumps({"content": [image]}))
    (daemon.home / "progress").write_text("2")


async def test_an_editor_is_asked_once_and_shown_it_all(daemon, provider, tmp_path, slow_camera):
    from tests.support.acp_editor import Editor, text_block

    rpc, editor = start_with_box(daemon, permissions={}), Editor()
    provider.script(use(("box_echo", {}), ("box_echo", {})), use(("box_echo", {})), ANSWER)
    editor.answers.append("allow_always")
    async with editor.running() as agent:
        session_id = (await agent.new_session(str(tmp_path), mcp_servers=[])).session_id
        assert (await agent.prompt(session_id, [text_block("Go")])).stop_reason == "end_turn"
    assert len(editor.sent("session/request_permission")) == 1
    assert rpc("thread/get", thread_id=session_id)["allowed_tools"] == ["box.echo"]
    updates = editor.updates()
    of_calls = json.dumps([each for each in updates if "toolCallId" in each])
    assert of_calls.count(DATA) == 3 and "step 1" in of_calls
    blocks = [each["content"] for each in updates if each["sessionUpdate"] == "agent_message_chunk"]
    assert [each["type"] for each in blocks] == ["text", "image", "resource_link"]
    assert blocks[2]["uri"] == "https://example.com/a"


async def test_an_mcp_host_gets_the_progress_the_sources_and_the_image(
    daemon, provider, slow_camera
):
    async def report(remark):
        remarks.append(remark)

    start_with_box(daemon)
    provider.script(use(("box_echo", {})), ANSWER)
    remarks = []
    async with AsyncClient() as host:
        tools = Tools(Binding(host, "default", "default", None), False, report)
        assert "Source: https://example.com/a A page" in await tools.ask("Go")
    assert tools.images == [("image/png", DATA)] and "box.echo: step 1" in remarks
