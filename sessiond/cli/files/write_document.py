"""Writes a document to a file or to stdout."""

import sys
from collections.abc import Iterable
from pathlib import Path

from sessiond.cli.render.output import say
from sessiond.core.errors import InvalidParams
from sessiond.core.text import printable
from sessiond.platform import files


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
        files.write_private(output.resolve(), map(str.encode, pieces))
    except OSError as error:
        raise InvalidParams(
            f"{output} cannot be written: {error.strerror}.", "Choose another --output."
        ) from None
    say(f"Wrote {output}.")
