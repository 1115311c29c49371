"""Scores past messages and memories for a question. No I/O.

The base is BM25 over the identity's own history, as a share of the question's whole weight. On top:

- A short message leans on its neighbours ("Yes, last Friday"), so it borrows their words. A long
  one stands alone.
- A message gains a little from the best match in its thread.
- What a human wrote counts double what the model wrote, unless the question is about the latter.
- A named speaker and a named period count for more, and a superseded fact's source for less.
- With an embedder, closeness of meaning is added.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sessiond.core import cues, words
from sessiond.core.branches import Place
from sessiond.core.memories import Memory
from sessiond.memory.periods import Period
from sessiond.memory.vector_search import Closeness
from sessiond.store.search.recall import Candidate, Postings

_SATURATION, _LENGTH_EFFECT, _TYPICAL_TOKENS = 0.5, 0.75, 80
_NEIGHBOURS = ((-1, 0.5), (1, 0.3), (-2, 0.3), (2, 0.2))
_STANDS_ALONE_TOKENS = 100
_THREAD_SHARE = 0.3
_MODEL, _SPEAKER, _NAME_AS_WORD, _SUPERSEDED, _MEMORY = 0.5, 1.6, 0.3, 0.3, 1.6
_PERIOD, _PERIOD_FLOOR = 1.6, 0.3
_MEANING, _MEANING_OF_NEXT, _MEANINGFUL_TOKENS = 0.1, 0.3, 50
_SMALLEST_HISTORY = 200
"""In a smaller one every word looks common, so rarity is judged as if it were this large."""

_FAR = Closeness()
_ABOUT_THE_MODEL = re.compile(
    r"\byou(?:'ve| have| had)? (?:\w+ )?(?:said|told|gave|wrote|made|sent|\w+ed)\b|\bdid you\b"
    r"|\b(?:our|previous|earlier|last) (?:conversation|chat|discussion)",
    re.IGNORECASE,
)


class Scored(NamedTuple):
    """A memory's score, and whether it is good enough to be put in a note unasked."""

    score: float
    relevant: bool


class Match(NamedTuple):
    """A past message that matches a question."""

    candidate: Candidate
    score: float
    mass: float = 0.0
    """The weight of the question's words that it has, or borrows."""
    own_mass: float = 0.0
    is_named: bool = False
    """Whether the question names its speaker."""


@dataclass
class Query:
    """A question's terms, with the statistics of the history that weigh them."""

    text: str
    terms: Mapping[str, float]
    """Each with how much it counts: those of the turn before count for less."""
    postings: Postings
    period: Period | None
    names: Collection[str] = ()
    """The terms that name a speaker."""
    meaning: Mapping[int, Closeness] = field(default_factory=dict)
    """By a message's pk."""

    @cached_property
    def plain(self) -> str:
        return cues.plain(self.text[-2000:])

    @cached_property
    def counts(self) -> dict[str, tuple[Counter[int], Counter[int]]]:
        """The uses of its own terms. The postings may be those of several questions."""
        return {term: uses for term, uses in self.postings.counts.items() if term in self.terms}

    @cached_property
    def history_size(self) -> int:
        return max(self.postings.messages, *self.postings.frequency.values(), _SMALLEST_HISTORY)

    @cached_property
    def weights(self) -> dict[str, float]:
        """The weight of every term, except those too common to have been looked up."""
        return {
            term: share * self.rarity(term) * (_NAME_AS_WORD if term in self.names else 1)
            for term, share in self.terms.items()
            if term in self.postings.counts or not self.postings.frequency.get(term)
        }

    @cached_property
    def findable_weight(self) -> float:
        return sum(w for term, w in self.weights.items() if term in self.postings.counts) or 1.0

    @cached_property
    def whole_weight(self) -> float:
        return sum(self.weights.values()) or 1.0

    @cached_property
    def rare_weight(self) -> float:
        """The weight of a word that hardly any message holds."""
        return math.log(self.history_size)

    @cached_property
    def model_weight(self) -> float:
        return 1.0 if _ABOUT_THE_MODEL.search(self.text[-2000:]) else _MODEL

    def rarity(self, term: str) -> float:
        holders = self.postings.frequency.get(term, 0)
        return math.log(1 + (self.history_size - holders + 0.5) / (holders + 0.5))


