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
    """A statement that, on SQLite, is compiled once and then run directly on the driver."""

    def __init__(
        self,
        statement: sa.Insert | sa.Update | sa.Delete | sa.Select[*tuple[Any, ...]] | sa.TextClause,
    ) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, list[_Slot]]] = {}
        self._readers: dict[int, Callable[[Any], Any]] = {}
        """By position, what converts each returned column that is not a number or a text."""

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
        found = driver(connection).execute(sql, values).fetchall()
        return list(map(self._converted, found)) if self._readers else found

    def _converted(self, row: Sequence[Any]) -> list[Any]:
        values = list(row)
        for place, read in self._readers.items():
            values[place] = read(values[place])
        return values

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
        self._readers = {
            place: read
            for place, column in enumerate(getattr(self._statement, "exported_columns", ()))
            if (read := column.type.dialect_impl(dialect).result_processor(dialect, None))
        }
        return str(compiled), [slots[name] for name in compiled.positiontup or ()]
