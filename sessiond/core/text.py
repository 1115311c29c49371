"""Keeps text harmless wherever it goes: the database, a prompt or a terminal."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import AnyStr, Literal

_PIECE_CHARS = 20_000
_SHORT_CHARS = 500
# The two letters are sound marks of half-width kana, which decompose to combining marks.
_MANY_MARKS = re.compile(r"[^\0-\u02ff](?:[^\w\0-\u02ff]|[\uff9e\uff9f]){31}")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WINDOW = 2**18

FENCES = (
    "memory",
    "recall",
    "context",
    "sent",
    "system_note",
    "summary",
    "identifiers",
    "user_words",
    "transcript",
    "message",
    "subagent",
    "tool_call",
    "tool_result",
)
_BLANK = r"[\s\u200b-\u200f\u2060\ufeff]{0,16}"
_TAGS = "|".join(FENCES)
# A "<" that could open or close one of our fences, or begin a chat template's own token.
_TAG_START = re.compile(
    rf"<(?={_BLANK}(?:[|\uff5c]|/s>|/?{_BLANK}(?:{_TAGS}|tool_response)\b))", re.IGNORECASE
)
_TAG_START_IN_LAYOUT_1 = re.compile(
    rf"<(?={_BLANK}(?:[/|\uff5c]|(?:{_TAGS.replace('|user_words', '')})\b))", re.IGNORECASE
)
_REASONING_TAG = re.compile(
    r"[<\[◁](/?)(?:think(?:ing)?|thoughts?|reasoning|scratchpad)[>\]▷]", re.IGNORECASE
)


def clean(text: str) -> str:
    """Replace NUL and lone surrogates, which databases and UTF-8 refuse, with U+FFFD."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def pieces(text: str, boundary: str) -> Iterator[str]:
    """Cut a long text, always just before `boundary`, for work that holds the GIL while it runs."""
    start = 0
    while (end := text.find(boundary, start + _PIECE_CHARS)) >= 0:
        yield text[start:end]
        start = end
    yield text[start:]


def normalized(form: Literal["NFC", "NFD", "NFKD"], text: str) -> str:
    """Normalize Unicode in linear time. Python's sort of a run of combining marks is quadratic."""
    if len(text) <= _SHORT_CHARS:
        return unicodedata.normalize(form, text)
    cuts = [0, *(run.end() for run in _MANY_MARKS.finditer(text)), len(text)]
    return "".join(unicodedata.normalize(form, text[start:end]) for start, end in pairwise(cuts))


def encoding_of(start: bytes) -> str:
    """The codec for a file that begins so: UTF-16 by its BOM, and otherwise UTF-8."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decoded(data: bytes, errors: str = "strict") -> str:
    """A file's text, the same whichever system saved it."""
    return data.decode(encoding_of(data), errors).replace("\r\n", "\n").replace("\r", "\n")


def escape(text: str, layout: int = 2) -> str:
    """Make text unable to leave a fence. Other uses of "<", as in HTML, stay as they are."""
    start = _TAG_START_IN_LAYOUT_1 if layout == 1 else _TAG_START
    return "".join(start.sub("&lt;", piece) for piece in pieces(text, "<"))


def fence(tag: str, text: str, layout: int = 2, /, **attributes: str) -> str:
    """Mark `text` as data inside a prompt."""
    assert tag in FENCES
    opening = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f"<{tag}{opening}>\n{escape(text, layout)}\n</{tag}>"


def without_reasoning(answer: str) -> str:
    """Drop the reasoning that a model wrote into its answer between tags such as <think>.

    A template may have opened the tag for the model, and a model may never close it.
    """
    kept: list[str] = []
    start, is_inside = 0, False
    for tag in _REASONING_TAG.finditer(answer):
        closes = bool(tag[1])
        if not is_inside and _is_mentioned(answer, tag):
            continue
        if not closes and not is_inside:
            kept.append(answer[start : tag.start()])
        start, is_inside = tag.end(), not closes
    return "".join(kept if is_inside else [*kept, answer[start:]]).strip()


def _is_mentioned(answer: str, tag: re.Match[str]) -> bool:
    """Whether the tag is a word in a sentence, as in "strip the <think> tags"."""
    before, after = answer[max(0, tag.start() - 2) : tag.start()], answer[tag.end() : tag.end() + 1]
    return bool(before.strip()) and before[-1] in " `'\"" and after in tuple(" `'\".,")


def one_line(text: str) -> str:
    if len(text) <= _PIECE_CHARS:
        return " ".join(text.split())
    return " ".join(filter(None, (" ".join(piece.split()) for piece in pieces(text, " "))))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def windows(whole: AnyStr, overlap: int = 0) -> Iterator[AnyStr]:
    """Cut a long text into pieces, since one call on all of it would hold the GIL for too long."""
    step = max(_WINDOW, overlap)
    for start in range(0, max(1, len(whole) - overlap), step):
        yield whole[start : start + step + overlap]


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
