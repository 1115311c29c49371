"""Turns a file on disk into a content part of a message."""

import base64
from pathlib import Path
from typing import Any

from sessiond.core import attachments
from sessiond.core.errors import InvalidParams

_MAX_BYTES = 20 * 2**20


def attached(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InvalidParams(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > _MAX_BYTES:
        raise InvalidParams(f"{path} is over {_MAX_BYTES // 2**20} MiB.", "Attach a smaller file.")
    as_given = {"filename": path.name, "file_data": base64.b64encode(data).decode()}
    if (found := attachments.read({"type": "file", "file": as_given})) is None:
        raise InvalidParams(
            f"{path} is not a whole image, a PDF or text.",
            "Attach a PNG, JPEG, GIF or WebP image, a PDF, or text in UTF-8 or UTF-16.",
        )
    if found.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": found.url}}
    return {"type": "file", "file": {"filename": path.name, "file_data": found.url}}
