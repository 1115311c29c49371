"""Finished programs, with the configuration that their users would write."""

import json
import sys

import pytest

from tests.interop.weather import ANSWERS, QUESTIONS, STORED, steps

LLM_MODELS = """
- model_id: sessiond
  model_name: default
  api_base: {url}
  api_key_name: sessiond
  supports_tools: true
  responses: {responses}
"""
LLM_TOOL = '''
def weather(city: str) -> str:
    """The weather in a city."""
    return f"rain in {city}"
'''
AICHAT = """
model: sessiond:default
clients:
  - type: openai-compatible
    name: sessiond
    api_base: {url}
    api_key: {token}
    models:
      - name: default
        supports_function_calling: true
use_tools: weather
save_session: true
compress_threshold: 0
"""
AICHAT_TOOL = f"""#!{sys.executable}
import json, os, sys
print("rain in", json.loads(sys.argv[1])["city"], end="", file=open(os.environ["LLM_OUTPUT"], "w"))
"""


@pytest.mark.parametrize("mode", ["chat", "responses"])
def test_llm(outside, provider, the_thread, mode):
    llm = outside.root / "bin/llm"
    outside.env["LLM_USER_PATH"] = str(outside.home)
    models = LLM_MODELS.format(url=outside.url, responses=mode == "responses")
    outside.write("extra-openai-models.yaml", models)
    outside.run(llm, "keys", "set", "sessiond", "--value", outside.web.token)
    provider.script(*steps())
    answers = [
        outside.run(llm, *more, "--functions", LLM_TOOL, question).strip()
        for question, more in zip(QUESTIONS, (["-m", "sessiond"], ["-c"], ["-c"]), strict=True)
    ]
    assert answers == [ANSWERS[0], f"Let me look. {ANSWERS[1]}", ANSWERS[2]]
    assert the_thread() == STORED


@pytest.fixture
def aichat(outside):
    """It has no telemetry, and fetches its list of models only when told to."""
    program = outside.installed("aichat") / "bin/aichat"
    outside.env["AICHAT_CONFIG_DIR"] = str(outside.home)
    outside.write("config.yaml", AICHAT.format(url=outside.url, token=outside.web.token))
    city = {"type": "object", "properties": {"city": {"type": "string"}}}
    weather = {"name": "weather", "description": "The weather in a city.", "parameters": city}
    outside.write("functions/functions.json", json.dumps([weather]))
    outside.write("functions/bin/weather", AICHAT_TOOL).chmod(0o755)
    return lambda question: outside.run(program, "--session", "walk", question).strip()


def test_aichat(aichat, provider, the_thread):
    provider.script(*steps())
    assert [aichat(question).splitlines()[-1] for question in QUESTIONS] == ANSWERS
    assert the_thread() == [
        (role, json.dumps({"output": said}, separators=",:") if role == "tool" else said)
        for role, said in STORED
    ]
