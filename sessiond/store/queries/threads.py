"""Thread rows: creating, finding and listing them."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core import jsontext
from sessiond.core.branches import Strand
from sessiond.core.generations import Draft, Generation
from sessiond.core.threads import Thread
from sessiond.core.toolsets import Toolset
from sessiond.protocol.paging import PageSize
from sessiond.store import pages
from sessiond.store.pages import Page
from sessiond.store.queries import blobs, generations
from sessiond.store.tables import loans, thread_details, threads

_FIELDS = [field.name for field in fields(Thread)]
_DETAILS = {
    name: sa.select(thread_details.c[name])
    .where(thread_details.c.thread_pk == threads.c.pk)
    .scalar_subquery()
    .label(name)
    for name in ("metadata", "options", "instructions")
}
_SELECT = sa.select(*(_DETAILS[n] if n in _DETAILS else threads.c[n] for n in _FIELDS)).where(
    ~threads.c.deleted
)
_SIZE = pages.size_of(*_DETAILS.values(), threads.c.title)
_LOAD = _SELECT.add_columns(blobs.text_of(threads.c.tools_hash).label("tools")).where(
    threads.c.id == sa.bindparam("id")
)
_CHILDREN = _SELECT.where(threads.c.parent_id == sa.bindparam("id")).order_by(threads.c.pk)


class Stored(NamedTuple):
    """A thread as it is loaded: its row, its app's tools, its head and any pending summary."""

    thread: Thread
    tools: Toolset
    """The tools that the app runs."""
    head: Generation
    pending_summary: Draft | None = None


def create(connection: sa.Connection, new: Stored) -> Stored:
    """Insert a thread, or return the one that has its external id.

    `new.head` holds the strands that a fork shares; the thread's own strand is added here.
    """
    thread, tools, head, _ = new
    if thread.external_id is not None:
        query = sa.select(threads.c.id).filter_by(
            identity=thread.identity, app=thread.app, external_id=thread.external_id
        )
        if existing := load(connection, connection.scalar(query) or ""):
            return existing
    row, details = split_details({name: getattr(thread, name) for name in _FIELDS if name != "pk"})
    row |= {"tools_hash": blobs.put(connection, tools.text), "deleted": False}
    pk: int = connection.execute(threads.insert().returning(threads.c.pk), row).scalar_one()
    if any(value is not None for value in details.values()):
        set_details(connection, pk, details)
    branch = head.branch.diverge(Strand(pk, 0, thread.length))
    head = replace(head, branch=branch, first_depth=thread.length)
    generations.insert(connection, pk, head)
    if borrowed := [
        {"thread_pk": pk, "source_pk": s.thread_pk, "strand": s.number, "end_depth": share.stop}
        for s, share in head.branch.locate(range(thread.length))
    ]:
        connection.execute(loans.insert(), borrowed)
    return Stored(replace(thread, pk=pk), tools, head)


def load(connection: sa.Connection, thread_id: str) -> Stored | None:
    row = connection.execute(_LOAD, {"id": thread_id}).first()
    head = row and generations.get(connection, row.pk, row.head)
    if not row or not head:
        return None
    pending_summary = generations.pending_summary(connection, row.pk)
    return Stored(_from_row(row), Toolset.shared(row.tools), head, pending_summary)


