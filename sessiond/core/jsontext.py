"""The one JSON dialect that sessiond reads and writes: compact, finite and free of bad text."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from sessiond.core.text import clean

Json = dict[str, Any]
"""A JSON object."""

MOST_VALUES = 250_000

_UNSTORABLE_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")
_SLICE = 2**18
_CONTAINERS = (dict, list)


class TooDeep(ValueError):
    """The JSON nests more deeply than is allowed."""


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(f"{literal[:20]} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def dumps(value: Any) -> str:
    return _ENCODER.encode(value)


def pieces(value: Any) -> Iterator[str]:
    """Yield what `dumps` would return, a value at a time."""
    return _ENCODER.iterencode(value)


def loads(text: str, max_depth: int = 128) -> Any:
    """Parse JSON from outside and clean every string in it. Raises ValueError."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise TooDeep from None
    if text.count("[") + text.count("{") > max_depth:
        _check_depth(value, max_depth)
    return _cleaned(value) if _UNSTORABLE_ESCAPE.search(text) else value


def count_values(text: bytes, stop_after: int) -> int:
    """Count the values in JSON without parsing it, but not far past `stop_after`.

    Parsed, a tiny value takes over twenty times its size. The count may be a few too high.
    """
    values, in_string, escape = 1, 0, b""
    for start in range(0, len(text), _SLICE):
        piece = escape + text[start : start + _SLICE]
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape, runs = b"\\" if piece.endswith(b"\\") else b"", piece.split(b'"')
        bare = b"0".join(runs[in_string::2]).translate(None, b" \t\r\n")
        values += sum(map(bare.count, b",]}")) - bare.count(b"[]") - bare.count(b"{}")
        in_string = (in_string + len(runs) - 1) % 2
        if values > stop_after:
            break
    return values


def is_crowded(text: str) -> bool:
    """Whether what a model wrote has over `MOST_VALUES` values. Parsing it would hold the GIL."""
    if len(text) <= MOST_VALUES:
        return False
    return count_values(text.encode(errors="replace"), MOST_VALUES) > MOST_VALUES


def fingerprint(value: Any) -> str:
    """A digest that is equal for equal values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _check_depth(value: Any, max_depth: int) -> None:
    level: list[Any] = [[value]]
    for _ in range(max_depth + 1):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, _CONTAINERS)
        ]
        if not level:
            return
    raise TooDeep


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list):
        return list(map(_cleaned, value))
    if isinstance(value, dict):
        return dict(zip(map(clean, value), map(_cleaned, value.values()), strict=True))
    return value
