"""Who may write to the database: one daemon, or one maintenance command.

The kernel holds the lock, so it ends with the process, however that ends. The data folder is
locked as well as the lock file, so that deleting that file lets in no second owner.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Busy, ConfigError, Conflict
from sessiond.platform.files import FileId, file_id, open_folder, read_start, try_lock

DAEMON = "serve"


class Ownership:
    """The locks on a data folder, which are held until `stack` is closed."""

    def __init__(self, paths: Paths, command: str, stack: ExitStack) -> None:
        self._paths = paths
        self._command = command
        self._stack = stack
        self._held: set[FileId | None] = set()

    def take(self) -> None:
        """Take the locks, or take them again if their files have gone. It blocks.

        Raises `Conflict` or `Busy` if there is another owner.
        """
        paths, file = self._paths, _lock_file(self._paths)
        try:
            if file_id(paths.data) not in self._held:
                with ExitStack() as taking:
                    if not _lock_folder(private_folder(paths.data), taking):
                        raise _refusal(paths, self._command, owner(paths) or DAEMON)
                    self._keep(paths.data, taking)
            if file_id(file) not in self._held:
                with ExitStack() as taking:
                    self._lock(file, taking)
                    self._keep(file, taking)
        except OSError as error:
            raise ConfigError(
                f"Cannot use {paths.data}: {error.strerror}.",
                "Set SESSIOND_HOME to a folder of yours.",
            ) from None

    def _lock(self, file: Path, taking: ExitStack) -> None:
        lock = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
        taking.callback(os.close, lock)
        if not try_lock(lock):
            raise _refusal(self._paths, self._command, _holder(lock))
        _name_holder(lock, self._command)
        taking.callback(_name_holder, lock, "")

    def _keep(self, path: Path, taking: ExitStack) -> None:
        self._stack.push(taking.pop_all())
        self._held |= {file_id(path)} - {None}


@contextmanager
def owning(paths: Paths, command: str = DAEMON) -> Iterator[Ownership]:
    with ExitStack() as stack:
        ownership = Ownership(paths, command, stack)
        ownership.take()
        yield ownership


def owner(paths: Paths) -> str | None:
    """Return the command that has the database now. Unlike connecting, this starts no service."""
    try:
        with _lock_file(paths).open("rb") as lock:
            return None if try_lock(lock.fileno(), shared=True) else _holder(lock.fileno())
    except OSError:
        with ExitStack() as stack:
            return None if _lock_folder(paths.data, stack, shared=True) else DAEMON


def _lock_folder(folder: Path, stack: ExitStack, *, shared: bool = False) -> bool:
    """Return False only if another holds the lock. Some file systems lock no folder."""
    with suppress(OSError):
        descriptor = open_folder(folder)
        stack.callback(os.close, descriptor)
        return try_lock(descriptor, shared=shared)
    return True


def _name_holder(lock: int, command: str) -> None:
    with suppress(OSError):  # The name only improves a message, and the disk may be full.
        os.ftruncate(lock, 0)
        os.write(lock, command.encode())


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
