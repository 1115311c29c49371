"""Opens SQLite for SQLAlchemy, on an aiosqlite connection that wastes no trips to its thread.

Stock aiosqlite crosses to its thread to open a cursor, to execute, to fetch and to close. The
crossings cost more than our statements do, so this cursor does all four in one.
"""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import aiosqlite
import anyio
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from sessiond.config.settings import DatabaseSettings
from sessiond.core import jsontext

_MAX_WAL_BYTES = 16 * 2**20


class _Cursor:
    """As much of a cursor as SQLAlchemy's adapter uses."""

    description: Any = None
    rowcount = -1
    lastrowid: int | None = None

    def __init__(self, connection: "_Connection") -> None:
        self._connection = connection
        self._rows: list[Any] = []

    async def __aenter__(self) -> Self:
        return self

    async def execute(self, sql: str, parameters: Any = ()) -> None:
        await self._connection.in_thread(lambda db: self._finish(db.execute(sql, parameters)))

    async def executemany(self, sql: str, parameters: Any) -> None:
        await self._connection.in_thread(lambda db: self._finish(db.executemany(sql, parameters)))

    async def fetchall(self) -> list[Any]:
        return self._rows

    async def close(self) -> None:
        pass

    def _finish(self, cursor: sqlite3.Cursor) -> None:
        self._rows = cursor.fetchall()
        self.description, self.rowcount = cursor.description, cursor.rowcount
        self.lastrowid = cursor.lastrowid
        cursor.close()


class _Connection(aiosqlite.Connection):
    def cursor(self) -> Any:
        return _Cursor(self)

    async def in_thread(self, work: Callable[[sqlite3.Connection], None]) -> None:
        await self._execute(work, self._conn)  # type: ignore[no-untyped-call]

    async def rollback(self) -> None:
        if self.in_transaction:
            await super().rollback()


def sqlite_engine(path: Path, settings: DatabaseSettings) -> AsyncEngine:
    def connect() -> sqlite3.Connection:
        # With an isolation level, the driver begins a transaction along with the first write.
        connection = sqlite3.connect(path, isolation_level="IMMEDIATE", check_same_thread=False)
        connection.execute(f"PRAGMA synchronous={settings.synchronous}")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute(f"PRAGMA journal_size_limit={_MAX_WAL_BYTES}")
        return connection

    async def creator() -> aiosqlite.Connection:
        connection = _Connection(connect, iter_chunk_size=64)
        try:
            return await connection
        except sqlite3.Error:  # Its thread has a last word for the loop, which may be about to end.
            await anyio.to_thread.run_sync(connection._thread.join)
            raise

    return create_async_engine(
        sa.URL.create("sqlite+aiosqlite", database=str(path)),
        async_creator=creator,
        json_serializer=jsontext.dumps,
        hide_parameters=True,
        pool_size=5,
        max_overflow=0,
        pool_timeout=3600,
    )
