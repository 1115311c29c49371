"""Memory rows, and their entries in the word index."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa

from sessiond.core import jsontext
from sessiond.core.memories import Memory
from sessiond.core.text import one_line
from sessiond.store import text_index
from sessiond.store.tables import memories
from sessiond.store.text_index import Document, memory_words

_FIELDS = [field.name for field in fields(Memory)]
_SELECT = sa.select(*(memories.c[name] for name in _FIELDS), memories.c.pk)
_TOP = (
    _SELECT.where(memories.c.identity == sa.bindparam("identity"))
    .order_by(memories.c.kind, memories.c.confidence.desc(), memories.c.pk.desc())
    .limit(sa.bindparam("limit"))
)


def add(connection: sa.Connection, memory: Memory) -> Memory:
    """Insert a memory, or return the one that already says the same."""
    fingerprint = jsontext.fingerprint([memory.kind, one_line(memory.text).casefold()])
    same = _SELECT.filter_by(identity=memory.identity, fingerprint=fingerprint)
    if row := connection.execute(same).first():
        return _from_row(row)
    insert = memories.insert().returning(memories.c.pk)
    pk = connection.execute(insert, asdict(memory) | {"fingerprint": fingerprint}).scalar_one()
    document = Document(pk, memory.identity, memory.text)
    text_index.add(connection, memory_words, text_index.entries([document]))
    return memory


def forget(connection: sa.Connection, memory_id: str) -> bool:
    delete = memories.delete().filter_by(id=memory_id)
    rows = connection.execute(delete.returning(*memories.c["pk", "identity", "text"])).all()
    text_index.remove(connection, memory_words, text_index.entries(Document(*r) for r in rows))
    return bool(rows)


def page(
    connection: sa.Connection, identity: str, after_pk: int, limit: int
) -> list[tuple[int, Memory]]:
    query = _SELECT.where(memories.c.identity == identity, memories.c.pk > after_pk)
    rows = connection.execute(query.order_by(memories.c.pk).limit(limit))
    return [(row.pk, _from_row(row)) for row in rows]


def top(connection: sa.Connection, identity: str, limit: int) -> list[Memory]:
    """Beliefs before learnings; within each the most confident, then the newest."""
    rows = connection.execute(_TOP, {"identity": identity, "limit": limit})
    return [_from_row(row) for row in rows]


def search(
    connection: sa.Connection, identity: str, terms: Sequence[str], limit: int
) -> list[tuple[Memory, float]]:
    rank = text_index.rank(memory_words).label("score")
    query = (
        _SELECT.add_columns(rank)
        .join(memory_words, memory_words.c.rowid == memories.c.pk)
        .where(text_index.matches(memory_words, identity, terms), memories.c.identity == identity)
    )
    rows = connection.execute(query.order_by(rank).limit(limit))
    return [(_from_row(row), -row.score) for row in rows]


def count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(memories)).scalar_one()


def _from_row(row: Sequence[Any]) -> Memory:
    values = dict(zip(_FIELDS, row, strict=False))
    values["tags"] = tuple(values["tags"])
    return Memory(**values)
