"""Stems a word: by its script where that names a stemmer, and otherwise by given languages."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import partial

from sessiond.core.scripts import fold

try:
    from Stemmer import Stemmer

    _new_stemmer = partial(Stemmer, maxCacheSize=0)
except ModuleNotFoundError:  # The same algorithms in Python, where PyStemmer has no wheel.
    import snowballstemmer

    _new_stemmer = snowballstemmer.stemmer

_BY_SCRIPT = {
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}
_SHORTEST_LATIN_STEM = 3
_AFTER_BACK_VOWEL = re.compile("(?<=[aı])[^aeıoöuü]{1,8}$")
_HEBREW_FINALS = str.maketrans("ךםןףץ", "כמנפצ")
_HEBREW_PREFIXES = re.compile("ו?ש?[בכלמ]?ה?")
_HEBREW_ENDING = re.compile("(?<=...)(?:ימ|ות|ה|ת|י)$")
_ARABIC_ARTICLE = re.compile("^[وف]?(?:[بك]?ال|لل)(?=..)")
_ARABIC_ENDING = re.compile("(?<=..)(?:ات|تي|ه)$")
_per_thread = threading.local()  # A stemmer must not be shared between threads.


def snowball(name: str, word: str) -> str:
    made = vars(_per_thread)
    if name not in made:
        made[name] = _new_stemmer(name)
    return str(made[name].stemWord(word))


def stems(word: str, languages: Iterable[str]) -> list[str]:
    """Return a word's distinct stems, folded. `languages` count only for the Latin script."""
    if not (bare := fold(word)):
        return []
    script = unicodedata.name(bare[0], "").partition(" ")[0]
    found: Iterable[str] = ()
    if script == "LATIN" and bare.isalpha():
        # With its accents, by which the stemmers know some endings.
        found = (fold(snowball(name, _spelled(name, word))) for name in languages)
        found = (stem for stem in found if len(stem) >= _SHORTEST_LATIN_STEM)
    elif script == "HEBREW":
        found = _hebrew(bare.translate(_HEBREW_FINALS))
    elif script == "ARABIC":  # Snowball alone gives some nouns another stem with the article.
        noun = _ARABIC_ARTICLE.sub("", bare)
        found = (_ARABIC_ENDING.sub("", noun), fold(snowball("arabic", noun)))
    elif name := _BY_SCRIPT.get(script):
        # Russian endings need their short i, which folding takes for an accented letter.
        spelled = "й".join(map(fold, word.lower().split("й")))
        found = (fold(snowball(name, spelled)),)
    return sorted(set(filter(None, found)))


def _spelled(language: str, word: str) -> str:
    if language != "turkish":
        return word.lower()
    # Capitals do not say which i is meant, but after a back vowel an ending has the dotless one.
    lower = word.replace("İ", "i").lower()
    return _AFTER_BACK_VOWEL.sub(lambda end: end[0].replace("i", "ı"), lower)


def _hebrew(word: str) -> list[str]:
    """Snowball has no Hebrew. A letter that may be a prefix may also be the word's own."""
    longest = min(len(word) - 3, len(_HEBREW_PREFIXES.findall(word)[0]))
    return [_HEBREW_ENDING.sub("", word[start:]) for start in range(max(0, longest) + 1)]
