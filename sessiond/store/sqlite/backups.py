"""Makes backups and restores them, and never loses the database that is replaced.

Backups are the `*.db` files in `Paths.backups`, and those that `elsewhere.txt` there lists.
"""

import os
import shutil
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Conflict, InvalidParams, SessiondError
from sessiond.platform.files import sync_folder
from sessiond.store.sqlite import files, integrity
from sessiond.store.sqlite.file_lock import owning


class Restored(NamedTuple):
    """The result of a restore: where the old database went, and whether to reindex."""

    set_aside: Path | None
    needs_reindex: bool


def back_up(paths: Paths, wanted: Path | None) -> Path:
    """Write a checked backup and return its path. `wanted` is a new file, or a folder for one."""
    with files.explained(f"back up {paths.database} to {wanted or paths.backups}"):
        files.require(paths.database)
        private_folder(paths.backups)
        target = _target(paths, wanted or paths.backups)
        with files.scratch(target.parent) as partial:
            files.snapshot(paths.database, partial)
            with files.opened(partial) as connection:
                if problems := integrity.faults(connection):
                    raise SessiondError(
                        f"No backup was made, because {paths.database} is damaged: {problems[0]}",
                        "Run `sessiond db check` to learn how to mend it.",
                    )
            if target.parent != paths.backups.resolve() or target.suffix != ".db":
                _record(paths, target)
            partial.rename(target)
        sync_folder(target.parent)
    return target


def restore(paths: Paths, backup: Path) -> Restored:
    with owning(paths, "db restore"), files.explained(f"restore {backup}"):
        if paths.database.exists() and backup.samefile(paths.database):
            raise InvalidParams(f"{backup} is the database itself.", "Name a backup.")
        try:
            report = integrity.examine(backup, thorough=True)
        except Conflict as error:
            raise Conflict(error.message, "Nothing was changed. Name another backup.") from None
        if report.state == "damaged":
            raise SessiondError(
                f"{backup} is damaged, or is not a database: {report.problems[0]}",
                "Nothing was changed. Name another backup.",
            )
        with files.scratch(private_folder(paths.backups)) as staged:
            files.snapshot(backup, staged)
            set_aside = replace(paths, staged, keep_as="before-restore")
    return Restored(set_aside, report.state == "damaged_index")


def replace(paths: Paths, staged: Path, keep_as: str | None) -> Path | None:
    """Make `staged` the database, which the caller owns. Returns where the old one is kept."""
    database = paths.database.resolve()
    kept = unused(paths.backups, keep_as or "damaged")
    try:
        if database.exists() and database.stat().st_size:
            if keep_as:
                with files.scratch(paths.backups) as partial:
                    files.snapshot(database, partial)
                    partial.rename(kept)
                sync_folder(paths.backups)
            files.copy(staged, database)
            return kept if keep_as else None
    except files.Failure as error:
        if not files.is_damage(error):
            raise
    # SQLite cannot open it, so nothing has it open, and its bytes are all that can be kept.
    if not kept.exists():
        _move_aside(database, kept)
    for suffix in files.SIDE_FILES:
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    shutil.move(staged, database)
    sync_folder(database.parent)
    return kept if kept.exists() else None


def _move_aside(database: Path, kept: Path) -> None:
    for suffix in ("-wal", "-journal", ""):
        file = Path(f"{database}{suffix}")
        if file.exists() and file.stat().st_size:
            kept.touch(mode=0o600)  # A log without its database is kept too, and must be found.
            shutil.move(file, f"{kept}{suffix}")
    sync_folder(kept.parent)


def _target(paths: Paths, wanted: Path) -> Path:
    target = wanted.resolve()
    if target.is_dir():
        target = unused(target, "sessiond")
    elif target.exists():
        raise Conflict(f"{target} already exists.", "Name a new file, or a folder.")
    if not target.parent.is_dir():
        raise InvalidParams(f"There is no folder {target.parent}.", "Make it first.")
    ours = [f"{paths.database.resolve()}{suffix}" for suffix in files.SIDE_FILES]
    if str(target) in ours or len(str(target).splitlines()) > 1:
        raise InvalidParams(f"A backup cannot be named {str(target)!r}.", "Choose another name.")
    return target


def unused(folder: Path, kind: str) -> Path:
    stem = f"{kind}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    names = (folder / (f"{stem}_{n}.db" if n > 1 else f"{stem}.db") for n in count(1))
    return next(name for name in names if not name.exists())


def _record(paths: Paths, backup: Path) -> None:
    listing = paths.backups / "elsewhere.txt"
    listing.touch(mode=0o600)
    line, known = os.fsencode(backup), listing.read_bytes()
    if line not in known.splitlines():
        with listing.open("ab") as file:
            separator = b"" if known[-1:] in (b"", b"\n") else b"\n"
            file.write(separator + line + b"\n")
            file.flush()
            os.fsync(file.fileno())
