"""Real daemons in temporary homes: as a process, or on a thread of the test's own process."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import anyio

from sessiond import daemon
from sessiond.config.load import load_settings
from sessiond.config.paths import Paths
from sessiond.core.errors import sole
from sessiond.platform import processes
from tests.support import postgres
from tests.support.forking import CAN_FORK, Forked
from tests.support.rpc import Rpc, RpcError
from tests.support.waiting import SLOWNESS, MovableClock, eventually

ROOT = Path(__file__).parents[2]
WINDOWS = sys.platform == "win32"

_NOT_INHERITED = re.compile(
    r"^(SESSIOND|OTEL|TIKTOKEN|LISTEN|NOTIFY)_|_(API_KEY|BASE_URL|API_BASE)$|^HF_TOKEN$"
    r"|^PYTHONDONTWRITEBYTECODE$"  # With it, every process would compile sessiond anew.
)
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "TMPDIR")


def clean_environment(home):
    kept = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.search(name)}
    return kept | {"SESSIOND_HOME": str(home), "SESSIOND_OFFLINE": "1", "PYTHONPATH": str(ROOT)}


def merged(base, over):
    both = {key for key in over if isinstance(base.get(key), dict) and isinstance(over[key], dict)}
    return base | over | {key: merged(base[key], over[key]) for key in both}


def to_toml(table, path=()):
    """Keys whose value is None are left out."""
    lines = [f"[{'.'.join(map(json.dumps, path))}]"] if path else []
    lines += [
        f"{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in table.items()
        if value is not None and not isinstance(value, dict)
    ]
    tables = [to_toml(v, (*path, k)) for k, v in table.items() if isinstance(v, dict)]
    return "\n".join(lines + tables)


class BaseDaemon:
    forks = False
    """Whether processes may be forked. They are not if Python itself would start differently."""
    empty_database = None
    """A file to begin from, which spares a start the migrations."""

    def __init__(self, home, provider_url):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.env = clean_environment(home)
        self._plain_env = dict(self.env)
        self.socket = self.home / "sessiond.sock"
        self.database = self.home / "sessiond.db"
        self.config = {
            "providers": {
                "lab": {
                    "base_url": provider_url,
                    "context_window": 1_000_000,
                    "retry_delay_s": 0.01,
                }
            },
            "agents": {"default": {"model": "lab/big"}},
            "context": {"summarizer_model": "small"},
            # A busy test machine must not make memory late.
            "memory": {
                "block_deadline_ms": 20_000,
                "recall_each_turn_ms": 20_000,
                "extract": False,
            },
            "daemon": {"shutdown_grace_s": 0},
        }
        self._connections = []

    @property
    def url(self):
        return self.config.get("database", {}).get("url")

    def configure(self, lab=None, agent=None, **tables):
        """`lab` and `agent` are short for the scripted provider's and default agent's tables."""
        short = {"providers": {"lab": lab} if lab else {}, "agents": {"default": agent or {}}}
        self.config = merged(merged(self.config, short), tables)
        (self.home / "config.toml").write_text(to_toml(self.config), "utf-8")

    def deciding(self, **table):
        """Name the scripted provider as the decision model."""
        url = f"{self.config['providers']['lab']['base_url']}/systemone"
        self.configure(decisions={"api": "systemone", "url": url, "deadline_ms": 20_000} | table)
        return self

    def start(self, **config):
        """Returns a connection to the new daemon."""
        self.configure(**config)
        if self.empty_database and not self.url and not self.database.exists():
            shutil.copy(self.empty_database, self.database)
        self._launch()
        return self.connect()

    def restart(self, **config):
        self.stop()
        return self.start(**config)

    def reload(self, **config):
        self.configure(**config)
        self.connect()("daemon/reload")

    def connect(self):
        self._connections.append(Rpc(self.socket))
        return self._connections[-1]

    def is_serving(self):
        with suppress(RpcError), closing(Rpc(self.socket)) as rpc:
            return bool(rpc("daemon/status"))
        return False

    def ask_to_stop(self):
        """Windows has no SIGTERM that another process can send."""
        with suppress(OSError), closing(Rpc(self.socket)) as rpc:
            rpc("daemon/stop")

    def close(self):
        self.stop()
        for connection in self._connections:
            connection.close()

    def sql(self, statement):
        if self.url:
            return postgres.sql(self.url, statement)
        with closing(sqlite3.connect(self.database)) as db, db:
            return db.execute(statement).fetchall()

    def drafts(self):
        """The text that is stored of each streaming reply."""
        found = dict(self.sql("SELECT id, draft FROM turns WHERE draft IS NOT NULL"))
        for turn_id, text in self.sql("SELECT turn_id, text FROM draft_pieces ORDER BY pk"):
            found[turn_id] = found.get(turn_id, "") + text
        return list(found.values())

    def tables(self):
        """Each table's rows, as text."""
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
        if self.url:
            listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        return {name: str(self.sql(f"SELECT * FROM {name}")) for (name,) in self.sql(listing)}

    def stored_bytes(self):
        """The database file and its WAL; of PostgreSQL, only the rows."""
        files = b"".join(path.read_bytes() for path in self.home.glob("sessiond.db*"))
        return str(self.tables()).encode() if self.url else files

    def _may_fork(self):
        changed = self.env.items() ^ self._plain_env.items()
        return (
            CAN_FORK
            and self.forks
            and not any(name.startswith(_READ_AT_START) for name, _ in changed)
        )

    def _run_forked(self, arguments, input):
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("in", "out", "err")]
            streams[0].write_bytes(input)
            child = Forked(arguments, self.env, Path.cwd(), streams)
            try:
                status = child.wait(100)
            finally:
                child.kill()
            return subprocess.CompletedProcess(
                arguments, status, *map(Path.read_bytes, streams[1:])
            )

    def cli(self, *arguments, input="", check=True):
        input = input.encode() if isinstance(input, str) else input
        if self._may_fork():
            done = self._run_forked(arguments, input)
        else:
            command = [sys.executable, "-m", "sessiond", *arguments]
            done = subprocess.run(
                command, env=self.env, input=input, capture_output=True, timeout=100 * SLOWNESS
            )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done


