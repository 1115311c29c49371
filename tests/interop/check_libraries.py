"""Small apps on other people's libraries. Each is given only a base URL and a key."""

import json
import shutil
from pathlib import Path

import pytest

from tests.interop.weather import ANSWERS, QUESTIONS, STORED, asking, steps
from tests.support.provider import delta, say

APPS = Path(__file__).parent / "apps"


def run(outside, app, *modes):
    python = outside.root / "bin/python"
    return outside.run(python, APPS / f"{app}.py", ",".join(modes), *QUESTIONS).splitlines()


@pytest.mark.parametrize(
    ("app", "mode"),
    [
        *(("on_openai", mode) for mode in ("chat", "responses", "previous", "conversation")),
        *(("on_agents", mode) for mode in ("chat", "responses", "previous")),
        *(("on_pydantic_ai", mode) for mode in ("chat", "responses")),
        *(("on_langgraph", mode) for mode in ("chat", "responses")),
    ],
)
def test_a_conversation_with_tools(outside, provider, the_thread, app, mode):
    provider.script(*steps())
    assert run(outside, app, mode) == ANSWERS
    assert the_thread() == STORED


@pytest.mark.parametrize("mode", ["chat", "responses"])
def test_a_handoff_in_the_agents_sdk(outside, provider, the_thread, mode):
    provider.script(asking("transfer_to_forecaster", {}), *steps())
    assert run(outside, "on_agents", mode, "handoff") == ANSWERS
    handoff = [("assistant", ["transfer_to_forecaster"]), ("tool", '{"assistant": "forecaster"}')]
    assert the_thread() == [STORED[0], *handoff, *STORED[1:]]
    prompts = [each["messages"][0]["content"] for each in provider.requests()]
    assert ["You forecast." in each for each in prompts] == [False, *[True] * 5]


@pytest.mark.parametrize("mode", ["chat", "responses"])
def test_the_output_tool_of_pydantic_ai(outside, provider, the_thread, mode):
    oslo, _, rome, *_ = steps()
    first, second, third = (asking("final_result", {"text": text}) for text in ANSWERS)
    provider.script(oslo, first, rome, second, third)
    assert run(outside, "on_pydantic_ai", mode, "typed") == [f"text={a!r}" for a in ANSWERS]
    final = [("assistant", ["final_result"]), ("tool", "Final result processed.")]
    # The last call's result would come only with a next question.
    assert the_thread() == [*STORED[:3], *final, *STORED[4:7], *final, STORED[8], final[0]]


@pytest.mark.parametrize("mode", ["chat", "responses"])
def test_the_ai_sdk(outside, provider, the_thread, mode):
    (outside.home / "node_modules").symlink_to(outside.installed("ai") / "node_modules")
    provider.script(*steps())
    app = shutil.copy(APPS / "on_ai.mjs", outside.home)
    assert outside.run("node", app, mode, *QUESTIONS).splitlines() == ANSWERS
    assert the_thread() == STORED


@pytest.mark.parametrize("suite", ["openai-chat", "open-responses"])
def test_llm_comply(outside, provider, process, suite):
    def answer(request):
        if request.get("tool_choice") == "required":
            return asking("get_weather", {"location": "San Francisco"})
        # The suite does not know OpenAI's names for the events of streamed reasoning.
        thought = [delta(reasoning_content="Easy.")] if "reasoning_effort" in request else []
        return say(*thought, "Hello.", usage={"prompt_tokens": 9, "completion_tokens": 4})

    provider.defaults["big"] = answer
    process.reload(agents={"o3": {"model": "lab/big"}})  # It tries reasoning only on such names.
    given = ["--format", suite, "-u", outside.url, "-k", outside.web.token, "-m", "o3", "--json"]
    report = json.loads(outside.run(outside.root / "bin/llm-comply", *given, check=False))
    print(report["summary"], *(each for each in report["results"] if "errors" in each), sep="\n")
    results = {each["id"]: each for each in report["results"]}
    assert [each for each in results.values() if each["status"] != "passed"] == []
    # sessiond does not serve /v1/responses/compact, or count reasoning tokens apart.
    warned = {name: each["warnings"] for name, each in results.items() if "warnings" in each}
    assert warned.keys() <= {"compact-response", "chat-reasoning-summary"}, warned
    assert len(results) == {"openai-chat": 9, "open-responses": 13}[suite]
