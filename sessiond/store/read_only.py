"""Opens a database only to look at it. It is not created, migrated or written."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio
import sqlalchemy as sa

from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import Conflict, SessiondError, Unavailable
from sessiond.store import schema
from sessiond.store.database import Connection, Database
from sessiond.store.sqlite import sqlite_engine

T = TypeVar("T")


class _ReadOnlyDatabase(Database):
    async def write_then(
        self, query: Callable[[Connection], T], committed: Callable[[T], None] | None
    ) -> T:
        raise Unavailable("The database is open only for reading.", "Run `sessiond serve`.")


@asynccontextmanager
async def open_read_only(path: Path, settings: DatabaseSettings) -> AsyncIterator[Database]:
    if not await anyio.Path(path).is_file():
        raise Unavailable(
            f"No daemon is running, and there is no database at {path}.",
            "Begin with `sessiond chat` or `sessiond import`, or set SESSIOND_HOME.",
        )
    engine = sqlite_engine(path, settings)
    sa.event.listen(engine.sync_engine, "connect", _forbid_writes)
    try:
        database = _ReadOnlyDatabase(engine)
        try:
            await database.read(_check_schema)
        except SessiondError as error:
            raise type(error)(f"{path}: {error.message}", error.hint) from None
        yield database
    finally:
        with anyio.CancelScope(shield=True):
            await engine.dispose()


def _forbid_writes(connection: Any, record: object) -> None:
    connection.cursor().execute("PRAGMA query_only=ON")


def _check_schema(connection: Connection) -> None:
    if schema.version(connection) != schema.LATEST:
        raise Conflict(
            "The database is empty, or from an older release.",
            "Run `sessiond serve` once, to bring it up to date.",
        )
