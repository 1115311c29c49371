"""A throwaway PostgreSQL server, on a socket in a temporary folder."""

import asyncio
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import asyncpg

from sessiond.config.settings import DatabaseSettings
from sessiond.platform import files
from sessiond.store.postgres import database
from sessiond.store.postgres.admin_connection import visiting
from sessiond.store.postgres.connector import Connector
from sessiond.store.postgres.lease_connection import LeaseConnection
from tests.support.waiting import eventually

PASSWORD = "hunter2-swordfish"
MISSING = "PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql"
LONG_LEASE_S = 3600.0
"""No stall of the test machine outlasts it. A test that needs its end brings that about."""

# None of this is needed to outlast a crash of the server alone.
_THRIFTY = (
    "fsync=off full_page_writes=off wal_level=minimal max_wal_senders=0 wal_init_zero=off "
    "autovacuum=off max_logical_replication_workers=0 shared_buffers=16MB"
)
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"

_thread, _runner, _connections = ThreadPoolExecutor(1), asyncio.Runner(), {}


def binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian and debian[-1])
    return Path(found).resolve().parent if found else None


def sql(url, statement):
    """From any thread, whether or not it has an event loop. The connection is kept."""

    async def run():
        if url not in _connections or _connections[url].is_closed():
            _connections[url] = await asyncpg.connect(url, statement_cache_size=0)
        return [tuple(row) for row in await _connections[url].fetch(statement)]

    return _aside(run)


def _aside(work):
    return _thread.submit(lambda: _runner.run(work())).result()


async def _hang_up():
    while _connections:
        _connections.popitem()[1].terminate()
    await asyncio.sleep(0)


@contextmanager
def quick_starts(url):
    """Daemons on threads share compiled statements, and open fewer connections.

    Those two are most of what a short test costs. The cache's key holds the dialect.
    """
    make, cache = Connector.engine, {}

    async def acquainted():
        async with visiting(DatabaseSettings(url=url)) as visit:
            return await visit.look(lambda connection: connection.dialect)

    def sharing(connector):
        engine = make(connector)
        engine.sync_engine.dialect = dialect
        engine.update_execution_options(compiled_cache=cache)
        return engine

    dialect = _aside(acquainted)
    with mock.patch.object(Connector, "engine", sharing), mock.patch.object(database, "READERS", 2):
        yield


class Postgres:
    """Daemons log in with a password, as a role that owns its database and no more."""

    def __init__(self, durable=False, seed=None):
        """Servers that are given the same `seed` folder run initdb only once between them."""
        self.folder = Path(tempfile.mkdtemp(prefix="pg-"))
        self._numbers, self._process = itertools.count(), None
        self._options = ["-h", "", "-k", self.folder, "--password_encryption=md5"]
        self._options += [] if durable else [f"--{each}" for each in _THRIFTY.split()]
        self._reused = self._emptying = None
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to be root.
        if self._user:
            shutil.chown(self.folder, self._user)
        if seed:
            self._share(seed)
        else:
            self._install()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def url(self, name):
        return f"postgresql://sessiond:{PASSWORD}@/{name}?host={self.folder}"

    def admin(self, statement):
        return sql(f"postgresql://admin@/postgres?host={self.folder}", statement)

    def create(self, empty=False):
        """Returns the URL of a new database."""
        name, template = f"test{next(self._numbers)}", "template0" if empty else "migrated"
        self.admin(f"CREATE DATABASE {name} OWNER sessiond TEMPLATE {template}")
        return self.url(name)

    def blank(self):
        """Like `create`, and cheaper, but it is the same database each time, emptied."""
        if self._reused:
            sql(self._reused, self._emptying)
        else:
            self._reused = self.create()
            self._emptying = _restoring(self._reused)
        return self._reused

    def start(self):
        def answers():
            assert self._process.poll() is None, self.log
            with suppress(OSError, asyncpg.PostgresError):
                return self.admin("SELECT 1")

        if not self._process:
            self._process = self._spawn("postgres", *self._options)
            eventually(answers, 60, 0.03)

    def stop(self, crash=False):
        """After a `crash` the server has to replay its log."""
        if self._process:
            _aside(_hang_up)
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def disconnect(self, daemon_id):
        """End one daemon's connections, as a network fault would."""
        mine = f"application_name = 'sessiond {daemon_id}'"
        return self.admin(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {mine}")

    def evict(self, url, daemon_id):
        """End a daemon's lease, as the others do once it has expired."""

        async def end():
            link = LeaseConnection(Connector(DatabaseSettings(url=url)), LONG_LEASE_S)
            await link.join(predecessor=daemon_id)
            await link.leave()

        _aside(end)

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def _install(self):
        setup = ["-U", "admin", "-E", "UTF8", "--locale=C", "--auth=trust", "--no-sync"]
        assert self._spawn("initdb", *setup).wait() == 0, self.log
        (self.folder / "data/pg_hba.conf").write_text("local all admin trust\nlocal all all md5\n")
        self.start()
        self.admin(f"CREATE ROLE sessiond LOGIN PASSWORD '{PASSWORD}'")
        self.admin("CREATE DATABASE migrated OWNER sessiond")
        _aside(lambda: _migrate(self.url("migrated")))

    def _share(self, seed):
        data = self.folder / "data"
        with seed.with_suffix(".lock").open("w") as lock:
            files.lock(lock.fileno())
            if seed.exists():
                subprocess.run(["cp", "-pR", seed, data], check=True)
            else:
                self._install()
                self.stop()
                subprocess.run(["cp", "-pR", data, seed], check=True)
        self.start()

    def _spawn(self, program, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [binaries() / program, "-D", self.folder / "data", *arguments]
            return subprocess.Popen(
                command, user=self._user, cwd=self.folder, stdout=log, stderr=log
            )


def _restoring(url):
    """A statement that gives each table the rows it has now, and ends every other connection.

    TRUNCATE would cost as much as a new database.
    """
    tables = [name for (name,) in sql(url, _TABLES)]
    deletions = ", ".join(f"no_{table} AS (DELETE FROM {table})" for table in tables)
    steps = [
        "PERFORM pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND usename = user AND pid <> pg_backend_pid()",
        f"EXECUTE 'WITH {deletions} SELECT'",
        "PERFORM setval(oid::regclass, 1, false) FROM pg_class WHERE relkind = 'S'",
    ]
    for table in tables:
        if rows := sql(url, f"SELECT json_agg(each) FROM {table} AS each")[0][0]:
            source = f"json_populate_recordset(null::{table}, '{rows}')"
            steps.append(f"INSERT INTO {table} SELECT * FROM {source}")
    return f"DO $$ BEGIN {'; '.join(steps)}; END $$"


async def _migrate(url):
    async with database.open_shared(DatabaseSettings(url=url)):
        pass
