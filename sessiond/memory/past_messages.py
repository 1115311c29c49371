"""Finds the past messages that answer a question. Each function is one trip to the database."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sessiond.core import statements, words
from sessiond.core.scopes import Viewer
from sessiond.memory import changes, ranking
from sessiond.memory.ranking import Match, Query
from sessiond.memory.vector_search import Nearest
from sessiond.store.database import Connection
from sessiond.store.search import history, recall, text_index

_SHORTLIST = 100
_WITH_NEIGHBOURS = 30
_NEAR_FACTS, _FACT_TOKENS, _FACTS_READ, _FACTS = 200, 45, 12, 3
_CHANGES_READ, _CHANGE_TOKENS = 40, 150


class Quotable(NamedTuple):
    """A match that can still be recalled, with its text."""

    match: Match
    found: history.Found


class Ranking(NamedTuple):
    """The best messages for one question, the best first."""

    question: Query
    quotable: list[Quotable]
    best_shown: float = 0.0
    """The score of the best that the model has been given already."""


def best(
    connection: Connection,
    viewer: Viewer,
    question: Query,
    nearest: Nearest,
    shown: Collection[str],
    limit: int,
) -> Ranking:
    """Shortlist, score and load the best past messages."""
    hidden, size = question.postings.in_view, max(_SHORTLIST, limit)
    by_meaning = partial(nearest.messages, hidden=hidden)
    pks = ranking.shortlist(question, size)
    pks += _first(connection, viewer, question.postings, by_meaning, size // 2)
    if not pks:
        return Ranking(question, [])
    candidates = recall.candidates(connection, viewer.identity, pks)
    names = ranking.speakers(question.terms, candidates)
    question = replace(question, names=names, meaning=nearest.to_messages(pks))
    leaders = ranking.leaders(question, candidates, _WITH_NEIGHBOURS)
    around = recall.around(connection, viewer.identity, leaders, candidates)
    candidates += [candidate for candidate in around if candidate.pk not in hidden]
    question = replace(question, meaning=nearest.to_messages([c.pk for c in candidates]))
    matches = ranking.score_messages(question, candidates)
    matches.sort(key=lambda match: (-match.score, -match.candidate.pk))
    best_shown = next((each.score for each in matches if each.candidate.id in shown), 0.0)
    new = [each for each in matches if each.candidate.id not in shown]
    return Ranking(question, _quotable(connection, viewer, new[: limit * 3], limit), best_shown)


def near_facts(
    connection: Connection, viewer: Viewer, nearest: Nearest, postings: recall.Postings
) -> list[Quotable]:
    """Find the user's short statements about themselves that are nearest in meaning.

    Among all messages, an allergy would rank below every recipe that was ever discussed. A match's
    score is its standing.
    """
    pks = _first(
        connection,
        viewer,
        postings,
        partial(nearest.messages, hidden=postings.in_view),
        _NEAR_FACTS,
    )
    closeness = nearest.to_messages(pks)
    short = [
        Match(each, closeness[each.pk].standing)
        for each in recall.candidates(connection, viewer.identity, pks)
        if each.by_human and each.tokens <= _FACT_TOKENS and not each.name
    ]
    short.sort(key=lambda match: -match.score)
    read = _quotable(connection, viewer, short, _FACTS_READ)
    return [each for each in read if _is_a_fact(each.found.message.text)][:_FACTS]


def replacing(
    connection: Connection, viewer: Viewer, question: str, old: Quotable, postings: recall.Postings
) -> list[Quotable]:
    """Find the user's later statements that may have replaced the `old` one."""
    text = words.query_ends(old.found.message.text)
    newest = partial(text_index.newest_by_humans, connection, viewer.identity)
    # Those on its topic are looked up apart, or they would soon be behind every "new" and "left".
    pks = {
        pk
        for terms in (changes.TERMS, changes.topic_terms(question, text))
        for pk in _first(connection, viewer, postings, partial(newest, terms), _CHANGES_READ)
    }
    since = (old.match.candidate.created_at, old.match.candidate.pk)
    later = [
        Match(each, old.match.score)
        for each in recall.candidates(connection, viewer.identity, list(pks - postings.in_view))
        if (each.created_at, each.pk) > since
        and each.tokens <= _CHANGE_TOKENS
        and each.name == old.match.candidate.name
    ]
    later.sort(key=lambda match: (-match.candidate.created_at, -match.candidate.pk))
    read = {
        each.found.message.id: each for each in _quotable(connection, viewer, later, len(later))
    }
    messages = [each.found.message for each in read.values()]
    return [read[each.id] for each in changes.replacing(question, text, messages)]


def _first(
    connection: Connection,
    viewer: Viewer,
    postings: recall.Postings,
    ranked: Callable[[int], list[int]],
    count: int,
) -> list[int]:
    if postings.is_partial:
        return recall.first_in_sight(connection, viewer, ranked, count)
    return ranked(count)


def _quotable(
    connection: Connection, viewer: Viewer, matches: Sequence[Match], limit: int
) -> list[Quotable]:
    found = (
        recall.still_current(connection, viewer, [m.candidate for m in matches], limit)
        if matches
        else {}
    )
    return [
        Quotable(each, found[each.candidate.id]) for each in matches if each.candidate.id in found
    ]


def _is_a_fact(text: str) -> bool:
    return "?" not in text and statements.kind_of(text) in ("personal", "rule")
