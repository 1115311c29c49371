"""Replaces a damaged word index with a new one, while the daemon runs."""

import logging
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio
import sqlalchemy as sa

from sessiond.core.errors import SessiondError, loggable
from sessiond.store.search import index_check
from sessiond.store.search.text_index import MEMORIES, MESSAGES, PROGRESS_NAMES
from sessiond.store.sqlite import files, integrity
from sessiond.store.tables import index_progress, index_totals

log = logging.getLogger(__name__)

_MOST_REPAIRS = 10
"""In one run. An index that is damaged so often has a cause that rebuilding does not remove."""
_DEFINITIONS = {
    MESSAGES: "fts5(terms, content='', tokenize=ascii)",
    MEMORIES: "fts5(terms, content='', tokenize=ascii)",
    f"{MESSAGES}_usage": f"fts5vocab({MESSAGES}, row)",
    f"{MESSAGES}_uses": f"fts5vocab({MESSAGES}, instance)",
}
"""As the migrations make them. A test compares the two."""
_OF_THE_INDEX = f"tbl_name GLOB '{MESSAGES}*' OR tbl_name GLOB '{MEMORIES}*'"


class Damaged(SessiondError):
    """SQLite found damage, which may be the word index's alone."""


class DamagedWordIndex(Damaged):
    """The damage is known to be in the word index."""

    @classmethod
    def error(cls) -> "DamagedWordIndex":
        return cls("The word index is damaged.", "Run `sessiond stop`, then `sessiond db reindex`.")


class IndexRepairer:
    """Replaces the word index once, however many queries meet the same damage."""

    def __init__(
        self, on_writer: Callable[[Callable[[sa.Connection], bool]], Awaitable[bool]], path: Path
    ) -> None:
        self.repairs = 0
        self._on_writer = on_writer
        self._path = path
        self._working = anyio.Lock()
        self._has_given_up = False

    async def check(self) -> None:
        """Replace an index that was emptied, which no query would report, or is unreadable."""
        with suppress(SessiondError, *files.Failure):  # Other damage is told of where it is met.
            try:
                if await self._on_writer(_is_emptied):
                    raise DamagedWordIndex.error()
            except DamagedWordIndex as error:
                await self.after(error, self.repairs)

    async def after(self, error: Damaged, repairs: int) -> bool:
        """Replace the index if the damage is in it. Return whether the query may be tried again.

        `repairs` is how many there had been when the query began.
        """

        def renew(connection: sa.Connection) -> bool:
            is_ours = isinstance(error, DamagedWordIndex) or _has_damaged_pages(connection)
            return is_ours and _renew(connection, self._path)

        async with self._working:
            if repairs == self.repairs < _MOST_REPAIRS and not self._has_given_up:
                try:
                    self._has_given_up = not await self._on_writer(renew)
                except Exception as failure:  # A full disk, say. The next query tries again.
                    log.warning("[store] the word index is not rebuilt: %s", loggable(failure))
                    return False
                if not self._has_given_up:
                    log.warning("[store] the word index was damaged, and is being rebuilt")
                    self.repairs += 1
        return repairs != self.repairs


def is_of_word_index(error: Exception) -> bool:
    """Whether SQLite's error lays the fault on the word index or one of its tables."""
    cause = getattr(error, "orig", error)
    if getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_CORRUPT_VTAB:
        return True
    names = (MESSAGES, MEMORIES, "fts5 file format")
    return files.is_damage(error) and any(name in files.describe(error) for name in names)


def _renew(connection: sa.Connection, database: Path) -> bool:
    """Make the index anew, with the memories in it. The indexer then adds the messages.

    Return False, with nothing changed, if more than an index is damaged.
    """
    run = connection.exec_driver_sql
    try:
        _replace_tables(connection)
    except files.Failure as error:
        if not files.is_damage(error):
            raise
        if integrity.examine(database, thorough=False).state == "damaged":
            return False
        # A table that SQLite cannot open cannot be dropped. Unlisted, it is left out of a VACUUM.
        with connection.begin():
            run("PRAGMA writable_schema=ON")
            run(f"DELETE FROM sqlite_master WHERE {_OF_THE_INDEX}")
        with connection.begin():
            run("PRAGMA writable_schema=RESET")
            run("VACUUM")
        _replace_tables(connection)
    return True


def _has_damaged_pages(connection: sa.Connection) -> bool:
    """Read the index's own tables, for when an error does not say where the damage is."""
    with connection.begin():
        run = connection.exec_driver_sql
        listing = f"SELECT name FROM sqlite_master WHERE rootpage AND ({_OF_THE_INDEX})"
        try:
            checks = [f'PRAGMA quick_check("{name}")' for name in run(listing).scalars().all()]
            return any(run(check).scalar() != "ok" for check in checks)
        except files.Failure as error:
            return files.is_damage(error)


def _replace_tables(connection: sa.Connection) -> None:
    run = connection.exec_driver_sql
    with connection.begin():
        run("BEGIN IMMEDIATE")  # The driver begins no transaction for DDL.
        for name, definition in _DEFINITIONS.items():
            run(f"DROP TABLE IF EXISTS {name}")
            run(f"CREATE VIRTUAL TABLE {name} USING {definition}")
        connection.execute(index_totals.delete())
        connection.execute(index_progress.delete().where(index_progress.c.name.in_(PROGRESS_NAMES)))
        connection.execute(index_progress.insert(), {"name": "words", "last_pk": 0})
        index_check.fill_memories(connection)


def _is_emptied(connection: sa.Connection) -> bool:
    """Whether the index has lost its newest entries or its place."""
    run = files.driver(connection).execute
    if not (place := run("SELECT last_pk FROM index_progress WHERE name = 'words'").fetchone()):
        return True
    return any(
        run(f"SELECT max(pk) FROM {rows}").fetchall()
        != run(f"SELECT max(id) FROM {index}_docsize").fetchall()
        for rows, index in ((f"messages WHERE pk <= {place[0]}", MESSAGES), ("memories", MEMORIES))
    )
