"""Who may write to the database: one daemon, or one maintenance command.

The kernel holds the lock, so it ends with the process, however that ends.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Busy, ConfigError, Conflict
from sessiond.platform.files import read_start, try_lock

DAEMON = "serve"


@contextmanager
def owning(paths: Paths, command: str = DAEMON) -> Iterator[None]:
    try:
        private_folder(paths.data)
        lock = os.open(_lock_file(paths), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise ConfigError(
            f"Cannot use {paths.data}: {error.strerror}.", "Set SESSIOND_HOME to a folder of yours."
        ) from None
    try:
        if not try_lock(lock):
            raise _refusal(paths, command, _holder(lock))
        with suppress(OSError):  # The name only improves a message, and the disk may be full.
            os.ftruncate(lock, 0)
            os.write(lock, command.encode())
        try:
            yield
        finally:
            with suppress(OSError):
                os.ftruncate(lock, 0)
    finally:
        os.close(lock)


def owner(paths: Paths) -> str | None:
    """Return the command that has the database now. Unlike connecting, this starts no service."""
    with suppress(OSError), _lock_file(paths).open("rb") as lock:
        if not try_lock(lock.fileno(), shared=True):
            return _holder(lock.fileno())
    return None


def _lock_file(paths: Paths) -> Path:
    return Path(f"{paths.database.resolve()}.lock")


def _holder(lock: int) -> str:
    return read_start(lock, 100).decode(errors="replace") or DAEMON


def _refusal(paths: Paths, command: str, holder: str) -> Exception:
    if holder != DAEMON:
        return Busy(
            f"`sessiond {holder}` is working on {paths.database}.", "Try again when it has ended."
        )
    if command != DAEMON:
        return Conflict(
            f"A daemon is running on {paths.database}, and `{command}` needs it alone.",
            "Run `sessiond stop` first.",
        )
    return Conflict(
        f"A daemon is already running on {paths.database}.",
        "Use that one, or stop it with `sessiond stop`.",
    )
