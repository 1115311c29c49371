"""The text of a PDF or a Word file, as its content part keeps it. No I/O.

A document is read once, when its message is made (prompt/documents). So a request, the word index
and an export hold the same text whatever a later version of a parser would make of the file.
"""

from enum import Enum
from typing import Any, NamedTuple

KEY = "extracted"
"""Where a part keeps its `Document`. Clients are not sent it."""
TEXT_PATH = (KEY, "text")


class Flaw(Enum):
    """Why a document has no text, or not all of it, with the user's next step."""

    NO_TEXT = (
        "it has no text, and may be a scan",
        "Run OCR on it, or attach its pages as images.",
    )
    ENCRYPTED = "it is encrypted", "Save a copy with no password, and attach that."
    DAMAGED = "it is damaged", "Save or download it again."
    OLD_WORD = "it is in Word's old .doc format", "Save it as .docx, and attach that."
    TOO_COMPLEX = (
        "it takes too much time or memory to read",
        "Attach its text, or a part of it.",
    )
    NO_READER = (
        "the process that reads documents could not run",
        "Check sessiond's installation, and attach it again.",
    )
    CUT = "it is too long to read whole", "Attach the rest as a file of its own."
    BLANK_PAGES = (
        "some of its pages have no text that can be read, and may be scans",
        "Attach those that matter as images.",
    )


class Document(NamedTuple):
    """What was read from a PDF or a Word file."""

    text: str
    flaw: Flaw | None = None

    def stored(self) -> dict[str, str]:
        return {"text": self.text} | ({"flaw": self.flaw.name} if self.flaw else {})


def of(part: dict[str, Any]) -> Document | None:
    """Return what was read from a part, or None if it has not been read as a document."""
    stored = part.get(KEY)
    if part["type"] != "file" or not (isinstance(stored, dict) and "text" in stored):
        return None
    text = stored["text"] if isinstance(stored["text"], str) else ""
    flaw = Flaw.__members__.get(str(stored.get("flaw")))
    return Document(text, flaw or (None if text else Flaw.NO_TEXT))


def without_text(part: dict[str, Any]) -> dict[str, Any]:
    """Return a part as its client gave it."""
    return {key: value for key, value in part.items() if key != KEY} if KEY in part else part