class DaemonProcess(BaseDaemon):
    process = None
    command = (sys.executable, "-m", "sessiond", "serve")

    @property
    def log(self):
        return (self.home / "stderr.log").read_text("utf-8")

    def spawn(self):
        if self._may_fork() and self.command == DaemonProcess.command:
            return Forked(
                ["serve"], self.env, self.home, [os.devnull, *[self.home / "stderr.log"] * 2]
            )
        with (self.home / "stderr.log").open("a") as log:
            return subprocess.Popen(self.command, env=self.env, stderr=log, cwd=self.home)

    def _launch(self):
        self.process = self.spawn()

        def answers():
            assert self.process.poll() is None, self.log
            with suppress(OSError):
                Rpc(self.socket).close()
                return True
            return False

        eventually(answers, 60)

    def terminate(self):
        self.ask_to_stop() if WINDOWS else self.process.terminate()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process and self.process.poll() is None:
            self.terminate()
            try:
                assert self.process.wait(30 * SLOWNESS) == 0, self.log
            finally:
                self.kill()


class DaemonThread(BaseDaemon):
    """Starts faster than a process, and its clock can be moved."""

    def __init__(self, home, provider_url):
        super().__init__(home, provider_url)
        self.clock = MovableClock()
        self._thread = None
        self._errors = []

    @property
    def host(self):
        return self._daemon.host

    def _launch(self):
        paths = Paths.from_environment(self.env)
        load = partial(load_settings, paths.config)
        settings = load()
        ready, self._stop = threading.Event(), threading.Event()

        async def serve():
            async with daemon.running(settings, paths, self.clock, load) as (self._daemon, stop):
                ready.set()
                while not self._stop.is_set() and not stop.is_set():
                    await anyio.sleep(0.01)

        def run():
            try:
                processes.run_event_loop(serve)
            except Exception as error:
                self._errors.append(sole(error))
            ready.set()

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        ready.wait()
        self._raise_errors()

    def stop(self):
        if self._thread:
            self._stop.set()
            self._thread.join(30)
            if stuck := sys._current_frames().get(
                self._thread.ident if self._thread.is_alive() else 0
            ):
                raise AssertionError(f"it did not stop:\n{''.join(traceback.format_stack(stuck))}")
            self._raise_errors()

    def _raise_errors(self):
        if self._errors:
            raise self._errors.pop()
