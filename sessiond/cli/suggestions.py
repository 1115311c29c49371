"""Finds the names that a mistyped one may have meant."""

from collections.abc import Iterable
from difflib import SequenceMatcher

_LEAST_LIKENESS = 0.75


def near_names(typed: str, names: Iterable[str], most: int = 3) -> list[str]:
    """List the names that are a slip or two away, the nearest first. There may be none."""
    word = _bare(typed[:200])
    scored = [(-_likeness(word, _bare(name)), name) for name in names]
    return [name for score, name in sorted(scored)[:most] if -score >= _LEAST_LIKENESS]


def _bare(name: str) -> str:
    """Drop the dashes of an option, which would make any two look alike."""
    return name.lstrip("-").casefold()


def _likeness(word: str, name: str) -> float:
    ratio = SequenceMatcher(None, word, name).ratio()
    if len(word) >= 3 and (name.startswith(word) or _is_one_slip(word, name)):
        return max(ratio, _LEAST_LIKENESS)
    return ratio


def _is_one_slip(word: str, name: str) -> bool:
    """Whether one letter is wrong or two are swapped, which a short name's ratio does not show."""
    wrong = [n for n, (one, other) in enumerate(zip(word, name, strict=False)) if one != other]
    is_swap = len(wrong) == 2 and wrong[1] == wrong[0] + 1 and sorted(word) == sorted(name)
    return len(word) == len(name) and (len(wrong) == 1 or is_swap)
