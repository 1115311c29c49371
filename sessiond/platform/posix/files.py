"""Folders by the XDG rules or Apple's, modes, `flock` and `fsync`."""

import os
import shlex
import stat
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

assert sys.platform != "win32"

import fcntl


def user_id() -> int:
    return os.getuid()


def usual_folders(environ: Mapping[str, str]) -> tuple[Path, Path, Path, Path]:
    """Return sessiond's folders for its config, its data, its cache and its socket."""
    import platformdirs

    data = platformdirs.user_data_path("sessiond")
    session = Path(environ.get("XDG_RUNTIME_DIR") or f"/run/user/{user_id()}")
    return (
        platformdirs.user_config_path("sessiond"),
        data,
        platformdirs.user_cache_path("sessiond"),
        session / "sessiond" if session.is_dir() else data,
    )


def is_own(path: Path) -> bool:
    return path.stat().st_uid == user_id()


def is_shared_folder(path: Path) -> bool:
    """Whether it has the sticky bit, as /tmp does."""
    return bool(path.stat().st_mode & stat.S_ISVTX)


def exposure(path: Path) -> str | None:
    """Say what opens a file or a folder to other users, if anything does."""
    mode = stat.S_IMODE(path.stat().st_mode)
    return f"mode {mode:o}" if mode & 0o077 else None


def command_to_own(path: Path) -> str:
    return f"sudo chown {user_id()} {shlex.quote(str(path))}"


def command_to_make_private(path: Path) -> str:
    return f"chmod {700 if path.is_dir() else 600} {shlex.quote(str(path))}"


def command_to_make_writable(path: Path) -> str:
    return command_to_make_private(path)


def make_folder_private(folder: Path) -> None:
    folder.chmod(0o700)


def create_private(file: Path) -> None:
    """Make an empty file that only this user can open, or adopt one that `mkstemp` made."""
    file.touch(0o600)


def make_new_files_private() -> None:
    """Keep other users out of every file that this process creates from now on."""
    os.umask(0o077)


def open_log(file: Path) -> BinaryIO:
    """Open a file that several processes append to, and that may be renamed meanwhile."""
    file.touch(0o600)
    return file.open("ab")


def replace(source: Path, target: Path) -> None:
    source.replace(target)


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


def sync_folder(folder: Path) -> None:
    """Flush a folder's entries to disk, so that a rename in it survives a power cut."""
    descriptor = open_folder(folder)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sqlite_uri(path: Path) -> str:
    return path.absolute().as_uri()
