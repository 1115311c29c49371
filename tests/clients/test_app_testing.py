"""`sessiond.testing`, as an app's author uses it."""

import json
import os
import subprocess
import sys
import threading
import tomllib

import pytest

from sessiond import AsyncClient, Client, ConfigError, ProviderError, Unavailable
from sessiond.testing import (
    AsyncScriptedHost,
    Failure,
    Reasoning,
    ScriptedHost,
    ScriptedModel,
    ScriptError,
    ToolCall,
)
from tests.support.daemons import ROOT
from tests.support.samples import chatter


def clock(city: str) -> str:
    """The time in a city."""
    return f"10:15 in {city}"


@pytest.fixture(scope="module")
def shared():
    with ScriptedHost() as host:
        yield host


@pytest.fixture
def host(shared):
    shared.model.requests.clear()
    shared.model.housekeeping.clear()
    yield shared
    shared.model.default = shared.model.summarizer = None
    assert not shared.model.remaining


def test_text_reasoning_tools_and_functions(host):
    calls = [ToolCall("clock", {"city": city}) for city in ("Lima", "Oslo")]
    host.model.script([Reasoning("Two cities."), "I will look.", *calls], lambda r: r.text.upper())
    events = list(host.create_thread(tools=[clock]).send("What time is it?"))
    assert (events[-1].text, events[-1].warnings) == ("10:15 IN OSLO", [])
    assert "".join(e.text for e in events if e.type == "reasoning.delta") == "Two cities."
    assert events[-1].usage.input_tokens > events[-1].usage.output_tokens > 0
    first, second = host.model.requests
    assert (first.text, first.model, first.purpose) == ("What time is it?", "model", "turn")
    assert "clock" in first.tools and first.system
    assert [each["content"] for each in second.messages[2:4]] == ["I will look.", "10:15 in Lima"]


@pytest.mark.parametrize("text", ["", " a\n\nb  ", "é 😀\u2028data: [DONE]\r\n"])
def test_a_reply_arrives_exactly(host, text):
    host.model.script(text)
    assert host.create_thread().ask("Hi").text == text


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (Failure(), "provider_unavailable"),
        (Failure(429), "rate_limited"),
        (Failure(401), "provider_error"),
        (["Half", Failure(503)], "provider_unavailable"),
    ],
)
def test_a_failure_takes_one_step_and_fails_its_turn(host, step, kind):
    host.model.script(step, "Back")
    thread = host.create_thread()
    assert thread.ask("Hi").error.kind == kind
    assert thread.ask("Hi").text == "Back"


def test_a_generator_holds_a_reply_open(host):
    go_on = threading.Event()

    def slowly(request):
        yield "Once upon"
        go_on.wait(20)
        yield " a time"

    host.model.script(slowly)
    for event in host.create_thread().send("Hi"):
        if event.type == "text.delta":
            host.cancel_turn(event.turn_id)
    go_on.set()
    assert (
        event.status == "cancelled" and event.text.startswith("Once") and "time" not in event.text
    )


@pytest.mark.parametrize("context", [{}, {"summarizer_provider": "groq", "summarizer_model": "x"}])
def test_housekeeping_takes_no_step(host, context):
    identity = str(len(context))
    host.define_agent("app", "own", {"context": context | {"keep_recent_tokens": 0}})
    thread = host.create_thread(app="app", agent="own", identity=identity)
    host.model.script("Noted", "Still here")
    thread.ask("I live in Oslo.")
    host.model.summarizer = lambda r: (
        "- Lives in Oslo" if "Oslo" in r.text and r.purpose == "extraction" else None
    )
    thread.extract_memories()
    assert [each.text for each in host.list_memories(identity=identity)] == ["Lives in Oslo"]
    thread.append(chatter(6))
    assert host.compact_thread(thread.id).method == "summary"
    assert thread.ask("Hello?").text == "Still here"
    assert "A scripted summary." in json.dumps(host.model.requests[-1].messages)
    assert {each.purpose for each in host.model.housekeeping} == {"summary", "extraction"}


def test_by_default_nothing_is_learned_and_nothing_fails(host):
    host.model.default = "Noted"
    thread = host.create_thread(identity="plain")
    thread.ask("I live in Oslo.")
    thread.extract_memories()
    assert host.model.housekeeping and host.list_memories(identity="plain") == []
    assert host.complete("Hi").text == "Noted"
    assert host.model.requests[-1].purpose == "completion"


