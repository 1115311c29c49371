"""The terms that indexes held before schema 0003. They are needed to take those entries out.

This must never change what it gives.
"""

import re
from functools import lru_cache

from sessiond.core import english, scripts
from sessiond.core.scripts import UNSPACED
from sessiond.core.text import normalized, pieces

_ACCENT = re.compile("[\u0300-\u036f]")
_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0971-\u0dff])"
_WORD = re.compile(rf"([{UNSPACED}]+)|({_LETTER}{{1,64}})")
_CACHED_PIECE_BYTES = 40


def joined_terms(text: str) -> str:
    found = (
        (_cached if len(piece) <= _CACHED_PIECE_BYTES else _of_piece)(piece)
        for piece in scripts.cut_at_ascii(text)
    )
    return " ".join(filter(None, found))


def _of_piece(piece: bytes) -> str:
    words: list[str] = []
    for part in pieces(normalized("NFKD", piece.decode(errors="surrogatepass")), " "):
        for run, word in _WORD.findall(normalized("NFC", _ACCENT.sub("", part)).casefold()):
            words += scripts.pairs(run) if run else (word,)
    return " ".join(filter(None, map(english.stem, words)))


_cached = lru_cache(2**14)(_of_piece)
