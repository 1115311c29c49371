"""A throwaway PostgreSQL server, on a socket in a temporary folder."""

import asyncio
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import anyio
import asyncpg

from sessiond.config.settings import DatabaseSettings
from sessiond.store.postgres.database import open_shared
from tests.support.waiting import eventually

PASSWORD = "hunter2-swordfish"
MISSING = "PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql"


def binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian and debian[-1])
    return Path(found).resolve().parent if found else None


def sql(url, statement):
    """From any thread, whether or not it has an event loop."""

    async def run():
        connection = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await connection.fetch(statement)]
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, run()).result()


class Postgres:
    """Daemons log in with a password, as a role that owns its database and no more."""

    def __init__(self, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="pg-"))
        self._numbers, self._process = itertools.count(), None
        self._options = ["-h", "", "-k", self.folder, *([] if durable else ["-F"])]
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to be root.
        if self._user:
            shutil.chown(self.folder, self._user)
        setup = ["-U", "admin", "-E", "UTF8", "--locale=C", "--auth=trust", "--no-sync"]
        assert self._spawn("initdb", *setup).wait() == 0, self.log
        (self.folder / "data/pg_hba.conf").write_text("local all admin trust\nlocal all all md5\n")
        self.start()
        self.admin(f"CREATE ROLE sessiond LOGIN PASSWORD '{PASSWORD}'")
        self.admin("CREATE DATABASE migrated OWNER sessiond")
        anyio.run(_migrate, self.url("migrated"))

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

    def start(self):
        def answers():
            assert self._process.poll() is None, self.log
            with suppress(OSError, asyncpg.PostgresError):
                return self.admin("SELECT 1")

        if not self._process:
            self._process = self._spawn("postgres", *self._options, "-c", "password_encryption=md5")
            eventually(answers, 60, 0.03)

    def stop(self, crash=False):
        """After a `crash` the server has to replay its log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def disconnect(self, daemon_id):
        """End one daemon's connections, as a network fault would."""
        mine = f"application_name = 'sessiond {daemon_id}'"
        return self.admin(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {mine}")

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def _spawn(self, program, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [binaries() / program, "-D", self.folder / "data", *arguments]
            return subprocess.Popen(
                command, user=self._user, cwd=self.folder, stdout=log, stderr=log
            )


async def _migrate(url):
    async with open_shared(DatabaseSettings(url=url)):
        pass
