"""Uses the database without a lease: to migrate it, to fill it, or only to look."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
import sqlalchemy as sa

from sessiond.config.settings import DatabaseSettings
from sessiond.store.postgres.connector import Connector

T = TypeVar("T")


class Visit:
    """Runs transactions on PostgreSQL without a lease, and words errors for an operator."""

    def __init__(self, settings: DatabaseSettings) -> None:
        self.connector = Connector(settings)
        self.engine = self.connector.engine()

    async def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` in one transaction."""
        return await self._transact(work, isolation_level="READ COMMITTED")

    async def look(self, query: Callable[[sa.Connection], T]) -> T:
        """Run a read-only query at one snapshot, though daemons may be writing."""
        return await self._transact(
            query, isolation_level="REPEATABLE READ", postgresql_readonly=True
        )

    async def _transact(self, work: Callable[[sa.Connection], T], **options: object) -> T:
        try:
            async with self.engine.connect() as connection:
                await connection.execution_options(**options)
                async with connection.begin():
                    return await connection.run_sync(work)
        except Exception as error:
            raise self.connector.explained(error) from None


@asynccontextmanager
async def visiting(settings: DatabaseSettings) -> AsyncIterator[Visit]:
    visit = Visit(settings)
    try:
        yield visit
    finally:
        with anyio.CancelScope(shield=True):
            visit.connector.cut()
            await visit.engine.dispose()
