"""Judges, by words alone, whether two short texts state the same fact."""

import re
from collections.abc import Collection

from sessiond.core import words

_NEGATION = re.compile(
    r"\b(?:no|not|never|cannot|nunca|nicht|nie|kein\w{0,2}|dont|doesnt|cant|isnt)\b|n['’]t\b",
    re.IGNORECASE,
)
_FRAME = frozenset(
    words.terms(
        """user owns called named likes loves enjoys prefers wants uses goes gets keeps lives
        works plays follows avoids currently now still years old anos jahre alt
        usuario usuaria el la los las un una de del en
        con por para que y su sus mi mis se es esta tiene tengo llama llamado llamada
        vive trabaja como gusta le prefiere ahora nutzer nutzerin der die das dem ein eine
        einen einem einer und ist hat habe wird sein seine seinen seinem mein meine namens
        heisst wohnt lebt arbeitet als mag im mit von jetzt"""
    )
)
"""Words that put a fact into a sentence, and add nothing that could be invented."""
_SHORTEST_ROOT = 4
_WORD = re.compile(r"[\w+#<>=$€£%]+")
_UNSAID = frozenset({"the", "a", "an", "user", "el", "usuario", "der", "nutzer"})


def content_terms(text: str) -> set[str]:
    return set(words.terms(text)) - _FRAME


def support(claim: Collection[str], said: Collection[str]) -> float:
    """The share of a claim's terms that are among those said, in any inflection."""
    return sum(is_among(term, said) for term in claim) / len(claim) if claim else 0.0


def is_among(term: str, said: Collection[str]) -> bool:
    """Whether a term, or an inflection of it, is among those said.

    Stems are English, so "vegetariano" and "vegetariana" are matched by their common start.
    """

    def is_inflection(other: str) -> bool:
        root = max(_SHORTEST_ROOT, max(len(term), len(other)) - 3)
        return len(term) >= root and other.startswith(term[:root])

    return term in said or (term.isalpha() and any(map(is_inflection, said)))


def is_denial(text: str) -> bool:
    return bool(_NEGATION.search(text))


def says_more(one: str, other: str) -> bool:
    """Whether `one` has a word of substance that `other` lacks."""
    known = content_terms(other)
    return any(not is_among(term, known) for term in content_terms(one))


def fingerprint(text: str) -> str:
    """Normalize a text so that case, punctuation, articles and naming the user do not count."""
    return " ".join(w for w in _WORD.findall(text.casefold()) if w not in _UNSAID) or text


def overlaps(one: str, other: str) -> bool:
    """Whether nearly all of the shorter text is in the longer.

    "Has diabetes" overlaps "Has type 2 diabetes".
    """
    first, second = _terms(one), _terms(other)
    shorter = min(len(first), len(second))
    return len(first & second) >= 0.75 * shorter if shorter else one.casefold() == other.casefold()


def restates(one: str, other: str) -> bool:
    """Whether two texts overlap, share most of the longer one too, and do not deny each other."""
    first, second = _terms(one), _terms(other)
    agree = is_denial(one) == is_denial(other)
    return agree and overlaps(one, other) and len(first ^ second) < max(1, len(first & second))


def _terms(text: str) -> set[str]:
    return set(words.terms(text)) - {"user", "el", "usuario", "der", "nutzer"}
