"""Reads paths as people type or drop them, and turns each file into a part of a message."""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from sessiond.client.attachments import Attachment
from sessiond.core import attachments
from sessiond.core.errors import InvalidParams
from sessiond.platform.terminal import split

_MAX_BYTES = 20 * 2**20
_LONGEST_DROP = 20_000


class File(NamedTuple):
    """A file that has been read for a message."""

    name: str
    size: int
    part: dict[str, Any]


def read_file(path: Path) -> File:
    """Read a file to attach, or raise if it is too large or of a kind that no model takes."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InvalidParams(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > _MAX_BYTES:
        raise InvalidParams(f"{path} is over {_MAX_BYTES // 2**20} MiB.", "Attach a smaller file.")
    found = attachments.read(attachments.file_part(path.name, base64.b64encode(data).decode()))
    if found is None and attachments.is_document(path.name, data):
        # The daemon reads what it can of it, and the turn's warning says why not the rest.
        return File(path.name, len(data), Attachment(data, path.name).part)
    if found is None:
        raise InvalidParams(
            f"{path} is not a whole image, a PDF, a Word document or text.",
            "Attach a PNG, JPEG, GIF or WebP image, a PDF, a .docx, or text in UTF-8 or UTF-16.",
        )
    part = attachments.file_part(path.name, found.url)
    if found.media_type.startswith("image/"):
        part = attachments.image_part(found.url)
    return File(path.name, len(data), part)


def content_of(text: str, parts: list[dict[str, Any]]) -> str | list[dict[str, Any]]:
    """Return a message's content: the text alone, or the text and then its attachments."""
    return [{"type": "text", "text": text}, *parts] if parts else text


def paths_in(typed: str) -> list[Path]:
    """Read one path as it stands, or else several as a shell would. Each must be a file."""
    if _is_file(whole := _path(typed)):
        return [whole]
    paths = [whole]
    with suppress(ValueError):  # A quote that is not closed may be part of a name.
        words = [_path(word) for word in split(typed[:_LONGEST_DROP])]
        if len(typed) <= _LONGEST_DROP and (len(words) == 1 or any(map(_is_file, words))):
            paths = words
    for path in paths:
        if not _is_file(path):
            raise InvalidParams(
                f"There is no file {path}.", "Name a file, and not a folder. Tab completes paths."
            )
    return paths


def dropped_paths(line: str) -> list[Path]:
    """Return the files of a line that has only their full paths, as dropping them on it leaves."""
    with suppress(InvalidParams):
        if (start := line.lstrip("'\"")[:300]).startswith("file://") or Path(start).anchor:
            paths = paths_in(line)
            return paths if all(path.is_absolute() for path in paths) else []
    return []


def _path(word: str) -> Path:
    with suppress(RuntimeError, ValueError):
        if word.startswith(("file:///", "file://localhost/")) and word.split() == [word]:
            from urllib.request import url2pathname

            return Path(url2pathname(urlsplit(word).path))
        return Path(word).expanduser()
    return Path(word)


def _is_file(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file()
    return False
