"""Writes a document to a file or to stdout."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from sessiond.cli.render.output import say
from sessiond.core.errors import InvalidParams
from sessiond.core.text import printable


def write_out(pieces: Iterable[str], output: Path | None) -> None:
    """Write to `output`, or to stdout. A file is private, and appears only once it is whole."""
    if output is None or str(output) == "-":
        for piece in map(printable, pieces) if sys.stdout.isatty() else pieces:
            sys.stdout.buffer.write(piece.encode())
        sys.stdout.buffer.flush()
        return
    try:
        if output.exists() and not output.is_file():
            with output.open("wb") as device:
                device.writelines(map(str.encode, pieces))
            return
        target = output.resolve()
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            partial.touch(0o600)
            with partial.open("wb") as file:
                file.writelines(map(str.encode, pieces))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise InvalidParams(
            f"{output} cannot be written: {error.strerror}.", "Choose another --output."
        ) from None
    say(f"Wrote {output}.")
