"""Upgrades a database that an older release wrote: a backup first, then one transaction."""

import filecmp
import logging
from contextlib import suppress
from pathlib import Path

from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Conflict, SessiondError, loggable
from sessiond.platform.files import sync_folder
from sessiond.store import schema
from sessiond.store.sqlite import backups, files, integrity

log = logging.getLogger(__name__)


def upgrade(paths: Paths) -> None:
    """Back up and migrate a database of an older schema. It blocks; the caller owns the file."""
    if (old := _version(paths.database)) in (None, schema.LATEST):
        return
    with files.explained(f"back up {paths.database} before upgrading it"):
        backup = _back_up(paths, f"before-upgrade-{old}")
    log.info("[store] upgrading from=%s to=%s backup=%s", old, schema.LATEST, backup)
    try:
        _migrate(paths.database)
    except Exception as error:
        log.error("[store] the upgrade failed: %s", loggable(error))
        raise SessiondError(
            f"{paths.database} could not be upgraded from schema {old} to {schema.LATEST} "
            f"({_reason(error)}). It is unchanged, and backed up as {backup}.",
            "The release that wrote it can still use it. Check the free space, run "
            "`sessiond db check`, and start again.",
        ) from None


def _version(database: Path) -> str | None:
    """Return the schema version.

    It is None also for a file that cannot be used, which opening it will explain.
    """
    with suppress(Conflict, *files.Failure), files.opened(database, write=True) as connection:
        return schema.version(connection)
    return None


def _back_up(paths: Paths, kind: str) -> Path:
    """Back up the database, or return an identical earlier backup.

    A service that is restarted after each failure must not fill the disk with copies.
    """
    with files.scratch(private_folder(paths.backups)) as partial:
        files.snapshot(paths.database, partial)
        for earlier in paths.backups.glob(f"{kind}-*.db"):
            if filecmp.cmp(earlier, partial, shallow=False):
                return earlier
        backup = partial.rename(backups.unused(paths.backups, kind))
    sync_folder(paths.backups)
    return backup


def _migrate(database: Path) -> None:
    """Run the migrations in one transaction.

    SQLite alters a table by making it anew. With foreign keys on, dropping the old one would delete
    the rows that refer to it, so they are off here, and checked before the commit.
    """
    with files.opened(database, write=True) as connection:
        run = connection.exec_driver_sql
        run("PRAGMA foreign_keys=OFF")
        run("BEGIN IMMEDIATE")
        counters = run("SELECT name, seq FROM sqlite_sequence").all()
        schema.migrate(connection)
        for name, seq in counters:  # A table made anew would use its deleted rows' keys again.
            run("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (seq, name))
        if problem := next(integrity.orphans(connection), None):
            raise Conflict(problem, "")
        connection.commit()


def _reason(error: Exception) -> str:
    """Say why an upgrade failed, never in a foreign error's words, which may quote a message."""
    if isinstance(error, SessiondError):
        return error.message.rstrip(".")
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlite_errorname", type(cause).__name__)
