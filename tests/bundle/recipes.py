"""Runs the recipes of docs/shipping.md: `python -m tests.bundle.recipes dist/sessiond [NAME...]`.

Electron and Tauri are not installed, so stand-ins play the few calls that the recipes make to them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.bundle.machine import check, new_machine
from tests.support import documents
from tests.support.browser import CHROMIUM, Browser
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "clients/typescript"

ELECTRON = """
const app = new (require("node:events"))();
app.getPath = () => process.argv[3];
app.quit = () => app.emit("will-quit", { preventDefault() {} }) || process.exit(0);
process.resourcesPath = process.argv[2];
const sender = { send: (_, event) => event.type === "text.delta" && console.log(event.text) };
const handle = (_, run) => setImmediate(() => run({ sender }, process.argv[4]).then(app.quit));
module.exports = { app, ipcMain: { handle } };
"""
TAURI = """
mod sessiond;
fn main() -> std::io::Result<()> {
    let given: Vec<std::path::PathBuf> = std::env::args_os().map(Into::into).collect();
    if given[3].ends_with("stop") {
        return sessiond::stop(&given[1], &given[2]);
    }
    Ok(print!("{}", sessiond::connect(&given[1], &given[2])?))
}
"""
PAGE = """<!doctype html><script type="importmap">{"imports": {
"@tauri-apps/api/core": "./tauri.js", "sessiond/browser": "./sessiond/browser.js"}}</script>"""
ASK_IN_PAGE = """import("./host.js").then(async ({ connect }) => {
  const host = await connect();
  const { text } = await (await host.createThread()).ask("From the page");
  return [text, (await host.listTokens()).length];
})"""
MORE_OF_THE_APP = """
import os
from sessiond import Attachment, Client

with EmbeddedClient("other", settings=SETTINGS | {"daemon": {"memory_backend": "dict"}}) as host:
    host.add_memory("Keeps bees")
    host.create_thread().ask([{"type": "text", "text": "Read"}, Attachment.from_path("a.pdf").part])
with Client(start=True) as host:
    assert host.status().pid != os.getpid()
    host.call("daemon/stop")
