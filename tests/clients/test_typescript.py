"""The TypeScript client, against a real daemon. Most of the checks are in its own test folder."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from collections import deque
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from referencing import Registry
from referencing.jsonschema import DRAFT7

from sessiond.client import bare
from sessiond.config.paths import Paths
from sessiond.platform import files
from tests.support.browser import CHROMIUM, Browser
from tests.support.daemons import ROOT, WINDOWS
from tests.support.provider import RESET, say, use
from tests.support.waiting import SLOWNESS, eventually

PACKAGE = ROOT / "clients/typescript"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and shutil.which("npm")), reason="Node is not installed"
)


def run(*command, **options):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, encoding="utf-8", timeout=100 * SLOWNESS, **options
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def built():
    """`make test` has done this already. The lock is for workers of a bare `pytest`."""
    if WINDOWS:  # Wine cannot run make, and `make test-windows` has done this too.
        return
    with (PACKAGE / "package.json").open() as manifest:
        files.lock(manifest.fileno())
        run("make", "--silent", "typescript", cwd=ROOT)


class Rig:
    """What the tests in Node can order, through clients/typescript/test/rig.mjs."""

    def __init__(self, process, provider):
        self._process, self._provider = process, provider
        self._gates = deque()
        self.kill = process.kill

    def start(self):
        self._process.start()

    def say(self, *replies):
        self._gates.clear()
        self._provider.script(*(say(*map(self._item, reply)) for reply in replies))

    def use(self, *calls):
        self._provider.script(use(*calls))

    def open(self):
        self._gates.popleft().set()

    def saved(self, text):
        eventually(lambda: text in self._process.drafts())

    def forget_drafts_after(self, text):
        """As if the daemon had died before it saved any more, however slow the test was."""
        kept = f"CASE WHEN draft LIKE '{text}%' THEN '{text}' END"
        self._process.sql(f"UPDATE turns SET draft = {kept}")
        self._process.sql("DELETE FROM draft_pieces")

    def end(self, *arguments):
        """Stop the daemon that the client started. The released tests give its pid first."""
        socket_path = arguments[-1]
        bare.call(Path(socket_path), "daemon/stop", {})
        eventually(lambda: not os.path.lexists(socket_path))

    def _item(self, item):
        if isinstance(item, str):
            return item
        if "reset" in item:
            return RESET
        self._gates.append(self._provider.gate())
        return self._gates[-1]


@pytest.fixture(scope="module")
def released_package(released_source):
    """The released client, compiled, with the tests that it was released with."""
    folder, modules = released_source / "clients/typescript", PACKAGE / "node_modules"
    compiler = ("node", modules / "typescript/bin/tsc", "--noCheck", "--declaration", "false")
    run(*compiler, "--typeRoots", modules / "@types", cwd=folder)
    return folder


@pytest.mark.parametrize("suite", ["client", "resume"])
@pytest.mark.parametrize("client", ["today"] if WINDOWS else ["today", "released"])
def test_in_node(process, provider, tmp_path, request, client, suite):
    package = PACKAGE if client == "today" else request.getfixturevalue("released_package")
    limits = {"max_page_size": 3, "max_frame_bytes": 200_000}
    process.start(limits=limits | {"max_subscriber_backlog_bytes": 65_536})
    rig, report = Rig(process, provider), tmp_path / "report"
    env = process.env | {"PYTHON": sys.executable, "EMPTY_DATABASE": str(process.empty_database)}
    with socket.create_server(("127.0.0.1", 0)) as listening, report.open("w") as output:
        # The released tests take a connection that is open already, which Windows cannot pass on.
        passed = []
        if client == "released":
            passed.append(socket.create_connection(listening.getsockname()).detach())
            env["RIG_FD"] = str(*passed)
        node = subprocess.Popen(
            ["node", "--test-reporter=tap", package / f"test/{suite}.mjs"],
            env=env | {"RIG_PORT": str(listening.getsockname()[1])},
            pass_fds=passed,
            stdout=output,
        )
        for descriptor in passed:
            os.close(descriptor)
        listening.settimeout(60 * SLOWNESS)
        try:
            with listening.accept()[0] as ours, ours.makefile("rb") as lines:
                ours.settimeout(60 * SLOWNESS)
                for order, *arguments in map(json.loads, lines):
                    getattr(rig, order)(*arguments)
                    ours.sendall(b"\n")
            assert node.wait(30) == 0
        finally:
            node.kill()
            node.wait()
            print(report.read_text("utf-8"))
    assert re.search(r"(?m)^# pass [1-9]", report.read_text("utf-8"))


@pytest.mark.skipif(WINDOWS, reason="No earlier release runs on Windows")
def test_an_older_daemon_is_named_and_then_replaced(released_daemon, released_source, home):
    released_daemon.start()
    env = {"PYTHON": sys.executable, "RELEASE": str(released_source), "HOME": str(home)}
    report = run("node", "--test-reporter=tap", PACKAGE / "test/upgrade.mjs", env=os.environ | env)
    assert re.search(r"(?m)^# pass 3", report)


@pytest.fixture
def site(tmp_path):
    """The port of a web server that has the page, and the package's browser entry point."""
    entry = (
        PACKAGE
        / json.loads((PACKAGE / "package.json").read_text())["exports"]["./browser"]["default"]
    )
    folder = shutil.copytree(entry.parent, tmp_path / "site/sessiond").parent
    shutil.copy(PACKAGE / "test/page.html", folder / "index.html")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_in_a_browser(daemon, provider, site, tmp_path):
    origin = f"http://127.0.0.1:{site}"
    rpc = daemon.start(http={"listen": "127.0.0.1:0", "allow_origins": [origin]})
    url = rpc("daemon/status")["http_url"]
    admin, plain = (rpc("token/create", app="page", admin=each) for each in (True, False))

    with closing(Browser(tmp_path / "profile")) as browser:

        def page(function, *arguments):
            return browser.value(f"{function}(...{json.dumps(arguments)})")

        browser.open(f"{origin}/")
        page("connect", url, admin["token"])
        gate = provider.gate()
        provider.script(use(("clock", {"city": "Lima"})), say("Es ist ", "spät ", gate, "in Lima."))
        page("begin", "What time is it?")
        eventually(lambda: browser.texts("output") == ["Es ist spät "])
        gate.set()
        assert page("ended") == "completed"
        assert browser.texts("output") == ["Es ist spät in Lima."]
        assert provider.last()["messages"][-1]["content"] == "10:15 in Lima"

        # The daemon restarts while a tool runs in the page.
        provider.script(use(("slow", {})), say("Back."))
        page("begin", "Take your time")
        eventually(lambda: browser.value("'finishTool' in window"))
        daemon.stop()
        assert page("refusal", url, admin["token"]).startswith("NoDaemon: No daemon answers at")
        browser.value("finishTool('worth the wait')")
        rpc = daemon.start(http={"listen": url.removeprefix("http://")})
        assert page("ended") == "completed"
        assert browser.texts("output") == ["Back."]
        assert provider.last()["messages"][-1]["content"] == "worth the wait"

        assert page("attachAndRead", "é" * 10_000) == "é" * 10_000
        assert page("readLate", 1100) == {"count": 1100, "isInOrder": True}

        assert "does not know this token" in page("refusal", url, "sk-sessiond-wrong")
        assert "needs an admin token" in page("refusal", f"{url}/v1", plain["token"])
        assert "`token` is not" in page("refusal", url, "two words")
        assert "`url` is not" in page("refusal", "127.0.0.1:1", admin["token"])
        assert "is not sessiond" in page("refusal", origin, admin["token"])
        assert "was revoked" in page("watchAndRevoke", admin["token_id"])
        browser.open(f"http://localhost:{site}/")
        refused = page("refusal", url, plain["token"])
        assert refused.startswith("ConfigError") and f'Add "http://localhost:{site}"' in refused
        assert browser.seen("Runtime.exceptionThrown") == []


