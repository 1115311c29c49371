"""Finds the name that a mistyped one was meant to be, for every "Did you mean". No I/O.

Case and punctuation never count. A name is near if it is one slip of the hand away, or if, apart
from the words that the two share, one is much like the other or is the other cut short. So
`thread/frobnicate` is not near `thread/create`, although half their letters agree.
"""

import re
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher

_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+|[A-Z]+")
_MAX_CHARS = 100
_MIN_CHARS = 3
_ALIKE = 0.75
_MAX_LISTED = 20


def near_names(typed: str, names: Iterable[str]) -> list[str]:
    """List up to three names that are near `typed`, the nearest first. There may be none."""
    ours = _words(typed)
    near = (name for name in names if _is_near(ours, _words(name)))
    return sorted(near, key=lambda name: -_likeness("".join(ours), "".join(_words(name))))[:3]


def nearest(typed: str, names: Iterable[str]) -> str | None:
    return next(iter(near_names(typed, names)), None)


def did_you_mean(typed: str, names: Iterable[str], shown: Callable[[str], str] = repr) -> str:
    """Ask about the nearest name, with a space after it for the next sentence. Or return ""."""
    meant = nearest(typed, names)
    return "" if meant is None else f"Did you mean {shown(meant)}? "


def suggestion(typed: str, names: Iterable[str], plural: str) -> str:
    """Ask about the nearest name or, if none is near, list them. It ends as `did_you_mean` does."""
    known = list(names)
    listed = ", ".join(known[:_MAX_LISTED]) + (" and more" if len(known) > _MAX_LISTED else "")
    return did_you_mean(typed, known) or (f"The {plural} are {listed}. " if known else "")


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name[:_MAX_CHARS])]


def _is_near(ours: list[str], theirs: list[str]) -> bool:
    short, long = sorted(("".join(ours), "".join(theirs)), key=len)
    if short == long:
        return bool(short)
    if _is_one_slip(short, long):
        return True
    rests = (
        "".join(word for word in one if word not in other)
        for one, other in ((ours, theirs), (theirs, ours))
    )
    less, more = sorted(rests, key=len)
    if not less:
        return len(short) >= _MIN_CHARS and 3 * len(short) >= len(long)
    is_cut_short = len(less) >= _MIN_CHARS and more.startswith(less)
    return is_cut_short or _is_one_slip(less, more) or _likeness(less, more) >= _ALIKE


def _is_one_slip(short: str, long: str) -> bool:
    """Whether a letter was changed, added or left out, or two were swapped."""
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    one, other = short[at:], long[at:]
    is_swap = one[:2] == other[:2][::-1] and one[2:] == other[2:]
    return len(long) >= _MIN_CHARS and (is_swap or other[1:] in (one, one[1:]))


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
