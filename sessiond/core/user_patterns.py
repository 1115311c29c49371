"""Compiles and matches the regular expressions that users and apps write, within a budget.

The standard library's `re` can run for hours, and holds up every thread while it does. `regex`
has a timeout and releases the GIL, but writes out each repetition when it compiles.
"""

import re
from functools import lru_cache
from typing import Any

_MOST_SIZE = 20_000
"""Characters, with the repetitions written out."""
_TIMEOUT_S, _TIMEOUT_S_PER_CHAR = 0.1, 1e-7
_TOKEN = re.compile(r"\\.|\[\^?]?(?:\\.|[^]\\])*+]?|\{(\d{1,20})(,?)\d{0,20}}|.", re.DOTALL)


@lru_cache(256)
def compiled(pattern: str) -> Any:
    """Compile a pattern. Raises ValueError if it is not one, or is too large."""
    import regex

    if len(pattern) > _MOST_SIZE or _size(pattern) > _MOST_SIZE:
        raise ValueError(f"written out, its repetitions are over {_MOST_SIZE:,} characters long")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError) as error:
        raise ValueError(str(error)) from None


def is_found(pattern: str, text: str) -> bool:
    """Whether a pattern matches anywhere in a text. Raises TimeoutError, or as `compiled` does."""
    timeout = _TIMEOUT_S + _TIMEOUT_S_PER_CHAR * len(text)
    return bool(compiled(pattern).search(text, concurrent=True, timeout=timeout))


def _size(pattern: str) -> int:
    """Estimate a pattern's length once each part is written as often as it must match."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[0] == "+":
            groups[-1] += last
        elif token[1]:
            groups[-1] += last * max(0, int(token[1]) - 1 + len(token[2]))
        else:
            last = 1
            groups[-1] += 1
    return sum(groups)
