"""One attempt at a model call as it went over the wire, and where two requests part. No I/O."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from os.path import commonprefix
from typing import Any, NamedTuple

from sessiond.core import jsontext

MOST_CAPTURES, MOST_BYTES = 8, 16 * 2**20
"""For one thread."""
MAX_REQUEST_BYTES, MAX_RESPONSE_BYTES = 6 * 2**20, 2**20

_PREFIX_ORDER = ("model", "tools", "system", "instructions")
_HISTORIES = ("messages", "input")
_CHARS_BEFORE, _CHARS_AFTER = 30, 90
_ABSENT: Any = object()


@dataclass(kw_only=True)
class Capture:
    """A request's body and its reply's, each cut at its limit. Headers are never kept."""

    sent_at: int
    model: str
    request: str
    request_bytes: int
    status: int | None = None
    """None if no reply came."""
    response: str = ""
    response_bytes: int = 0
    turn_id: str = ""
    generation: int = 0


class Difference(NamedTuple):
    """The first place where a request is not the one before it."""

    path: str
    before: str | None
    after: str | None
    only_adds: bool = False


def first_difference(before: str, after: str) -> Difference | None:
    """Compare two request bodies in the order that providers cache them.

    Cache marks move with each request and cost nothing, so they do not count.
    """
    try:
        old, new = (_unmarked(json.loads(each)) for each in (before, after))
    except ValueError:  # One was cut.
        return next(_differences("body", before, after), None)
    history = next((name for name in _HISTORIES if name in new), "")
    sent, added = old.get(history, []), new.get(history, [])
    new[history] = added[: len(sent)]
    for name in dict.fromkeys([*_PREFIX_ORDER, history, *new, *old]):
        for found in _differences(name, old.get(name, _ABSENT), new.get(name, _ABSENT)):
            return found
    if len(added) == len(sent):
        return None
    return Difference(f"{history}[{len(sent)}]", None, _shown(added[len(sent)]), only_adds=True)


def _unmarked(value: Any) -> Any:
    """Drop cache marks, and the list of one block that a text is put in to carry one."""
    match value:
        case [{"type": "text", "text": str(text), **rest}] if rest.keys() <= {"cache_control"}:
            return text
        case list():
            return list(map(_unmarked, value))
        case dict():
            return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}
    return value


def _differences(path: str, old: Any, new: Any) -> Iterator[Difference]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(f"{path}.{key}", old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif isinstance(old, str) and isinstance(new, str):
        start = max(0, len(commonprefix([old, new])) - _CHARS_BEFORE)  # noqa: RUF071
        yield Difference(path, _shown(old, start), _shown(new, start))
    else:
        yield Difference(path, _shown(old), _shown(new))


def _shown(value: Any, start: int = 0) -> str | None:
    if value is _ABSENT:
        return None
    text = value if isinstance(value, str) else jsontext.dumps(value)
    stop = start + _CHARS_BEFORE + _CHARS_AFTER
    return f"{'…' if start else ''}{text[start:stop]}{'…' if stop < len(text) else ''}"
