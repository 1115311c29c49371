"""File ownership, permissions, locks and durability."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

FileId = tuple[int, int]


def file_id(path: Path) -> FileId | None:
    """Say which file a name leads to, if any. No other file gets that id while this one is open."""
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino


def user_id() -> int:
    return os.getuid()


def user_runtime_folder(environ: Mapping[str, str]) -> Path:
    """Return the login session's folder for sockets. It may not exist."""
    return Path(environ.get("XDG_RUNTIME_DIR") or f"/run/user/{user_id()}")


def is_own(found: os.stat_result) -> bool:
    return found.st_uid == user_id()


def is_shared_folder(found: os.stat_result) -> bool:
    """Whether it has the sticky bit, as /tmp does."""
    return bool(found.st_mode & stat.S_ISVTX)


def is_open_to_others(found: os.stat_result) -> bool:
    return bool(found.st_mode & 0o077)


def make_new_files_private() -> None:
    """Keep other users out of every file that this process creates from now on."""
    os.umask(0o077)


def lock(descriptor: int) -> None:
    """Wait for an exclusive lock on a file. Closing the file releases it."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock a file without waiting, and return whether that worked. Closing it releases the lock."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def open_folder(folder: Path) -> int:
    """Open a folder, to lock it or to flush it."""
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


def read_start(descriptor: int, size: int) -> bytes:
    """Read a file's first `size` bytes without moving its position."""
    return os.pread(descriptor, size, 0)


def write_private(target: Path, pieces: Iterable[bytes]) -> None:
    """Put a new file with mode 0600 in the place of `target`. It appears only once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        partial.touch(0o600)
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)


def sync_folder(folder: Path) -> None:
    """Flush a folder's entries to disk, so that a rename in it survives a power cut."""
    descriptor = open_folder(folder)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
