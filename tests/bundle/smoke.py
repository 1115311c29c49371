"""Checks a bundle as its user meets it: `python -m tests.bundle.smoke dist/sessiond`.

The bundle is copied to another folder first. The Python that runs this also plays the user's own
programs: an MCP server, and one to wrap.
"""

import base64
import json
import os
import re
import shutil
import sys
from io import BytesIO
from pathlib import Path

from PIL import Image

from tests.bundle.machine import check, new_machine
from tests.support import documents
from tests.support.provider import use
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
VOCABULARY = Path(os.environ.get("TEST_DATA", ""), "tiktoken").absolute()
MAX_BYTES = 120_000_000
LOCAL_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "local"
MARKS = {
    "a2a": "a2a_sdk",
    "acp": "agent_client_protocol",
    "browser": "playwright",
    "embeddings": "onnxruntime",
    "http": "uvicorn",
    "local": "xllamacpp",
    "mcp": "mcp",
    "otel": "opentelemetry_sdk",
    "postgres": "asyncpg",
}
"""For each extra, a package that only it brings."""
WRAPPED = """
import json, os, urllib.request as web
body = json.dumps({"model": "default", "messages": [{"role": "user", "content": "Wrapped"}]})
headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
headers["content-type"] = "application/json"
request = web.Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body.encode(), headers)
print(json.dumps([json.load(web.urlopen(request))["choices"][0]["message"], dict(os.environ)]))
"""


