"""The word index on PostgreSQL's tsvector and GIN. `fts5` has the same functions.

The terms come ready-made, so that both engines find the same. A tsvector holds a megabyte at most
and counts only to 256, so a long text takes several rows, and the counts above one are beside it.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from sessiond.core import jsontext

_TERMS_PER_ROW = 3000
_AS_QUERY = "CAST(replace(quote_literal(term), '*''', ''':*') AS tsquery)"
"""A term that ends in a star is a prefix."""
_POSTINGS = f"""
    SELECT term, rowid, length, coalesce(CAST(repeats -> term AS integer), 1) AS uses
    FROM unnest(CAST(:any_of AS text[])) AS term
    JOIN {{index}} ON terms @@ {_AS_QUERY}
"""
_OF_MESSAGES = _POSTINGS.format(index="message_words")
_USAGE = sa.text(f"SELECT term, count(*), sum(uses) FROM ({_OF_MESSAGES}) AS found GROUP BY term")
_USES = sa.text(
    "SELECT term, string_agg(repeat(rowid || ',', uses), '' ORDER BY rowid) "
    f"FROM ({_OF_MESSAGES}) AS found GROUP BY term"
)
# With FTS5's constants. The last pk stands in for the number of rows, which is slow to count.
_BM25 = f"""
    SELECT rowid, -sum(
        ln(1 + ((SELECT max(rowid) FROM {{index}}) - holders + 0.5) / (holders + 0.5))
        * uses * 2.2 / (uses + 1.2 * (0.25 + 0.75 * length / usual))
    ) AS rank
    FROM (
        SELECT *, CAST(count(*) OVER (PARTITION BY term) AS float) AS holders,
            avg(CAST(length AS float)) OVER () AS usual
        FROM ({_POSTINGS}) AS postings
    ) AS weighed
    GROUP BY rowid
"""
_ADD = """
    INSERT INTO {index}
    SELECT pk, part, length, array_to_tsvector(string_to_array(terms, ' ')), repeats
    FROM json_to_recordset(CAST(CAST(:rows AS text) AS json))
        AS given (pk bigint, part integer, length integer, terms text, repeats jsonb)
"""


def hits(
    index: str,
) -> tuple[sa.ColumnElement[int], sa.ColumnElement[bool], sa.ColumnElement[float]]:
    found = sa.text(_BM25.format(index=index)).columns(rowid=sa.BigInteger, rank=sa.Float)
    pk, rank = found.subquery("hits").c
    return pk, sa.true(), rank


def any_of(terms: Sequence[str]) -> dict[str, Any]:
    return {"any_of": list(terms)}


def holders(terms: Sequence[str]) -> sa.Select[Any]:
    wanted = sa.bindparam("any_of", list(terms), sa.ARRAY(sa.Text()), unique=True)
    return sa.select(
        sa.text(_OF_MESSAGES).bindparams(wanted).columns(rowid=sa.BigInteger).subquery().c.rowid
    )


def usage(connection: sa.Connection, terms: Sequence[str]) -> Iterable[Sequence[Any]]:
    return connection.execute(_USAGE, any_of(terms))


def uses(connection: sa.Connection, terms: Sequence[str], newest: int) -> dict[str, Counter[int]]:
    found: dict[str, str] = dict(connection.execute(_USES, any_of(terms)).all())
    return {term: Counter(json.loads(f"[{found.get(term, '')[:-1]}]")[-newest:]) for term in terms}


def add(connection: sa.Connection, index: str, new: Sequence[tuple[int, str]]) -> None:
    rows = []
    for pk, text in new:
        counts = Counter(text.split())
        distinct, length = list(counts), counts.total()
        for part, start in enumerate(range(0, len(distinct), _TERMS_PER_ROW)):
            terms = distinct[start : start + _TERMS_PER_ROW]
            repeats = {term: counts[term] for term in terms if counts[term] > 1}
            place = {"pk": pk, "part": part, "length": length}
            rows.append(place | {"terms": " ".join(terms), "repeats": repeats})
    connection.execute(sa.text(_ADD.format(index=index)), {"rows": jsontext.dumps(rows)})


def remove(connection: sa.Connection, index: str, old: Sequence[tuple[int, str]]) -> None:
    command = sa.text(f"DELETE FROM {index} WHERE rowid = ANY(:pks)")
    connection.execute(command, {"pks": [pk for pk, _ in old]})


def pack(connection: sa.Connection, index: str) -> None:
    """Do nothing, since the server's own vacuum drops deleted words."""
