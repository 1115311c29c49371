"""Notices that the database's files were deleted, moved or replaced, and rescues what they held.

SQLite goes on writing to an open file that has lost its name, and all of that is gone when the
process ends. Until then the writer's connection can still read it. Every call blocks.
"""

import logging
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sessiond.config.paths import private_folder
from sessiond.core.errors import Unavailable
from sessiond.platform.files import sync_folder
from sessiond.platform.terminal import join_words
from sessiond.store.sqlite import backups, files

log = logging.getLogger(__name__)

RESCUED = "rescued"
"""How the name of a rescued copy begins."""


class FilesGone(Unavailable):
    """A write cannot be kept, and none can until the daemon is started again."""

    retryable = False


class FileWatch:
    """Knows which files the writer's connection has open. Use it on that connection's thread."""

    def __init__(self, driver: sqlite3.Connection, database: Path, backup_folder: Path) -> None:
        driver.execute("SELECT count(*) FROM sqlite_master").fetchall()  # It makes the side files.
        self._driver = driver
        self._backup_folder = backup_folder
        self._database = str(database)
        self._wal, shm = (f"{database.resolve()}{suffix}" for suffix in ("-wal", "-shm"))
        self._opened = {name: Path(name).stat() for name in (self._database, self._wal, shm)}
        self._cause = ""
        self._outcome: tuple[str, str] | None = None
        self._is_rescued = False

    @property
    def loss(self) -> FilesGone | None:
        """The error for every write, once a file has gone."""
        if self._outcome is None:
            return None
        said, hint = self._outcome
        return FilesGone(f"{self._cause}, so the daemon takes no more writes. {said}", hint)

    def is_intact(self) -> bool:
        """Whether every file is in place. This alone may be asked on any thread."""
        return not any(map(self._fate, self._opened))

    def check(self, *, every_file: bool = False) -> FilesGone | None:
        """Look at the files, and return `loss`. No commit depends on the -shm file's name."""
        if not self._cause:
            for name in self._opened if every_file else (self._database, self._wal):
                if fate := self._fate(name):
                    self._cause = f"{name} was {fate} while the daemon ran"
                    self._rescue()
                    break
        return self.loss

    def finish(self) -> None:
        """Take the last chance of a rescue, before the connection is closed."""
        if self._cause and not self._is_rescued:
            self._rescue()
        self.check(every_file=True)

    def _fate(self, name: str) -> str | None:
        try:
            found = os.stat(name)  # noqa: PTH116  (Each commit comes here, and a Path is slower.)
        except (FileNotFoundError, NotADirectoryError):
            return "deleted or moved"
        except OSError:  # The folder cannot be entered, say. The file may well be there.
            return None
        if not os.path.samestat(found, self._opened[name]):
            return "replaced"
        return "emptied" if name == self._database and not found.st_size else None

    def _rescue(self) -> None:
        stop = "Run `sessiond stop`"
        try:
            # Emptying the log makes a moved file whole, and keeps it out of one that took its name.
            fate = self._fate(self._database)
            if fate != "emptied" and self._empty_log() and not fate:
                said = f"All that it had acknowledged is safe in {self._database}."
                self._outcome = said, f"{stop}, and start it again."
            else:
                copy = self._copy()
                restore = f"`sessiond db restore {join_words([str(copy)])}`"
                said = f"All that it had acknowledged is saved as {copy}."
                self._outcome = said, f"{stop}. To have that data back, then run {restore}."
            self._is_rescued = True
        except (OSError, sqlite3.Error) as error:
            said = f"Its data could not be saved in {self._backup_folder}: {files.describe(error)}."
            hint = f"Make that folder writable, with room. {stop} only then: it tries once more."
            if isinstance(error, sqlite3.Error) and files.is_damage(error):
                hint = f"{stop}, then `sessiond db restore` with your latest backup."
            self._outcome = said, hint
        log.error("[store] %s", self.loss)

    def _empty_log(self) -> bool:
        with suppress(sqlite3.Error):
            return not self._driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return False

    def _copy(self) -> Path:
        private_folder(self._backup_folder.parent)
        with files.scratch(private_folder(self._backup_folder)) as partial:
            with closing(files.durable(sqlite3.connect(partial))) as target:
                self._driver.backup(target)
                target.execute("PRAGMA journal_mode=DELETE")
            copy = partial.rename(backups.unused(self._backup_folder, RESCUED))
        sync_folder(self._backup_folder)
        return copy
