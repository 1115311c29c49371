"""The usual folders, and files' ownership, permissions, locks and durability."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

if sys.platform == "win32":
    from sessiond.platform.windows.files import *
else:
    from sessiond.platform.posix.files import *

FileId = tuple[int, int]


def file_id(path: Path) -> FileId | None:
    """Say which file a name leads to, if any. No other file gets that id while this one is open."""
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino


def write_private(target: Path, pieces: Iterable[bytes]) -> None:
    """Put a new private file in the place of `target`. It appears only once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        create_private(partial)
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        replace(partial, target)
