"""Vacuums a database and rebuilds its indexes, while no daemon has it."""

from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Conflict, SessiondError
from sessiond.platform.files import sqlite_uri
from sessiond.store import schema
from sessiond.store.search import index_check, text_index
from sessiond.store.sqlite import backups, files, integrity
from sessiond.store.sqlite.file_lock import owning
from sessiond.store.tables import index_progress, index_totals, memories, messages, metadata


class Vacuumed(NamedTuple):
    """The database's size before and after a vacuum."""

    bytes_before: int
    bytes_after: int


class Reindexed(NamedTuple):
    """How much a reindex covered, and where the old database is kept if it was damaged."""

    messages: int
    memories: int
    set_aside: Path | None


def vacuum(paths: Paths) -> Vacuumed:
    with files.explained(f"vacuum {paths.database}"):
        files.require(paths.database)
        with owning(paths, "db vacuum"):
            refuse_unless(paths.database, "ok", thorough=False)
            before = files.size(paths.database)
            with files.opened(paths.database, write=True) as connection:
                text_index.pack(connection)
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            return Vacuumed(before, files.size(paths.database))


def reindex(paths: Paths) -> Reindexed:
    """Rebuild every index from the stored rows.

    The rows go into a new file, because an index whose pages are damaged cannot be dropped.
    """
    with files.explained(f"reindex {paths.database}"):
        files.require(paths.database)
        with owning(paths, "db reindex"):
            refuse_unless(paths.database, "ok", "damaged_index", thorough=True)
            with files.opened(paths.database) as connection:
                was_damaged = bool(integrity.faults(connection, thorough=True))
            with files.scratch(private_folder(paths.backups)) as staged:
                counts = _rebuild(paths.database, staged)
                keep_as = "before-reindex" if was_damaged else None
                set_aside = backups.replace(paths, staged, keep_as)
    return Reindexed(*counts, set_aside)


def refuse_unless(database: Path, *states: integrity.State, thorough: bool) -> None:
    report = integrity.examine(database, thorough=thorough)
    if report.state not in states:
        raise _damaged(database, report.state, report.problems[0])
    if report.schema != schema.LATEST:
        raise Conflict(
            f"{database} has an older schema ({report.schema}).",
            "Start the daemon once, which upgrades it.",
        )


def _damaged(database: Path, state: integrity.State, problem: str) -> SessiondError:
    return SessiondError(
        f"{database} is damaged, and was left untouched: {problem}", integrity.ADVICE[state] or ""
    )


def _rebuild(database: Path, staged: Path) -> tuple[int, int]:
    with files.opened(staged, write=True) as connection:
        schema.prepare(connection)
        run = connection.exec_driver_sql
        run("PRAGMA journal_mode=DELETE")
        run("ATTACH ? AS old", (f"{sqlite_uri(database)}?mode=ro",))
        run("BEGIN")
        try:
            _copy_rows(connection)
        except files.Failure as error:
            if not files.is_damage(error):
                raise
            raise _damaged(database, "damaged", f"{files.describe(error)}.") from None
        if problem := next(integrity.orphans(connection), None):
            raise _damaged(database, "damaged", problem)
        index_check.fill(connection)
        text_index.pack(connection)
        connection.commit()
        counts = (sa.select(sa.func.count()).select_from(table) for table in (messages, memories))
        in_messages, in_memories = (connection.execute(count).scalar_one() for count in counts)
    return in_messages, in_memories


def _copy_rows(connection: sa.Connection) -> None:
    run = connection.exec_driver_sql
    for table in metadata.sorted_tables:
        if table is not index_totals:
            # Naming the columns keeps SQLite from copying the old indexes page by page.
            columns = ", ".join(f'"{column.name}"' for column in table.columns)
            where = (
                f" WHERE name NOT IN {text_index.PROGRESS_NAMES}" if table is index_progress else ""
            )
            run(
                f'INSERT INTO main."{table.name}" ({columns}) '
                f'SELECT {columns} FROM old."{table.name}" NOT INDEXED{where}'
            )
    run("DELETE FROM main.sqlite_sequence")  # The keys of deleted rows must not be used again.
    run("INSERT INTO main.sqlite_sequence SELECT name, seq FROM old.sqlite_sequence")
