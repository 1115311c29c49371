"""The word index, on SQLite's FTS5. It holds no text, and can be rebuilt from the tables.

Every term is stored behind a tag of its identity, so a search reads only that identity's
postings, however many others there are.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core import words
from sessiond.store.tables import index_progress, messages, threads

MAX_INDEXED_CHARS = 200_000

message_words = sa.table("message_words", sa.column("rowid"), sa.column("terms"))
memory_words = sa.table("memory_words", sa.column("rowid"), sa.column("terms"))

_PROGRESS = sa.select(index_progress.c.last_pk).where(index_progress.c.name == "words")


class Document(NamedTuple):
    pk: int
    identity: str
    text: str


class Entry(NamedTuple):
    pk: int
    terms: str


def entries(found: Iterable[Document]) -> list[Entry]:
    """The slow part of indexing, which needs no connection."""
    return [
        Entry(pk, " ".join(_tagged(identity, words.terms(text[:MAX_INDEXED_CHARS]))))
        for pk, identity, text in found
    ]


def matches(index: sa.TableClause, identity: str, terms: Sequence[str]) -> sa.ColumnElement[bool]:
    """True for a row of `index` that holds any of the terms."""
    return index.c.terms.match(" OR ".join(f'"{term}"' for term in _tagged(identity, terms)))


def rank(index: sa.TableClause) -> sa.ColumnElement[float]:
    """BM25, the best match lowest."""
    return sa.literal_column(f"bm25({index.name})")


def add(connection: sa.Connection, index: sa.TableClause, new: Sequence[Entry]) -> None:
    if new:
        connection.execute(index.insert(), [{"rowid": pk, "terms": terms} for pk, terms in new])


def remove(connection: sa.Connection, index: sa.TableClause, old: Sequence[Entry]) -> None:
    """An index without text must be told what it is to forget."""
    if old:
        name = index.name
        command = f"INSERT INTO {name}({name}, rowid, terms) VALUES ('delete', :pk, :terms)"
        connection.execute(sa.text(command), [entry._asdict() for entry in old])


def documents(connection: sa.Connection, where: Sequence[Any], limit: int) -> list[Document]:
    text = sa.func.substr(messages.c.text, 1, MAX_INDEXED_CHARS)
    query = sa.select(messages.c.pk, threads.c.identity, text, messages.c.detail).join(threads)
    rows = connection.execute(query.where(*where).order_by(messages.c.pk).limit(limit))
    return [
        Document(pk, identity, _searchable(text, detail)) for pk, identity, text, detail in rows
    ]


def unindexed(connection: sa.Connection, limit: int) -> list[Document]:
    return documents(connection, [messages.c.pk > _PROGRESS.scalar_subquery()], limit)


def count_unindexed(connection: sa.Connection) -> int:
    query = sa.select(sa.func.count()).where(messages.c.pk > _PROGRESS.scalar_subquery())
    return connection.execute(query).scalar_one()


def add_messages(connection: sa.Connection, new: Sequence[Entry]) -> None:
    add(connection, message_words, new)
    connection.execute(index_progress.update().filter_by(name="words"), {"last_pk": new[-1].pk})


def remove_messages(connection: sa.Connection, old: Sequence[Entry]) -> None:
    last_pk = connection.execute(_PROGRESS).scalar_one()
    remove(connection, message_words, [entry for entry in old if entry.pk <= last_pk])


def _searchable(text: str, detail: dict[str, Any] | None) -> str:
    calls = (detail or {}).get("calls", ())
    return "\n".join([text, *(f"{call['name']} {call['arguments']}" for call in calls)])


def _tagged(identity: str, terms: Iterable[str]) -> list[str]:
    tag = hashlib.sha256(identity.encode()).hexdigest()[:8]
    return [tag + term for term in terms]
