"""Names and describes a message's attachments without decoding them, so that they can be sent by
reference. No I/O.

An id names a message and a place in it, and not the file's hash, which anyone with the same file
could work out.
"""

import mimetypes
import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from sessiond.core import attachments

_START_CHARS = 1000
"""More than any opening of a data URL."""
_OUTLINE = "outline"
_ID = re.compile(r"att_([\w-]{1,100})_([0-9]{1,9})", re.ASCII)
_BY_START = {
    "iVBORw0KGgo": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "JVBERi0": attachments.PDF,
}
_MORE_SUFFIXES = {".docx": attachments.DOCX, ".md": "text/markdown", ".webp": "image/webp"}


class Outline(NamedTuple):
    """All that a reference needs to know of an attachment's data."""

    media_type: str
    size: int


class Reference(NamedTuple):
    """An attachment whose data is stored."""

    attachment_id: str
    name: str | None
    media_type: str
    size: int


def of(message_id: str, index: int, part: dict[str, Any]) -> Reference | None:
    """Describe one of a message's parts. Text and links give None."""
    if (found := outline(part)) is None:
        return None
    attachment_id = f"att_{message_id.removeprefix('msg_')}_{index}"
    return Reference(attachment_id, attachments.filename(part), *found)


def outline(part: dict[str, Any]) -> Outline | None:
    """Work out an attachment's type and size from the two ends of its base64."""
    if isinstance(known := part.get(_OUTLINE), Outline):
        return known
    if not (path := attachments.payload_path(part)) or attachments.link(part):
        return None
    payload = attachments.at(part, path)
    opening, mark, _ = payload[:_START_CHARS].partition(";base64,")
    start = len(opening + mark) if mark else 0
    name = attachments.filename(part) or f"a.{attachments.at(part, ('input_audio', 'format'))}"
    return Outline(
        media_type_of(name, payload[start:_START_CHARS], attachments.declared_type(payload)),
        (len(payload) - start - payload[-2:].count("=")) * 3 // 4,
    )


def abridged(part: dict[str, Any], known: Outline) -> dict[str, Any]:
    """Return a part that lacks its data, with an outline in its place."""
    return part | {_OUTLINE: known}


def place_of(attachment_id: str) -> tuple[str, int] | None:
    """Return the message and the index of the part that an id names, if it is such an id."""
    return (f"msg_{found[1]}", int(found[2])) if (found := _ID.fullmatch(attachment_id)) else None


def media_type_of(name: str, encoded: str, declared: str | None = None) -> str:
    """Guess a file's type from the start of its base64, what it was said to be, or its name."""
    suffix = PurePosixPath(name[-255:]).suffix.lower()
    return (
        next((kind for start, kind in _BY_START.items() if encoded.startswith(start)), None)
        or declared
        or _MORE_SUFFIXES.get(suffix)
        or mimetypes.types_map.get(suffix)  # `guess_type` would read the system's files.
        or "application/octet-stream"
    )
