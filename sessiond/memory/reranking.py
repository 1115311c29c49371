"""Orders the messages that were found for a note, now that their texts can be read. No I/O.

It is a linear model on top of the score from `ranking.py`. An answer tends to be a statement, in
the first person and of some length, with the kind of thing in it that was asked for.
"""

import math
import re

from sessiond.core import cues
from sessiond.memory import weights
from sessiond.memory.ranking import Match, Query
from sessiond.memory.vector_search import Closeness

_READ_CHARS = 500
_ASKS_WHEN = cues.any_of("when how_long what_(?:day|date|month|year|time) cuando wann")
_TELLS_WHEN = cues.any_of(
    r"""yesterday today tomorrow tonight ago recently since (?:last|next|this)_\w+ \w{3,6}day
    weeks? months? years? \d{4}"""
)
_ASKS_HOW_MANY = cues.any_of("how_(?:many|much|old|long|often) total cuant\\w+ wie_viele?")
_NUMBER = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten)\b")
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|my|we|our)\b")


def features(question: Query, match: Match, text: str, best_score: float) -> dict[str, float]:
    candidate, said, asked = match.candidate, cues.plain(text[:_READ_CHARS]), question.plain
    tells_when, period = bool(_TELLS_WHEN.search(said)), question.period
    standing = question.meaning.get(candidate.pk, Closeness()).standing
    return {
        "score": math.log(match.score / best_score),
        "own_words": min(1.0, match.own_mass / question.findable_weight),
        "length": math.log(min(candidate.tokens, 100) + 1),
        "by_the_user": candidate.by_human,
        "first_person": math.log1p(len(_FIRST_PERSON.findall(said))) * candidate.by_human,
        "asks": text.rstrip().endswith("?"),
        "opens_a_thread": 1 / (1 + candidate.depth / 4),
        "tells_when": tells_when,
        "tells_when_as_asked": tells_when and bool(_ASKS_WHEN.search(asked)),
        "counts_as_asked": bool(_ASKS_HOW_MANY.search(asked) and _NUMBER.search(said)),
        "by_a_named_speaker": match.is_named,
        "in_the_period": bool(period and period.start <= candidate.created_at <= period.end),
        "standing": standing,
    }


def merit(question: Query, match: Match, text: str, best_score: float) -> float:
    """Score a hit for its place in the note, as a weighted sum of its features."""
    table = weights.ORDER_BY_MEANING if question.meaning else weights.ORDER_BY_WORDS
    given = features(question, match, text, best_score)
    return sum(weight * given[name] for name, weight in table.items())