"""


def recipe(language, start):
    page = (ROOT / "docs/shipping.md").read_text("utf-8")
    (code,) = re.findall(rf"```{language}\n({re.escape(start)}.*?)```", page, re.DOTALL)
    return code.replace("ollama/llama3.2", "lab/big")


def needed(program):
    return shutil.which(program) or sys.exit(f"Install {program}, or name the other recipes.")


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")
    return file


@contextmanager
def installed_app(built):
    """Yield a machine and an app's two folders. The user's variables point at another daemon."""
    with new_machine() as machine:
        resources, data = machine.folder / "resources", machine.folder / "app data"
        shutil.copytree(built, resources / "sessiond")  # As a packager that drops the links.
        users, machine.home = machine.home, data / "sessiond"
        machine.env["SESSIOND_SOCKET"] = str(users / "users.sock")
        machine.configure()
        try:
            yield machine, resources, data
            eventually(lambda: not (machine.home / "sessiond.sock").exists())
            assert not users.exists()
        finally:
            own = {"SESSIOND_HOME": str(machine.home), "SESSIOND_SOCKET": ""}
            machine.run(resources / "sessiond/sessiond", "stop", **own)


def electron(built):
    with installed_app(built) as (machine, resources, data):
        modules = machine.folder / "node_modules"
        write(modules / "electron/index.js", ELECTRON)
        shutil.copytree(CLIENT / "dist", modules / "sessiond/dist")
        shutil.copy(CLIENT / "package.json", modules / "sessiond")
        main = write(machine.folder / "main.js", recipe("js", "// main.js"))
        for text in ("First run", "Second run"):
            assert machine.run(needed("node"), main, resources, data, text) == "ok\n"
            eventually(lambda: not (machine.home / "sessiond.sock").exists())
        assert "First run" in machine.sent() and "Second run" in machine.sent()


def tauri(built):
    with (
        installed_app(built) as (machine, resources, data),
        served(machine.folder / "site") as origin,
    ):
        site, program = machine.folder / "site", machine.folder / "app"
        source = recipe("rust", "// sessiond.rs").replace('r#"[', f'r#"["{origin}", ')
        write(machine.folder / "sessiond.rs", source)
        main = write(machine.folder / "main.rs", TAURI)
        subprocess.run(
            [needed("rustc"), "--edition=2021", "-Dwarnings", "-o", program, main], check=True
        )
        shutil.copytree(CLIENT / "dist/browser", site / "sessiond")
        write(site / "index.html", PAGE)
        write(site / "host.js", recipe("js", "// host.js"))
        write(site / "tauri.js", "export const invoke = async () => window.answers;")
        needed(CHROMIUM or "chromium")
        with closing(Browser(machine.folder / "profile")) as browser:
            browser.open(f"{origin}/")
            for _ in range(2):
                answers = machine.run(program, resources, data, "connect")
                browser.value(f"window.answers = {json.dumps(answers)}")
                assert browser.value(ASK_IN_PAGE) == ["ok", 1]
        first, second = (json.loads(line)["result"] for line in answers.splitlines())
        opens = partial(
            may_open, **{name: (first | second)[name] for name in ("http_url", "token")}
        )
        assert opens("tauri://localhost") and opens("http://tauri.localhost")
        assert not opens("http://localhost:1")
        machine.run(program, resources, data, "stop")


@contextmanager
def served(folder):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def may_open(origin, http_url, token):
    url, protocols = f"{http_url.replace('http', 'ws')}/rpc", ["sessiond", f"bearer.{token}"]
    try:
        with connect(url, origin=origin, subprotocols=protocols, proxy=None):
            return True
    except InvalidStatus:
        return False


def pyinstaller(built):
    with new_machine() as machine:
        work = machine.folder / "work"
        code = recipe("python", "from platformdirs").replace(
            "http://127.0.0.1:8080/v1", machine.provider.url
        )
        write(work / "app.py", f'print("The app begins")\n{code}{MORE_OF_THE_APP}')
        # A plug-in as pip would have installed it.
        about = work / "packages/dict_backend-1.dist-info"
        write(about / "METADATA", "Metadata-Version: 2.1\nName: dict-backend\nVersion: 1\n")
        write(
            about / "entry_points.txt",
            "[sessiond.memory_backends]\ndict = dict_backend:DictBackend",
        )
        shutil.copy(ROOT / "examples/dict_backend.py", about.parent)
        freeze = [sys.executable, "-m", "PyInstaller", "--log-level=ERROR", "--onefile", "app.py"]
        subprocess.run(
            freeze, cwd=work, env=os.environ | {"PYTHONPATH": str(about.parent)}, check=True
        )
        program = shutil.move(work / "dist/app", machine.folder)
        shutil.rmtree(work)
        (machine.folder / "a.pdf").write_bytes(documents.pdf("The rent is 900 pesos"))
        machine.configure()
        for _ in range(2):
            assert machine.run(program) == "The app begins\nok\n"
            assert "900 pesos" in machine.sent() and "Keeps bees" in machine.sent()
            eventually(lambda: not (machine.home / "sessiond.sock").exists())
        assert json.dumps(machine.provider.requests()[-2]).count("Hello") == 2
        assert json.loads(machine.run(program, "--sessiond-run", "sessiond", "schema"))["methods"]
        assert "The app begins" not in (machine.home / "sessiond.log").read_text("utf-8")
        return f"{Path(program).stat().st_size / 1e6:.0f} MB as one file"


def main(built, *names):
    recipes = {each.__name__: each for each in (electron, tauri, pyinstaller)}
    for name in names or recipes:
        check(recipes[name], built)


if __name__ == "__main__":
    main(*sys.argv[1:])
