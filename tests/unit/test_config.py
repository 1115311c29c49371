"""Where settings come from, and what a mistake in them says."""

import re
import tomllib

import pytest
from pydantic import BaseModel

from sessiond.config import settings as models
from sessiond.config.load import load_settings
from sessiond.config.resolve import resolve_agent
from sessiond.core.errors import ConfigError
from tests.support.daemons import ROOT


@pytest.fixture
def load(home):
    def load(text, flags=None):
        (home / "config.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_settings(home / "config.toml", flags)

    return load


def test_flag_beats_environment_beats_file_beats_default(load, monkeypatch):
    file = "[context]\nidle_after_s = 1\nidle_min_tokens = 1\nkeep_recent_tokens = 1"
    monkeypatch.setenv("SESSIOND_CONTEXT__IDLE_AFTER_S", "2")
    monkeypatch.setenv("SESSIOND_CONTEXT__IDLE_MIN_TOKENS", "2")
    context = load(file, {"context": {"idle_after_s": 3}}).context
    assert (context.idle_after_s, context.idle_min_tokens, context.keep_recent_tokens) == (3, 2, 1)
    assert context.summarizer_max_output_tokens == 2000


def test_an_agent_overrides_only_the_keys_that_it_names(load):
    settings = load("""
        [context]
        idle_after_s = 7
        keep_recent_tokens = 7
        [agents.coder]
        model = "openrouter/vendor/model"
        context.keep_recent_tokens = 4000
        memory.block_max_tokens = 0
        [providers.openrouter]
        context_window = 9000
    """)
    coder = resolve_agent(settings, "coder")
    assert (coder.context.idle_after_s, coder.context.keep_recent_tokens) == (7, 4000)
    assert (coder.model.id, coder.model.context_window) == ("vendor/model", 9000)
    assert coder.model.profile.api_key_env == "OPENROUTER_API_KEY"
    assert resolve_agent(settings, "default").memory.block_max_tokens == 800


def test_the_embedded_model_trims_and_has_no_tools_unless_told_otherwise(load):
    default = resolve_agent(load(""), "default")
    assert default.model.provider == "local" and not default.model.profile.tools
    assert default.context.compaction_method == "trim"
    assert default.context.idle_min_tokens < default.model.context_window
    chosen = resolve_agent(
        load('context = {summarizer_model = "a/b", idle_min_tokens = 5}'), "default"
    )
    assert (chosen.context.compaction_method, chosen.context.idle_min_tokens) == ("summary", 5)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[context]\nsumarizer_model = 'x'", "context.sumarizer_model .* 'summarizer_model'"),
        ("[contxt]", "contxt .* 'context'"),
        ("[agents.a]\nidle_after_s = 1", r"agents.a.idle_after_s .* \[agents.NAME.context\]"),
        ("[agents.a.instructions]\nstabel = 'x'", "agents.a.instructions.stabel .* 'stable'"),
        ("[memory]\nrecall_note = 'ephemerel'", "memory.recall_note .* 'ephemeral'"),
        ("[memory]\nblock_max_tokens = -1", "memory.block_max_tokens .* greater than"),
        ("[memory]\nblock_max_tokens = true", "memory.block_max_tokens .* integer"),
        ("[context]\nidle_after_s = nan", "context.idle_after_s"),
        ("[agents.a]\nmodel = 'olama/x'", "agents.a: .* 'ollama'"),
        ("[agents.a]\nmodel = 'gpt'", "agents.a: .* a slash"),
        ("[providers.lab]\nbase_url = 'localhost:80'", "providers.lab: .* base_url"),
        ("[context]\nsummarizer_provider = 'nope'", "'nope'"),
        ("model = “x”", "line 1"),
        (b"# caf\xe9", "UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, text, said):
    with pytest.raises(ConfigError, match=f"config.toml.*{said}"):
        load(text)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("SESSIOND_CONTEXT__IDLE_AFTER", "1", "idle_after_s"),
        ("SESSIOND_CONTEXT__IDLE_AFTER_S", "soon", "number"),
        ("SESSIOND_CONTXT__IDLE_AFTER_S", "1", "SESSIOND_CONTEXT"),
    ],
)
def test_a_mistake_in_the_environment_names_the_variable(load, monkeypatch, name, value, said):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=f"{name}.*{said}"):
        load("")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = '[agents.default]\ninstructions = """\nSé breve.\nGracias."""\n'
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


def test_the_sample_changes_nothing_and_explains_every_setting(load):
    sample = (ROOT / "config" / "config.toml").read_text()
    assert load(sample).model_dump() == load("").model_dump()
    uncommented = re.sub(r"(?m)^#(?=\S)", "", sample)
    assert load(uncommented).providers
    for section in ("limits", "database"):
        defaults = load("").model_dump(exclude_none=True)[section]
        assert defaults.items() <= tomllib.loads(uncommented)[section].items()
    sections = [
        m for m in vars(models).values() if isinstance(m, type) and issubclass(m, BaseModel)
    ]
    keys = {key for section in sections for key in section.model_fields}
    assert {key for key in keys if not re.search(rf"\b{key}\b", sample)} == set()