def split_details(values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a thread's fields into those of its own row, and those for `set_details`."""
    own = {name: value for name, value in values.items() if name not in _DETAILS}
    return own, {name: values[name] for name in _DETAILS if name in values}


def set_details(connection: sa.Connection, thread_pk: int, details: dict[str, Any]) -> None:
    update = thread_details.update().filter_by(thread_pk=thread_pk)
    if not connection.execute(update, details).rowcount:
        connection.execute(thread_details.insert(), details | {"thread_pk": thread_pk})


def set_tools(connection: sa.Connection, thread_pk: int, tools: Toolset) -> None:
    values = {"tools_hash": blobs.put(connection, tools.text)}
    connection.execute(threads.update().where(threads.c.pk == thread_pk), values)


def move_subagents(connection: sa.Connection, parent: Thread) -> None:
    """Give a thread's sub-agents, and theirs, its scope and its isolation."""
    level, place = [parent.id], {"scope": parent.scope, "isolated": parent.isolated}
    while level:
        move = threads.update().where(threads.c.parent_id.in_(level), ~threads.c.deleted)
        level = list(connection.scalars(move.values(place).returning(threads.c.id)))


def page(
    connection: sa.Connection,
    equal: dict[str, Any],
    id_prefix: str | None,
    before: tuple[int, ...] | None,
    size: PageSize,
    *,
    sort: str = "last_write_at",
    title_contains: str | None = None,
    since: int | None = None,
    scoped: bool | None = None,
    metadata: dict[str, Any] | None = None,
) -> Page[Thread]:
    """List the threads whose columns match `equal`, those with the greatest `sort` column first.

    Ephemeral ones are left out.
    """
    order = (threads.c[sort], threads.c.pk)
    query = _SELECT.where(*(threads.c[name] == value for name, value in equal.items()))
    query = query.where(~threads.c.ephemeral).order_by(*(column.desc() for column in order))
    for key, value in (metadata or {}).items():
        query = query.where(_has_entry(connection.dialect.name, key, value))
    if scoped is not None:
        query = query.where(threads.c.scope.is_not(None) if scoped else threads.c.scope.is_(None))
    if id_prefix:
        query = query.where(threads.c.id.startswith(id_prefix, autoescape=True))
    if title_contains:
        query = query.where(threads.c.title.icontains(title_contains, autoescape=True))
    if since is not None:
        query = query.where(threads.c.last_write_at >= since)
    if before:
        query = query.where(sa.tuple_(*order) < before)
    rows, has_more = pages.read(connection, query, _SIZE, size)
    return Page(list(map(_from_row, rows)), has_more)


def _has_entry(engine: str, key: str, value: Any) -> sa.ColumnElement[bool]:
    """Test whether a thread's metadata has this key, with this text, number, boolean or null."""
    stored, is_own = thread_details.c.metadata, thread_details.c.thread_pk == threads.c.pk
    if engine != "sqlite":
        found = sa.func.to_jsonb(sa.func.json_extract_path(stored, sa.literal(key, sa.Text)))
        return sa.exists().where(is_own, found == sa.func.to_jsonb(sa.cast(_json(value), sa.JSON)))
    # Row by row, since SQLite's paths cannot name every key.
    entry = sa.func.json_each(stored).table_valued("key", "type", "atom", joins_implicitly=True)
    if value is None or isinstance(value, bool):
        matches = entry.c.type == jsontext.dumps(value)
    else:
        is_scalar = entry.c.type.in_(["text", "integer", "real"])
        matches = is_scalar & (entry.c.atom == sa.func.json_extract(_json(value), "$"))
    return sa.exists().select_from(thread_details, entry).where(is_own, entry.c.key == key, matches)


def _json(value: Any) -> sa.ColumnElement[str]:
    return sa.literal(jsontext.dumps(value), sa.Text)


def expired(connection: sa.Connection, unused_since: int) -> list[str]:
    """List the ephemeral threads that have had no message since then, and have no turn."""
    query = sa.select(threads.c.id).filter_by(deleted=False, parent_id=None, lock_holder=None)
    query = query.where(threads.c.ephemeral, threads.c.last_write_at <= unused_since)
    return list(connection.scalars(query))


def asking(connection: sa.Connection, thread_pk: int) -> list[str]:
    """Read the ids of the approvals that a thread waits for."""
    return connection.scalar(sa.select(threads.c.asking).filter_by(pk=thread_pk)) or []


def of_identity(connection: sa.Connection, identity: str) -> list[Thread]:
    """All of an identity's threads, the most recently written first."""
    query = _SELECT.where(threads.c.identity == identity)
    query = query.order_by(threads.c.last_write_at.desc(), threads.c.pk.desc())
    return [_from_row(row) for row in connection.execute(query)]


def with_unexamined_writes(connection: sa.Connection, after_pk: int, limit: int) -> list[Thread]:
    """The threads that idle compaction or extraction may have work on."""
    query = _SELECT.where(
        threads.c.last_turn_at.is_not(None),
        (threads.c.length > threads.c.idle_mark) | (threads.c.length > threads.c.mined_length),
        threads.c.pk > after_pk,
    )
    return [_from_row(row) for row in connection.execute(query.order_by(threads.c.pk).limit(limit))]


def children(connection: sa.Connection, thread_id: str) -> list[Thread]:
    return [_from_row(row) for row in connection.execute(_CHILDREN, {"id": thread_id})]


def by_id(connection: sa.Connection, ids: list[str]) -> list[Thread]:
    return [_from_row(row) for row in connection.execute(_SELECT.where(threads.c.id.in_(ids)))]


def titles(connection: sa.Connection, ids: list[str]) -> dict[str, str | None]:
    rows = connection.execute(
        sa.select(threads.c.id, threads.c.title).where(threads.c.id.in_(ids), ~threads.c.ephemeral)
    )
    return {row.id: row.title for row in rows}


def count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(~threads.c.deleted)).scalar_one()


def _from_row(row: sa.Row[Any]) -> Thread:
    values = dict(zip(_FIELDS, row, strict=False))
    values["pins"] = tuple(values["pins"])
    return Thread(**values)
