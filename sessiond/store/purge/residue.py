"""Looks for what a purge left behind, in the database and in backups, and wipes freed space."""

import mmap
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core.redaction import MASK, Traces
from sessiond.store import tables
from sessiond.store.queries import blobs
from sessiond.store.search import text_index
from sessiond.store.tables import messages, threads

_READER_WAIT_MS = 250
_NEVER_TEXT = ("id", "hash", "fingerprint", "profile", "role", "author", "type", "status")
_MAY_HOLD_FILES = ("blobs.text", "messages.detail", "turns.queued_message", "steers.message")


class Sought(NamedTuple):
    """What to look for in a backup: the traces of a text, a message, or an identity."""

    traces: Traces = Traces((), ())
    message_id: str | None = None
    identity: str | None = None


def holds(traces: Traces, *columns: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    """Build the SQL condition that one of the columns holds one of the traces.

    One statement may use it several times, but only with the same traces.

    It is spelt out because a thousand expression objects take longer to build than to run, and it
    is a CASE because SQLite refuses a chain of that many ORs.
    """
    every = {f"trace_{n}": trace for n, trace in enumerate(traces.plain + traces.encoded)}
    tests = [
        (column, name)
        for column in map(str, columns)
        for name in list(every)[: None if column in _MAY_HOLD_FILES else len(traces.plain)]
    ]
    if not tests:
        return sa.false()
    cases = " ".join(
        f"WHEN instr(CAST({column} AS text), :{name}) > 0 THEN 1" for column, name in tests
    )
    clause = sa.text(f"CASE {cases} ELSE 0 END").bindparams(**{n: every[n] for _, n in tests})
    return sa.type_coerce(clause, sa.Integer) == 1


def searched_columns(table: sa.Table) -> list[sa.Column[Any]]:
    """List the columns that `find` searches: those of text or JSON, less ids and the like.

    It goes by their names and not by `tables.OnPurge`, so that a column which is wrongly declared
    to hold no user text is still reported.
    """
    return [
        column
        for column in table.c
        if isinstance(column.type, sa.Text | sa.JSON)
        and column.name.rpartition("_")[2] not in _NEVER_TEXT
    ]


def find(connection: sa.Connection, traces: Traces) -> list[tuple[str, str | None]]:
    """List each table that holds a trace, with the identity that owns the row, if one does."""
    found: list[tuple[str, str | None]] = []
    for table in tables.metadata.sorted_tables if traces.plain else ():
        columns = searched_columns(table)
        owner: sa.ColumnElement[Any] = table.c.get("identity", sa.null())
        if "thread_pk" in table.c:
            of_row = sa.select(threads.c.identity).where(threads.c.pk == table.c.thread_pk)
            owner = of_row.scalar_subquery()
        query = sa.select(owner).select_from(table).where(holds(traces, *columns)).distinct()
        found += [(table.name, identity) for identity in connection.scalars(query)]
    return found


def is_in_backup(path: Path, sought: Sought) -> bool | None:
    """Say whether a backup holds what is sought, or None if the file cannot be read.

    It blocks, and must not be given the live database.
    """
    uri = f"{path.as_uri()}?mode=ro&immutable=1"
    engine = sa.create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), hide_parameters=True
    )
    try:
        # Its bytes show what was deleted, and its rows what is split between two pages.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if any(data.find(trace.encode()) >= 0 for trace in sought.traces.plain):
                return True
        with engine.connect() as connection:
            return _has_rows(connection, sought)
    except (OSError, ValueError, sa.exc.DBAPIError):
        return None
    finally:
        engine.dispose()


def drop_leftovers(connection: sa.Connection) -> None:
    """Drop the blobs that nothing uses, and the words that the index has only marked as deleted."""
    blobs.drop_unused(connection)
    text_index.pack(connection)


def rebuild_file(connection: sa.Connection) -> None:
    """Rewrite the file, since even `secure_delete` leaves copies in the unused parts of pages.

    SQLite refuses this and `empty_log` inside a transaction, and the writer then runs them alone.
    """
    connection.exec_driver_sql("VACUUM")


def empty_log(connection: sa.Connection) -> bool:
    """Checkpoint and truncate the WAL. Return False if a reader still needs it.

    Other writes wait meanwhile, so it gives up soon.
    """
    usual_ms = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
    connection.exec_driver_sql(f"PRAGMA busy_timeout={_READER_WAIT_MS}")
    try:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout={usual_ms}")


def _has_rows(connection: sa.Connection, sought: Sought) -> bool:
    tests = []
    if sought.message_id:
        tests.append(sa.exists().where(messages.c.id == sought.message_id, messages.c.text != MASK))
    if sought.identity:
        owned = (threads, tables.memories, tables.model_calls)
        tests += [sa.exists().where(table.c.identity == sought.identity) for table in owned]
    return any(connection.scalar(sa.select(test)) for test in tests) or bool(
        find(connection, sought.traces)
    )
