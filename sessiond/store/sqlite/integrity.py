"""Examines a database file without changing it, and tells damaged data from a damaged index."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from sessiond.core.errors import Conflict
from sessiond.store import invariants, schema
from sessiond.store.search import index_check
from sessiond.store.sqlite import files
from sessiond.store.tables import metadata

State = Literal["ok", "damaged_index", "damaged"]

ADVICE: dict[State, str | None] = {
    "ok": None,
    "damaged_index": "Only indexes seem harmed. Run `sessiond stop`, then `sessiond db reindex`.",
    "damaged": "Run `sessiond stop`, then `sessiond db restore BACKUP`, which keeps the damaged "
    "file. With no backup, sqlite3's `.recover` may save some of it.",
}
_MAX_PROBLEMS = 10


@dataclass(frozen=True)
class IntegrityReport:
    """What examining a database found: its state, its schema version and its problems."""

    state: State
    schema: str | None
    problems: list[str]


def examine(path: Path, *, thorough: bool) -> IntegrityReport:
    """Look for damage in a database file.

    Raises `Conflict` for another program's database, or a newer release's.
    """
    with files.explained(f"read {path}"):
        try:
            with files.opened(path) as connection:
                connection.exec_driver_sql("BEGIN")  # One snapshot, though a daemon may be writing.
                return _examine(connection, thorough)
        except Conflict as error:
            raise Conflict(f"{path}: {error.message}", error.hint) from None
        except files.Failure as error:
            if not files.is_damage(error):
                raise
            return IntegrityReport("damaged", None, [f"{files.describe(error)}."])


def faults(connection: sa.Connection, *, thorough: bool = False) -> list[str]:
    """Return what SQLite finds wrong with the file, whatever its schema."""

    def ask() -> Iterator[str]:
        pragma = f"PRAGMA {'integrity' if thorough else 'quick'}_check({_MAX_PROBLEMS})"
        for text in connection.exec_driver_sql(pragma).scalars():
            yield from (line for line in text.splitlines() if line != "ok" and line[:3] != "***")

    return _problems(ask)


def orphans(connection: sa.Connection) -> Iterator[str]:
    broken = {(row[0], row[2]) for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}
    for table, parent in sorted(broken):
        yield f"Rows of {table} refer to {parent} that do not exist."


def _examine(connection: sa.Connection, thorough: bool) -> IntegrityReport:
    version = schema.version(connection)
    if version is None:
        raise Conflict("This is not a sessiond database.", "Check the file's name.")
    problems = faults(connection, thorough=thorough)
    if version != schema.LATEST:  # Its tables are not the ones that this release knows.
        return IntegrityReport("damaged" if problems else "ok", version, problems)
    lost = _problems(partial(_unreadable if problems or thorough else _missing, connection))
    if thorough and not problems and not lost:
        lost = _problems(lambda: chain(orphans(connection), invariants.violations(connection)))
    if lost:
        return IntegrityReport("damaged", version, lost + problems)
    problems = problems or [
        problem if problem.startswith("The word index") else f"The word index: {problem}"
        for problem in _problems(partial(index_check.disagreements, connection, thorough=thorough))
    ]
    return IntegrityReport("damaged_index" if problems else "ok", version, problems)


def _missing(connection: sa.Connection) -> Iterator[str]:
    present = sa.inspect(connection).get_table_names()
    return (f"Table {name} is missing." for name in metadata.tables if name not in present)


def _unreadable(connection: sa.Connection) -> Iterator[str]:
    """Decodes every row, since SQLite's own check takes any bytes for text."""

    def read(table: sa.Table) -> list[str]:
        names = ", ".join(f'"{column.name}"' for column in table.columns)
        rows = sa.text(f'SELECT {names} FROM "{table.name}" NOT INDEXED').columns(*table.columns)
        for _ in connection.execute(rows):
            pass
        return []

    for table in metadata.sorted_tables:
        for problem in _problems(partial(read, table)):
            yield f"Table {table.name} cannot be read: {problem}"


def _problems(look: Callable[[], Iterable[str]]) -> list[str]:
    found: list[str] = []
    try:
        found.extend(look())
    except files.Failure as error:
        if not files.is_damage(error):
            raise
        found.append(f"{files.describe(error)}.")
    except (ValueError, TypeError):
        found.append("a stored value cannot be decoded.")
    return found[:_MAX_PROBLEMS]
