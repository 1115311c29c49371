"""A query, against a real index: it finds its own text, for its own identity, and never fails."""

import functools

import sqlalchemy as sa

from sessiond.core import search_query, words
from sessiond.core.passages import best_passage
from sessiond.core.scopes import Viewer
from sessiond.core.text import clean, one_line
from sessiond.memory.periods import named_period
from sessiond.protocol.paging import PageSize
from sessiond.store import schema
from sessiond.store.search import history, recall, text_index
from sessiond.store.search.text_index import MESSAGES, Document

_NOW = 1_709_287_200_000
_PASSAGE_CHARS = 40

WORDS = [
    *('"', "*", "^", ":", "(", "-", " OR ", " NOT ", "NEAR(", "_", "'", "%", "\\", " ", ". ", "\n"),
    *(
        "東京",
        "ก",
        "한",
        "क्षि",
        "ß",
        "İ",
        "ſ",
        "ǅ",
        "ﬁ",
        "é",
        "²",
        "٣",
        "・",
        "\u0301",
        "\u200d",
        "😀",
    ),
    *("last ", "ago", "in ", "may", "sept", "31st", "2024", "-02-", "weekend", "years ", "999 "),
]


def seeds():
    for query in (
        'the follow-up on "kettles" OR tea*, three weeks ago',
        "東京の天気 on 3rd of May, 2023. Café Straße went fine. Nothing else happened that day!",
        "2024-02-29 or last friday, in 2021",
    ):
        yield query.encode()


@functools.cache
def _connection():
    connection = sa.create_engine("sqlite://").connect()
    schema.prepare(connection)
    return connection


def check(data):
    text = clean(data.decode(errors="replace"))
    terms = words.query_terms(text)
    assert len(set(terms)) == len(terms) <= words.MAX_QUERY_TERMS
    if terms and len(text) <= 4000:  # Of a longer query, a word may be cut where its ends are.
        _check_index(_connection(), text, terms)
    if period := named_period(text, _NOW):
        assert period.start < period.end
    offset, passage = best_passage(text, terms[-1:], _PASSAGE_CHARS)
    assert len(passage) <= _PASSAGE_CHARS + 2
    assert one_line(text[offset : offset + _PASSAGE_CHARS]) in passage


def _check_index(connection, text, terms):
    """The text is indexed for two identities, and then removed for one."""
    entries = text_index.entries([Document(1, "ann", "h", text), Document(2, "bob", "h", text)])
    try:
        text_index.add_messages(connection, entries)
        for term in {terms[0], terms[len(terms) // 2], terms[-1]}:
            assert _matches(connection, "ann", [term]) == [1]
        used = text_index.usage(connection, "ann", "h", terms)
        written = words.terms(text)
        assert used == {term: (1, written.count(term)) for term in terms}
        counts = recall.postings(connection, Viewer("bob"), terms, None).counts
        assert counts and all(set(by_humans) == {2} for by_humans, _ in counts.values())
        assert (
            history.search(
                connection, Viewer("eve"), search_query.parse(text), None, 0, PageSize(10, 2**20)
            ).items
            == []
        )
        text_index.replace_messages(connection, entries[:1])
        assert _matches(connection, "ann", terms) == []
        assert _matches(connection, "bob", terms) == [2]
    finally:
        connection.rollback()


def _matches(connection, identity, terms):
    pk, matches, _ = text_index.engine(connection).hits(MESSAGES)
    wanted = text_index.any_of(connection, identity, terms, "hmx")
    return list(connection.scalars(sa.select(pk).where(matches), wanted))
