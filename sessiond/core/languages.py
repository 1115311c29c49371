"""Guesses a text's language from its function words, and finds the words of a query that count."""

import re
from collections.abc import Collection, Iterable, Iterator

from sessiond.core import english, scripts, stemmers, stop_words
from sessiond.core.scripts import HAN, HANGUL, fold


def _folded(listed: str) -> frozenset[str]:
    return frozenset(map(fold, scripts.split(listed)))


def _any_of(listed: str) -> str:
    return "|".join(sorted(scripts.split(listed), key=len, reverse=True))


_STOP_WORDS = {name: _folded(listed) for name, listed in stop_words.LATIN.items()}
NAMES = tuple(_STOP_WORDS)
"""The languages of the Latin script that have stems, besides English."""

_NO_SIGN = english.STOP_WORDS | _folded(stop_words.ALSO_ENGLISH)
_SIGNS = frozenset(word for each in _STOP_WORDS.values() for word in each - _NO_SIGN if word[1:])
_ASCII_SIGNS = frozenset(map(str.encode, _SIGNS))
_LETTERS = {
    "german": "äöüß",
    "spanish": "ñáíóú¿¡",
    "french": "éèêçœ",
    "italian": "àòù",
    "portuguese": "ãõç",
    "swedish": "åäö",
    "danish": "æøå",
    "norwegian": "æøå",
    "finnish": "ä",
    "polish": "ąćęłńśźż",
    "turkish": "ığş",
}
_ANY_LETTER = re.compile(f"[{''.join(_LETTERS.values())}]")
_ENDINGS = {
    "german": "e en er ern es n",
    "spanish": "a as es o os",
    "french": "e es x",
    "italian": "a e i o",
    "portuguese": "a as es o os",
    "dutch": "e en",
}
_SAMPLE_WORDS, _SAMPLE_CHARS = 25, 500
_MOST_GUESSES = 3

_OTHER_STOP_WORDS = _folded(stop_words.OTHER_SCRIPTS)
_UNSPACED_STOP_WORD = re.compile(_any_of(stop_words.UNSPACED))
_PARTICLE = re.compile(f"(?<=[{HANGUL}])(?:{_any_of(stop_words.KOREAN_PARTICLES)})$")
_HAN, _WHOLE_WORD = re.compile(f"[{HAN}]"), re.compile(f"[{HAN}{HANGUL}]")


def guess(text: str, cut: list[bytes] | None = None) -> tuple[str, ...]:
    """Return the likeliest of `NAMES`, by a text's two ends, or none if English is as likely.

    `cut` is what `cut_at_ascii` gives for the text, if the caller has it already.
    """
    if cut is None:
        cut = scripts.cut_at_ascii(f"{text[:_SAMPLE_CHARS]} {text[-_SAMPLE_CHARS:]}")
    if len(cut) > 2 * _SAMPLE_WORDS:
        cut = cut[:_SAMPLE_WORDS] + cut[-_SAMPLE_WORDS:]
    if text.isascii() and _ASCII_SIGNS.isdisjoint(cut):
        return ()
    sample = b" ".join(cut)[: 2 * _SAMPLE_CHARS].decode(errors="ignore").lower()
    if _ASCII_SIGNS.isdisjoint(cut) and not _ANY_LETTER.search(sample):
        return ()
    said, letters = _folded(sample), set(sample)
    signs, in_english = said & _SIGNS, said & english.STOP_WORDS
    scores = {}
    for name, its in _STOP_WORDS.items():
        if count := len(signs & its) + (not letters.isdisjoint(_LETTERS.get(name, ""))):
            # What English shares with a language counts for half, once there is a sign of it.
            scores[name] = count + len((said & its) - signs) / 2 - len(in_english - its)
    best = max(scores.values(), default=0)
    return tuple(name for name, score in scores.items() if score == best > 0)[:_MOST_GUESSES]


def telling(written: Iterable[str], names: Collection[str]) -> Iterator[str]:
    """Yield a query's words, less the stop words of these languages and of other scripts."""
    unwanted = _OTHER_STOP_WORDS.union(*(_STOP_WORDS[name] for name in names))
    for word in written:
        if fold(word) not in unwanted:
            yield from _telling_parts(word) if scripts.is_unspaced(word) else (word,)


def inflections(word: str, names: Collection[str]) -> Iterator[str]:
    """Yield the commonest forms that a noun would have in these languages, folded."""
    for name in names:
        for stem in stemmers.stems(word, [name]) if name in _ENDINGS else ():
            yield from (stem + ending for ending in ("", *_ENDINGS[name].split()))


def _telling_parts(run: str) -> Iterator[str]:
    for part in _UNSPACED_STOP_WORD.split(_PARTICLE.sub("", run)):
        if len(part) > 1 or part == run or _WHOLE_WORD.match(part):
            yield part
        if len(part) > 2:  # It may be several words, and some of one character.
            yield from _HAN.findall(part)
