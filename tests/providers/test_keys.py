"""Keys that are set, changed and removed while the daemon runs, and that never come back out."""

import json

from sessiond.client.sync import Client
from sessiond.config.presets import PRESETS
from tests.support.mcp_box import start_with_box
from tests.support.provider import say
from tests.tools.test_mcp import results

KEYED = {"api_key_env": "LAB_KEY"}


def sent(thread, provider):
    assert thread.turn()["status"] == "completed"
    return provider.headers[-1]["authorization"].removeprefix("Bearer ")


def state(rpc):
    (lab,) = (each for each in rpc("provider/list")["providers"] if each["provider"] == "lab")
    return lab["has_key"], lab["key_source"]


def test_the_next_turn_uses_a_key_that_is_set_edited_or_removed(
    daemon, provider, home, monkeypatch
):
    rpc = daemon.start(lab=KEYED | {"context_window": None})
    thread = rpc.thread()
    assert "sessiond keys set lab" in thread.turn()["error"]["hint"] and state(rpc) == (False, None)
    monkeypatch.setenv("LAB_KEY", "exported")
    assert sent(thread, provider) == "exported" and state(rpc) == (True, "environment")

    provider.models = [{"id": "big", "context_length": 77_000}]
    with Client(daemon.socket) as host:
        assert host.set_key("lab", "handed-over").key_source == "file"
        assert sent(thread, provider) == "handed-over"
        assert thread("thread/context")["context_window"] == 77_000  # It was asked again.
        (home / "env").write_text("LAB_KEY=edited\n")
        host.reload()
        assert sent(thread, provider) == "edited"
        assert host.remove_key("lab").key_source == "environment"
        assert [each.provider for each in host.list_providers().providers if each.in_use] == ["lab"]
    assert sent(thread, provider) == "exported"


def test_a_removed_key_does_not_live_on_in_a_services_environment(daemon, home, monkeypatch):
    (home / "env").write_text('LAB_KEY=copied # work\nGROQ_API_KEY="never closed\n')
    monkeypatch.setenv("LAB_KEY", "copied # work")  # As systemd reads that line.
    rpc = daemon.start(lab=KEYED)
    assert rpc.thread().turn()["status"] == "completed"
    assert "Line 2" in rpc("provider/list")["warnings"][0]
    rpc("provider/set_key", provider="lab", key="newer")
    assert not rpc("provider/remove_key", provider="lab")["has_key"]
    assert "holds no key" in rpc.thread().turn()["error"]["message"]


def test_a_decision_model_takes_its_key_from_the_file(daemon, provider, home):
    (home / "env").write_text("JEV_KEY=filed\n")
    provider.decide = lambda state, question: {"noul": 0.9}
    daemon.deciding(api_key_env="JEV_KEY").start()("decide", state="It rains.", question="Wet?")
    assert provider.decided[0]["authorization"] == "Bearer filed"


def test_an_mcp_server_is_given_the_files_keys_and_starts_again_when_they_change(
    daemon, provider, home
):
    def seen():
        env = json.loads(results(provider, thread, ("box_env", {}))[0])
        return env["LAB_KEY"], env["BOX_TOKEN"], env.get("PRIVATE")

    (home / "env").write_text("\ufeffLAB_KEY=one\r\nBOX_TOKEN = 'a b'\r\nPRIVATE=1\r\n")
    daemon.configure(lab=KEYED)
    rpc = start_with_box(daemon, pass_env=["LAB_KEY", "BOX_TOKEN"])
    thread = rpc.thread()
    assert seen() == ("one", "a b", None)
    rpc("provider/set_key", provider="lab", key="two")
    assert seen() == ("two", "a b", None)
    (home / "env").write_text("LAB_KEY=two\nBOX_TOKEN=edited\n")
    rpc("daemon/reload")
    assert seen() == ("two", "edited", None)


def test_a_stored_key_lists_a_providers_models_and_an_exported_one_does_not(
    daemon, provider, monkeypatch
):
    def listed():
        return {each["model"] for each in rpc("model/list")["models"]}

    for name in ("groq", "xai"):
        monkeypatch.setitem(
            PRESETS, name, PRESETS[name].model_copy(update={"base_url": provider.url})
        )
    monkeypatch.setenv("XAI_API_KEY", "another-programs")
    provider.models = [{"id": "big"}]
    rpc = daemon.start()
    assert listed() == {"lab/big", "lab/small"}
    for name in ("groq", "azure"):  # Azure has no address yet.
        rpc("provider/set_key", provider=name, key="stored")
    assert listed() == {"lab/big", "lab/small", "groq/big"}


def test_no_answer_error_log_or_export_holds_a_key(daemon, provider, caplog):
    key = "hush-hush-hush"
    rpc = daemon.start(lab=KEYED, daemon={"log_level": "debug"})
    said = [rpc("provider/set_key", provider="lab", key=key), rpc("provider/list")]
    for wrong in (
        {"provider": key, "key": "lab"},
        {"provider": "ollama", "key": key},
        {"provider": "lab", "key": [key]},
        {"provider": "lab", "key": f"{key}\n{key}"},
        {"provider": "lab", "key": key * 2000},
        {"provider": "lab", "api_key": key},
    ):
        refused = rpc.error("provider/set_key", **wrong)
        said += [str(refused), vars(refused)]
    provider.script(say({"error": {"code": 401, "message": f"No such key as {key}"}}))
    said.append(ended := rpc.thread().turn())
    assert "No such key" in ended["error"]["message"]
    said += [daemon.cli("export").stdout, daemon.cli("config", "show").stdout, caplog.text]
    assert "hush" not in json.dumps(said, default=str) and b"hush" not in daemon.stored_bytes()


def test_the_commands_work_with_and_without_a_daemon(daemon, provider, home, sessiond):
    def listed():
        return {row["provider"]: row["key"] for row in sessiond("keys", "list").rows}

    daemon.configure(lab=KEYED)
    assert "LAB_KEY" in daemon.cli("keys", "set", "lab", input="first\r\n".encode("utf-16")).stdout
    assert not daemon.socket.exists() and (home / "env").stat().st_mode & 0o777 == 0o600
    wanted = {"lab": "from the file", "azure": "not set", "ollama": "not needed"}
    assert wanted.items() <= listed().items()
    assert "hush" not in sessiond("keys", "set", "lab", "hush", status=2).err
    assert "Did you mean 'openai'" in sessiond("keys", "set", "opnai", status=1).err
    assert "takes no key" in sessiond("keys", "set", "ollama", status=1).err

    thread = daemon.start().thread()
    assert sent(thread, provider) == "first"
    daemon.cli("keys", "set", "lab", input="second\n")
    assert sent(thread, provider) == "second"
    assert "Removed" in sessiond("keys", "remove", "lab").out and listed()["lab"] == "not set"
    assert "is not in" in sessiond("keys", "remove", "lab").out
