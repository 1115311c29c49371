"""Ranks tools for a query by their words, with BM25 over weighted fields. No I/O."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sessiond.core import words

_K1, _B = 1.5, 0.6
_NAME, _DESCRIPTION, _PARAMETERS = 2.0, 2.0, 1.0
_MEANING, _FOR_A_PLACE = 3.0, 0.05
_MAX_CHARS = 4000
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+", " ", _HUMP.sub(" ", name))


def gist(function: Mapping[str, Any]) -> str:
    """Write the text that an embedder reads for a tool: its name, description and parameters."""
    parameters = " ".join(_parameter_texts(function.get("parameters"), 0))
    text = f"{_spaced(function['name'])}: {function.get('description') or ''} {parameters}"
    return " ".join(text[:_MAX_CHARS].split())


class WordIndex:
    """A BM25 index of tools' names, descriptions and parameters."""

    def __init__(self, functions: Sequence[Mapping[str, Any]]) -> None:
        counts = list(map(_weighted_terms, functions))
        lengths = [sum(each.values()) for each in counts]
        usual = sum(lengths) / len(lengths) if any(lengths) else 1
        self._size = len(functions)
        self._postings: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for index, each in enumerate(counts):
            damping = _K1 * (1 - _B + _B * lengths[index] / usual)
            for term, count in each.items():
                self._postings[term].append((index, count * (_K1 + 1) / (count + damping)))

    def scores(self, query: str) -> dict[int, float]:
        found: dict[int, float] = defaultdict(float)
        for term in words.query_terms(_HUMP.sub(" ", words.query_ends(query))):
            holders = self._postings.get(term, ())
            rarity = math.log(1 + (self._size - len(holders) + 0.5) / (len(holders) + 0.5))
            for index, weight in holders:
                found[index] += rarity * weight
        return found


def fused(by_words: Mapping[int, float], by_meaning: Mapping[int, float]) -> dict[int, float]:
    """Combine the scores by words with those by meaning.

    The best by words scores 1. To that is added how far a cosine stands above the last one.
    """
    most_words = max(by_words.values(), default=1)
    floor = min(by_meaning.values(), default=0) - _FOR_A_PLACE
    return {
        index: by_words.get(index, 0) / most_words
        + _MEANING * (by_meaning.get(index, floor) - floor)
        for index in by_words.keys() | by_meaning.keys()
    }


def _weighted_terms(function: Mapping[str, Any]) -> dict[str, float]:
    counts: dict[str, float] = defaultdict(float)
    for weight, text in (
        (_NAME, _spaced(function["name"])),
        (_DESCRIPTION, function.get("description") or ""),
        (_PARAMETERS, " ".join(_parameter_texts(function.get("parameters"), 0))),
    ):
        for term, count in Counter(words.terms(text[:_MAX_CHARS])).items():
            counts[term] += weight * count
    return counts


def _parameter_texts(schema: object, depth: int) -> Iterator[str]:
    if not isinstance(schema, dict) or depth > 3:
        return
    yield str(schema.get("description") or "")
    yield _spaced(str(schema.get("enum") or ""))
    yield from _parameter_texts(schema.get("items"), depth + 1)
    if isinstance(properties := schema.get("properties"), dict):
        for name, inner in properties.items():
            yield _spaced(name)
            yield from _parameter_texts(inner, depth + 1)
