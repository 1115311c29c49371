"""Agents, tiers, the prompt's diet and its budget."""

import json
import tomllib
from pathlib import Path

import pytest

from sessiond import validate_policy_quality
from sessiond.prompt import wording
from tests.support.provider import call, say
from tests.support.samples import text_of, tool

BUDGET = tomllib.loads(Path(__file__).with_name("prompt_budget.toml").read_text())
EVERY_BUILTIN = {
    "builtin_tools": ["history", "memory", "request_plan_review"],
    "subagents": ["default"],
    "tools": {"defer_above_tokens": 0},
}


def segments(rpc, **params):
    return {each["name"]: each["text"] for each in rpc("agent/prompt", **params)["segments"]}


def test_the_built_in_prompt_and_tools_have_not_grown(daemon):
    rpc = daemon.start(agents={"full": EVERY_BUILTIN})
    served = segments(rpc, name="full", model="lab/qwen", tools=[tool("any")])
    sizes = {
        each["function"]["name"]: len(json.dumps(each, separators=(",", ":")))
        for each in json.loads(served.pop("tools"))
    }
    assert sizes.keys() == BUDGET["tools"].keys() and served.keys() == BUDGET["prompt"].keys()
    sizes |= {name: len(text) for name, text in served.items()}
    allowed = BUDGET["tools"] | BUDGET["prompt"]
    assert {name: size for name, size in sizes.items() if size > allowed[name]} == {}
    assert sum(BUDGET["prompt"].values()) < 2000


def test_the_default_prompt_names_no_tool_and_no_organization(daemon):
    config = {"organization": {"context": "Acme"}, "agents": {"in": {"organization_context": True}}}
    rpc = daemon.start(**config)
    system = text_of(rpc.thread(tools=[tool("frobnicate")]).request(), "system")
    assert not any(word in system for word in ("frobnicate", "history", "Acme"))
    assert segments(rpc, name="in")["organization"] == "Acme"


def test_discipline_is_only_for_the_families_that_need_it(daemon):
    rpc = daemon.start(lab={"models": {"house-*": {"family": "Qwen"}}})
    needing = (
        "deepseek-chat z-ai/glm-4.6 qwen3:8b gpt-5 o3 grok-4 kimi-k2 devstral llama3.2 house-1"
    )
    needing += " MiniMaxAI/MiniMax-M2"
    for model in [*needing.split(), "anthropic/claude-opus", "gemini-2.5-pro", "big"]:
        guidance = segments(rpc, model=f"lab/{model}")["guidance"]
        assert ("Execution discipline" in guidance) == (model in needing.split()), model


def test_a_change_of_instructions_adds_one_note_and_a_memory_adds_none(daemon, provider):
    def turn_with(**agent):
        daemon.configure(agent=agent)
        thread.rpc("daemon/reload")
        thread.turn()
        return text_of(provider.last()).count(wording.INSTRUCTIONS_CHANGED)

    provider.more_fields = {"user"}
    lab = {"cache_key_field": "user"}
    thread = daemon.start(lab=lab, agent={"instructions": "Be brief."}).thread()
    thread.turn()
    thread.rpc("memory/add", text="Has a cat")
    assert turn_with(instructions=" Be  brief.\n") == 0 and thread.reasons() == ["start"]
    assert turn_with(policies=["Never use emoji."]) == turn_with() == 1
    assert "- Never use emoji." in text_of(provider.last(), "system")
    assert thread.reasons() == ["start", "prompt"]
    thread.compact(keep_recent_tokens=0)
    assert turn_with() == 0 and {body["user"] for body in provider.requests()} == {thread.id}
    assert not any("updated" in text for text in thread.texts())


def test_a_lead_in_streams_at_once_and_one_with_no_call_gets_one_nudge(provider, rpc):
    thread, gate = rpc.thread().watched(), provider.gate()
    provider.script(say("Let me check.", gate, call("history", {"query": "x"})), "Found it.")
    turn_id = thread.start()
    assert rpc.event("text.delta")["text"] == "Let me check."
    gate.set()
    timing = rpc("turn/wait", turn_id=turn_id)["timing"]
    assert timing["first_text_ms"] <= timing["first_tool_call_ms"] and len(provider.log) == 2

    provider.script("I'll look that up.", "Let me search for it.")
    assert thread.turn()["text"] == "Let me search for it."
    assert text_of(provider.last()).count(wording.NUDGE) == 1 and len(provider.log) == 4


@pytest.mark.parametrize(
    "answer",
    [
        "Let me know if that helps.",
        "I'll check back tomorrow.",
        "Shall I look?",
        "Reading is fun.",
        "Sure, I'll call you Sam.",
        "Got it, I'll use metric units.",
    ],
)
def test_an_answer_is_not_taken_for_a_lead_in(answer):
    assert not wording.is_lead_in(answer)


def test_an_apps_agents_are_its_own_and_outlast_a_restart(daemon, provider, rpc):
    for app in ("mail", "notes"):
        rpc("agent/define", app=app, name="helper", definition={"instructions": f"In {app}."})
    assert rpc.error("thread/create", agent="helper").kind == "not_found"
    for bad in ({"modle": "x"}, {"model": "nope/x"}, {"mcp_servers": ["nope"]}):
        error = rpc.error("agent/define", app="mail", name="helper", definition=bad)
        assert error.kind == "invalid_params"
    rpc = daemon.restart()
    thread = rpc.thread(app="mail", agent="helper")
    thread.turn()
    assert text_of(provider.last(), "system").startswith("In mail.")
    rpc("agent/delete", app="mail", name="helper")
    assert thread.error("turn/start", text="hi").kind == "not_found" and thread.texts()
    assert [each["app"] for each in rpc("agent/list", app="notes")["agents"]] == [None, "notes"]


def test_policies_are_checked():
    kinds = {
        "Follow best practices.": ["vague"],
        "Maintain quality.": ["vague"],
        "Always ensure code correctness and security.": ["vague"],
        "Uphold high standards": ["vague"],
        "Keep things clean.": ["vague"],
        "Write robust code.": ["vague"],
        "Avoid mistakes.": ["vague"],
        "Maintain test coverage of at least 90%.": [],
        "Keep replies under 100 words.": [],
        "Ensure security reviews are filed in Jira before a release.": [],
        "Quality matters.": ["unactionable"],
        "The project uses pytest.": ["inferable"],
        "Run `make check` before you say that a change works.": [],
        "Never refund more than $200 without asking.": [],
    }
    assert {p: [w.kind for w in validate_policy_quality(p)] for p in kinds} == kinds


def test_the_agent_commands(daemon, rpc, home):
    plain, whole = (daemon.cli("agent", "prompt", *flag).stdout for flag in ([], ["--with-tools"]))
    size = len(wording.DEFAULT_INSTRUCTIONS)
    assert plain.startswith(f"── stable: {size} bytes, ") and '"history"' not in plain
    assert json.dumps(rpc.thread().request()["tools"], separators=(",", ":")) in whole

    definition = 'instructions = "Today is Monday."\r\npolicies = ["Be careful."]\r\n'
    (home / "a.toml").write_text(definition, encoding="utf-8-sig")
    daemon.cli("agent", "define", "sloppy", str(home / "a.toml"), "--app=mail")
    linted = daemon.cli("agent", "lint", "--app=mail", check=False)
    assert linted.returncode == 1
    assert "sloppy: vague: Be careful." in linted.stdout and "sloppy: clock" in linted.stdout
