"""The schema's columns by what a purge does to them, and those in which a text stands."""

import sqlalchemy as sa

from sessiond.store import tables

COLUMNS = {
    str(column): column
    for table in tables.metadata.sorted_tables
    for column in table.c
    if not isinstance(column.type, sa.Integer | sa.Float | sa.Boolean)
}
"""Each column that could hold text, by its full name, such as "threads.title"."""


def declared(*kinds):
    """The names of the columns that declare one of these kinds of `OnPurge`."""
    return {name for name, column in COLUMNS.items() if tables.on_purge(column) in kinds}


def columns_with(daemon, piece):
    """The names of the columns in which some row holds `piece`."""
    found = set()
    for table in tables.metadata.sorted_tables:
        columns = [column for column in table.c if str(column) in COLUMNS]
        if columns:
            quoted = ", ".join(f'"{column.name}"' for column in columns)
            for row in daemon.sql(f"SELECT {quoted} FROM {table.name}"):
                pairs = zip(columns, row, strict=True)
                found |= {str(column) for column, value in pairs if piece in str(value)}
    return found
