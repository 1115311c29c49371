"""Replaces one of the user's files whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sessiond.core.errors import ConfigError
from sessiond.platform import files


@contextmanager
def editing(file: Path) -> Iterator[None]:
    """Keep other editors of a file waiting, and explain a failure to write it."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(file.with_name(f".{file.name}.lock"), os.O_CREAT | os.O_RDWR, 0o600)
        try:
            files.lock(lock)
            yield
        finally:
            os.close(lock)
    except OSError as error:
        raise ConfigError(
            f"Cannot write {file}: {error.strerror}.", "Check its folder and the free space."
        ) from None


def replace(file: Path, data: bytes) -> None:
    """Put a new private file in the place of `file`. A symbolic link stays one."""
    target = Path(os.path.realpath(file))
    files.write_private(target, [data])
    files.sync_folder(target.parent)
