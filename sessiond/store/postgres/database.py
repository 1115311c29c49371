"""Runs queries on a database that other daemons use too.

To the runtime, an outage that is shorter than the lease is only a delay: reads and writes are tried
again until they get through. When the lease is lost they fail, and the runtime is replaced.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import TypeVar

import anyio
from sqlalchemy.ext.asyncio import AsyncEngine

from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import SessiondError
from sessiond.store import schema
from sessiond.store.database import Connection, Database, Write
from sessiond.store.postgres import claims, lease
from sessiond.store.postgres.admin_connection import visiting
from sessiond.store.postgres.connector import (
    READERS,
    Connector,
    LeaseEnded,
    is_outage,
    is_race,
    translated,
)
from sessiond.store.postgres.lease_connection import RETRY_S, LeaseConnection

T = TypeVar("T")

_RACE_ATTEMPTS = 10
_BRIEF_OUTAGE_S = 1.0
_FIRST_POLL_S, _LAST_POLL_S = 0.005, 0.1


class SharedDatabase(Database):
    """The `Database` on PostgreSQL, which several daemons share, each under its own lease."""

    is_shared = True
    link: LeaseConnection
    """Set by `join`."""

    def __init__(self, engine: AsyncEngine, connector: Connector, lease_s: float) -> None:
        super().__init__(connector.name)
        self._engine = engine
        self.connector = connector
        self._lease_s = lease_s
        self._readers = anyio.Semaphore(READERS, fast_acquire=True)
        self._commits = 0
        self._committing: list[Write] = []

    @property
    def daemons(self) -> int:
        return len(self.link.daemons)

    async def join(self, predecessor: str | None) -> LeaseConnection:
        """Take a new lease. Nothing may be using the old one."""
        self.link, self._commits = LeaseConnection(self.connector, self._lease_s), 0
        try:
            if self.connector.lease:  # The first lease keeps the connection that migrated.
                self.connector.cut()
                await self._engine.dispose()
            await self.link.join(predecessor)
        except Exception as error:
            await self.link.leave()
            raise self.connector.explained(error) from None
        return self.link

    async def read_or_fail(self, query: Callable[[Connection], T]) -> T:
        """Run a query for a client that is waiting, so wait out only a very brief outage."""
        down_s = time.monotonic() - self.link.down_since if self.link.down_since else 0
        with anyio.CancelScope(shield=True):
            result = await self._fetch(query, _BRIEF_OUTAGE_S - down_s)
        return result  # noqa: RET504

    def mutex(self, name: str) -> Callable[[], AbstractAsyncContextManager[object]]:
        return partial(self._holding, f"job {name}", anyio.Lock())

    @asynccontextmanager
    async def _holding(self, name: str, line: anyio.Lock) -> AsyncIterator[None]:
        """Hold a mutex across daemons: take the local lock, then poll for the claim."""
        async with line:
            me, pause_s = self.link.lease.id, _FIRST_POLL_S
            while await self.write(claims.take, name, me) != me:
                await anyio.sleep(pause_s)
                pause_s = min(2 * pause_s, _LAST_POLL_S)
            try:
                yield
            finally:
                try:
                    await self.write(claims.release, name, me)
                except SessiondError:  # Or the others would wait for ever.
                    self.link.lose()

    async def _fetch(self, query: Callable[[Connection], T], patience_s: float | None = None) -> T:
        async def attempt() -> T:
            async with self._readers, self._engine.connect() as connection:
                return await connection.run_sync(query)

        return await self._persist(attempt, self._lease_s if patience_s is None else patience_s)

    async def _store(self, group: list[Write]) -> None:
        """Commit a group of writes, or each alone if the group fails.

        A write that is given up may have been committed, so the lease is given up with it.
        """
        try:
            await self._persist(partial(self._transact, group), self._lease_s, self.link.lose)
            self._commits += 1
        except Exception as error:
            if group is self._committing and not self.link.is_good:
                for write in group:
                    write.error = self.connector.down_in_commit()
            elif len(group) > 1:
                for write in group:
                    await self._store([write])
            else:
                group[0].error = error

    async def _transact(self, group: list[Write]) -> None:
        for attempts_left in reversed(range(_RACE_ATTEMPTS)):
            try:
                async with self._engine.connect() as connection:
                    await connection.execution_options(isolation_level="READ COMMITTED")
                    await connection.run_sync(self._commit, group)
                    return
            except Exception as error:
                if not (attempts_left and is_race(error)):
                    raise

    def _commit(self, connection: Connection, group: list[Write]) -> None:
        """Run and commit the writes, numbered so that a retry cannot apply them twice."""
        number = lease.begin_commit(connection, self.link.lease.id)
        if number == self._commits + 2 and group is self._committing:
            return  # The last attempt was committed after all; only the answer was lost.
        if number != self._commits + 1:  # The lease was ended, or a crash has undone a commit.
            self.link.lose()
            raise self.connector.down()
        for write in group:
            write.result = write.run(connection)
        self._committing = group
        connection.commit()

    async def _persist(
        self,
        attempt: Callable[[], Awaitable[T]],
        patience_s: float,
        give_up: Callable[[], None] = lambda: None,
    ) -> T:
        """Retry `attempt` through an outage, until patience runs out or the lease is lost."""
        deadline = time.monotonic() + patience_s
        while self.link.is_good:
            cuts = self.connector.cuts
            try:
                if not self.link.down_since:  # Or connecting to a silent server would take long.
                    return await attempt()
            except LeaseEnded:
                self.link.lose()
                break
            except Exception as error:
                if not is_outage(error) and cuts == self.connector.cuts:
                    raise translated(error) from None
            if time.monotonic() > deadline:
                break
            await anyio.sleep(RETRY_S)
        give_up()
        raise self.connector.down()


@asynccontextmanager
async def open_shared(settings: DatabaseSettings) -> AsyncIterator[SharedDatabase]:
    """Bring the database to this release's schema. It can be used once it has been joined."""
    async with visiting(settings) as visit:
        await visit.run(schema.prepare_shared)
        database = SharedDatabase(visit.engine, visit.connector, settings.lease_s)
        async with database.writing():
            yield database