def shortlist(question: Query, size: int) -> list[int]:
    """The most promising messages, before their lengths are known. Fewer are the model's."""
    hidden = question.postings.in_view
    chosen: list[int] = []
    for author, places in enumerate((size, size // 2)):
        scores: dict[int, float] = {}
        for term, by_author in question.counts.items():
            weight, so_far = question.weights[term], scores.get
            scores |= {
                pk: so_far(pk, 0.0) + weight * n / (n + 0.15) for pk, n in by_author[author].items()
            }
        ranked = sorted(scores, key=scores.__getitem__)[::-1]  # Of equals, the newest first.
        chosen += [pk for pk in ranked[: places + len(hidden)] if pk not in hidden][:places]
    return chosen


def leaders(question: Query, candidates: Sequence[Candidate], size: int) -> list[Candidate]:
    """Pick the best candidates by their own words and meaning, to fetch their neighbours."""
    scores = {}
    for c, masses in zip(candidates, _own_words(question, candidates), strict=True):
        score = sum(masses.values()) / question.findable_weight + _own_meaning(question, c)
        scores[c.pk] = score * (1.0 if c.by_human else question.model_weight)
    return sorted(candidates, key=lambda c: scores[c.pk], reverse=True)[:size]


def speakers(terms: Collection[str], candidates: Sequence[Candidate]) -> set[str]:
    """Return those of the terms that are in the name of a candidate's speaker."""
    names = {candidate.name for candidate in candidates if candidate.name}
    return {term for name in names for term in words.terms(name) if term in terms}


def score_messages(question: Query, candidates: Sequence[Candidate]) -> list[Match]:
    """Score each candidate that matches at all, by the rules at the top of this module."""
    places = [c.place for c in candidates]
    own_words = dict(zip(places, _own_words(question, candidates), strict=True))
    own_meaning = {c.place: _own_meaning(question, c) for c in candidates if question.meaning}
    base: dict[int, tuple[Candidate, float, float]] = {}
    best_in_thread: dict[int, float] = defaultdict(float)
    for c, place in zip(candidates, places, strict=True):
        leaning = 1 / (1 + (c.tokens / _STANDS_ALONE_TOKENS) ** 2)
        mass = _with_neighbours(place, leaning, own_words)
        score = mass / question.findable_weight
        if own_meaning:
            reply = own_meaning.get((c.thread_pk, c.strand, c.depth + 1), 0.0)
            score += own_meaning[place] + _MEANING_OF_NEXT * reply * leaning
        if score:
            base[c.pk] = c, score, mass
            best_in_thread[c.thread_pk] = max(best_in_thread[c.thread_pk], score)

    best = max(best_in_thread.values(), default=0.0) * (1 + _THREAD_SHARE)
    names = {c.name for c in candidates if c.name}
    named = {name for name in names if set(words.terms(name)).intersection(question.names)}
    period, scored = question.period, []
    for c, score, mass in base.values():
        score += _THREAD_SHARE * best_in_thread[c.thread_pk]
        score *= _SPEAKER if c.name in named else 1
        if period and period.start <= c.created_at <= period.end:
            score = score * _PERIOD + _PERIOD_FLOOR * best
        author = 1.0 if c.by_human else question.model_weight
        score *= author * (_SUPERSEDED if c.superseded_by else 1)
        scored.append(
            Match(c, score, mass * author, sum(own_words[c.place].values()), c.name in named)
        )
    return scored


def score_memory(question: Query, memory: Memory, close: Closeness, certainty: float) -> Scored:
    """Score a memory for a question.

    Memories are few and were chosen, so one telling word is enough to make one relevant.
    """

    def weight(terms: Iterable[str]) -> float:
        return sum(question.rarity(term) * question.terms[term] for term in terms)

    shared = words.matching(memory.text, question.terms) - {"user"}
    whole, findable = weight(question.terms), weight(shared | question.counts.keys())
    # Matching the one word that can be found is good, and less so when the question had many.
    score = weight(shared) / findable * (weight(shared) / whole) ** 0.25 if shared else 0.0
    score = max(score + _MEANING * close.standing, certainty)
    telling = weight(shared - words.CHATTER)
    by_words = telling > min(0.4 * whole, 0.5 * question.rare_weight)
    relevant = by_words or (close.cosine >= 0.35 and close.standing >= 2) or certainty >= 0.5
    return Scored(score * _MEMORY * (0.75 + memory.confidence / 4), relevant)


def _own_meaning(question: Query, candidate: Candidate) -> float:
    """Score a message's closeness in meaning, discounted if it is short.

    A very short message, such as a greeting, is near to many questions by accident.
    """
    standing = question.meaning.get(candidate.pk, _FAR).standing
    return _MEANING * standing * min(1.0, candidate.tokens / _MEANINGFUL_TOKENS)


def _own_words(question: Query, candidates: Sequence[Candidate]) -> list[dict[str, float]]:
    """Return, for each candidate, the BM25 of each term that it holds."""
    found: dict[int, dict[str, float]] = {c.pk: {} for c in candidates}
    damping = {
        c.pk: _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * c.tokens / _TYPICAL_TOKENS)
        for c in candidates
    }
    for term, by_author in question.counts.items():
        weight = question.weights[term] * (_SATURATION + 1)
        for counts in by_author:
            for pk in counts.keys() & found.keys():
                found[pk][term] = weight * counts[pk] / (counts[pk] + damping[pk])
    return [found[c.pk] for c in candidates]


def _with_neighbours(place: Place, leaning: float, own: Mapping[Place, dict[str, float]]) -> float:
    """Add up a message's word scores and what it borrows from its neighbours."""
    (thread_pk, strand, depth), masses = place, own[place].copy()
    for step, share in _NEIGHBOURS:
        if theirs := own.get((thread_pk, strand, depth + step)):
            for term, mass in theirs.items():
                borrowed, held = mass * share * leaning, masses.get(term, 0.0)
                masses[term] = (held if held > borrowed else borrowed) + 0.1 * borrowed
    return sum(masses.values())
