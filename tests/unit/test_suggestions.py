"""A name is offered in place of a wrong one only if it is near."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.config.load import load_settings
from sessiond.config.presets import PRESETS
from sessiond.config.settings import AgentSettings, ContextSettings
from sessiond.core.errors import ConfigError
from sessiond.core.suggestions import nearest, suggestion
from sessiond.protocol.options import Options
from sessiond.server.handlers import METHODS

KEYS = [*AgentSettings.model_fields, *ContextSettings.model_fields, *Options.model_fields]
NAMES = [*METHODS, *PRESETS, *KEYS]


@pytest.mark.parametrize(
    ("typed", "names", "meant"),
    [
        ("gorq", PRESETS, "groq"),
        ("OpenAI", PRESETS, "openai"),
        ("llama.cpp", PRESETS, "llamacpp"),
        ("antropik", PRESETS, "anthropic"),
        ("threads/list", METHODS, "thread/list"),
        ("thread.create", METHODS, "thread/create"),
        ("createThread", METHODS, "thread/create"),
        ("temp", KEYS, "temperature"),
        ("max_tokens", Options.model_fields, "max_output_tokens"),
        ("idle_after", KEYS, "idle_after_s"),
        ("llama3", ["qwen3:8b", "llama3.2:latest"], "llama3.2:latest"),
        ("bedrock", PRESETS, None),
        ("nope", PRESETS, None),
        ("together", PRESETS, None),
        ("thread/frobnicate", METHODS, None),
        ("thread/send", METHODS, None),
        ("colour", KEYS, None),
        ("writer", ["default", "reader", "editor"], None),
        ("a", ["b"], None),
        ("", NAMES, None),
        ("…", NAMES, None),
        pytest.param("x" * 10**6, NAMES, None, id="long"),
    ],
)
def test_the_rule(typed, names, meant):
    assert nearest(typed, names) == meant


@given(st.sampled_from([name for name in NAMES if len(name) > 3]), st.data())
def test_any_one_slip_is_near(name, data):
    at = data.draw(st.integers(0, len(name) - 2))
    start, (one, two), end = name[:at], name[at : at + 2], name[at + 2 :]
    for slip in (two, two + one, "q" + two, one + "q" + two):
        assert nearest(start + slip + end, [name]) == name


def test_a_long_list_is_cut():
    assert suggestion("zzz", map(str, range(1000)), "numbers").endswith(" 18, 19 and more. ")


def test_a_far_name_gets_the_choices_instead(rpc):
    define = {"app": "a", "name": "b"}
    for error, said in [
        (rpc.error("thread/frobnicate"), "`initialize` lists"),
        (rpc.error("thread/list", colour=1), "thread/list takes: "),
        (rpc.error("thread/create", agent="writer"), "The agents are default. Or add"),
        (rpc.error("thread/create", model="bedrock/x"), "The providers are openai, "),
        (rpc.error("provider/set_key", provider="bedrock", key="k"), "`sessiond keys list`"),
        (rpc.error("agent/define", **define, definition={"colour": 1}), "The keys there are model"),
        (rpc.error("agent/define", **define, definition={"tool_dialect": "go"}), "Input should"),
        (rpc.error("agent/define", **define, definition={"subagents": ["x"]}), "The agents are b"),
    ]:
        assert error.data["hint"].startswith(said)
    assert rpc.error("thread/lsit").data["hint"].startswith("Did you mean thread/list? `init")
    assert rpc.error("thread/list", lmit=1).data["hint"].startswith("Did you mean `limit`? thread")


def test_a_far_name_in_the_settings(home, monkeypatch):
    (home / "config.toml").write_text('[providers.lab]\npreset = "bedrock"')
    with pytest.raises(ConfigError, match=r"no preset 'bedrock'\. The presets are openai, "):
        load_settings(home / "config.toml")
    monkeypatch.setenv("SESSIOND_COLOUR__DARK", "1")
    with pytest.raises(ConfigError, match=r"is not a setting\. Unset it\.$"):
        load_settings(home / "config.toml")
