"""Picks the stretch of a long text that best matches a query."""

import re
from collections.abc import Collection

from sessiond.core import languages, words
from sessiond.core.text import one_line

_MAX_SCANNED_CHARS = 200_000


def best_passage(text: str, terms: Collection[str], max_chars: int) -> tuple[int, str]:
    """The passage's offset in `text`, and the passage on one line, with its cuts marked."""
    if len(text) <= max_chars:
        return 0, one_line(text)
    step = max_chars // 4
    cutter = re.compile(
        rf".{{1,{step}}}(?:[.!?。\n]\s*|\Z)|.{{1,{step}}}\s+|.{{1,{step}}}", re.DOTALL
    )
    pieces = list(cutter.finditer(text, 0, _MAX_SCANNED_CHARS))
    names = languages.guess(text)
    held = [words.matching(piece[0], terms, names) for piece in pieces]
    best = max(range(len(pieces)), key=lambda i: (len(set().union(*held[i : i + 3])), len(held[i])))
    start = pieces[best].start()
    if best and start - pieces[best - 1].start() <= step:
        start = pieces[best - 1].start()
    end = start + max_chars
    opening = "…" if start > 0 else ""
    closing = "…" if end < len(text) else ""
    return start, opening + one_line(text[start:end]) + closing
