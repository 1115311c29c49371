"""Reads the images and files in a message's content parts."""

import base64
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sessiond.core import documents
from sessiond.core.text import clean, decoded, one_line

PDF = "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"

_DATA_URL = re.compile(r"data:([\w.+/-]{0,100})(?:;[\w-]{1,40}=[\w.-]{1,100}){0,4};base64,")
_IS_WHOLE: dict[str, Callable[[bytes], bool]] = {
    "image/png": lambda data: data.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND" in data[-64:],
    "image/jpeg": lambda data: data.startswith(b"\xff\xd8\xff") and b"\xff\xd9" in data,
    "image/gif": lambda data: data.startswith(b"GIF8") and data.endswith(b";"),
    "image/webp": lambda data: data.startswith(b"RIFF") and data[8:12] == b"WEBP",
    PDF: lambda data: data.startswith(b"%PDF-") and b"%%EOF" in data[-2048:],
    DOCX: lambda data: is_docx(data),
}
_MEDIA_START = re.compile(r"(?:data:[^,]{0,700},)?(?:JVBERi0|iVBORw0KGgo|/9j/|UEsDB)")
"""How a PDF, a PNG, a JPEG and a zip file begin in base64."""
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_PAGE = re.compile(rb"/Type\s*/Page\b")
_BYTES_PER_PAGE = 50_000
"""A guess, for a PDF whose pages are in compressed streams."""


class Attachment(NamedTuple):
    """A decoded image, PDF, Word or text file from a message."""

    media_type: str
    data: bytes
    name: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"

    @property
    def pages(self) -> int:
        return len(_PAGE.findall(self.data)) or 1 + len(self.data) // _BYTES_PER_PAGE


def payload_path(part: dict[str, Any]) -> tuple[str, ...] | None:
    """The keys that lead to a part's URL or data."""
    for path in (
        ("image_url", "url"),
        ("image_url",),
        ("file", "file_data"),
        ("input_audio", "data"),
    ):
        if isinstance(at(part, path), str):
            return path
    return None


def at(value: Any, path: tuple[str, ...]) -> Any:
    """Follow `path` through nested dicts. Return None if it leads nowhere."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def put(part: dict[str, Any], path: tuple[str, ...], value: object) -> dict[str, Any]:
    """Return a copy of `part` with `value` at `path`."""
    return part | {path[0]: put(part[path[0]], path[1:], value) if path[1:] else value}


def size(parts: Iterable[dict[str, Any]]) -> int:
    """Count the characters of the parts' data, and of the text that was read from it."""

    def of(part: dict[str, Any]) -> int:
        if not (path := payload_path(part)):
            return len(str(part))
        return len(at(part, path)) + (len(found.text) if (found := documents.of(part)) else 0)

    return sum(map(of, parts))


def payloads(parts: Iterable[dict[str, Any]]) -> list[str]:
    return [at(part, path) for part in parts if (path := payload_path(part))]


def text_of(parts: Iterable[dict[str, Any]]) -> str:
    """Join the text parts."""
    return "\n".join(part["text"] for part in parts if part["type"] == "text")


def image_part(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def file_part(name: str, payload: str) -> dict[str, Any]:
    return {"type": "file", "file": {"filename": name, "file_data": payload}}


def is_docx(data: bytes) -> bool:
    """Whether a file is a zip file that names the main part of a Word document."""
    return data.startswith(b"PK\3\4") and b"word/document" in data


def is_document(name: str, data: bytes) -> bool:
    """Whether a file is a PDF or a Word file, whole or not, and so goes to the document reader."""
    is_word = name.lower().endswith((".docx", ".doc")) and data.startswith((b"PK", _OLD_CONTAINER))
    return is_word or data.startswith(b"%PDF-") or is_docx(data)


def without_media(parts: Iterable[dict[str, Any]]) -> tuple[dict[str, Any], ...]:
    """Empty the parts whose data `describe` does not read: all but the files that may be text."""

    def emptied(part: dict[str, Any]) -> dict[str, Any]:
        if not (path := payload_path(part)):
            return part
        is_media = part["type"] != "file" or _MEDIA_START.match(at(part, path))
        return put(part, path, "") if is_media else part

    return tuple(map(emptied, parts))


def is_image(part: dict[str, Any]) -> bool:
    """Whether a part is an image, going by its type alone."""
    data = at(part, ("file", "file_data"))
    return part["type"] == "image_url" or (isinstance(data, str) and data.startswith("data:image/"))


def link(part: dict[str, Any]) -> str | None:
    """The address of an image that the provider is to fetch."""
    url = at(part, path) if part["type"] == "image_url" and (path := payload_path(part)) else ""
    return url if url.startswith(("https://", "http://")) else None


def describe(parts: Iterable[dict[str, Any]]) -> str:
    """Name each attachment, and give the text of those that have any."""
    lines = []
    for part in parts:
        if part["type"] == "file":
            lines.append(f"[attached file: {one_line(_name(part))}]")
            if (text := file_text(part)) is not None:
                lines.append(text)
        elif part["type"] != "text":
            lines.append("[attachment]")
    return "\n".join(lines)


def file_text(part: dict[str, Any]) -> str | None:
    """Return the text of a text file, or what was read from a document."""
    if document := documents.of(part):
        return document.text or None
    found = read(part) if part["type"] == "file" else None
    return found.data.decode() if found and found.media_type == "text/plain" else None


def read(part: dict[str, Any]) -> Attachment | None:
    """Decode a part that is a whole image, PDF or Word file, known by its bytes, or a text file.

    Text is returned as UTF-8. Anything else gives None.
    """
    if part["type"] not in ("image_url", "file") or not (path := payload_path(part)):
        return None
    payload, name = at(part, path), _name(part)
    opening = _DATA_URL.match(payload)
    try:
        data = base64.b64decode(payload[opening.end() if opening else 0 :], validate=True)
        for media_type, is_whole in _IS_WHOLE.items():
            if is_whole(data):
                return Attachment(media_type, data, name)
        text = decoded(data)
    except ValueError:
        return None
    is_text = part["type"] == "file" and "\0" not in text and not text.startswith("%PDF-")
    return Attachment("text/plain", clean(text).encode(), name) if is_text else None


def declared_type(payload: str) -> str | None:
    """The media type that a data URL gives."""
    return opening[1] if (opening := _DATA_URL.match(payload)) else None


def filename(part: dict[str, Any]) -> str | None:
    """The name that a part was given, if any. An `image_url` part has none."""
    name = at(part, ("file", "filename"))
    return str(name) if name else None


def _name(part: dict[str, Any]) -> str:
    return filename(part) or "file"
