"""Memory rows, with their tags and their entries in the word index."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, fields
from functools import lru_cache
from types import ModuleType
from typing import Any

import sqlalchemy as sa

from sessiond.core.memories import SCOPE_TAG, Memory, MemoryStatus, Revision, Source, TagRule
from sessiond.core.scopes import Scopes
from sessiond.store.prepared import Prepared
from sessiond.store.search import text_index
from sessiond.store.search.text_index import MEMORIES
from sessiond.store.tables import memories, memory_tags, memory_vectors

_FIELDS = [field.name for field in fields(Memory)]
_SELECT = sa.select(*(memories.c[name] for name in _FIELDS), memories.c.pk)
_OF_IDENTITY = _SELECT.where(memories.c.identity == sa.bindparam("identity"))
_TAGGED = sa.exists().where(memory_tags.c.memory_pk == memories.c.pk)


def save(connection: sa.Connection, changed: Sequence[Memory]) -> None:
    for memory in changed:
        row = asdict(memory) | {"key": memory.key}
        old = connection.execute(_SELECT.where(memories.c.id == memory.id)).first()
        if old:
            pk = old.pk
            connection.execute(memories.update().filter_by(pk=pk), row)
            connection.execute(memory_tags.delete().filter_by(memory_pk=pk))
        else:
            pk = connection.execute(memories.insert().returning(memories.c.pk), row).scalar_one()
        if tags := [{"memory_pk": pk, "tag": tag} for tag in set(memory.tags)]:
            connection.execute(memory_tags.insert(), tags)
        if not old or old.text != memory.text:
            if old:
                text_index.remove(
                    connection, MEMORIES, _entries(connection, pk, old.identity, old.text)
                )
                connection.execute(memory_vectors.delete().filter_by(memory_pk=pk))
            text_index.add(
                connection, MEMORIES, _entries(connection, pk, memory.identity, memory.text)
            )


def get(connection: sa.Connection, memory_id: str) -> Memory | None:
    row = connection.execute(_SELECT.where(memories.c.id == memory_id)).first()
    return _from_row(row) if row else None


def by_pk(connection: sa.Connection, pks: Sequence[int]) -> dict[int, Memory]:
    return {
        row.pk: _from_row(row) for row in connection.execute(_SELECT.where(memories.c.pk.in_(pks)))
    }


def find(connection: sa.Connection, identity: str, key: str) -> list[Memory]:
    rows = connection.execute(_OF_IDENTITY.where(memories.c.key == key), {"identity": identity})
    return [_from_row(row) for row in rows]


def page(
    connection: sa.Connection,
    identity: str,
    statuses: Collection[MemoryStatus],
    after_pk: int,
    limit: int,
) -> list[tuple[int, Memory]]:
    query = _OF_IDENTITY.where(memories.c.status.in_(statuses), memories.c.pk > after_pk)
    rows = connection.execute(query.order_by(memories.c.pk).limit(limit), {"identity": identity})
    return [(row.pk, _from_row(row)) for row in rows]


def top(connection: sa.Connection, identity: str, rule: TagRule, limit: int) -> list[Memory]:
    rows = _top_query(rule).fetch(connection, {"identity": identity, "limit": limit})
    return [_from_row(row) for row in rows]


def search(
    connection: sa.Connection,
    identity: str,
    terms: Sequence[str],
    status: MemoryStatus,
    rule: TagRule,
    limit: int,
) -> list[Memory]:
    wanted = {"identity": identity, "status": status, "limit": limit}
    wanted |= text_index.any_of(connection, identity, terms, "h")
    rows = connection.execute(_search_query(text_index.engine(connection), rule), wanted)
    return [_from_row(row) for row in rows]


def count(connection: sa.Connection) -> int:
    return connection.execute(
        sa.select(sa.func.count()).where(memories.c.status == "active")
    ).scalar_one()


@lru_cache(128)
def _top_query(rule: TagRule) -> Prepared:
    weight = _weight(rule)
    order = (memories.c.pinned.desc(), memories.c.kind, (memories.c.confidence * weight).desc())
    query = _OF_IDENTITY.where(memories.c.status == "active", weight > 0, is_of(rule.scopes))
    return Prepared(query.order_by(*order, memories.c.pk.desc()).limit(sa.bindparam("limit")))


@lru_cache(128)
def _search_query(engine: ModuleType, rule: TagRule) -> sa.Executable:
    weight, (pk, matches, rank) = _weight(rule), engine.hits(MEMORIES)
    query = _OF_IDENTITY.where(
        memories.c.pk == pk,
        matches,
        memories.c.status == sa.bindparam("status"),
        weight > 0,
        is_of(rule.scopes),
    )
    return query.order_by(rank * weight, memories.c.pk.desc()).limit(sa.bindparam("limit"))


def is_of(scopes: Scopes | None) -> sa.ColumnElement[bool]:
    """TagRule.admits, in SQL."""
    if scopes is None:
        return sa.true()
    is_scoped = _TAGGED.where(sa.func.substr(memory_tags.c.tag, 1, len(SCOPE_TAG)) == SCOPE_TAG)
    return sa.or_(*(_has(SCOPE_TAG + scope) if scope else ~is_scoped for scope in scopes))


def _weight(rule: TagRule) -> sa.ColumnElement[float]:
    """TagRule.weight, in SQL, for the memories that it admits."""
    passes = sa.and_(sa.true(), *map(_has, rule.required), *(~_has(tag) for tag in rule.excluded))
    return sa.case((memories.c.pinned | passes, 1.0), else_=rule.otherwise)


def _has(tag: str) -> sa.Exists:
    return _TAGGED.where(memory_tags.c.tag == tag)


def _entries(
    connection: sa.Connection, pk: int, identity: str, text: str
) -> list[text_index.Entry]:
    return text_index.entries(text_index.of_memories(connection, [(pk, identity, text)]))


def _from_row(row: Sequence[Any]) -> Memory:
    values = dict(zip(_FIELDS, row, strict=False))
    values["tags"] = tuple(values["tags"])
    values["sources"] = tuple(Source(**source) for source in values["sources"])
    values["revisions"] = tuple(Revision(**revision) for revision in values["revisions"])
    return Memory(**values)
