"""An image or a file as a Python value, to attach to a message or to return from a tool."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sessiond.core import attachments, references
from sessiond.core.errors import InvalidParams


@dataclass(frozen=True)
class Attachment:
    """An image or a file. A function tool may return one, or a list of them and text."""

    data: bytes = field(repr=False)
    name: str | None = None
    media_type: str | None = None
    """Unset: it is guessed from the name. The daemon goes by the bytes."""

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise InvalidParams(
                f"An attachment's data is a {type(self.data).__name__}.",
                "Give bytes, or use `Attachment.from_path`.",
            )

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        return cls(Path(path).read_bytes(), Path(path).name)

    @property
    def part(self) -> dict[str, Any]:
        """The attachment as a part of a message's content."""
        encoded = base64.b64encode(self.data).decode()
        media_type = self.media_type or references.media_type_of(self.name or "", encoded)
        url = f"data:{media_type};base64,{encoded}"
        if media_type.startswith("image/") and not self.name:
            return attachments.image_part(url)
        return attachments.file_part(self.name or "file", url)
