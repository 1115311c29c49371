"""Cuts text in any script into words, and takes their case and optional marks off.

Stored indexes depend on what this gives: see `sessiond.core.words`.
"""

import re

from sessiond.core.text import normalized, pieces

HAN, HANGUL = "\u3400-\u9fff", "\uac00-\ud7af"
UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff{HAN}{HANGUL}"
"""Scripts in which spaces do not show where a word ends."""

_OPTIONAL_MARKS = (
    "\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff"  # Accents and stress
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed\u0730-\u074a"  # Arabic and Syriac vowels
    "\u093c\u09bc\u0a3c"  # Nukta
)
_OPTIONAL_MARK = re.compile(f"[{_OPTIONAL_MARKS}]")
_INVISIBLE = re.compile("[\u00ad\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_VOWEL_SIGNS = "\u07a6-\u07b0\u0900-\u0963\u0971-\u0dff\u0f71-\u0fbc"
LETTER = rf"(?>[^\W_{UNSPACED}]|[{_OPTIONAL_MARKS}{_VOWEL_SIGNS}])"
"""A pattern for one character of a word in a script with spaces. Marks are not `\\w`."""
_WORD = re.compile(rf"[{UNSPACED}]+|{LETTER}{{1,64}}")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "þ": "th"}
    | dict(zip("ıøłđðħ", "iolddh", strict=True))
    | {"\u0671": "\u0627", "\u0649": "\u064a", "\u06cc": "\u064a"}  # Forms of alef and yeh
    | {"\u06a9": "\u0643", "\u0629": "\u0647", "\u0901": "\u0902"}  # Kaf, teh marbuta, candrabindu
    | {chr(zero + n): str(n) for zero in (0x660, 0x6F0, 0x966) for n in range(10)}  # Digits
)
_SEPARATE = bytes(
    byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256)
).lower()
"""Translates UTF-8 so that ASCII letters are in lower case, and ASCII separators are spaces."""


def cut_at_ascii(text: str) -> list[bytes]:
    """Cut a text at its ASCII separators, far faster than `split`, and lower its ASCII letters."""
    return text.encode(errors="surrogatepass").translate(_SEPARATE).split()


def split(text: str) -> list[str]:
    """Return a text's words as they are written. A run in a script without spaces is one."""
    if len(text) <= 64 and text.isascii() and text.isalnum():
        return [text]
    text = normalized("NFKD", _INVISIBLE.sub("", text))  # Up to 18 times as long.
    return [word for piece in pieces(text, " ") for word in _WORD.findall(normalized("NFC", piece))]


def fold(word: str) -> str:
    """Write a word without case, and without the marks that people may leave out."""
    if word.isascii():
        return word.lower()
    bare = _OPTIONAL_MARK.sub("", normalized("NFD", word.casefold()))
    return normalized("NFC", bare).translate(_PLAIN_LETTERS)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_UNSPACED.match(word))


def pairs(run: str) -> list[str]:
    """Return each two neighbouring characters of a run, or its only one."""
    return [run[i : i + 2] for i in range(max(1, len(run) - 1))]
