"""config init, show, check and reload, and SIGHUP."""

import json
import signal
import stat

import pytest

from sessiond import Client
from tests.support.daemons import ROOT
from tests.support.provider import say
from tests.support.waiting import eventually

LAB = '[providers.lab]\nbase_url = "http://127.0.0.1:1/v1"\n'


@pytest.fixture
def file(home):
    return home / "config.toml"


def shown(sessiond, *arguments):
    found = sessiond("config", "show", "--json", *arguments).json
    return {each["key"]: (each["value"], each["source"]) for each in found}


def test_init_writes_the_sample_once_and_it_changes_nothing(sessiond, home, monkeypatch):
    monkeypatch.setenv("SESSIOND_HOME", str(home / "new"))
    file, defaults = home / "new" / "config.toml", shown(sessiond)
    assert sessiond("config", "init").out == f"{file}\n"
    assert file.read_bytes() == (ROOT / "config" / "config.toml").read_bytes()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]
    assert shown(sessiond) == defaults
    file.write_text("# mine")
    assert "already exists" in sessiond("config", "init", status=1).err
    assert file.read_text() == "# mine"
    monkeypatch.setenv("SESSIOND_HOME", str(file / "below a file"))
    assert "Cannot write" in sessiond("config", "init", status=1).err


def test_show_gives_each_value_with_its_source(sessiond, file, monkeypatch):
    file.write_text("""
        context = {idle_after_s = 1, keep_recent_tokens = 4000}
        providers.ollama.models."llama3.2".context_window = 9000
        agents.coder = {model = "ollama/llama3.2", memory.review = false}
    """)
    monkeypatch.setenv("SESSIOND_CONTEXT__IDLE_AFTER_S", "2")
    expected = {
        "context.idle_after_s": (2, "environment"),
        "context.keep_recent_tokens": (4000, "file"),
        "context.idle_min_tokens": (16_000, "default"),
        "providers.ollama.default_context_window": (4096, "preset"),
        "providers.ollama.max_attempts": (4, "default"),
        'providers.ollama.models."llama3.2".context_window': (9000, "file"),
        "agents.coder.memory.review": (False, "file"),
        "agents.default.context.compaction_method": ("trim", "preset"),
    }
    found = shown(sessiond)
    assert {key: found[key] for key in expected} == expected
    assert not [key for key in found if key.startswith(("agents.coder.context", "providers.open"))]

    assert {key.partition(".")[0] for key in shown(sessiond, "memory")} == {"memory"}
    table = sessiond("config", "show", "context.idle_after_s").out
    assert table == "key\tsource\tvalue\ncontext.idle_after_s\tenvironment\t2.0\n"
    assert "'context.idle_after_s'" in sessiond("config", "show", "idle_after_s", status=1).err


def test_show_masks_secrets(sessiond, file, monkeypatch):
    file.write_text("""
        [providers.lab]
        base_url = "http://me:hush@127.0.0.1:1/v1?key=hush"
        api_key_env = "LAB_KEY"
        headers = {x-team = "hush"}
        extra_body = {api_key = "hush", list = [{token = "hush"}], user = "plain"}
        [providers.openai]
        api_key_env = "sk-hush0123456789abcdefgh"
        [mcp_servers.a]
        command = "tool"
        args = ["--token", "hush", "--api-key=hush", "postgres://me:hush@db/x", "/plain"]
        env = {ANY = "hush"}
        [mcp_servers.b]
        url = "http://127.0.0.1:1/mcp?t=hush"
        headers = {Authorization = "hush"}
        [daemon]
        memory_backend_options = {login = {pin = "hush"}}
    """)
    monkeypatch.setenv("LAB_KEY", "hush")
    monkeypatch.setenv("SESSIOND_MCP_SERVERS__A__ENV__MORE", "hush")
    found = shown(sessiond)
    assert "hush" not in json.dumps(found) + sessiond("config", "show").out
    assert found["mcp_servers.a.env.ANY"] == ("[secret]", "file")
    assert found["mcp_servers.a.args"][0][-2:] == ["postgres://[secret]@db/x", "/plain"]
    assert found["providers.lab.api_key_env"][0] == "LAB_KEY"
    assert found["providers.lab.extra_body.user"][0] == "plain"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_change_nothing(sessiond, file, home, encoding):
    file.write_text(text := f'{LAB}[agents.a]\ninstructions = """\nSé\nbreve."""\n')
    (home / "windows.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert shown(sessiond, "--config", home / "windows.toml") == shown(sessiond)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[context]\nidle_after = 1", "'idle_after_s'"),
        ("[context]\nidle_after_s =\u00a01", "no-break space"),
        ("[memory]\nfilter = 'no_such_module:X'", "memory.filter"),
        ("[daemon]\nmemory_backend = 'no_such_module:X'", "daemon.memory_backend"),
    ],
)
def test_check_refuses_what_the_daemon_would(sessiond, file, text, said):
    assert "defaults apply" in sessiond("config", "check").out
    file.write_text(LAB)
    assert "is valid" in sessiond("config", "check").out
    file.write_text(text)
    done = sessiond("config", "check", status=1)
    assert str(file) in done.err and said in done.err and not done.out


def test_a_reload_applies_to_the_next_turn_and_lets_a_running_one_end(
    daemon, rpc, provider, sessiond
):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say("Half", gate, " done."))
    turn = thread.start()
    gate.reached()
    daemon.configure(agent={"model": "lab/other", "instructions": "Be brief."})
    assert sessiond("config", "reload").out == "Reloaded.\n"
    gate.set()
    assert rpc("turn/wait", turn_id=turn)["text"] == "Half done."
    thread.turn()
    assert "Be brief." in provider.last("other")["messages"][0]["content"]


def test_a_bad_file_leaves_the_old_settings_in_force(daemon, rpc, file, sessiond):
    daemon.configure(agent={"model": "lab/other"}, memory={"filter": "no_such_module:X"})
    assert "memory.filter" in sessiond("config", "reload", status=1).err
    file.write_text("[context")
    said = sessiond("config", "reload", status=1).err
    assert "not valid TOML" in said and "old settings stay" in said
    assert rpc("daemon/status")["default_model"] == "lab/big"
    assert rpc.thread().turn()["status"] == "completed"


def test_a_reload_names_what_needs_a_restart_until_there_is_one(daemon, rpc, sessiond):
    daemon.configure(database={"synchronous": "normal"}, daemon={"idle_concurrency": 7})
    later = ["database", "daemon.idle_concurrency"]
    assert sessiond("config", "reload", "--json").json == {"needs_restart": later}
    assert ", ".join(later) in sessiond("config", "reload").out
    eventually(lambda: rpc("daemon/status")["connections"] == 1)
    daemon.stop()
    assert "No daemon answers" in sessiond("config", "reload", status=1).err
    rpc = daemon.start()
    with Client() as host:
        assert host.reload() == []
    eventually(lambda: rpc("daemon/status")["connections"] == 1)


def test_sighup_reloads_and_a_bad_file_does_not_end_the_daemon(process, file):
    rpc = process.start()
    file.write_text("[contxt]")
    process.process.send_signal(signal.SIGHUP)
    eventually(lambda: "not reloaded; the old settings stay" in process.log)
    assert rpc("daemon/status")["default_model"] == "lab/big"
    process.configure(agent={"model": "lab/other"})
    process.process.send_signal(signal.SIGHUP)
    eventually(lambda: rpc("daemon/status")["default_model"] == "lab/other")
