"""Bounds a page of rows in bytes. Their sizes are read first, and then only the rows that fit."""

from collections.abc import Sequence
from itertools import islice, tee
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from sessiond.protocol.paging import PageSize

T = TypeVar("T")

_MOST_TRIES = 3


class Page(NamedTuple, Generic[T]):
    """Some items of a list, and whether more follow them."""

    items: Sequence[T]
    has_more: bool


class _Bytes(FunctionElement[int]):
    """The length of a text in bytes."""

    type = sa.Integer()
    inherit_cache = True


@compiles(_Bytes)
def _bytes_sql(element: _Bytes, compiler: SQLCompiler, **options: Any) -> str:
    value = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"length(CAST({value} AS BLOB))"
    return f"octet_length(CAST({value} AS text))"


def size_of(first: sa.ColumnElement[Any], *others: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """Build the sum of the bytes in these text or JSON columns."""
    own = sa.func.coalesce(_Bytes(first), sa.literal_column("0", sa.Integer))
    return own + size_of(*others) if others else own


def read(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    row_size: sa.ColumnElement[int],
    size: PageSize,
) -> Page[sa.Row[Any]]:
    """Read the first page of a query's rows.

    If a row is added between the two reads, both are made again. Otherwise a short list would come
    in two pages, which a client that asks for one does not expect.
    """
    sizes = query.with_only_columns(row_size, maintain_column_froms=True).limit(size.items)
    for _ in range(_MOST_TRIES):
        found, taken = tee(connection.scalars(sizes))
        fitting = size.fitting(found)
        is_all = fitting < size.items and next(islice(taken, fitting, None), None) is None
        count = max(fitting, 1)
        rows = connection.execute(query.limit(count + 1)).all()
        if not (is_all and len(rows) > count):
            break
    return Page(rows[:count], len(rows) > count)
