"""The check that follows a redaction: does a stored value still hold the text? No I/O.

It must not share a blind spot with the search, so it uses nothing of `spellings`. It decodes whole
values, every escape in them and HTML's too, and then looks for the text as it was given.
"""

import html
import json
import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from sessiond.core import file_texts
from sessiond.core.text import windows

_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_PERCENT_U = re.compile(r"(?:%u[0-9a-fA-F]{4})+")
_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
"""From what "surrogateescape" makes of a byte that is not UTF-8."""
_SHORT_ESCAPES = {f"\\{letter}": json.loads(f'"\\{letter}"') for letter in '"/bfnrt'}
_BASE64 = re.compile(r'(?:;base64,|")([A-Za-z0-9+/]{8,}={0,2})(?=")')
_LAYERS_IN_ANY_ORDER = 5
_MOST_LAYERS = 100


class LeftoverCheck:
    """Says whether a value holds one of the texts that a redaction was to remove."""

    def __init__(self, texts: Collection[str]) -> None:
        self.texts = texts
        self.overlap = min(4096 + 64 * max(map(len, texts), default=0), 2**22)
        """How long a spelling may be, and still be seen whole in some window of a long value."""
        own = re.escape("".join({c for text in texts for window in windows(text) for c in window}))
        shortest = min([8, *map(len, texts)])
        self._legible = re.compile(rf"[ -~\r{own}]{{{shortest},}}")

    def in_text(self, text: str) -> bool:
        readings = (each for window in windows(text, self.overlap) for each in _decodings(window))
        return any(map(self._stands_in, readings))

    def in_file(self, payload: str) -> bool:
        """Look in a file, less the bytes that spell nothing: in a photo, they are nearly all."""
        texts = file_texts.texts(file_texts.payload_bytes(payload), self.overlap)
        return any(self.in_text("\n".join(self._legible.findall(text))) for text in texts)

    def in_inline_files(self, stored_json: str) -> bool:
        """Look in each string of a stored message that is base64, whatever its key."""
        return any(self.in_file(found[1]) for found in _BASE64.finditer(stored_json))

    def _stands_in(self, reading: str) -> bool:
        return any(
            text in reading
            or (" " in text and text.replace("+", " ") in reading.replace("+", " "))
            or ("\n" in text and text in reading.replace("\r\n", "\n"))
            for text in self.texts
        )


def _decodings(text: str) -> Iterator[str]:
    yield text
    if "\\" not in text and "%" not in text and "&" not in text:
        return
    seen, level = {text}, {text}
    for _ in range(_LAYERS_IN_ANY_ORDER):
        level = {decode(each) for each in level for decode in (_unescaped, _unquoted, _both)} - seen
        seen |= level
        yield from level
    if not level and not any("&" in each for each in seen):
        return
    for _ in range(_MOST_LAYERS):
        if (deeper := html.unescape(_both(text))) == text:
            return
        if (text := deeper) not in seen:
            yield text


def _both(text: str) -> str:
    """Undo one layer in which each character may have either kind of escape."""
    return _unquoted(_unescaped(text, percent="\1")).replace("\1", "%")


def _unquoted(text: str) -> str:
    """Undo one layer of a URL's escapes, also as JavaScript's `escape` writes them."""
    if "%" not in text:
        return text
    text = _PERCENT_U.sub(lambda run: json.loads('"{}"'.format(run[0].replace("%", "\\"))), text)
    return unquote(text, errors="surrogateescape").translate(_LATIN_1)


def _unescaped(text: str, percent: str = "%") -> str:
    """Undo one layer of JSON's escapes, and leave alone a backslash that begins none."""
    if "\\" not in text:
        return text
    text = text.replace("\\\\", "\0")
    for escape, char in _SHORT_ESCAPES.items():
        text = text.replace(escape, char)
    text = _UNICODE_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"').replace("%", percent), text)
    return text.replace("\0", "\\")
