"""Keeps text harmless wherever it goes: the database, a prompt or a terminal."""

import codecs
import re

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

FENCES = (
    "memory",
    "recall",
    "context",
    "sent",
    "system_note",
    "summary",
    "identifiers",
    "transcript",
    "message",
    "subagent",
    "tool_call",
    "tool_result",
)
# A "<" that could close any element, open one of ours, or begin a chat template's own token.
_TAG_START = re.compile(
    rf"<(?=[\s\u200b-\u200f\u2060\ufeff]{{0,16}}(?:[/|\uff5c]|(?:{'|'.join(FENCES)})\b))",
    re.IGNORECASE,
)


def clean(text: str) -> str:
    """Replace NUL and lone surrogates, which databases and UTF-8 refuse, with U+FFFD."""
    if not _UNSTORABLE.search(text):
        return text
    paired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return paired.replace("\0", "\ufffd")


def encoding_of(start: bytes) -> str:
    """The codec for a file that begins so: UTF-16 by its BOM, and otherwise UTF-8."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decoded(data: bytes) -> str:
    """A file's text, the same whichever system saved it."""
    return data.decode(encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")


def escape(text: str) -> str:
    """Make text unable to leave a fence. Other uses of "<", as in code, stay as they are."""
    return _TAG_START.sub("&lt;", text)


def fence(tag: str, text: str, **attributes: str) -> str:
    """Mark `text` as data inside a prompt."""
    assert tag in FENCES
    opening = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f"<{tag}{opening}>\n{escape(text)}\n</{tag}>"


def one_line(text: str) -> str:
    return " ".join(text.split())


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def title_of(text: str) -> str:
    """A thread's title, from its first message."""
    return shorten(one_line(text[:500]), 60)


def printable(text: str) -> str:
    """Defuse escape sequences and direction overrides before text reaches a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def chars_within(text: str, max_bytes: int) -> int | None:
    """How many characters, half from each end, fit in `max_bytes`. None if all of them do."""
    if len(text) <= max_bytes and len(text.encode()) <= max_bytes:
        return None
    half = max_bytes // 2
    head = text[:half].encode()[:half].decode(errors="ignore")
    tail = text[len(text) - half :][::-1].encode()[:half].decode(errors="ignore")
    return 2 * min(len(head), len(tail))
