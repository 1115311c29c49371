"""doctor: what it finds, how it says to mend it, and what it leaves alone."""

import importlib.util
import json
import shlex
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sessiond.prompt.tokens import vocabulary_file
from tests.support import damage


@pytest.fixture
def doctor(sessiond, daemon, provider, home):
    """Runs it on a healthy config, and returns what is not ok, by check."""
    provider.models = [{"id": "big"}, {"id": "small"}]
    daemon.configure()
    (home / "config.toml").chmod(0o600)

    def run(status=0):
        found = [f for f in sessiond("doctor", "--json", status=status).json if f["status"] != "ok"]
        assert all(each["hint"] for each in found)
        said = {}
        for each in found:
            said[each["check"]] = said.get(each["check"], "") + "{message} {hint}\n".format(**each)
        assert "estimates" in said.pop("tokenizer")  # The tests have no vocabulary.
        return said

    return run


@pytest.fixture
def guarded():
    """The address of a server that wants the key "right", and quotes a wrong one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            key = self.headers["authorization"].removeprefix("Bearer ")
            body = {"data": [{"id": "any"}]} if key == "right" else {"error": f"Bad key {key}"}
            self.send_response(
                404 if self.path != "/v1/models" else 401 if "error" in body else 200
            )
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() if self.path == "/v1/models" else b"")

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_healthy_installation_is_left_as_it_was_and_no_model_is_called(
    doctor, daemon, provider, home, sessiond, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")  # A key alone does not name a provider.
    assert doctor() == {}
    assert [path.name for path in home.iterdir()] == ["config.toml"]
    daemon.start()
    found = sessiond("doctor", "--json").json
    checks = ["config", "socket", "permissions", "database", "disk", "tokenizer", "providers.lab"]
    assert [each["check"] for each in found] == checks
    assert "answers on" in found[1]["message"] and "current schema" in found[3]["message"]
    assert (provider.listings, provider.log) == (2, [])

    daemon.configure(agent={"model": "lab/small"})
    assert "config reload" in doctor()["socket"]
    monkeypatch.setenv("SESSIOND_SOCKET", str(home / "other.sock"))
    assert "does not answer" in doctor(1)["socket"]


def test_a_socket_that_would_start_a_service_is_not_touched(doctor, daemon):
    with socket.socket(socket.AF_UNIX) as waiting:
        waiting.bind(str(daemon.socket))
        daemon.socket.chmod(0o600)
        waiting.listen()
        waiting.setblocking(False)
        assert doctor() == {}
        with pytest.raises(BlockingIOError):
            waiting.accept()
    daemon.socket.unlink()
    daemon.socket.touch(0o600)
    assert "not a socket" in doctor(1)["socket"]


def test_a_bad_config_does_not_stop_the_other_checks(doctor, home, sessiond):
    (home / "config.toml").write_text("[contxt]")
    found = doctor(1)
    assert "'context'" in found["config"] and "not checked" in found["providers"]
    lines = sessiond("doctor", status=1).out.splitlines()
    assert (
        lines[0].startswith("error    config: ") and lines[1].strip() == "Did you mean 'context'?"
    )
    assert any(line.startswith("ok       disk: ") for line in lines)


def test_its_advice_mends_loose_permissions(doctor, home):
    home.chmod(0o755)
    (home / "config.toml").chmod(0o644)
    commands = doctor()["permissions"].split("`")[1::2]
    assert len(commands) == 2
    for command in commands:
        subprocess.run(shlex.split(command), check=True)
    assert doctor() == {}


def test_a_database_with_a_damaged_index_a_newer_schema_or_damaged_data(doctor, daemon):
    daemon.start()
    daemon.stop()
    damage.OF_AN_INDEX["word table"](daemon.database)
    assert "db reindex" in doctor(1)["database"]
    damage.make_newer(daemon.database)
    assert "Upgrade sessiond" in doctor(1)["database"]
    damage.OF_THE_DATA["header"](daemon.database)
    assert "db restore" in doctor(1)["database"]


@pytest.mark.parametrize(("free", "status", "said"), [(10**8, 0, "short"), (10**6, 1, "full")])
def test_a_disk_with_little_room(doctor, home, monkeypatch, free, status, said):
    usage = shutil.disk_usage(home)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert said in doctor(status)["disk"]


def test_a_damaged_vocabulary(doctor, home, sessiond):
    (file := vocabulary_file(home / "cache" / "tiktoken")).parent.mkdir(parents=True)
    file.write_text("half a download")
    said = sessiond("doctor").out
    assert "vocabulary is damaged" in said and str(file) in said


def test_a_missing_key_a_wrong_one_and_one_in_the_file(
    doctor, daemon, guarded, home, monkeypatch, sessiond
):
    daemon.configure(lab={"base_url": f"{guarded}/v1", "api_key_env": "LAB_KEY"})
    assert "LAB_KEY holds no key" in doctor(1)["providers.lab"]
    (home / "env").touch(0o600)
    (home / "env").write_text('# Keys\nLAB_KEY="right"\n')
    monkeypatch.setenv("LAB_KEY", "hush")
    assert f"LAB_KEY is from {home / 'env'}" in sessiond("doctor").out
    (home / "env").write_text("# Keys\nhush, with no name\n")
    assert "Line 2" in doctor(1)["keys"] and "hush" not in doctor(1)["keys"]
    said = doctor(1)["providers.lab"]
    assert "401" in said and "hush" not in said
    daemon.configure(lab={"base_url": guarded})
    assert "/v1" in doctor()["providers.lab"]


def test_a_server_that_is_down_and_a_model_that_is_misspelt(doctor, daemon, provider):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        down = {"base_url": f"http://127.0.0.1:{silent.getsockname()[1]}/v1"}
        daemon.configure(
            agent={"model": "lab/bigg"},
            providers={"down": down, "unasked": down | {"list_models": False}},
        )
        found = doctor(1)
    assert set(found) == {"providers.lab", "providers.down"}
    assert "Did you mean 'big'" in found["providers.lab"]
    assert "Nothing answers" in found["providers.down"]


def test_mcp_commands_are_found_but_not_run(doctor, daemon, home):
    (home / "tool").write_text(f"#!/bin/sh\ntouch {home}/ran\n")
    (home / "tool").chmod(0o700)
    daemon.configure(
        mcp_servers={
            "good": {"command": "./tool", "cwd": str(home)},
            "own_path": {"command": "tool", "env": {"PATH": str(home)}},
            "absent": {"command": "no-such-program"},
            "joined": {"command": "sh -c true"},
            "lost": {"command": "sh", "cwd": str(home / "gone")},
            "unset": {"command": "sh", "pass_env": ["NO_SUCH_VARIABLE"]},
            "keyless": {"url": "http://127.0.0.1:1/mcp", "api_key_env": "NO_SUCH_KEY"},
        }
    )
    expected = {
        "absent": "Install it",
        "joined": "`args`",
        "lost": "`cwd`",
        "unset": "NO_SUCH_VARIABLE",
        "keyless": "NO_SUCH_KEY",
    }
    found = {check.partition(".")[2]: said for check, said in doctor(1).items()}
    assert set(found) == set(expected) and not (home / "ran").exists()
    assert [name for name in expected if expected[name] not in found[name]] == []


def test_each_missing_extra_is_named(doctor, daemon, monkeypatch):
    daemon.configure(
        agents={"trial": {"model": "local/a/b"}},
        memory={"embedder": "local"},
        mcp_servers={"one": {"command": "sh"}},
    )
    find = importlib.util.find_spec
    gone = ("mcp", "xllamacpp", "onnxruntime")
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n in gone else find(n))
    found = doctor(1)
    assert "onnxruntime>=" in found["config"] and " 'mcp<" in found["mcp_servers"]
    assert "xllamacpp>=" in found["providers.local"]


def test_a_local_model_that_is_not_here(doctor, daemon, home):
    pytest.importorskip("gguf")
    daemon.configure(context={"summarizer_provider": "lab"})
    daemon.configure(agents={"trial": {"model": "local/no-such/model"}})
    assert "downloads are forbidden" in doctor(1)["providers.local"]
    daemon.configure(agents={"trial": {"model": f"local/{home}/m.gguf"}})
    assert "no model file" in doctor(1)["providers.local"]
    (home / "m.gguf").touch()
    assert doctor() == {}


def test_the_http_port_and_extra(doctor, daemon, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        http = {"listen": f"localhost:{other.getsockname()[1]}"}
        daemon.configure(http=http)
        assert "another program has that port" in doctor(status=1)["http"]
    assert "http" not in doctor()
    find = importlib.util.find_spec
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda n: None if n == "uvicorn" else find(n))
        assert "needs the `http` extra" in doctor(status=1)["config"]
    daemon.start(http={"listen": None})
    daemon.configure(http=http)
    assert "does not listen there" in doctor()["http"]
    daemon.restart()
    assert "http" not in doctor()
