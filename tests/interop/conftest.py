"""Runs other people's programs with a home of their own, and no way out but the daemon."""

import os
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.support.web import LISTEN, Web

QUIET = {
    "DO_NOT_TRACK": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "NO_COLOR": "1",
}


class _DeadEnd(BaseHTTPRequestHandler):
    def refuse(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    do_CONNECT = do_GET = do_POST = refuse


@pytest.fixture
def dead_end():
    """A proxy that forwards nothing. A program that asks it for anything fails its test."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _DeadEnd) as server:
        server.asked = []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    assert not server.asked


class Outside:
    """Where the programs run, and what the daemon has stored of them."""

    def __init__(self, web, home, proxy):
        self.web, self.home, self.url = web, home, f"{web.url}/v1"
        self.root = Path(os.environ["INTEROP"])
        self.env = QUIET | {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.env |= {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": web.token}
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
        self.env |= proxies | {name.upper(): value for name, value in proxies.items()}
        (home / "work").mkdir()

    def installed(self, name):
        """The folder of a program that not every machine can install. Without it, skip."""
        if not (self.root / f"{name}.done").exists():
            log = self.root / f"{name}.log"
            why = log.read_text().strip()[-300:] if log.exists() else "run `make interop`"
            pytest.skip(f"{name} could not be installed: {why}")
        return self.root / name

    def write(self, path, text):
        (file := self.home / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def run(self, *command, check=True):
        done = subprocess.run(
            command,
            env=self.env,
            cwd=self.home / "work",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def threads(self):
        return [self.web.rpc.on(each["thread_id"]) for each in self.web.threads()]

    def said(self, thread):
        """Each message but the system's: its text, or the names of the tools that it calls."""
        return [
            (each["role"], [call["name"] for call in each["tool_calls"]] or each["text"])
            for each in thread.messages()
            if each["role"] != "system"
        ]


@pytest.fixture
def outside(process, tmp_path, dead_end):
    web = Web(process.start(http=LISTEN))
    yield Outside(web, tmp_path, dead_end)
    web.http.close()
    assert "Traceback" not in process.log


@pytest.fixture
def the_thread(outside, process):
    """Returns what was said, once sure that one thread holds every message that was stored."""

    def read():
        (thread,) = outside.threads()
        assert process.sql("SELECT count(*) FROM threads") == [(1,)]
        assert process.sql("SELECT count(*) FROM messages") == [(len(thread.messages()),)]
        assert thread("thread/get")["title"] == outside.said(thread)[0][1]
        return outside.said(thread)

    return read