class Bundle:
    def __init__(self, built, machine):
        self.machine, self.provider = machine, machine.provider
        self.folder = shutil.copytree(built, machine.folder / "An App/sessiond", symlinks=True)
        self.program = self.folder / "sessiond"
        self.extras = {
            extra for extra, name in MARKS.items() if any(self.folder.glob(f"*/{name}-*.dist-info"))
        }

    def __call__(self, *arguments, **options):
        return self.machine.run(self.program, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def reconfigure(self, more=""):
        self("stop")
        self.machine.configure(more)

    def leaks_in(self, environ):
        folder = str(self.folder)
        return [name for name, value in environ.items() if folder in value or "_PYI" in name]


def size(sessiond):
    files = [each for each in sessiond.folder.rglob("*") if each.is_file()]
    total = sum(each.lstat().st_size for each in files)
    assert total < MAX_BYTES or not sessiond.extras <= {"http", "mcp"}, total
    return f"{total / 1e6:.0f} MB, with the extras {', '.join(sorted(sessiond.extras)) or 'none'}"


def every_command_loads(sessiond):
    assert "sessiond, version" in sessiond("--version", PATH="", HOME="")
    assert {"ask", "serve", "wrap"} <= set(re.findall(r"(?m)^  (\w+) ", sessiond("--help")))
    for group, command in (("thread", "report"), ("db", "backup")):
        assert command in sessiond(group, "--help")
    assert json.loads(sessiond("schema")) == json.loads(
        sessiond.machine.run(sys.executable, "-P", "-m", "sessiond", "schema")
    )
    fresh = sessiond("config", "init", SESSIOND_HOME=str(sessiond.machine.folder / "fresh"))
    assert "idle_after_s" in Path(fresh.strip()).read_text("utf-8")


def a_turn_starts_the_daemon(sessiond):
    sessiond.provider.script("Grüße")
    assert sessiond("ask", "The harbour opens at nine. " * 200).strip() == "Grüße"


def no_library_of_another_python_is_loaded(sessiond):
    if sys.platform != "linux":
        return "skipped, since only Linux lists them"
    maps = Path(f"/proc/{sessiond.json('status')['pid']}/maps").read_text("utf-8")
    libraries = set(re.findall(r"(?m) (/.*\.so[.\d]*)$", maps))
    outside = {Path(each).name for each in libraries if not each.startswith(str(sessiond.folder))}
    of_libc = re.compile(r"(ld-.*|lib(c|m|dl|rt|util|pthread|resolv|nss_\w+))\.so")
    assert libraries and all(map(of_libc.match, outside)), outside
    return f"from outside, only {', '.join(sorted(outside))}"


def a_compaction(sessiond):
    for number in range(3):
        sessiond("ask", f"Ferry {number} is late. " * 200, "--resume")
    sessiond("thread", "compact", "--min-tokens", "0", "--keep-recent-tokens", "0")
    sessiond("ask", "And now?", "--resume")
    assert "A scripted summary" in sessiond.machine.sent()


def a_pdf_a_word_file_and_images(sessiond):
    folder = sessiond.machine.folder
    (folder / "a.pdf").write_bytes(documents.pdf("The rent is 900 pesos"))
    (folder / "a.docx").write_bytes(documents.docx(documents.paragraph("Marrowbone")))
    images = ["a.png", "a.jpg", "a.webp", "a.gif"]
    for name in images:
        Image.new("RGB", (9000, 90), "teal").save(folder / name)
    sessiond(
        "ask", "Read", "--resume", *(f"--attach={each}" for each in ["a.pdf", "a.docx", *images])
    )
    sent = sessiond.machine.sent()
    assert "900 pesos" in sent and "Marrowbone" in sent
    found = [
        Image.open(BytesIO(base64.b64decode(each))) for each in re.findall(r'base64,([^"]+)', sent)
    ]
    assert len(found) == len(images) and all(each.width < 9000 for each in found)


def a_restart(sessiond):
    before = sessiond.json("status")["pid"]
    assert sessiond.json("restart")["restarted"]
    sessiond("ask", "Still there?", "--resume")
    assert sessiond.json("status")["pid"] != before and "900 pesos" in sessiond.machine.sent()
    assert "harbour" in sessiond("search", "harbours")
    sessiond("db", "check")


def a_report(sessiond):
    page = sessiond("thread", "report", "--output", "-")
    assert "A scripted summary" in page and "<style" in page


def structured_output(sessiond):
    (sessiond.machine.folder / "shape.json").write_text('{"type": "object", "required": ["a"]}')
    sessiond.provider.script('{"a": 1}')
    assert json.loads(sessiond("ask", "Shape it", "--schema", "shape.json")) == {"a": 1}


def an_export_and_an_import(sessiond):
    (sessiond.machine.folder / "all.jsonl").write_text(sessiond("export"), "utf-8")
    chat = [{"role": "user", "content": "Quokkas"}, {"role": "assistant", "content": "Yes"}]
    (sessiond.machine.folder / "chat.json").write_text(json.dumps(chat))
    sessiond("import", "all.jsonl", "chat.json")
    assert "Quokkas" in sessiond("search", "quokka")


def the_tokenizer(sessiond):
    log = sessiond.machine.home / "sessiond.log"
    assert "counting with estimate" in log.read_text("utf-8")
    assert "vocabulary is not on this machine" in sessiond("doctor", "--json")
    if not VOCABULARY.is_dir():
        return "only the estimate, since TEST_DATA names no vocabulary"
    sessiond("stop")
    sessiond("import", "chat.json", TIKTOKEN_CACHE_DIR=str(VOCABULARY))
    sessiond("stop")
    assert "counting with o200k_base" in log.read_text("utf-8")
    return None


def stdio(sessiond):
    answer = sessiond("stdio", input='{"jsonrpc": "2.0", "id": 1, "method": "thread/list"}')
    assert json.loads(answer)["result"]["threads"]


def the_services_files(sessiond):
    """It is started by its bare name, so its own arguments do not say where it is."""
    text = sessiond.machine.run(
        "sessiond", "service", "install", "--dry-run", PATH=str(sessiond.folder)
    )
    assert str(sessiond.program) in text and "_internal" not in text
    assert sys.platform != "linux" or f'ExecStart="{sessiond.program}" serve\n' in text


def the_command_that_windows_runs_at_login(sessiond):
    sessiond("stop")
    variables = sessiond.machine.folder / "login.toml"
    variables.write_text(f"SESSIOND_HOME = '{sessiond.machine.home}'", "utf-8")
    elsewhere = str(sessiond.machine.folder / "elsewhere")
    sessiond("--sessiond-run", "sessiond.operate.bundle_login", variables, SESSIOND_HOME=elsewhere)
    assert sessiond.json("restart", "--if-older")["pid"]


def wrap(sessiond):
    command = ("wrap", "--", sys.executable, "-c", WRAPPED)
    if "http" not in sessiond.extras:
        return says_how_to_get(sessiond, "http", *command)
    for own in ({}, {"LD_LIBRARY_PATH": str(sessiond.machine.folder / "lib")}):
        reply, environ = json.loads(sessiond(*command, **own))
        assert reply["content"] == "ok" and sessiond.leaks_in(environ) == []
        assert environ.get("LD_LIBRARY_PATH") == own.get("LD_LIBRARY_PATH")
    return None


def mcp(sessiond):
    if "mcp" not in sessiond.extras:
        return says_how_to_get(sessiond, "mcp", "mcp")
    server = [str(ROOT / "tests/support/mcp_server.py"), str(sessiond.machine.folder)]
    sessiond.reconfigure(f"""
        [mcp_servers.box]
        command = {json.dumps(sys.executable)}
        args = {json.dumps(server, ensure_ascii=False)}
        pass_env = ["LD_LIBRARY_PATH"]
        [agents.boxed]
        mcp_servers = ["box"]
        tools.permissions = {{ "box.*" = "allow" }}
    """)
    sessiond.provider.script(use(("box_env", {})))
    sessiond("ask", "Look", "--agent", "boxed")
    result = sessiond.provider.last()["messages"][-1]["content"]
    assert '"cwd"' in result and "LD_LIBRARY_PATH" not in result and "_PYI" not in result, result
    client = {"name": "smoke", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    assert "serverInfo" in sessiond("mcp", input=json.dumps(request) + "\n")
    return None


def a2a(sessiond):
    before = sessiond.json("status")["pid"]
    sessiond.machine.configure('[http]\nlisten = "127.0.0.1:0"\na2a = true')
    if "a2a" in sessiond.extras:
        sessiond("restart")
        assert sessiond.json("status")["http_url"]
        return None
    remark = says_how_to_get(sessiond, "a2a", "restart")
    assert sessiond.json("status")["pid"] == before
    return remark


def browse(sessiond):
    if "browser" in sessiond.extras:
        return "not checked, since it needs Chromium"
    command = ("browse", "--goal", "Look", sessiond.provider.url)
    return says_how_to_get(sessiond, "browser", *command)


def a_plugin(sessiond):
    sessiond.reconfigure('[daemon]\nmemory_backend = "dropped_in:DictBackend"')
    assert "`plugins` folder" in sessiond("config", "check", status=1)
    (sessiond.folder / "plugins").mkdir(exist_ok=True)
    shutil.copy(ROOT / "examples/dict_backend.py", sessiond.folder / "plugins/dropped_in.py")
    sessiond("memory", "add", "Keeps bees")
    assert "Keeps bees" in sessiond("memory", "list")
    sessiond.reconfigure()
    assert "Keeps bees" not in sessiond("memory", "list")


def the_local_model(sessiond):
    command = ("ask", "Say hello.", "--model", LOCAL_MODEL)
    if "local" not in sessiond.extras:
        return says_how_to_get(sessiond, "local", *command)
    sessiond("stop")
    answer = sessiond(*command, **downloading()).strip()
    assert answer
    return f"it said {answer[:40]!r}"


def the_local_embedder(sessiond):
    if "embeddings" not in sessiond.extras:
        return "not in this bundle"
    sessiond.reconfigure(f'embedder = "{EMBEDDER}"')
    sessiond("memory", "add", "Owns a golden retriever", **downloading())
    eventually(lambda: "retriever" in sessiond("memory", "recall", "Which dog?"), 300)
    return None


def downloading():
    """The variables with which this shell reaches a model hub."""
    wanted = re.compile(r"HF_(HUB_.*|ENDPOINT)|SSL_CERT_.*|.*_PROXY", re.IGNORECASE)
    found = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
    cache = os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")
    if VOCABULARY.is_dir():  # Or the daemon would download that too.
        found["TIKTOKEN_CACHE_DIR"] = str(VOCABULARY)
    return found | {"HF_HOME": cache, "SESSIOND_OFFLINE": "0"}


def says_how_to_get(sessiond, extra, *command):
    said = " ".join(sessiond(*command, status=1).split())
    assert f"`{extra}` in the EXTRAS of `make bundle`" in said and "pip" not in said, said
    return "not in this bundle, and it says so"


STEPS = (
    size,
    every_command_loads,
    a_turn_starts_the_daemon,
    no_library_of_another_python_is_loaded,
    a_compaction,
    a_pdf_a_word_file_and_images,
    a_restart,
    a_report,
    structured_output,
    an_export_and_an_import,
    the_tokenizer,
    stdio,
    the_services_files,
    the_command_that_windows_runs_at_login,
    wrap,
    mcp,
    browse,
    a2a,
    a_plugin,
    the_local_model,
    the_local_embedder,
)


def main(built):
    with new_machine() as machine:
        machine.configure()
        sessiond = Bundle(built, machine)
        try:
            for step in STEPS:
                check(step, sessiond)
        finally:
            sessiond("stop")


if __name__ == "__main__":
    main(*sys.argv[1:])
