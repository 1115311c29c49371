"""Tells the other daemons of a shared database that something which they keep has changed.

Each compares these numbers before it serves a request. On SQLite there is nobody to tell.
"""

from typing import Literal

import sqlalchemy as sa

Kept = Literal["agents", "pins", "retractions", "vectors"]

_versions = sa.table("versions", sa.column("name"), sa.column("number", sa.BigInteger))
_ALL = sa.select(_versions)


def advance(connection: sa.Connection, name: Kept, to: int | None = None) -> None:
    """Raise a version by one, or to at least `to`. On SQLite this does nothing."""
    if connection.dialect.name != "sqlite":
        number = _versions.c.number + 1 if to is None else sa.func.greatest(_versions.c.number, to)
        connection.execute(_versions.update().filter_by(name=name).values(number=number))


def current(connection: sa.Connection) -> dict[Kept, int]:
    return dict(connection.execute(_ALL).all())
