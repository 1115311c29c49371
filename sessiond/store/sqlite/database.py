"""The database on SQLite. Each connection has a thread, and a whole query runs there in one trip.

A trip between threads costs more than most of our statements do, and SQLAlchemy's own async layer
would make several for each statement.
"""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import anyio
import sqlalchemy as sa

from sessiond.config.settings import DatabaseSettings
from sessiond.core import jsontext
from sessiond.core.errors import SessiondError, StorageFull, Unavailable
from sessiond.store import schema
from sessiond.store.database import Connection, Database, Write, named
from sessiond.store.sqlite import gc_guard
from sessiond.store.sqlite.files import Failure

T = TypeVar("T")

_READERS = 4
_MAX_WAL_BYTES = 16 * 2**20


class _Driver(sqlite3.Connection):
    """A sqlite3 connection that tracks its cursors: one left half read keeps an old snapshot."""

    cursors: list[sqlite3.Cursor]

    def cursor(self, *args: Any) -> Any:
        self.cursors.append(super().cursor(*args))
        return self.cursors[-1]


class _Worker(aiosqlite.Connection):
    """One connection, and the thread that runs its queries."""

    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(self._open, iter_chunk_size=64)
        self._engine = engine

    async def run(self, work: Callable[[Connection], T]) -> T:
        result: T = await self._execute(self._run, work)  # type: ignore[no-untyped-call]
        return result

    async def close(self) -> None:
        """Close the connection, and wait for its thread to end.

        The thread makes one last call to the event loop, which may be about to end.
        """
        if self._connection:
            await self._execute(self._sqlalchemy.close)  # type: ignore[no-untyped-call]
            await super().close()
        await anyio.to_thread.run_sync(self._thread.join)

    def _open(self) -> sqlite3.Connection:
        try:
            with gc_guard.paused:
                self._sqlalchemy = self._engine.connect()
        except sa.exc.DBAPIError as error:
            raise translated(error) from None
        driver = self._sqlalchemy.connection.driver_connection
        assert isinstance(driver, _Driver)
        self._cursors = driver.cursors
        return driver

    def _run(self, work: Callable[[Connection], T]) -> T:
        try:
            with gc_guard.paused:
                return work(self._sqlalchemy)
        except Failure as error:
            raise translated(error) from None
        finally:
            while self._cursors:
                self._cursors.pop().close()


class SqliteDatabase(Database):
    """The `Database` on a SQLite file, with one writer and a pool of readers."""

    def __init__(self, path: Path, settings: DatabaseSettings, *pragmas: str) -> None:
        super().__init__(str(path))
        self._engine = _engine(path, f"synchronous={settings.synchronous}", *pragmas)
        self._closing = AsyncExitStack()
        self._idle: list[_Worker] = []
        self._readers = anyio.Semaphore(_READERS, fast_acquire=True)

    async def prepare(self) -> None:
        self._writer = await self._connect()
        await self._writer.run(schema.prepare)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._closing.aclose()

    async def _connect(self) -> _Worker:
        worker = _Worker(self._engine)
        self._closing.push_async_callback(worker.close)
        await worker
        return worker

    async def _fetch(self, query: Callable[[Connection], T]) -> T:
        async with self._readers:
            reader = self._idle.pop() if self._idle else await self._connect()
            try:
                return await reader.run(query)
            finally:
                self._idle.append(reader)

    async def _store(self, group: list[Write]) -> None:
        await self._writer.run(lambda connection: _commit(connection, group))


@asynccontextmanager
async def open_database(path: Path, settings: DatabaseSettings) -> AsyncIterator[Database]:
    """Open or create the database. One of another schema is refused."""
    await anyio.Path(path).touch(mode=0o600)  # SQLite gives its WAL the same mode.
    async with aclosing(SqliteDatabase(path, settings)) as database:
        try:
            await database.prepare()
        except SessiondError as error:
            raise named(database.name, error) from None
        async with database.writing():
            yield database


def _engine(path: Path, *pragmas: str) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        # With an isolation level, the driver begins a transaction along with the first write.
        driver = sqlite3.connect(path, isolation_level="IMMEDIATE", factory=_Driver)
        driver.cursors = []
        for pragma in (*pragmas, "foreign_keys=ON", f"journal_size_limit={_MAX_WAL_BYTES}"):
            driver.execute(f"PRAGMA {pragma}")
        return driver

    return sa.create_engine(
        "sqlite://",
        creator=connect,
        poolclass=sa.NullPool,
        json_serializer=jsontext.dumps,
        hide_parameters=True,
    )


def _commit(connection: Connection, group: list[Write]) -> None:
    """Commit a group of writes in one transaction.

    If that fails, each gets its own, so that a bad write fails alone.
    """
    try:
        with connection.begin():
            for write in group:
                write.result = write.run(connection)
    except Exception as error:
        if len(group) == 1:
            group[0].error = translated(error)
        else:
            for write in group:
                _commit(connection, [write])


def translated(error: Exception) -> Exception:
    if not isinstance(error, Failure):
        return error
    cause = getattr(error, "orig", error)
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return StorageFull("The disk is full, so nothing was written.", "Free space and retry.")
    if getattr(cause, "sqlite_errorcode", 0) == sqlite3.SQLITE_CORRUPT_VTAB:
        return SessiondError(
            "The word index is damaged.", "Run `sessiond stop`, then `sessiond db reindex`."
        )
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return SessiondError(
            "The database is damaged, or is not a sessiond database.",
            "Restore a backup with `sessiond db restore`, unless `sessiond db check` finds that "
            "only an index is harmed.",
        )
    if isinstance(cause, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
        return Unavailable(
            f"The database cannot be used: {cause}.",
            "Check the disk's free space and the file's permissions, and that no other "
            "program is writing to it.",
        )
    return error
