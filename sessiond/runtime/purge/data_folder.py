"""The files beside the database that a purge must think of: backups, and the chat's history.

Every method blocks.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sessiond.platform import files
from sessiond.store.purge import residue

_ENTRY = re.compile(r"(?m)^(?=# )")
"""prompt_toolkit begins an entry with a comment, and each of its lines with a plus sign."""


class DataFolder:
    """Searches the backups for purged data, and removes it from the chat's history."""

    def __init__(self, folder: Path) -> None:
        self._database = folder / "sessiond.db"
        self._history = folder / "chat_history"
        self._backups = folder / "backups"

    def backups(self, sought: residue.Sought) -> tuple[list[str], list[str]]:
        """List the backups that contain what is sought, and those that could not be read."""
        listing, paths = self._backups / "elsewhere.txt", sorted(self._backups.glob("*.db"))
        containing: list[str] = []
        unread: list[str] = []
        try:
            lines = map(os.fsdecode, listing.read_bytes().splitlines())
            paths += [self._backups / line for line in lines if line.strip()]
        except FileNotFoundError:
            pass
        except OSError:
            unread.append(str(listing))
        for path in dict.fromkeys(paths):
            found = None
            with suppress(OSError):
                if self._database.exists() and path.samefile(self._database):
                    continue  # Closing the live file here would release SQLite's locks on it.
                found = residue.is_in_backup(path, sought) if path.is_file() else None
            if found is not False:
                (containing if found else unread).append(str(path))
        return containing, unread

    def drop_typed(self, is_unwanted: Callable[[str], bool], dry_run: bool) -> int:
        """Remove entries from the chat's history, and count them."""
        try:
            entries = _ENTRY.split(self._history.read_bytes().decode(errors="replace"))
        except FileNotFoundError:
            return 0
        typed = ["\n".join(re.findall(r"(?m)^\+(.*)", entry)) for entry in entries]
        unwanted = [bool(text) and is_unwanted(text) for text in typed]
        if any(unwanted) and not dry_run:
            kept = (entry for entry, goes in zip(entries, unwanted, strict=True) if not goes)
            partial = self._history.with_suffix(".new")
            partial.touch(mode=0o600)
            partial.write_bytes("".join(kept).encode())
            files.replace(partial, self._history)
        return sum(unwanted)
