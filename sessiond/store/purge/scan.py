"""Reads a table's text a page at a time, so that a worker thread can search it.

No SQL condition finds a text under every escape, and on PostgreSQL a query runs on the event loop.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core import workers
from sessiond.protocol.paging import PageSize
from sessiond.store import pages, tables
from sessiond.store.database import Database

Key = tuple[Any, ...]
Test = Callable[[sa.Column[Any], str], bool]
"""Takes a column and a value of it, as the text that is stored."""

_PAGE = PageSize(500, 8 * 2**20)


class Scan(NamedTuple):
    """A search of some columns of one table, for the rows that pass a test."""

    columns: Sequence[sa.Column[Any]]
    test: Test
    where: Sequence[sa.ColumnElement[bool]] = ()

    async def keys(self, database: Database) -> list[Key]:
        """List the primary keys of those rows."""
        found: list[Key] = []
        page: Sequence[Key] = ()
        while page := await database.read(self._page, page):
            found += await workers.run(self._passing, page)
        return found

    def keys_now(self, connection: sa.Connection) -> list[Key]:
        """Do as `keys` does, blocking."""
        found: list[Key] = []
        page: Sequence[Key] = ()
        while page := self._page(connection, page):
            found += self._passing(page)
        return found

    def _page(self, connection: sa.Connection, before: Sequence[Key]) -> Sequence[Key]:
        key = list(self.columns[0].table.primary_key)
        values = (sa.cast(column, sa.Text).label(None) for column in self.columns)
        query = sa.select(*key, *values).where(sa.or_(*(c.is_not(None) for c in self.columns)))
        if before:
            query = query.where(sa.tuple_(*key) > before[-1][: len(key)])
        query = query.where(*self.where).order_by(*key)
        rows, _ = pages.read(connection, query, pages.size_of(*self.columns), _PAGE)
        return list(map(tuple, rows))

    def _passing(self, page: Sequence[Key]) -> list[Key]:
        start = -len(self.columns)
        return [
            row[:start]
            for row in page
            if any(v and self.test(c, v) for c, v in zip(self.columns, row[start:], strict=True))
        ]


def owned_by(identity: str, table: sa.Table) -> sa.ColumnElement[bool]:
    """Build the condition that a row is of one of the identity's threads.

    The sum keeps the planner from sorting all of those rows for each page.
    """
    return (table.c.thread_pk + 0).in_(sa.select(tables.threads.c.pk).filter_by(identity=identity))


def having(table: sa.Table, keys: Sequence[Key]) -> sa.ColumnElement[bool]:
    """Build the condition that a row has one of these primary keys. Give a few at a time."""
    pairs = (zip(table.primary_key, key, strict=True) for key in keys)
    return sa.or_(*(sa.and_(*(column == value for column, value in each)) for each in pairs))
