"""Opens a database only to look at it. It is not created, migrated or written."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio

from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import Conflict, SessiondError, Unavailable
from sessiond.store import schema
from sessiond.store.database import Connection, Database, Write, named
from sessiond.store.sqlite.database import SqliteDatabase

T = TypeVar("T")


class _ReadOnlyDatabase(Database):
    """A database that passes reads to `look`, and refuses every write."""

    def __init__(self, name: str, look: Callable[[Any], Awaitable[Any]]) -> None:
        super().__init__(name)
        self._look = look

    async def _fetch(self, query: Callable[[Connection], T]) -> T:
        result: T = await self._look(query)
        return result

    async def _store(self, group: list[Write]) -> None:
        for write in group:
            write.error = Unavailable(
                "The database is open only for reading.", "Run `sessiond serve`."
            )


@asynccontextmanager
async def open_read_only(path: Path, settings: DatabaseSettings) -> AsyncIterator[Database]:
    async with AsyncExitStack() as stack:
        if settings.url:
            from sessiond.store.postgres.admin_connection import visiting

            visit = await stack.enter_async_context(visiting(settings))
            database = _ReadOnlyDatabase(visit.connector.name, visit.look)
        elif await anyio.Path(path).is_file():
            file = SqliteDatabase(path, settings, "query_only=ON")
            await stack.enter_async_context(aclosing(file))
            database = _ReadOnlyDatabase(file.name, file.read)
        else:
            raise Unavailable(
                f"No daemon is running, and there is no database at {path}.",
                "Begin with `sessiond chat` or `sessiond import`, or set SESSIOND_HOME.",
            )
        try:
            await database.read(_check_schema)
        except SessiondError as error:
            raise named(database.name, error) from None
        async with database.writing():
            yield database


def _check_schema(connection: Connection) -> None:
    if schema.version(connection) != schema.LATEST:
        raise Conflict(
            "The database is empty, or from an older release.",
            "Run `sessiond serve` once, to bring it up to date.",
        )
