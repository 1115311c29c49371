"""Looks for text on which a pattern, or any function, takes more than linear time.

Times are the thread's CPU time, and are only ever compared with each other, so neither the
machine's speed nor its load decides a result.
"""

import random
import re
import signal
import time
from contextlib import contextmanager
from functools import cache
from re import _compiler, _parser
from typing import NamedTuple

_ALPHABET = "aAx10 \n\t_-./\\:,;=!?#*`'\"<>[]{}()@é中\u0301"
_SHORT, _GROWTH = 600, 8
_MOST_GROWTH = 3 * _GROWTH
"""Linear work grows by 8, and quadratic work by 64."""
_DEAREST = re.compile(r"(?:a|bc){1,200}!")
_SUSPECTS = 2
GIVE_UP_S = 5


class Attack(NamedTuple):
    """Text that can be made as long as is wanted, by repeating its middle."""

    start: str
    middle: str
    end: str

    def text(self, length):
        return self.start + self.middle * (length // len(self.middle)) + self.end


def attacks(pattern, seed=0, rounds=1):
    """Make texts that reach each repetition in a pattern, go round it, and then fail to match."""
    source = pattern.pattern
    tree = _parser.parse(source if isinstance(source, str) else source.decode(), pattern.flags)
    writer, found = _Writer(tree.state, random.Random(seed)), {}
    for _ in range(rounds):
        for before, body in writer.repetitions(tree, ""):
            for start, middle in ((before, body), ("", before + body), (before, body + before)):
                if middle:
                    found[Attack(start, middle, "\0")] = None
            if body:
                found[Attack(before, body, "\nz")] = None
    return list(found)


def too_slow(run, candidates, caps_cost=False):
    """Return an attack on which `run` is not linear, or None.

    Bounded repetitions are linear however they nest, so `caps_cost` also holds the cost of each
    character to that of `_DEAREST`.
    """
    attack = None
    try:
        with _cpu_limit(GIVE_UP_S):
            costs = {}
            for attack in candidates:
                costs[attack] = _cost(run, attack.text(_SHORT))
            for attack in sorted(costs, key=costs.get)[-_SUSPECTS:]:
                if all(_is_slow(run, attack, caps_cost) for _ in range(4)):
                    return attack
    except TimeoutError:
        return attack
    return None


def _is_slow(run, attack, caps_cost):
    short, long = attack.text(_SHORT), attack.text(_SHORT * _GROWTH)
    cost = _cost(run, long)
    if cost < 20 * _cost(list, long):  # Too little to tell from noise.
        return False
    if cost > _MOST_GROWTH * _cost(run, short):
        return True
    return caps_cost and cost > _GROWTH * _cost(_DEAREST.search, "a" * _SHORT)


def _cost(run, text):
    start = time.thread_time_ns()
    run(text)
    return time.thread_time_ns() - start


@contextmanager
def _cpu_limit(seconds):
    """Interrupt an exponential pattern, which would never end."""

    def interrupt(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


class _Writer:
    """Writes random text that matches parts of a parsed pattern."""

    def __init__(self, state, chance):
        self._flags, self._chance = state.flags, chance

    def repetitions(self, nodes, before):
        """Yield, for each long repetition, text that leads up to it and text for one round."""
        for kind, value in nodes:
            if kind.name.endswith("REPEAT") and value[1] > 16:
                for body in self._rounds(value[2]):
                    yield before, body
            for child in _children(kind, value):
                yield from self.repetitions(child, before)
            before += self._sample([(kind, value)])

    def _rounds(self, nodes):
        if len(nodes) != 1 or nodes[0][0].name not in ("IN", "ANY", "NOT_LITERAL"):
            return [self._sample(nodes), self._sample(nodes) + self._sample(nodes)]
        fitting = self._characters(*nodes[0])
        pair = "".join(self._chance.choices(fitting, k=2))
        return [*self._chance.sample(fitting, min(3, len(fitting))), pair]

    def _sample(self, nodes):
        text = ""
        for kind, value in nodes:
            if kind.name == "LITERAL":
                text += chr(value)
            elif kind.name in ("IN", "ANY", "NOT_LITERAL"):
                text += self._chance.choice(self._characters(kind, value))
            elif kind.name.endswith("REPEAT"):
                times = min(value[1], value[0] + self._chance.randrange(2))
                text += "".join(self._sample(value[2]) for _ in range(times))
            elif children := _children(kind, value):
                is_consumed = not kind.name.startswith("ASSERT")
                if is_consumed or (kind.name == "ASSERT" and value[0] < 0):
                    text += self._sample(self._chance.choice(children))
        return text

    def _characters(self, kind, value):
        return _fitting(kind, tuple(value) if kind.name == "IN" else value, self._flags)


@cache
def _fitting(kind, value, flags):
    """Some characters of a class: the usual troublemakers, and the first of each of its parts."""
    members = value if kind.name == "IN" else ()
    own = [chr(v if k.name == "LITERAL" else v[0]) for k, v in members if k.name in _SPELLED]
    tree = _parser.SubPattern(_parser.State(), [(kind, value)])
    fits = _compiler.compile(tree, flags | (0 if flags & re.ASCII else re.UNICODE)).match
    return list(filter(fits, dict.fromkeys([*own, *_ALPHABET]))) or ["\0"]


_SPELLED = ("LITERAL", "RANGE")


def _children(kind, value):
    if kind.name == "BRANCH":
        return value[1]
    if kind.name == "ATOMIC_GROUP":
        return [value]
    has_one = kind.name.endswith("REPEAT") or kind.name in ("SUBPATTERN", "ASSERT", "ASSERT_NOT")
    return [value[-1]] if has_one else []
