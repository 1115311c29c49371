"""Runs queries: reads on a pool, and writes through one writer that commits them in groups."""

import logging
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import anyio
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import SessiondError, StorageFull, Unavailable, loggable
from sessiond.store import schema
from sessiond.store.sqlite import sqlite_engine

log = logging.getLogger(__name__)

Connection = sa.Connection
P = ParamSpec("P")
T = TypeVar("T")

_MAX_GROUP = 64


@dataclass
class _Write:
    run: Callable[[Connection], Any]
    committed: Callable[[Any], None] | None
    done: anyio.Event = field(default_factory=anyio.Event)
    result: Any = None
    error: Exception | None = None


class Database:
    """Neither a read nor a write can be cancelled, so a caller always learns what happened."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._waiting: list[_Write] = []
        self._wake = anyio.Event()

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        try:
            with anyio.CancelScope(shield=True):
                async with self._engine.connect() as connection:
                    result = await connection.run_sync(query, *args, **kwargs)
        except sa.exc.DBAPIError as error:
            raise _translated(error) from None
        return result

    async def write(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return once `query` is committed. It may run twice, so it must have no other effect."""
        return await self.write_then(lambda connection: query(connection, *args, **kwargs), None)

    async def write_then(
        self, query: Callable[[Connection], T], committed: Callable[[T], None] | None
    ) -> T:
        """Like `write`. The writer calls `committed` after the commit, in the order of commits."""
        write = _Write(query, committed)
        self._waiting.append(write)
        self._wake.set()
        with anyio.CancelScope(shield=True):
            await write.done.wait()
        if write.error:
            raise write.error
        result: T = write.result
        return result

    async def _run_writer(self, connection: AsyncConnection) -> None:
        while True:
            await self._wake.wait()
            self._wake = anyio.Event()
            while self._waiting:
                group, self._waiting = self._waiting[:_MAX_GROUP], self._waiting[_MAX_GROUP:]
                with anyio.CancelScope(shield=True):
                    await connection.run_sync(_commit, group)
                for write in group:
                    _announce(write)


def _commit(connection: Connection, group: list[_Write]) -> None:
    """One transaction for the group. If that fails, one each, so that a bad write fails alone."""
    try:
        with connection.begin():
            for write in group:
                write.result = write.run(connection)
    except Exception as error:
        if len(group) == 1:
            group[0].error = _translated(error) if isinstance(error, sa.exc.DBAPIError) else error
        else:
            for write in group:
                _commit(connection, [write])


def _announce(write: _Write) -> None:
    try:
        if write.committed and not write.error:
            write.committed(write.result)
    except Exception as error:
        log.error("[store] a commit could not be announced: %s", loggable(error))
        write.error = error
    write.done.set()


def _translated(error: sa.exc.DBAPIError) -> Exception:
    code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return StorageFull("The disk is full, so nothing was written.", "Free space and retry.")
    if getattr(error.orig, "sqlite_errorcode", 0) == sqlite3.SQLITE_CORRUPT_VTAB:
        return SessiondError(
            "The word index is damaged.", "Run `sessiond stop`, then `sessiond db reindex`."
        )
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return SessiondError(
            "The database is damaged, or is not a sessiond database.",
            "Restore a backup with `sessiond db restore`, unless `sessiond db check` finds that "
            "only an index is harmed.",
        )
    if isinstance(error, sa.exc.OperationalError) and code != sqlite3.SQLITE_ERROR:
        return Unavailable(
            f"The database cannot be used: {error.orig}.",
            "Check the disk's free space and the file's permissions, and that no other "
            "program is writing to it.",
        )
    return error


@asynccontextmanager
async def open_database(path: Path, settings: DatabaseSettings) -> AsyncIterator[Database]:
    """Open or create the database, and bring its schema up to date."""
    await anyio.Path(path).touch(mode=0o600)  # SQLite gives its WAL the same mode.
    engine = sqlite_engine(path, settings)
    closing = AsyncExitStack()
    closing.push_async_callback(engine.dispose)
    try:
        try:
            connection = await closing.enter_async_context(engine.connect())
            await connection.run_sync(schema.prepare)
        except sa.exc.DBAPIError as error:
            raise _named(path, _translated(error)) from None
        except SessiondError as error:
            raise _named(path, error) from None
        database = Database(engine)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(database._run_writer, connection)
            yield database
            tasks.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            await closing.aclose()


def _named(path: Path, error: Exception) -> Exception:
    if isinstance(error, SessiondError):
        return type(error)(f"{path}: {error.message}", error.hint)
    return error
