"""Splits a byte stream into LF-ended frames, and writes them."""

from typing import Any

from sessiond.core import jsontext

# Legal inside a JSON string, but line readers in several languages split on them.
_LINE_BREAKS = ("\u2028", "\u2029", "\x85")
_LARGE_CHARS = 16 * 2**20


def encode(value: Any) -> bytes:
    return _escaped(jsontext.dumps(value)) + b"\n"


def is_large(value: Any) -> bool:
    """Whether a value holds so much text that encoding it in one go would hold up other work."""
    size, waiting = 0, [value]
    while waiting and size <= _LARGE_CHARS:
        if isinstance(item := waiting.pop(), str):
            size += len(item)
        elif isinstance(item, dict | list):
            waiting += item.values() if isinstance(item, dict) else item
    return size > _LARGE_CHARS


def encode_in_pieces(value: Any) -> bytes:
    """Encode as `encode` does. It is slower, but on a worker thread it lets the others run."""
    return b"".join([*map(_escaped, jsontext.pieces(value)), b"\n"])


def _escaped(text: str) -> bytes:
    if not text.isascii():
        for char in _LINE_BREAKS:
            text = text.replace(char, f"\\u{ord(char):04x}")
    # A lone surrogate can only stand inside a string, where this yields its JSON escape.
    return text.encode("utf-8", "backslashreplace")


class Oversized:
    """Stands for a frame that passed the limit. Only its first bytes are kept."""

    def __init__(self, start: bytes) -> None:
        self.start = start


class Framer:
    """Reports an oversized frame as soon as it passes the limit, then skips to its end."""

    def __init__(self, max_bytes: int | None = None) -> None:
        self._max_bytes = max_bytes
        self._partial = bytearray()
        self._skipping = False

    def feed(self, data: bytes) -> list[bytes | Oversized]:
        frames: list[bytes | Oversized] = []
        *ended, rest = data.split(b"\n")
        for piece in ended:
            self._add(piece, frames)
            if self._partial and not self._partial.isspace():
                frames.append(bytes(self._partial))
            self._partial.clear()
            self._skipping = False
        self._add(rest, frames)
        return frames

    def _add(self, piece: bytes, frames: list[bytes | Oversized]) -> None:
        if self._skipping:
            return
        self._partial += piece
        if self._max_bytes is not None and len(self._partial) > self._max_bytes:
            frames.append(Oversized(bytes(self._partial[: min(256, self._max_bytes)])))
            self._partial.clear()
            self._skipping = True
