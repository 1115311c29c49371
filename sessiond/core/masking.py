"""Replaces the spellings of a text with the mask, so that what was JSON stays JSON. No I/O."""

import json
import re
from collections.abc import Iterable, Iterator

import regex

from sessiond.core.spellings import JSON_ESCAPE, Span, Spellings, joined
from sessiond.core.text import clean

MASK = "[redacted]"

_OPENS_JSON = re.compile(r'\s*(?=["\[{])')
_ENDS_LINE = re.compile(r"[ \t\r]*(?:\n|$)")
_SCALAR = regex.compile(r'"(?:[^"\\]++|\\.)*+"?|[\w.+-]++')
_ESCAPE = re.compile(JSON_ESCAPE)
_PARSED_CHARS = 2**21
"""Parsing holds the GIL, so a longer text is taken for JSON by how it opens."""


def masked(text: str, spellings: Spellings) -> str:
    """Mask each spelling. In JSON the mask goes inside strings, and a number becomes a string."""
    spans = spellings.find(text)
    if spans and _is_json(text):
        for _ in range(2):  # A string's own JSON goes first, then what only its escapes spell.
            if spans:
                text = _replaced(text, _edits_to_scalars(text, spans, spellings))
                spans = spellings.find(text)
    return _replaced(text, ((span, MASK) for span in spans)) if spans else text


def _is_json(text: str) -> bool:
    """Whether a text is a JSON object, array or string, or lines of them."""
    if not (opening := _OPENS_JSON.match(text)):
        return False
    if len(text) > _PARSED_CHARS:
        return True
    try:
        _, end = json.JSONDecoder().raw_decode(text, opening.end())
    except (ValueError, RecursionError):
        return False
    return bool(_ENDS_LINE.match(text, end))


def _edits_to_scalars(
    text: str, spans: list[Span], spellings: Spellings
) -> Iterator[tuple[Span, str]]:
    """Mask the part of each string, number or word that a span covers."""
    first = 0
    for scalar in _SCALAR.finditer(text, concurrent=False):
        start, end = scalar.span()
        while spans[first][1] <= start:
            if (first := first + 1) == len(spans):
                return
        inside, at = [], first
        while at < len(spans) and spans[at][0] < end:
            inside.append((spans[at][0] - start, spans[at][1] - start))
            at += 1
        if inside:
            is_string = text[start] == '"'
            yield (start, end), _string(scalar[0], inside, spellings) if is_string else f'"{MASK}"'


def _string(literal: str, spans: list[Span], spellings: Spellings) -> str:
    """Mask inside a string's quotes, cutting through no escape and no JSON that it holds."""
    try:
        value = json.loads(literal)
    except ValueError:
        value = ""
    if _is_json(value) and (new := masked(value, spellings)) != value:
        return clean(json.dumps(new, ensure_ascii=literal.isascii()))
    clipped = ((max(start, 1), min(end, len(literal) - 1)) for start, end in spans)
    inside = [(start, end) for start, end in clipped if start < end]
    edges = {edge for span in inside for edge in span}
    escapes = (escape.span() for escape in _ESCAPE.finditer(literal))
    cut = [(start, end) for start, end in escapes if not edges.isdisjoint(range(start + 1, end))]
    return _replaced(literal, ((span, MASK) for span in joined(inside + cut)))


def _replaced(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    pieces, done = [], 0
    for (start, end), new in edits:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])
