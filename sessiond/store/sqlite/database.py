"""The database on SQLite. Each connection has a thread, and a whole query runs there in one trip.

A trip between threads costs more than most of our statements do, and SQLAlchemy's own async layer
would make several for each statement.
"""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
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
from sessiond.store.sqlite import gc_guard, index_repair
from sessiond.store.sqlite.file_watch import FileWatch
from sessiond.store.sqlite.files import Failure, driver, durable
from sessiond.store.sqlite.index_repair import Damaged, DamagedWordIndex, IndexRepairer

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
        opened = driver(self._sqlalchemy)
        assert isinstance(opened, _Driver)
        self._cursors = opened.cursors
        return opened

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
    """A SQLite file with a pool of readers. It takes no writes; `_WritableDatabase` does."""

    def __init__(self, path: Path, settings: DatabaseSettings, *pragmas: str) -> None:
        super().__init__(str(path))
        self._engine = _engine(path, f"synchronous={settings.synchronous}", *pragmas)
        self._closing = AsyncExitStack()
        self._idle: list[_Worker] = []
        self._readers = anyio.Semaphore(_READERS, fast_acquire=True)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._closing.aclose()

    async def _connect(self) -> _Worker:
        worker = _Worker(self._engine)
        self._closing.push_async_callback(worker.close)
        await worker
        return worker

    async def _reader(self) -> _Worker:
        return self._idle.pop() if self._idle else await self._connect()

    async def _fetch(self, query: Callable[[Connection], T]) -> T:
        async with self._readers:
            reader = await self._reader()
            try:
                return await reader.run(query)
            finally:
                self._idle.append(reader)

    async def _store(self, group: list[Write]) -> None:
        raise NotImplementedError


class _WritableDatabase(SqliteDatabase):
    """Adds the one writer, which watches the files and replaces a damaged word index."""

    def __init__(self, path: Path, settings: DatabaseSettings) -> None:
        super().__init__(path, settings)
        self._refusal: SessiondError | None = None
        """Why the disk refused the last commit, if it did."""

    async def prepare(self, backups: Path) -> None:
        self._writer = writer = await self._connect()
        await writer.run(schema.prepare)
        self._watch = await writer.run(lambda it: FileWatch(driver(it), Path(self.name), backups))
        self._closing.push_async_callback(writer.run, lambda _: self._watch.finish())
        self._index = IndexRepairer(writer.run, Path(self.name))
        await self._index.check()

    @property
    def problem(self) -> SessiondError | None:
        return self._watch.loss or self._refusal

    async def check_files(self) -> None:
        with anyio.CancelScope(shield=True):
            if not await anyio.to_thread.run_sync(self._watch.is_intact):  # The writer may be busy.
                await self._writer.run(lambda _: self._watch.check(every_file=True))

    async def _reader(self) -> _Worker:
        if not self._idle:  # A new connection would open whatever has the file's name now.
            await self.check_files()
        return self._writer if self._watch.loss and not self._idle else await super()._reader()

    async def _fetch(self, query: Callable[[Connection], T]) -> T:
        repairs = self._index.repairs
        try:
            return await super()._fetch(query)
        except Damaged as error:
            if not await self._repair(error, repairs):
                raise
        if self.word_indexer:
            await self.word_indexer.flush()
        return await super()._fetch(query)

    async def _store(self, group: list[Write]) -> None:
        repairs = self._index.repairs
        await self._writer.run(lambda connection: self._commit_watched(connection, group))
        for write in group:
            if isinstance(write.error, Damaged) and await self._repair(write.error, repairs):
                write.error = None
                await self._writer.run(partial(self._commit_watched, group=[write]))
        error = group[-1].error
        self._refusal = error if isinstance(error, StorageFull | Unavailable) else None

    def _commit_watched(self, connection: Connection, group: list[Write]) -> None:
        """Commit, and look at the files on both sides of that.

        The look before keeps a refused write out of what is rescued. The one after is the promise.
        """
        if not self._watch.check():
            _commit(connection, group)
        if self._watch.check():
            for write in group:
                write.error = self._watch.loss

    async def _repair(self, error: Damaged, repairs: int) -> bool:
        """Return whether the word index has been replaced, so that a query may be tried again."""
        if self._watch.loss or not await self._index.after(error, repairs):
            return False
        if self.word_indexer:
            self.word_indexer.start_over()
        return True


@asynccontextmanager
async def open_database(
    path: Path, settings: DatabaseSettings, backups: Path | None = None
) -> AsyncIterator[Database]:
    """Open or create the database. One of another schema is refused.

    If its file goes away, what it held is saved in `backups`, or else beside where it was.
    """
    await anyio.Path(path).touch(mode=0o600)  # SQLite gives its WAL the same mode.
    async with aclosing(_WritableDatabase(path, settings)) as database:
        try:
            await database.prepare(backups or path.parent)
        except SessiondError as error:
            raise named(database.name, error) from None
        async with database.writing():
            yield database


def _engine(path: Path, *pragmas: str) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        # With an isolation level, the driver begins a transaction along with the first write.
        opened = durable(sqlite3.connect(path, isolation_level="IMMEDIATE", factory=_Driver))
        opened.cursors = []
        try:
            for pragma in (*pragmas, "foreign_keys=ON", f"journal_size_limit={_MAX_WAL_BYTES}"):
                opened.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            opened.close()  # Or on Windows a damaged file could not be moved aside.
            raise
        return opened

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
    if index_repair.is_of_word_index(error):
        return DamagedWordIndex.error()
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return Damaged(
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
