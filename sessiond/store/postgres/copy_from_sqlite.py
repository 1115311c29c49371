"""Copies a SQLite database into an empty PostgreSQL one, and reads it back before committing."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from sessiond.config.paths import Paths
from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import Conflict, SessiondError
from sessiond.store import invariants, schema
from sessiond.store.postgres.admin_connection import visiting
from sessiond.store.postgres.tables import daemons
from sessiond.store.queries import cache_versions, retractions
from sessiond.store.search import index_check, text_index
from sessiond.store.sqlite import files, maintenance
from sessiond.store.sqlite.file_lock import owning
from sessiond.store.tables import index_progress, index_totals, metadata

_BATCH = 200
_TABLES = [table for table in metadata.sorted_tables if table is not index_totals]
_SET_COUNTER = "SELECT setval(pg_get_serial_sequence(:table, :column), :last)"


async def copy(paths: Paths, target: DatabaseSettings) -> dict[str, int]:
    """Copy the database, and return the number of rows in each table.

    The source is not changed, and neither is a refused target.
    """
    with files.explained(f"copy {paths.database}"):
        files.require(paths.database)
        with owning(paths, "db copy"):
            maintenance.refuse_unless(paths.database, "ok", "damaged_index", thorough=True)
            with files.opened(paths.database) as source:
                async with visiting(target) as visit:
                    return await visit.run(partial(_copy, source))


def _copy(source: sa.Connection, target: sa.Connection) -> dict[str, int]:
    schema.prepare_shared(target)
    _require_unused(target)
    for table in _TABLES:
        for rows in _batches(source, table):
            target.execute(table.insert(), [dict(row) for row in rows])
    _set_counters(source, target)
    cache_versions.advance(target, "retractions", retractions.latest(target))
    target.exec_driver_sql("SET LOCAL enable_seqscan = on")
    target.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in _TABLES)}")
    index_check.fill(target)
    return _verify(source, target)


def _require_unused(target: sa.Connection) -> None:
    """Refuse a target that holds data, or that a daemon is using.

    A daemon that starts from now on waits, at the lock on migrations.
    """
    if target.scalar(sa.select(sa.exists().where(daemons.c.expires_at > sa.func.now()))):
        raise Conflict("A daemon is using it.", "Stop that daemon, or name a new database.")
    if any(target.scalar(sa.select(_rows(table).exists())) for table in _TABLES):
        raise Conflict(
            "It already holds data, and was left untouched.",
            "Name an empty database. To add to this one, use `sessiond export` and `import`.",
        )


def _set_counters(source: sa.Connection, target: sa.Connection) -> None:
    """Advance PostgreSQL's sequences so that no key is used again, not even a deleted row's."""
    used: dict[str, int] = dict(
        source.exec_driver_sql("SELECT name, seq FROM sqlite_sequence").all()
    )
    for table in _TABLES:
        if (key := table.autoincrement_column) is not None and (
            last := used.get(table.name) or source.scalar(sa.select(sa.func.max(key)))
        ):
            counter = {"table": table.name, "column": key.name, "last": last}
            target.execute(sa.text(_SET_COUNTER), counter)


def _verify(source: sa.Connection, target: sa.Connection) -> dict[str, int]:
    counts, problems = {}, list(invariants.violations(target))
    for table in _TABLES:
        counts[table.name], _ = expected = _digest(source, table)
        if _digest(target, table) != expected:
            problems.append(f"Table {table.name} reads back differently.")
    if problems:
        raise SessiondError(
            f"The copy is not faithful, so it was undone: {problems[0]}",
            "The SQLite database is unchanged. Move it with `sessiond export` and `import`.",
        )
    return counts


def _digest(connection: sa.Connection, table: sa.Table) -> tuple[int, int]:
    """Count a table's rows and hash every value in them, in whatever order they come."""
    count = total = 0
    for rows in _batches(connection, table):
        count += len(rows)
        for row in rows:
            written = json.dumps(list(row.values()), default=bytes.hex)
            total += int.from_bytes(hashlib.sha256(written.encode()).digest())
    return count, total


def _batches(connection: sa.Connection, table: sa.Table) -> Iterator[Sequence[sa.RowMapping]]:
    with connection.execute(_rows(table).execution_options(yield_per=_BATCH)) as rows:
        yield from rows.mappings().partitions()


def _rows(table: sa.Table) -> sa.Select[Any]:
    """Select the rows of a table that are to be copied.

    The word index is built anew, and its progress with it.
    """
    if table is index_progress:
        return table.select().where(table.c.name.not_in(text_index.PROGRESS_NAMES))
    return table.select()
