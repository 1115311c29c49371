"""Opens and copies whole database files, for maintenance. Every call blocks."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from sessiond.core.errors import NotFound, SessiondError, StorageFull, Unavailable
from sessiond.core.text import one_line, shorten
from sessiond.platform.files import create_private, sqlite_uri

_C = TypeVar("_C", bound=sqlite3.Connection)

SIDE_FILES = ("-wal", "-shm", "-journal")

Failure = (sa.exc.DBAPIError, sqlite3.Error)
"""What a statement raises, through SQLAlchemy or past it."""


def durable(connection: _C) -> _C:
    """Have a connection's syncs reach the disk itself. On macOS, `fsync` stops at its cache.

    Other systems ignore these settings.
    """
    connection.execute("PRAGMA fullfsync=ON")
    connection.execute("PRAGMA checkpoint_fullfsync=ON")
    return connection


@contextmanager
def opened(path: Path, *, write: bool = False) -> Iterator[sa.Connection]:
    """Open a database file, never creating it. Only an explicit BEGIN starts a transaction."""
    address = f"{sqlite_uri(path)}?mode={'rw' if write else 'ro'}"
    engine = sa.create_engine(
        "sqlite://",
        creator=lambda: durable(sqlite3.connect(address, uri=True, isolation_level=None)),
        poolclass=sa.NullPool,
        hide_parameters=True,
    )
    with engine.connect() as connection:
        yield connection


def require(database: Path) -> None:
    if not database.exists() or not database.stat().st_size:
        raise NotFound(
            f"There is no database at {database}.",
            "The daemon makes it when it first starts. If you expected one, check SESSIOND_HOME.",
        )


def copy(source: Path, target: Path) -> None:
    """Copy one snapshot of `source`, in one transaction on `target`. Writers are not held up."""

    def give_up_if_locked(status: int, remaining: int, total: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):  # Python would retry for ever.
            raise Unavailable(
                f"Another program has locked {source} or {target}.", "Close it, and try again."
            )

    with opened(source) as reader, opened(target, write=True) as writer:
        driver(reader).backup(driver(writer), progress=give_up_if_locked)


def snapshot(source: Path, target: Path) -> None:
    """Copy a database into a single file, which can be moved or read from a read-only disk."""
    copy(source, target)
    with opened(target, write=True) as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=DELETE")


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """Yield an empty private file, and remove it afterwards.

    It is named like a backup, so that one left by a crash is found.
    """
    descriptor, name = tempfile.mkstemp(".db", "partial-", folder)
    os.close(descriptor)
    try:
        create_private(Path(name))
        yield Path(name)
    finally:
        for suffix in ("", *SIDE_FILES):
            Path(name + suffix).unlink(missing_ok=True)


def size(database: Path) -> int:
    """Return a database's size in bytes, with its write-ahead log."""
    files = (database, Path(f"{database.resolve()}-wal"))
    return sum(file.stat().st_size for file in files if file.exists())


def describe(error: Exception) -> str:
    text = str(_cause(error)).partition(" with text ")[0]  # What follows would quote a message.
    return shorten(one_line(text), 200)


def is_damage(error: Exception) -> bool:
    """Whether an error means damage, as opposed to a full disk, a lock or a lack of permission."""
    return _code(error) in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_CONSTRAINT,
        sqlite3.SQLITE_ERROR,  # A table is missing, or a stored text is not UTF-8.
    )


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns what SQLite and the system raise into our errors. `action` follows "Cannot"."""
    try:
        yield
    except Failure as error:
        said = f"Cannot {action}: {describe(error)}."
        if _code(error) == sqlite3.SQLITE_FULL:
            raise StorageFull(said, "Free space and try again; nothing was changed.") from None
        if is_damage(error):
            raise SessiondError(said, "Run `sessiond db check` to learn how to mend it.") from None
        raise Unavailable(
            said, "Check the free space and the permissions, and that no other program uses it."
        ) from None
    except OSError as error:
        raise Unavailable(
            f"Cannot {action}: {error.strerror or error}.",
            "Check the folder, its permissions and its free space.",
        ) from None


def _cause(error: Exception) -> BaseException:
    return getattr(error, "orig", None) or error


def _code(error: Exception) -> int:
    code: int = getattr(_cause(error), "sqlite_errorcode", sqlite3.SQLITE_ERROR)
    return code & 0xFF


def driver(connection: sa.Connection) -> sqlite3.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver
