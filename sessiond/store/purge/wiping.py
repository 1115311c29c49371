"""Wipes the bytes of deleted rows from SQLite's files. PostgreSQL's are left to its operator."""

import sqlalchemy as sa

from sessiond.core.errors import Busy, SessiondError
from sessiond.store.database import Database
from sessiond.store.tables import index_progress

_READER_WAIT_MS = 250
_LOG_ATTEMPTS = 60
_OWED = "wipes owed"


async def wipe(database: Database, how_to_finish: str) -> None:
    """Rewrite the file and empty its log. An error's hint ends with `how_to_finish`."""
    if database.is_shared:
        return
    try:
        await database.write(rebuild_file)
        for _ in range(_LOG_ATTEMPTS):
            if await database.write(empty_log):
                return
        raise Busy("Another program is reading the database.", "Close it.")
    except SessiondError as error:
        raise type(error)(
            f"It was removed, but its bytes are still in the database's files. {error.message}",
            f"{error.hint} {how_to_finish}",
        ) from None


def owe(connection: sa.Connection) -> None:
    """Record that a wipe must follow this transaction, so that a crash only delays it."""
    more = (
        index_progress.update().filter_by(name=_OWED).values(last_pk=index_progress.c.last_pk + 1)
    )
    if connection.dialect.name == "sqlite" and not connection.execute(more).rowcount:
        connection.execute(index_progress.insert(), {"name": _OWED, "last_pk": 1})


def owed(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(index_progress.c.last_pk).filter_by(name=_OWED)) or 0


def settle(connection: sa.Connection, count: int) -> None:
    """Record that a wipe is done, unless more were owed after `count` was read."""
    connection.execute(index_progress.delete().filter_by(name=_OWED, last_pk=count))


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
