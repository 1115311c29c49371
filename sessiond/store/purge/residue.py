"""Looks for what a purge left behind, in the database and in backups, and wipes freed space."""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core.leftovers import LeftoverCheck
from sessiond.core.redaction import MASK, Redaction
from sessiond.platform.files import sqlite_uri
from sessiond.store import tables
from sessiond.store.database import Database
from sessiond.store.purge.scan import Key, Scan, having, owned_by
from sessiond.store.queries import blobs
from sessiond.store.search import text_index
from sessiond.store.tables import attachments, messages, threads

_NEVER_TEXT = ("id", "hash", "fingerprint", "profile", "role", "author", "type", "status")
_KEYS_AT_ONCE = 100
_BYTES_AT_ONCE = 2**20


class Sought(NamedTuple):
    """What to look for in a backup: the texts of a redaction, a message, or an identity."""

    redaction: Redaction | None = None
    message_id: str | None = None
    identity: str | None = None


class Leftover(NamedTuple):
    """A table that holds the text, and the identity that owns the row, if one does."""

    table: str
    identity: str | None
    message_id: str | None = None
    """Set if the text is in a file that is attached to this message."""


def searched_columns(table: sa.Table) -> list[sa.Column[Any]]:
    """List the columns that `find` searches: those of text or JSON, less ids and the like.

    It goes by their names and not by `tables.OnPurge`, so that a column which is wrongly declared
    to hold no user text is still reported.
    """
    return [
        column
        for column in table.c
        if isinstance(column.type, sa.Text | sa.JSON)
        and (column.name.rpartition("_")[2] not in _NEVER_TEXT or column.name == "external_id")
    ]


async def find(database: Database, check: LeftoverCheck, but_of: str | None) -> list[Leftover]:
    """Read every table, and list the places that hold the text.

    With `but_of`, only the places that a redaction for that identity would not reach are listed.
    """
    found: list[Leftover] = []
    for table, scan in _scans(check, tables.metadata):
        keys = await scan._replace(where=_of_others(but_of, table) if but_of else ()).keys(database)
        for at in range(0, len(keys), _KEYS_AT_ONCE):
            found += await database.read(_leftovers, table, keys[at : at + _KEYS_AT_ONCE])
    return [
        each
        for each in dict.fromkeys(found)
        if not but_of or each.identity not in (but_of, None) or each.table == tables.agents.name
    ]


def _of_others(identity: str, table: sa.Table) -> list[sa.ColumnElement[bool]]:
    """Build the conditions that spare a scan most of an identity's own rows."""
    if table is tables.blobs:
        theirs = sa.select(attachments.c.hash).join(messages).where(~owned_by(identity, messages))
        return [theirs.where(attachments.c.hash == table.c.hash).exists()]
    return [~owned_by(identity, table)] if "thread_pk" in table.c else []


def _scans(check: LeftoverCheck, schema: sa.MetaData) -> Iterator[tuple[sa.Table, Scan]]:
    for table in schema.sorted_tables if check.texts else ():
        if columns := searched_columns(table):
            yield table, Scan(columns, partial(_holds, check))


def _holds(check: LeftoverCheck, column: sa.Column[Any], stored: str) -> bool:
    if check.in_text(stored):
        return True
    if column.table.name == tables.blobs.name:
        return check.in_file(stored)
    return '"parts":' in stored and check.in_inline_files(stored)


def _leftovers(connection: sa.Connection, table: sa.Table, keys: Sequence[Key]) -> list[Leftover]:
    rows: sa.FromClause = table
    owner: sa.ColumnElement[Any] = table.c.get("identity", sa.null())
    message_id: sa.ColumnElement[Any] = sa.null()
    if table is tables.blobs:
        rows = table.outerjoin(
            attachments.join(messages).join(threads), attachments.c.hash == table.c.hash
        )
        owner, message_id = threads.c.identity, messages.c.id
    elif "thread_pk" in table.c:
        rows, owner = (
            table.outerjoin(threads, threads.c.pk == table.c.thread_pk),
            threads.c.identity,
        )
    query = sa.select(owner.label("owner"), message_id.label("message")).select_from(rows)
    return [
        Leftover(table.name, *row) for row in connection.execute(query.where(having(table, keys)))
    ]


def is_in_backup(path: Path, sought: Sought) -> bool | None:
    """Say whether a backup holds what is sought, or None if the file cannot be read.

    It blocks, and must not be given the live database.
    """
    uri = f"{sqlite_uri(path)}?mode=ro&immutable=1"
    engine = sa.create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), hide_parameters=True
    )
    try:
        # Its bytes show what was deleted, and its rows what is split between two pages.
        if sought.redaction and _is_in_bytes(path, sought.redaction):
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


def _has_rows(connection: sa.Connection, sought: Sought) -> bool:
    tests = []
    if sought.message_id:
        tests.append(sa.exists().where(messages.c.id == sought.message_id, messages.c.text != MASK))
    if sought.identity:
        owned = (threads, tables.memories, tables.model_calls)
        tests += [sa.exists().where(table.c.identity == sought.identity) for table in owned]
    scans = _scans(sought.redaction.check, _schema_of(connection)) if sought.redaction else ()
    return any(connection.scalar(sa.select(test)) for test in tests) or any(
        scan.keys_now(connection) for _, scan in scans
    )


def _schema_of(backup: sa.Connection) -> sa.MetaData:
    """Read the tables as a backup has them. One from before an upgrade has other columns."""
    schema = sa.MetaData()
    schema.reflect(backup, only=lambda name, _: name in tables.metadata.tables)
    return schema


def _is_in_bytes(path: Path, redaction: Redaction) -> bool:
    with path.open("rb") as file:
        window = b""
        while more := file.read(_BYTES_AT_ONCE):
            window = window[-redaction.check.overlap :] + more
            if redaction.spellings.is_in(window.decode(errors="replace")):
                return True
    return False
