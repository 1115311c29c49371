"""Picks the found messages that are worth quoting, weighs them, and makes hits of them. No I/O."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sessiond.core import words
from sessiond.core.memories import CORRECTED_LATER, Hit, Memory
from sessiond.core.passages import best_passage
from sessiond.memory import gate, reranking
from sessiond.memory.past_messages import Quotable, Ranking
from sessiond.memory.vector_search import Closeness
from sessiond.memory.write_guard import is_forgotten
from sessiond.prompt.tokens import estimate

JUDGED_HITS = 3

_PASSAGE_CHARS, _SHORTEST_PASSAGE = 400, 100
_NOTE_PASSAGES, _LAST_PASSAGES = (1200, 600, 400, 400), 260
"""By rank. The answer may be deep inside a long reply."""
_NOTE_CHARS_PER_TOKEN = 5
_OF_THE_BEST, _OF_THE_BEST_SHOWN = 0.25, 0.8
"""A note leaves out what scores under this share of the best hit, or of one that was shown."""
_NAME = re.compile(r"\b[^\W\d_a-z][^\W\d_]{2,30}")


class NoteRoom(NamedTuple):
    """How much a note may quote."""

    cap: int
    share: float
    essential: Collection[str]
    """The messages that may pass that share of the cap, by id."""


def worth_a_note(ranked: Ranking, query: str) -> list[Quotable]:
    """Keep the hits that come near the best, and do more than nod or ask the same question."""
    kept = [
        each
        for each in ranked.quotable
        if not _only_asks_the_same(each.found.message.text, query, ranked.question.terms)
        and (each.match.own_mass or not _is_chatter(each.found.message.text))
    ]
    best = kept[0].match.score if kept else 0.0
    least = max(_OF_THE_BEST * best, _OF_THE_BEST_SHOWN * ranked.best_shown)
    return [each for each in kept if each.match.score >= least]


def reranked(ranked: Ranking, worthy: Sequence[Quotable]) -> list[Quotable]:
    def merit(each: Quotable) -> float:
        text, best = each.found.message.text, worthy[0].match.score
        return reranking.merit(ranked.question, each.match, text, best)

    return sorted(worthy, key=merit, reverse=True)


def not_forgotten(found: Sequence[Quotable], forgotten: Sequence[Memory]) -> list[Quotable]:
    return [
        each
        for each in found
        if not is_forgotten(each.found.message.text, each.found.message.created_at, forgotten)
    ]


def evidence(
    ranked: Ranking, worthy: Sequence[Quotable], facts: Sequence[Quotable]
) -> gate.Evidence:
    """Sum up how well the leading hits answer the message, for the gate."""
    question, leading = ranked.question, worthy[:JUDGED_HITS]
    mass = max((each.match.mass for each in leading), default=0.0)
    closeness = (question.meaning.get(each.match.candidate.pk, Closeness()) for each in leading)
    names = {
        term
        for term in words.terms(" ".join(_NAME.findall(question.text[-2000:])))
        if term in question.counts and question.rarity(term) > 0.75 * question.rare_weight
    }
    by_the_user = {
        each.match.candidate.pk: each.found.message.text
        for each in leading
        if each.match.candidate.by_human
    }
    theirs = gate.belongings(question.text)
    return gate.Evidence(
        coverage=min(1.0, mass / question.whole_weight),
        rare_words=min(2.0, mass / question.rare_weight),
        names_a_speaker=bool(question.names),
        shares_a_name=any(pk in question.counts[name][0] for name in names for pk in by_the_user),
        shares_a_belonging=any(theirs & gate.belongings(text) for text in by_the_user.values()),
        standing=min(8.0, max((each.standing for each in closeness), default=0.0)),
        fact_standing=min(8.0, facts[0].match.score) if facts else 0.0,
    )


def hits(
    chosen: Sequence[Quotable],
    terms: Collection[str],
    relevant: Collection[str],
    remembered: Sequence[Hit],
    utc_offset: int,
    note: NoteRoom | None,
) -> list[Hit]:
    """Quote each message once. For a note, stop well past what it can hold."""
    found: dict[str, Hit] = {}
    sizes = iter(_NOTE_PASSAGES if note else ())
    room = note.cap * note.share * _NOTE_CHARS_PER_TOKEN if note else math.inf
    scores = {hit.id: hit.score for hit in remembered}
    for (candidate, score, *_), (thread_id, message) in chosen:
        is_essential = note is not None and message.id in note.essential
        if message.id in found or (room < 0 and not is_essential):
            continue
        size = next(sizes, _LAST_PASSAGES if note else _PASSAGE_CHARS)
        _, passage = best_passage(message.text, terms, size)
        # In a small note or a dense script, it would be left out whole or leave room for no other.
        if note and (tokens := estimate(passage)) > (most := note.cap // (4 if found else 2)):
            size = max(_SHORTEST_PASSAGE, len(passage) * most // tokens)
            _, passage = best_passage(message.text, terms, size)
        room -= len(passage)
        speaker = message.name or ("the user" if candidate.by_human else "you")
        if correction := candidate.superseded_by:
            speaker += CORRECTED_LATER
            score = min(score, 0.9 * scores.get(correction, math.inf))
        found[message.id] = Hit(
            id=message.id,
            source="message",
            text=passage,
            score=score,
            relevant=message.id in relevant,
            date=message.date(utc_offset),
            speaker=speaker,
            thread_id=thread_id,
            order=(message.created_at, candidate.pk),
            is_essential=is_essential,
        )
    return list(found.values())


def _is_chatter(text: str) -> bool:
    return len(text) <= _LAST_PASSAGES and words.CHATTER.issuperset(words.terms(text))


def _only_asks_the_same(text: str, query: str, terms: Collection[str]) -> bool:
    text = text.strip()
    is_question = len(text) <= _PASSAGE_CHARS and text.endswith(("?", "\uff1f"))
    is_the_same = is_question and set(terms).issuperset(words.query_terms(text))
    return is_the_same or text == query.strip()