def test_a_script_that_runs_out_fails_the_test_even_if_the_app_ignores_it():
    said = "no reply for request 2, which ends with the user message 'Two'"
    with pytest.raises(ScriptError, match=said), ScriptedHost("One") as host:
        thread = host.create_thread()
        thread.ask("One")
        error = thread.ask("Two").error
    assert said in error.message and not host.home.exists()
    host.close()
    with pytest.raises(Unavailable, match="was closed"):
        host.status()
    host.close()


async def test_async_and_a_function_that_fails():
    with pytest.raises(pytest.fail.Exception, match="Wrong prompt"):
        async with AsyncScriptedHost("Hello!", lambda r: pytest.fail("Wrong prompt")) as host:
            thread = await host.create_thread()
            async with AsyncClient(host.socket) as other:
                answers = [await other.thread(thread.id).ask("Hi"), await thread.ask("Hi")]
    assert [each.status for each in answers] == ["completed", "failed"]
    assert not host.home.exists()


def test_mistakes_are_refused_at_once():
    with pytest.raises(TypeError, match=r"A dict cannot be part of a reply.*json\.dumps"):
        ScriptedHost({"city": "Paris"})
    host = ScriptedHost(settings={"contxt": {}})
    with pytest.raises(ConfigError, match=r"`settings`: contxt .* 'context'"), host:
        pass
    assert not host.home.exists()


def test_it_reaches_nothing_of_the_users(home, provider, monkeypatch, caplog):
    caplog.set_level("INFO", "sessiond")
    (home / "config.toml").write_text("not TOML")
    monkeypatch.setenv("SESSIOND_SOCKET", str(home / "real.sock"))
    monkeypatch.setenv("SESSIOND_AGENTS__DEFAULT__INSTRUCTIONS", "The user's own.")
    monkeypatch.setenv("OPENAI_API_KEY", "the-users-key")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", provider.url)
    names = ["lab", "openai", "anthropic", "local"]
    production = {
        "providers": {name: {"base_url": provider.url, "max_attempts": 2} for name in names},
        "agents": {"default": {"model": "lab/big"}},
        "decisions": {"api": "systemone", "url": f"{provider.url}/systemone"},
        "tracing": {"endpoint": provider.url},
        "database": {"url": f"postgresql:///db?host={home}"},
    }
    before = dict(os.environ)
    with ScriptedHost(Failure(), settings=production) as host:
        host.model.default = lambda request: request.model
        assert host.create_thread().ask("Hi").text == "big"
        for name in names:
            assert host.create_thread(model=f"{name}/own").ask("Hi").text == "own"
        with pytest.raises(ProviderError, match="Only chat completions"):
            host.decide("Rain", "It is wet.")
        assert not host.list_models().problems
        assert not any(each.has_key for each in host.list_providers().providers)
        assert dict(os.environ) == before
    assert "user's own" not in host.model.requests[0].system
    assert not provider.log and not provider.listings and "[tracing]" not in caplog.text
    assert [file.name for file in home.iterdir()] == ["config.toml"]


def test_the_model_alone_serves_any_daemon(daemon):
    with ScriptedModel("Hello!") as model:
        daemon.start(lab={"base_url": model.url}, context={"summarizer_model": "summarizer"})
        with Client() as client:
            thread = client.create_thread()
            thread.append(chatter(60))
            assert client.compact_thread(thread.id).method == "summary"
            assert thread.ask("Hi").text == "Hello!"


APPS_TESTS = """
import sys
import pytest

def test_it_costs_nothing_until_it_is_used():
    assert not {"pydantic", "anyio", "sessiond.testing"} & set(sys.modules)

@pytest.fixture
def sessiond_settings():
    return {"agents": {"default": {"instructions": "Be brief."}}}

def test_the_apps_own_client_finds_it(sessiond_host):
    from sessiond import Client
    sessiond_host.model.script(lambda request: request.system)
    with Client() as host:
        assert host.create_thread().ask("Hi").text.startswith("Be brief.")
    assert "opentelemetry" not in sys.modules  # Nobody has asked for traces.

def test_with_no_script(sessiond_host):
    assert sessiond_host.list_threads() == []
    sessiond_host.create_thread().ask("Hi")
"""


def test_the_fixture(home):
    (home / "test_app.py").write_text(APPS_TESTS)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    plugin = project["entry-points"]["pytest11"]["sessiond"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "SESSIOND_SOCKET": str(home / "no")}
    command = [sys.executable, "-m", "pytest", "-p", plugin]
    said = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True).stdout
    assert "3 passed, 1 error" in said and "no reply for request 1" in said, said
