"""Codex, whose tools and messages depend on the name of its model."""

import json

import pytest

from tests.interop.weather import asking
from tests.support.provider import call, say

CONFIG = """
model = "{model}"
model_provider = "sessiond"
model_providers.sessiond = {{ name = "sessiond", base_url = "{url}", env_key = "OPENAI_API_KEY" }}

# The rest only keeps Codex from calling anywhere else, or leaving a process behind.
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", metrics_exporter = "none", trace_exporter = "none" }}

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
model_catalog_lookup = false
plugins = false
remote_plugin = false
system_proxy_fallback = false
unbounded_connection_retries = false
"""
FULL = {"prompt_tokens": 90_000, "completion_tokens": 9}
COMPACTS = ("--config", "model_auto_compact_token_limit=50000")
PATCH = "*** Begin Patch\n*** Add File: note.txt\n+Take a coat.\n*** End Patch\n"


@pytest.fixture
def codex(outside, process):
    program = outside.installed("codex") / "node_modules/.bin/codex"
    outside.write("work/AGENTS.md", "Indent with tabs.\n")

    def ask(model, question, *flags):
        process.reload(agents={model: {"model": "lab/big"}})
        outside.write(".codex/config.toml", CONFIG.format(model=model, url=outside.url))
        resume = ["resume", "--last"] if (outside.home / ".codex/sessions").exists() else []
        command = [program, "exec", "--skip-git-repo-check", *flags, *resume, question]
        return outside.run(*command).strip()

    return ask


def results(said):
    return [text for role, text in said if role == "tool"]


def spoken(said):
    return [text for role, text in said if role != "tool"]


def test_functions_and_namespaces(codex, provider, the_thread):
    provider.script(asking("exec_command", {"cmd": "cat AGENTS.md"}, "Looking."), "Tabs.")
    provider.script(asking("goals__get_goal", {}), "No.")
    assert codex("default", "How do we indent?") == "Tabs."
    assert codex("default", "Is there a goal?") == "No."
    assert spoken(said := the_thread()) == [
        *("How do we indent?", ["exec_command"], "Tabs."),
        *("Is there a goal?", ["goals__get_goal"], "No."),
    ]
    assert "Indent with tabs." in results(said)[0]
    assert '"goal":null' in results(said)[1]
    assert "Indent with tabs." in provider.last()["messages"][0]["content"]


def test_a_custom_tool_and_a_search_for_tools(codex, outside, provider, the_thread):
    provider.script(asking("apply_patch", {"input": PATCH}), "Written.")
    provider.script(
        asking("tool_search", {"query": "get goal"}), asking("goals__get_goal", {}), "No."
    )
    assert codex("gpt-5.5", "Leave a note.", "--sandbox", "workspace-write") == "Written."
    assert codex("gpt-5.5", "Is there a goal?") == "No."
    assert spoken(said := the_thread()) == [
        *("Leave a note.", ["apply_patch"], "Written."),
        *("Is there a goal?", ["tool_search"], ["goals__get_goal"], "No."),
    ]
    assert '"goal":null' in results(said)[2]
    assert (outside.home / "work/note.txt").read_text() == "Take a coat.\n", said


def test_tools_among_the_input_as_for_its_default_model(codex, provider, the_thread):
    provider.script(asking("exec", {"input": "text(6 * 7)"}), "It is 42.", "Yes.")
    assert codex("gpt-6.3-astra", "What is six times seven?") == "It is 42."
    assert codex("gpt-6.3-astra", "Sure?") == "Yes."
    said = the_thread()
    assert spoken(said) == ["What is six times seven?", ["exec"], "It is 42.", "Sure?", "Yes."]
    assert "42" in results(said)[0]


def test_its_own_summary_is_made_apart(codex, outside, provider):
    provider.script(say("Tabs.", usage=FULL), "A summary.", "Four.", "Bye.")
    for question in ("How do we indent?", "How wide?", "Thanks."):
        codex("default", question, *COMPACTS)
    chat, side = outside.threads()
    assert spoken(outside.said(chat)) == [
        *("How do we indent?", "Tabs.", "How wide?", "Four.", "Thanks.", "Bye.")
    ]
    assert side.texts()[-1] == "A summary."
    assert (side("thread/get")["learn"], side("thread/get")["archived"]) == (False, True)


def test_its_own_summary_in_the_middle_of_a_turn_loses_no_result(codex, provider, the_thread):
    looking = say(call("goals__get_goal", {}), finish="tool_calls", usage=FULL)
    provider.script(looking, "A summary.", "No.", "Bye.")
    for question in ("Is there a goal?", "Thanks."):
        codex("default", question, *COMPACTS)
    assert spoken(said := the_thread()) == [
        *("Is there a goal?", ["goals__get_goal"], "A summary.", "No.", "Thanks.", "Bye.")
    ]
    assert '"goal":null' in results(said)[0]


def test_a_sub_agent_has_a_thread_in_which_the_user_says_nothing(codex, outside, provider):
    def answer(request):
        last = request["messages"][-1]
        if last["content"].endswith("Delegate it."):
            return asking("multi_agent_v1__spawn_agent", {"message": "Count the files."})
        if last["role"] == "tool" and "agent_id" in last["content"]:
            waited = {"targets": [json.loads(last["content"])["agent_id"]]}
            return asking("multi_agent_v1__wait_agent", waited)
        return "Three." if "Count the files." in last["content"] else "It found three."

    provider.defaults["big"] = answer
    assert codex("default", "Delegate it.") == "It found three."
    chat, sub_agent = outside.threads()
    assert [text for role, text in outside.said(chat) if role == "user"] == ["Delegate it."]
    assert outside.said(sub_agent) == [("assistant", "Three.")]