def test_the_schema_is_valid_openrpc(sessiond):
    script = "JSON.stringify(require('@open-rpc/meta-schema').openrpcDocument)"
    rules = json.loads(run("node", "--print", script, cwd=PACKAGE))
    del rules["$schema"]
    # It leaves JSON Schema itself to another document.
    # tests/server/test_openrpc.py checks those parts.
    rest = {"definitions": {"JSONSchemaObject": {"properties": {"$ref": {"type": "string"}}}}}
    names = ["https://meta.json-schema.tools" + end for end in ("", "/")]
    known = Registry().with_resources((name, DRAFT7.create_resource(rest)) for name in names)
    validator = Draft7Validator(rules, registry=known)
    document = json.loads(sessiond("schema").out)
    validator.validate(document)
    assert not validator.is_valid(document | {"methods": [{"name": "without/params"}]})


def test_it_finds_the_socket_where_python_does(home, monkeypatch):
    monkeypatch.chdir(home)
    no_runtime = {"SESSIOND_HOME": "", "XDG_RUNTIME_DIR": str(home / "none")}
    cases = [
        {"SESSIOND_HOME": "~/a b"},
        {"SESSIOND_HOME": "near/../by"},
        {"SESSIOND_SOCKET": "~/own.sock"},
        {"SESSIOND_SOCKET": "own.sock"},
        {"SESSIOND_HOME": "", "XDG_RUNTIME_DIR": str(home)},
        {"SESSIOND_HOME": "", "XDG_RUNTIME_DIR": ""},
        no_runtime | {"XDG_DATA_HOME": str(home / "data")},
        no_runtime | {"XDG_DATA_HOME": "not/absolute"},
        no_runtime | {"LOCALAPPDATA": ""},
    ]
    cases = [dict.fromkeys(("HOME", "USERPROFILE"), str(home / "me")) | case for case in cases]
    script = f"""for (const env of {json.dumps(cases)})
        console.log(new (require({json.dumps(str(PACKAGE))}).Client)({{ env }}).socket)"""
    found = run("node", "--eval", script).splitlines()
    for case, in_node in zip(cases, found, strict=True):
        with monkeypatch.context() as patch:
            for name, value in case.items():
                patch.setenv(name, value)
            wanted = Paths.from_environment().socket  # Windows itself takes `..` away first.
            assert Path(in_node) == (Path(os.path.normpath(wanted)) if WINDOWS else wanted), case


