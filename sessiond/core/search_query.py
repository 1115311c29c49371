"""Reads what someone types into a search box: words, prefixes and quoted phrases."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sessiond.core import english, scripts, words
from sessiond.core.text import pieces

_QUOTE = re.compile('["“”„«»「」＂]')
_INCHES = re.compile(r'(?<=\d)"')
_STARRED = re.compile(rf"(?<!{scripts.LETTER}|\*)((?:{scripts.LETTER}){{1,64}}+)\*(?![*\w])")
_UNFINISHED = re.compile(scripts.LETTER)
_MOST_PREFIXES = _MOST_REQUIRED = 8


class Phrase(NamedTuple):
    """Words that a text must have side by side, whatever their case, marks and punctuation."""

    written: Sequence[str]
    is_open: bool
    """Whether its last word is still being typed."""

    @property
    def needle(self) -> str:
        return f" {_spaced(self.written)}{'' if self.is_open else ' '}"

    @property
    def terms(self) -> list[str]:
        """The terms that any text with this phrase has in the index."""
        whole = self.written[:-1] if self.is_open else self.written
        # The index has only some single characters of a longer run.
        found = words.as_query(w for w in whole if len(w) > 1 or not scripts.is_unspaced(w))
        last = scripts.fold(self.written[-1])
        if self.is_open and not any(word.startswith(last) for word in english.STOP_WORDS):
            found.append(_prefix(self.written[-1]))
        return found


class SearchQuery(NamedTuple):
    """A text matches if it has all the phrases or, when there are none, any of the terms."""

    terms: Sequence[str]
    """They include the required ones, and rank the matches."""
    phrases: Sequence[Phrase] = ()
    required: Sequence[str] = ()
    """The longest terms of the phrases, which narrow a search enough."""

    @property
    def is_empty(self) -> bool:
        return not self.terms and not self.phrases

    def has_phrases_in(self, text: str) -> bool:
        said = " ".join(filter(None, (_spaced(scripts.split(p)) for p in pieces(text, " "))))
        return all(phrase.needle in f" {said} " for phrase in self.phrases)


def parse(text: str) -> SearchQuery:
    """Read a query. Any text is one: a quote that is not closed runs to the end."""
    text = words.query_ends(text)
    if text.count('"') == 1:
        text = _INCHES.sub(" ", text)
    parts = _QUOTE.split(text)
    is_unfinished = bool(_UNFINISHED.match(text[-1:]))
    phrases = [
        Phrase(written, is_unfinished and index == len(parts) - 1)
        for index, written in enumerate(map(scripts.split, parts))
        if index % 2 and any(map(scripts.fold, written))
    ]
    loose = " ".join(parts[::2])
    written = scripts.split(loose)
    terms = words.query_terms(loose) or ([] if phrases else words.as_query(written))
    starts = [word for each in _STARRED.findall(loose) for word in scripts.split(each)]
    if is_unfinished and len(parts) % 2 and written:
        # After other words, "the" or "c" is more likely whole than the start of another.
        last = written[-1]
        if len(written) == 1 or (len(last) > 1 and set(words.terms(last)).intersection(terms)):
            starts.append(last)
    terms += [_prefix(start) for start in starts[-_MOST_PREFIXES:] if scripts.fold(start)]
    quoted = dict.fromkeys(term for phrase in phrases for term in phrase.terms)
    required = sorted(quoted, key=len, reverse=True)[:_MOST_REQUIRED]
    return SearchQuery(list(dict.fromkeys([*required, *terms])), phrases, required)


def _prefix(start: str) -> words.Term:
    folded = scripts.fold(start)
    term = words.Term(folded + words.ANY_ENDING)
    term.others = tuple(sorted({*english.stems_ahead(folded), *words.terms(start)}))
    return term


def _spaced(written: Sequence[str]) -> str:
    """Fold words and join them by spaces. Each character of a script without spaces is a word."""
    folded = filter(None, map(scripts.fold, written))
    return " ".join(" ".join(word) if scripts.is_unspaced(word) else word for word in folded)
