"""Statements that every turn runs. On SQLite each is compiled once, and then run on the driver.

SQLAlchemy's work around one of these statements takes several times as long as SQLite's does.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.store.sqlite.files import driver

Row = Mapping[str, Any]


class _Slot(NamedTuple):
    """One positional parameter of a compiled statement."""

    name: str
    default: Any
    convert: Callable[[Any], Any] | None


class Prepared:
    """A statement that, on SQLite, is compiled once and then run directly on the driver.

    What it returns is not converted, so it should return only numbers and text.
    """

    def __init__(
        self,
        statement: sa.Insert | sa.Update | sa.Delete | sa.Select[*tuple[Any, ...]] | sa.TextClause,
    ) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, list[_Slot]]] = {}

    def run(self, connection: sa.Connection, *rows: Row) -> int:
        """Run the statement once for each row, and return how many rows were changed."""
        if connection.dialect.name != "sqlite":
            return connection.execute(self._statement, rows).rowcount
        sql, values = self._bound(connection, rows)
        return driver(connection).executemany(sql, values).rowcount

    def fetch(self, connection: sa.Connection, row: Row) -> Sequence[Sequence[Any]]:
        if connection.dialect.name != "sqlite":
            return connection.execute(self._statement, row).all()
        sql, (values,) = self._bound(connection, [row])
        return driver(connection).execute(sql, values).fetchall()

    def _bound(self, connection: sa.Connection, rows: Sequence[Row]) -> tuple[str, list[Any]]:
        if (keys := tuple(rows[0])) not in self._compiled:
            self._compiled[keys] = self._compile(connection.dialect, keys)
        sql, slots = self._compiled[keys]
        return sql, [
            [
                convert(row.get(name, default)) if convert else row.get(name, default)
                for name, default, convert in slots
            ]
            for row in rows
        ]

    def _compile(self, dialect: sa.Dialect, keys: Sequence[str]) -> tuple[str, list[_Slot]]:
        compiled = self._statement.compile(dialect=dialect, column_keys=keys)
        binds = {name: compiled.binds[name] for name in compiled.positiontup or ()}
        if unknown := binds.keys() ^ {*keys, *(n for n in binds if not binds[n].required)}:
            raise TypeError(f"Parameters are missing or unused: {sorted(unknown)}")
        slots = {
            name: _Slot(name, bind.value, bind.type.dialect_impl(dialect).bind_processor(dialect))
            for name, bind in binds.items()
        }
        return str(compiled), [slots[name] for name in compiled.positiontup or ()]
