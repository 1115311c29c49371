"""Finds a text under any mix of JSON and URL escapes. No I/O.

A spelling uses only the text's own characters and those that escapes are made of. So the search
picks out the stretches of such characters that hold an escape, and peels layers off each: JSON's,
a URL's, or both at once. It looks after every layer, since one too many may garble the text.
The number of layers is bounded, so the time is linear in what is searched.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from string import hexdigits
from urllib.parse import unquote

import regex

from sessiond.core.text import windows

Span = tuple[int, int]

JSON_ESCAPE = (
    r"\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|\\u[0-9a-fA-F]{4}|\\[\\\"/bfnrt]"
)
_FOLLOWING_BYTE = "(?:%[89ab][0-9a-f])"
_URL_ESCAPE = (
    f"%(?i:[cd][0-9a-f]{_FOLLOWING_BYTE}|e[0-9a-f]{_FOLLOWING_BYTE}{{2}}"
    f"|f[0-4]{_FOLLOWING_BYTE}{{3}}|[0-9a-f]{{2}})"
    "|%u(?i:d[89ab][0-9a-f]{2})%u(?i:d[c-f][0-9a-f]{2})|%u[0-9a-fA-F]{4}"
)
"""A character in UTF-8, or as older encoders write it: a byte of Latin-1, or `%u20AC`."""
_EITHER = f"{JSON_ESCAPE}|{_URL_ESCAPE}"
_LAYERS = tuple(map(re.compile, (_EITHER, JSON_ESCAPE, _URL_ESCAPE)))
_IN_ESCAPES = "\\%u0123456789abcdefABCDEF"
_SHORT_ESCAPES = dict(zip('\\"/\b\f\n\r\t', '\\"/bfnrt', strict=True))
_UNFINISHED_ESCAPE = re.compile(r"[\\%][\\%u0-9a-fA-F]{0,255}$")

_LAYERS_IN_ANY_ORDER = 5
_MOST_LAYERS = 32
"""Past `_LAYERS_IN_ANY_ORDER`, both kinds are peeled at once."""
_LONG_CHARS = 2**18


class Spellings:
    """Searches for given texts, however their characters are escaped."""

    def __init__(self, texts: Collection[str]) -> None:
        self._texts = texts
        self._shortest = min(map(len, texts), default=0)
        own = {char for text in texts for window in windows(text) for char in set(window)}
        self._plus_is_space = " " in own
        letters = {_SHORT_ESCAPES[char] for char in own & _SHORT_ESCAPES.keys()} | {"\\"}
        self._alphabet = {*own, *letters, *_IN_ESCAPES, *("+" if self._plus_is_space else "")}
        self._meanings: dict[str, str] = {}
        self._swallowed = {head for text in texts for head in _behind_strays(text)}

        allowed = f"[{regex.escape(''.join(sorted(self._alphabet)))}]"
        opening = rf"\\[u{regex.escape(''.join(sorted(letters)))}]|%u?[0-9a-fA-F]{{2}}"
        if self._plus_is_space:
            opening += r"|\+"
        self._stretch = regex.compile(rf"(?:{opening})(?<=({allowed}*+)){allowed}*+")
        # What looks like an escape in the text itself is peeled too, if an encoder left it alone.
        self._needles = {self._folded(each) for text in texts for each in self._peelings(text, 2)}

    def is_in(self, text: str) -> bool:
        return any(self._spans(text))

    def find(self, text: str) -> list[Span]:
        """List where the spellings are, in order. Those that overlap are joined."""
        return joined(self._spans(text))

    def begins_with(self, piece: str, shortest: int) -> bool:
        """Whether `piece` spells the first `shortest` or more characters of a text, and no more."""
        readings = self._peelings(piece, _LAYERS_IN_ANY_ORDER)
        readings |= {_UNFINISHED_ESCAPE.sub("", each) for each in readings}
        starts = tuple(self._folded(each) for each in readings if len(each) >= shortest)
        return any(needle.startswith(starts) for needle in self._needles)

    def _spans(self, text: str) -> Iterator[Span]:
        if not self._texts or len(text) < self._shortest:
            return
        yield from _occurrences(self._texts, text)
        if not ("\\" in text or "%" in text or (self._plus_is_space and "+" in text)):
            return
        # Letting go of the GIL is slow, and is worth it only in a long text.
        for stretch in self._stretch.finditer(text, concurrent=len(text) > _LONG_CHARS):
            at = stretch.start(1)
            if stretch.end() - at < self._shortest:
                continue
            for reading in self._readings(text[at : stretch.end()]):
                for start, end in self._search(reading, 0, {}):
                    if end - start >= self._shortest:
                        yield at + start, at + end

    def _readings(self, stretch: str) -> set[str]:
        """Read a stretch also without a stray "%", "%5" or backslash, which may swallow a start."""
        heads = (head for head in self._swallowed if head in stretch)
        return {stretch, *(stretch.replace(head, f"\0{head[1:]}") for head in heads)}

    def _search(self, text: str, depth: int, seen: dict[int, int]) -> list[Span]:
        """Find the needles in a text and under its layers. `seen` has the depths of those done."""
        if depth > _MOST_LAYERS or seen.get(hash(text), depth + 1) <= depth:
            return []
        seen[hash(text)] = depth
        spans = list(_occurrences(self._needles, self._folded(text)))
        for layer in _LAYERS if depth < _LAYERS_IN_ANY_ORDER else _LAYERS[:1]:
            peeled = layer.sub(self._meaning, text)
            if peeled == text and layer is _LAYERS[0]:
                break
            if inner := self._search(peeled, depth + 1, seen):
                spans += self._before_peeling(layer, text, inner)
        return joined(spans)

    def _before_peeling(self, layer: re.Pattern[str], text: str, spans: list[Span]) -> list[Span]:
        """Turn places in the peeled text into places in `text`."""
        ends, removed = [0], [0]
        for escape in layer.finditer(text):
            removed.append(removed[-1] + len(escape[0]) - len(self._meaning(escape)))
            ends.append(escape.end() - removed[-1])

        def place(at: int) -> int:
            return at + removed[bisect_right(ends, at) - 1]

        return [(place(start), place(end)) for start, end in spans]

    def _peelings(self, text: str, layers: int) -> set[str]:
        found = {text}
        for _ in range(layers if "\\" in text or "%" in text else 0):
            found |= {layer.sub(self._meaning, each) for each in found for layer in _LAYERS}
        return found

    def _meaning(self, escape: re.Match[str]) -> str:
        """Decode an escape, unless its character can be no part of a spelling."""
        written = escape[0]
        if written not in self._meanings:
            char = _decoded(written)
            self._meanings[written] = char if char in self._alphabet else written
        return self._meanings[written]

    def _folded(self, text: str) -> str:
        return text.replace("+", " ") if self._plus_is_space else text


def joined(spans: Iterable[Span]) -> list[Span]:
    """Put spans in order, and join those that overlap."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start < found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def _behind_strays(text: str) -> Iterator[str]:
    """Yield a text's start behind each unfinished escape that it could complete."""
    yield from (f"%{text[:2]}", f"\\{text[:1]}")
    if text[:1] in hexdigits:
        yield from (f"%{digit}{text[:2]}" for digit in hexdigits)


def _decoded(escape: str) -> str:
    if escape[0] == "%" and escape[1] != "u":
        return unquote(escape, "latin-1" if len(escape) == len("%E9") else "utf-8")
    return str(json.loads('"{}"'.format(escape.replace("%", "\\"))))


def _occurrences(needles: Iterable[str], text: str) -> Iterator[Span]:
    for needle in needles:
        end = 0
        while (start := text.find(needle, end)) >= 0:
            end = start + len(needle)
            yield start, end
