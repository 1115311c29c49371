"""Judges, by words alone, whether two short texts state the same fact."""

import re

from sessiond.core import words

_NEGATION = re.compile(r"\b(?:no|not|never|cannot)\b|n['’]t\b", re.IGNORECASE)


def _terms(text: str) -> set[str]:
    return set(words.terms(text)) - {"user"}


def overlaps(one: str, other: str) -> bool:
    """Nearly all of the shorter one is in the longer: "Has diabetes", "Has type 2 diabetes"."""
    first, second = _terms(one), _terms(other)
    shorter = min(len(first), len(second))
    return len(first & second) >= 0.75 * shorter if shorter else one.casefold() == other.casefold()


def restates(one: str, other: str) -> bool:
    """They overlap, most of the longer one is shared too, and neither denies the other."""
    first, second = _terms(one), _terms(other)
    agree = bool(_NEGATION.search(one)) == bool(_NEGATION.search(other))
    return agree and overlaps(one, other) and len(first ^ second) < max(1, len(first & second))
