"""Turns text into search terms, the same way for the index, a query and ranking.

A word's term is the word without case or optional marks, Porter-stemmed. It never depends on the
text around it, so a word always finds itself. Scripts without spaces become overlapping pairs of
characters.

The index also holds a word's stem in the language that its text seems to be in. A query says too
little about its language, so its words are looked up by their stems in every language.

An entry leaves SQLite's index only by the terms that it was added with. So a change to what
`index_terms` gives needs a rebuild: see `sessiond.store.search.rebuild`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, lru_cache, partial

from sessiond.core import english, former_words, languages, scripts, stemmers
from sessiond.core.text import pieces

MAX_QUERY_TERMS = 48
ANY_ENDING = "*"
"""Ends a query's term that stands for all the terms that begin so."""

_STEM_MARK = "\u00b7"
"""Begins a stem that is not English, so that German's "corn", of "corner", finds no corn."""
_WORD_OF_ITS_OWN = re.compile(f"[{scripts.HAN}]|(?<![{scripts.HANGUL}])[{scripts.HANGUL}]")
_CACHED_PIECES, _CACHED_PIECE_BYTES = 2**16, 40
_AT_ONCE_CHARS = 20_000


class Term(str):
    """A term of a query, which knows under what else the index may hold its word."""

    word = ""
    languages: Collection[str] = ()

    @cached_property
    def others(self) -> tuple[str, ...]:
        return tuple(sorted(set(_other_spellings(self.word, self.languages)) - {self, ""}))


class _TermCache(dict[bytes, str]):
    """The terms of each piece of text between ASCII separators, joined by spaces.

    Most pieces recur, and a plain look-up takes half the time of an `lru_cache`.
    """

    def __init__(self, of_word: Callable[[str], Iterable[str]]) -> None:
        self._of_word = of_word

    def __missing__(self, piece: bytes) -> str:
        written = scripts.split(piece.decode(errors="surrogatepass"))
        found = " ".join([term for word in written for term in self._of_word(word) if term])
        if len(piece) <= _CACHED_PIECE_BYTES:
            if len(self) >= _CACHED_PIECES:
                self.clear()
            self[piece] = found
        return found

    def joined(self, text: str) -> str:
        cut = map(scripts.cut_at_ascii, pieces(text, " "))
        return " ".join(filter(None, map(self.of_cut, cut)))

    def of_cut(self, separated: Iterable[bytes]) -> str:
        return " ".join(filter(None, map(self.__getitem__, separated)))


def _terms_of(word: str) -> list[str]:
    folded = scripts.fold(word)
    return scripts.pairs(folded) if scripts.is_unspaced(word) else [english.stem(folded)]


def _marked_stems(word: str, names: Iterable[str]) -> list[str]:
    return [_STEM_MARK + stem for stem in stemmers.stems(word, names)]


def _indexed(names: tuple[str, ...], word: str) -> list[str]:
    """Return what the index holds of a word, in a text that is in one of these languages."""
    found = _terms_of(word)
    if scripts.is_unspaced(word):
        return found + _WORD_OF_ITS_OWN.findall(word) if len(word) > 1 else found
    return (
        found + _marked_stems(word, names) if found[0] and (names or not word.isascii()) else found
    )


_TERMS, _INDEXED = _TermCache(_terms_of), _TermCache(partial(_indexed, ()))


@lru_cache(4)
def _indexed_in(names: tuple[str, ...]) -> _TermCache:
    return _TermCache(partial(_indexed, names))


def terms(text: str) -> list[str]:
    """Every term of a text, in order. English stop words are left out."""
    return [term for piece in pieces(text, " ") for term in _TERMS.joined(piece).split()]


def index_terms(text: str, names: tuple[str, ...] | None = None) -> str:
    """All that the index holds of a text, with one space between each two terms.

    For a part of a text, `names` are the languages that were guessed for the whole.
    """
    cut = scripts.cut_at_ascii(text) if len(text) <= _AT_ONCE_CHARS else None
    if names is None:
        names = languages.guess(text, cut)
    cache = _indexed_in(names) if names else _INDEXED
    return cache.joined(text) if cut is None else cache.of_cut(cut)


def query_ends(text: str) -> str:
    """The part of a query that is read."""
    return text if len(text) <= 4000 else f"{text[:2000]} {text[-2000:]}"


def query_terms(text: str) -> list[str]:
    """The distinct terms of a query, less its language's stop words.

    Of a long one, they are those at its two ends, where people ask.
    """
    text = query_ends(text)
    names = languages.guess(text)
    return as_query(languages.telling(scripts.split(text), names), names)


def as_query(written: Iterable[str], names: Collection[str] = ()) -> list[str]:
    """Return the distinct terms of some words, each of them a `Term`."""
    sources = {term: word for word in dict.fromkeys(written) for term in _terms_of(word) if term}
    distinct, half = list(sources), MAX_QUERY_TERMS // 2
    kept = distinct if len(distinct) <= MAX_QUERY_TERMS else distinct[:half] + distinct[-half:]
    found = list(map(Term, kept))
    for term in found:
        term.word, term.languages = sources[term], names
    return list(found)


def _other_spellings(word: str, names: Collection[str]) -> Iterator[str]:
    if scripts.is_unspaced(word):
        return
    yield from _marked_stems(word, languages.NAMES)
    # A text that showed no sign of the query's language has no stems, but may have these.
    yield from map(english.stem, languages.inflections(word, names))
    if not word.isascii() and " " not in (former := former_words.joined_terms(word)):
        yield former


def spellings(term: str) -> tuple[str, ...]:
    """Return all under which the index may hold the word of a query's term."""
    return (term, *term.others) if isinstance(term, Term) else (term,)


def matching(text: str, wanted: Iterable[str], names: tuple[str, ...] | None = None) -> set[str]:
    """Return those of a query's terms that would find a text in the index."""
    held = set(index_terms(text, names).split())
    return {
        term
        for term in wanted
        if not held.isdisjoint(spellings(term))
        or (term.endswith(ANY_ENDING) and any(each.startswith(term[:-1]) for each in held))
    }


CHATTER = frozenset(
    terms(
        """actually afternoon agree ah alright amazing anyway awesome bye care cheers continue cool
        day definitely evening exactly excellent fine fun get glad go good goodbye great ha haha
        happy hear help hm hmm hope idea interesting keep know later let like lol look lot love make
        mean mind morning much never nice night nope now oh one perfect really right say see sense
        soon sorry sound sure take talk tell thing think thx time today totally try wait want way
        welcome well wonderful work wow yeah yep"""
    )
)
"""Terms that any conversation is full of. By themselves they ask for nothing to be recalled."""
