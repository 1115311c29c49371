"""The exchanges of HTTP clients. Every query that finds one is held to its owner's threads."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from sessiond.core.errors import thread_not_found
from sessiond.core.exchanges import Exchange, Owner
from sessiond.store.tables import exchanges, model_calls, threads

_STORED = [field.name for field in fields(Exchange) if field.name != "thread_id"]
_OWNED = (
    threads.c.app == sa.bindparam("app"),
    threads.c.identity == sa.bindparam("identity"),
    ~threads.c.deleted,
)
_SELECT = (
    sa.select(*exchanges.c[*_STORED], threads.c.id.label("thread_id"))
    .join_from(exchanges, threads)
    .where(*_OWNED)
    .order_by(exchanges.c.pk.desc())
)
_child = exchanges.alias()
_HAS_CHILD = sa.exists().where(_child.c.parent_id == exchanges.c.id)


def _within(query: sa.Select[*tuple[Any, ...]], thread_id: str | None) -> Any:
    """Hold a query to one thread or, with none, to the exchanges that no name has claimed."""
    return query.where(threads.c.id == thread_id if thread_id else ~exchanges.c.is_named)


def _found(connection: sa.Connection, owner: Owner, query: Any) -> list[Exchange]:
    return list(map(_from_row, connection.execute(query, owner._asdict())))


def _from_row(row: sa.Row[Any]) -> Exchange:
    return Exchange(**dict(zip((*_STORED, "thread_id"), row, strict=False)))


def newest(connection: sa.Connection, owner: Owner, /, **equal: object) -> Exchange | None:
    """Find the newest exchange that has these values."""
    columns = {"thread_id": threads.c.id, **exchanges.c}
    query = _SELECT.where(*(columns[name] == value for name, value in equal.items()))
    return next(iter(_found(connection, owner, query.limit(1))), None)


def known_chains(
    connection: sa.Connection, owner: Owner, thread_id: str | None, chains: Sequence[str]
) -> set[str]:
    query = _SELECT.with_only_columns(exchanges.c.chain).order_by(None).distinct()
    query = _within(query.where(exchanges.c.chain.in_(chains)), thread_id)
    return set(connection.scalars(query, owner._asdict()))


def with_chain(
    connection: sa.Connection, owner: Owner, thread_id: str | None, chain: str, limit: int
) -> list[tuple[Exchange, bool]]:
    """List the newest exchanges with a history, each with whether any has followed it."""
    query = _SELECT.add_columns(_HAS_CHILD.label("is_followed")).where(exchanges.c.chain == chain)
    rows = connection.execute(_within(query, thread_id).limit(limit), owner._asdict())
    return [(_from_row(row), row.is_followed) for row in rows]


def with_ending(
    connection: sa.Connection, owner: Owner, thread_id: str | None, start: str, limit: int
) -> list[Exchange]:
    """List the newest exchanges whose `ending` begins with these hex digits."""
    query = _SELECT.where(exchanges.c.ending.between(start, f"{start}g"))
    return _found(connection, owner, _within(query, thread_id).limit(limit))


def last_digests(connection: sa.Connection, exchange: Exchange, count: int) -> str:
    """Join the digests of an exchange's history, going back at least `count` messages."""
    columns = exchanges.c["parent_id", "length", "digests"]
    line = sa.select(*columns).where(exchanges.c.id == exchange.id).cte(recursive=True)
    line = line.union_all(
        sa.select(*columns).where(
            exchanges.c.id == line.c.parent_id, exchanges.c.length > exchange.length - count
        )
    )
    return "".join(connection.scalars(sa.select(line.c.digests).order_by(line.c.length)))


def named_thread(connection: sa.Connection, owner: Owner, name: str) -> str | None:
    """Find the owner's thread that has this id, or this `external_id`."""
    column = threads.c.id if name.startswith("thr_") else threads.c.external_id
    query = sa.select(threads.c.id).where(*_OWNED, column == name, threads.c.parent_id.is_(None))
    found: str | None = connection.scalar(query, owner._asdict())
    return found


def add(connection: sa.Connection, new: Sequence[Exchange]) -> None:
    """Store exchanges of one thread."""
    alive = sa.select(threads.c.pk).where(threads.c.id == new[0].thread_id, ~threads.c.deleted)
    if (thread_pk := connection.scalar(alive.with_for_update())) is None:
        raise thread_not_found(new[0].thread_id)
    rows = [{name: getattr(each, name) for name in _STORED} for each in new]
    connection.execute(exchanges.insert(), [row | {"thread_pk": thread_pk} for row in rows])


def update(connection: sa.Connection, exchange: Exchange) -> None:
    values = {name: getattr(exchange, name) for name in _STORED}
    connection.execute(exchanges.update().filter_by(id=exchange.id), values)


def usage_since(
    connection: sa.Connection, thread_id: str, turn_id: str, after_pk: int
) -> tuple[dict[str, int] | None, int]:
    """Sum the tokens of a turn's newest answered calls, and give the pk of the last of them."""
    calls = model_calls.c
    counts = calls["input_tokens", "cached_tokens", "output_tokens"]
    query = sa.select(sa.func.max(calls.pk), *map(sa.func.sum, counts)).where(
        calls.root_id == thread_id,
        calls.root_turn_id == turn_id,
        calls.generation.is_not(None),
        calls.pk > after_pk,
    )
    last_pk, *sums = connection.execute(query).one()
    usage = {column.name: int(total or 0) for column, total in zip(counts, sums, strict=True)}
    return None if sums[0] is None else usage, last_pk or after_pk
