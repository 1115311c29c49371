"""The word index on SQLite's FTS5. `tsvector` has the same functions."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from sessiond.core import jsontext
from sessiond.core.words import ANY_ENDING
from sessiond.store.prepared import Prepared

_USAGE = Prepared(
    sa.text(
        "SELECT term, doc, cnt FROM json_each(:terms) "
        "CROSS JOIN message_words_usage ON term = value"
    )
)
_USES = Prepared(
    sa.text(
        "SELECT value, (SELECT group_concat(doc) FROM message_words_uses WHERE term = value) "
        "FROM json_each(:terms)"
    )
)


def hits(
    index: str,
) -> tuple[sa.ColumnElement[int], sa.ColumnElement[bool], sa.ColumnElement[float]]:
    """The pk of each row that holds a term, the condition that finds it, and its BM25, negated."""
    table = sa.table(index, sa.column("rowid", sa.Integer), sa.column("terms"))
    # The sum keeps the planner from searching the index once for each row that it is joined to.
    pk = table.c.rowid + sa.literal_column("0")
    return pk, table.c.terms.match(sa.bindparam("any_of")), sa.literal_column(f"bm25({index})")


def any_of(terms: Sequence[str]) -> dict[str, Any]:
    """Return the bound parameter that makes `hits` match any of these terms."""
    return {
        "any_of": " OR ".join(f'"{t[:-1]}"*' if t[-1] == ANY_ENDING else f'"{t}"' for t in terms)
    }


def holders(terms: Sequence[str]) -> sa.Select[Any]:
    """Select the pks of the messages that hold any of these terms."""
    table = sa.table("message_words", sa.column("rowid"), sa.column("terms")).alias()
    return sa.select(table.c.rowid).where(table.c.terms.match(any_of(terms)["any_of"]))


def usage(connection: sa.Connection, terms: Sequence[str]) -> Iterable[Sequence[Any]]:
    """Each term that is known, how many messages hold it, and how often it is used."""
    return _USAGE.fetch(connection, {"terms": jsontext.dumps(terms)})


def uses(connection: sa.Connection, terms: Sequence[str], newest: int) -> dict[str, Counter[int]]:
    rows = _USES.fetch(connection, {"terms": jsontext.dumps(terms)})
    return {term: Counter(json.loads(f"[{pks or ''}]")[-newest:]) for term, pks in rows}


def add(connection: sa.Connection, index: str, new: Sequence[tuple[int, str]]) -> None:
    connection.exec_driver_sql(
        f"INSERT INTO {index}(rowid, terms) VALUES (?, ?)", list(map(tuple, new))
    )


def remove(connection: sa.Connection, index: str, old: Sequence[tuple[int, str]]) -> None:
    """Remove entries, given with their terms, since an index without text must be told them."""
    command = f"INSERT INTO {index}({index}, rowid, terms) VALUES ('delete', ?, ?)"
    connection.exec_driver_sql(command, list(map(tuple, old)))


def pack(connection: sa.Connection, index: str) -> None:
    """Drop the words that are only marked as deleted."""
    connection.exec_driver_sql(f"INSERT INTO {index}({index}) VALUES ('optimize')")
