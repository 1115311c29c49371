"""Runs queries on either engine: reads at once, and writes in groups through one writer."""

import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import anyio
import sqlalchemy as sa

from sessiond.core.errors import SessiondError, loggable

log = logging.getLogger(__name__)

Connection = sa.Connection
P = ParamSpec("P")
T = TypeVar("T")

_MAX_GROUP = 64


@dataclass
class Write:
    """A query that waits for the writer, and then its result or its error."""

    run: Callable[[Connection], Any]
    committed: Callable[[Any], None] | None
    done: anyio.Event = field(default_factory=anyio.Event)
    result: Any = None
    error: Exception | None = None


class WordIndexer(Protocol):
    """What fills the word index again, after the database has replaced a damaged one."""

    def start_over(self) -> None: ...

    async def flush(self) -> None: ...


class Database(ABC):
    """Runs queries on SQLite or PostgreSQL, and commits the waiting writes in groups.

    Neither a read nor a write can be cancelled, so a caller always learns what happened.
    """

    is_shared = False
    """Whether other daemons write to it too."""
    word_indexer: WordIndexer | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        """A path, or a URL with no password."""
        self._waiting: list[Write] = []
        self._wake = anyio.Event()

    @property
    def daemons(self) -> int:
        return 1

    @property
    def problem(self) -> SessiondError | None:
        """What keeps writes from being stored, if anything is known to."""
        return None

    async def check_files(self) -> None:  # noqa: B027
        """See whether the database's files are still in place. A server looks after its own."""

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query` and return its result. It may run on another thread, as a write's may."""
        with anyio.CancelScope(shield=True):
            result = await self._fetch(lambda connection: query(connection, *args, **kwargs))
        return result  # noqa: RET504

    async def write(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query`, and return its result once it is committed.

        It may run twice, so it must have no other effect.
        """
        return await self.write_then(lambda connection: query(connection, *args, **kwargs), None)

    async def write_then(
        self, query: Callable[[Connection], T], committed: Callable[[T], None] | None
    ) -> T:
        """Commit `query` as `write` does, then call `committed` with its result.

        The writer makes those calls, in the order of commits.
        """
        write = Write(query, committed)
        self._waiting.append(write)
        self._wake.set()
        with anyio.CancelScope(shield=True):
            await write.done.wait()
        if write.error:
            raise write.error
        result: T = write.result
        return result

    def mutex(self, name: str) -> Callable[[], AbstractAsyncContextManager[object]]:
        """Make a mutex for a job of several commits, which must not overlap another of its name."""
        lock = anyio.Lock()
        return lambda: lock

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._run_writer)
            yield
            tasks.cancel_scope.cancel()

    async def _run_writer(self) -> None:
        while True:
            await self._wake.wait()
            self._wake = anyio.Event()
            while self._waiting:
                group, self._waiting = self._waiting[:_MAX_GROUP], self._waiting[_MAX_GROUP:]
                with anyio.CancelScope(shield=True):
                    await self._store(group)
                for write in group:
                    _announce(write)

    @abstractmethod
    async def _fetch(self, query: Callable[[Connection], T]) -> T: ...

    @abstractmethod
    async def _store(self, group: list[Write]) -> None:
        """Commit a group of writes, and give each its result or its error."""


def named(database: str, error: SessiondError) -> SessiondError:
    """Put the database's name in the error, so that an operator knows which one is meant."""
    if database in error.message:
        return error
    return type(error)(f"{database}: {error.message}", error.hint)


def _announce(write: Write) -> None:
    try:
        if write.committed and not write.error:
            write.committed(write.result)
    except Exception as error:
        log.error("[store] a commit could not be announced: %s", loggable(error))
        write.error = error
    write.done.set()