def test_the_manual_compiles_and_runs_where_it_is_installed(daemon, provider, rpc, tmp_path):
    """Each example is an ES module, unless it calls `require`."""
    page = (ROOT / "docs/typescript.md").read_text("utf-8")
    shipped = json.loads((PACKAGE / "package.json").read_text())
    assert "dependencies" not in shipped
    installed = tmp_path / "node_modules/sessiond"
    for folder in shipped["files"]:
        shutil.copytree(PACKAGE / folder, installed / folder)
    shutil.copy(PACKAGE / "package.json", installed)

    examples = {
        tmp_path / f"example{number}.{'cts' if 'require(' in code else 'mts'}": code
        for number, code in enumerate(re.findall(r"```ts\n(.*?)```", page, re.DOTALL))
    }
    assert {path.suffix for path in examples} == {".cts", ".mts"}
    for path, code in examples.items():
        path.write_text(code, "utf-8")
    mistakes = shutil.copy(PACKAGE / "test/types.mts", tmp_path)
    options = "--strict --skipLibCheck --module node16 --target es2022 --lib es2022 --types node"
    # So short a run is over before optimizing or collecting garbage pays.
    brief = ["--no-opt", "--max-semi-space-size=128", "--min-semi-space-size=128"]
    compiler = ["node", *brief, PACKAGE / "node_modules/typescript/bin/tsc", *options.split()]
    run(*compiler, "--typeRoots", PACKAGE / "node_modules/@types", mistakes, *examples)

    for path, code in examples.items():
        provider.script(*[use(("clock", {"city": "Lima"}))] * ("clock" in code))
        said = run("node", path.with_suffix(path.suffix.replace("t", "j")), env=daemon.env)
        assert ("not_found" if "NotFound" in code else "ok") in said, code
    sent = [json.dumps(request["messages"]) for request in provider.requests()]
    assert "Prefers trains" in sent[0]
    assert any("10:15 in Lima" in request for request in sent)
