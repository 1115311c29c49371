"""Mutations that keep JSON valid. Changing bytes alone would seldom get past the JSON parser."""

import json
import random
from contextlib import suppress

_REPEATS = (*[1] * 16, 2, 3, 20, 300)
_ODD = (
    *(None, True, False, 0, 1, -1, 0.5, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud83d", "\ude00", "\u2028", "é", "x" * 300, [], {}, [[]], [{}], [None]),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59", "2024-03-01T10:00:00+01:02:03.5"),
)


def mutated(data, words, seed):
    """None leaves this mutation to libFuzzer."""
    chance = random.Random(seed)
    way, lines = chance.random(), data.split(b"\n")
    line = chance.randrange(len(lines))
    if way < 0.3:
        return None
    if way < 0.36:
        lines.insert(chance.randrange(len(lines) + 1), lines[line])
        return b"\n".join(lines)
    if way < 0.9:
        with suppress(ValueError, RecursionError):
            lines[line] = json.dumps(_changed(json.loads(lines[line]), words, chance)).encode()
            return b"\n".join(lines)
    at = chance.randrange(len(data) + 1)
    return data[:at] + chance.choice(words).encode() * chance.choice(_REPEATS) + data[at:]


def _changed(value, words, chance):
    root = [value]
    places = list(_places(root))
    holder, key = chance.choice(places)
    other, other_key = chance.choice(places)
    word, old = chance.choice(words), holder[key]
    new = chance.choice((chance.choice(_ODD), word, json.loads(json.dumps(other[other_key]))))
    way = chance.random()
    if way < 0.1 and holder is not root:
        del holder[key]
    elif way < 0.2:
        holder[key] = chance.choice(([old], {word: old}))
    elif way < 0.6 and isinstance(old, dict):
        old[word] = new
    elif way < 0.6 and isinstance(old, list):
        old.append(new)
    elif way < 0.5 and isinstance(old, str) and isinstance(new, str):
        at = chance.randrange(len(old) + 1)
        holder[key] = old[:at] + new + old[at:]
    else:
        holder[key] = new
    return root[0]


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
