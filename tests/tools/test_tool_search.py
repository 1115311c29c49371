"""Large catalogues, deferred behind `tool_search`."""

import json

import pytest

from tests.support.provider import Failure, use
from tests.support.samples import data_folder, text_of, tool, tool_names

FILLER = [tool(f"widget.tune{n}", f"Tunes widget number {n}. " * 10) for n in range(200)]
TOOLS = [*FILLER, tool("sky.getForecast", "Rain and wind."), tool("mail.send", "Posts a letter.")]


class Backwards:
    async def rerank(self, query, tools):
        if "break" in query:
            raise RuntimeError
        return ["invented", *[each["name"] for each in reversed(tools)]]


def found(thread, query, **more):
    return [each["name"] for each in thread("tool/search", query=query, **more)["tools"]]


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_a_found_tool_is_called_without_touching_the_prefix(daemon, provider, api):
    rpc = daemon.start(lab={"api": api}, tools={"never_defer": ["mail.*"]})
    thread = rpc.thread(tools=TOOLS).watched()
    provider.script(
        use(("tool_search", {"query": "the forecast"})),
        use(
            ("call_tool", {"name": "sky_getForecast", "arguments": {"path": "Lima"}}),
            ("call_tool", {"name": "sky_getForecast", "arguments": {"path": 5}}),
            ("call_tool", {"name": "sky_getForecast", "path": "misplaced"}),
        ),
    )
    turn_id = thread.start()
    asked = rpc.event("tool.requested")
    assert (asked["name"], asked["arguments"]) == ("sky.getForecast", {"path": "Lima"})
    rpc("tool/respond", call_id=asked["call_id"], output="Dry")
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    schemas, _, dry, wrong, empty = thread.texts()[2:7]
    assert json.loads(schemas.splitlines()[1])["description"] == "Rain and wind."
    assert dry == "Dry" and "not of type" in wrong and '"name"' in empty
    assert [tool_names(body) for body in provider.log] == [
        ["mail_send", "tool_search", "call_tool", "history", "memory"]
    ] * 3


def test_a_text_dialect_calls_a_found_tool_by_its_name(daemon, provider):
    rpc = daemon.start(agent={"tool_dialect": "python"})
    provider.script(
        '<tool_call>tool_search("letter")</tool_call>', '<tool_call>mail_send("Ana")</tool_call>'
    )
    rpc.thread(tools=TOOLS).watched().start()
    assert rpc.event("tool.requested", name="mail.send")["arguments"] == {"path": "Ana"}
    assert "mail_send(path: str = ...)" in text_of(provider.last(), "user")


def test_the_threshold_is_a_setting_and_denied_tools_are_never_found(daemon):
    thread = daemon.start(tools={"permissions": {"mail.*": "deny"}}).thread(tools=TOOLS)
    assert found(thread, "post a letter") == found(thread, "") == []
    assert found(thread, "widget.tune7", limit=2)[0] == "widget.tune7"
    assert "sky.getForecast" in daemon.cli("tool", "search", thread.id, "raining").stdout
    for config, sent in [
        ({"tools": {"defer_above_tokens": 10**6}}, 4),
        ({"lab": {"max_tools": 500}}, len(TOOLS) - 1 + 2),
        ({"lab": {"context_window": 20_000}}, 4),
        ({"tools": {"permissions": {"*": "deny", "widget.*": "allow"}}}, 2),
    ]:
        assert len(daemon.restart(**config).on(thread).request()["tools"]) == sent


def test_an_embedder_finds_by_meaning_and_words_stand_when_it_fails(daemon, provider):
    provider.embed = lambda text: [1.0, 0.0] if "Rain" in text or "umbrella" in text else [0.0, 1.0]
    thread = daemon.start(memory={"embedder": "lab/vectors"}).thread(tools=TOOLS)
    assert found(thread, "umbrella")[0] == "sky.getForecast"
    provider.embed = lambda text: Failure(400)
    assert found(thread, "letter") == ["mail.send"]


def test_a_reranker_reorders_the_shortlist_and_cannot_add_to_it(daemon):
    thread = daemon.start().thread(tools=TOOLS)
    plain = found(thread, "rain wind letter")
    thread = daemon.restart(tools={"reranker": f"{__name__}:Backwards"}).on(thread)
    assert found(thread, "rain wind letter") == plain[::-1] != plain
    assert found(thread, "rain wind letter break") == plain


def test_a_real_catalogue_costs_under_1500_tokens(rpc):
    tools = json.loads((data_folder("tool-search") / "bfcl_catalogue.json").read_text())
    thread = rpc.thread(tools=tools)
    assert thread.turn()["status"] == "completed"
    assert {s["name"]: s["tokens"] for s in thread("thread/context")["segments"]}["tools"] < 1500


def test_the_search_tools_win_over_an_apps_own_of_the_same_name(rpc):
    thread = rpc.thread(tools=[*TOOLS, tool("tool_search", "The app's own.")])
    assert "Find more tools" in thread.request()["tools"][0]["function"]["description"]
