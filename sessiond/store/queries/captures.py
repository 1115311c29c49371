"""A thread's last few model calls, as they went over the wire."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate

import sqlalchemy as sa

from sessiond.core.captures import (
    MAX_REQUEST_BYTES,
    MAX_RESPONSE_BYTES,
    MOST_BYTES,
    MOST_CAPTURES,
    Capture,
)
from sessiond.store.tables import captures, threads


def add(connection: sa.Connection, thread_pk: int, new: Sequence[Capture]) -> None:
    """Store captures, and drop the oldest of those that no longer fit."""
    connection.execute(captures.insert(), [vars(each) | {"thread_pk": thread_pk} for each in new])
    query = sa.select(*captures.c["pk", "request_bytes", "response_bytes"])
    rows = connection.execute(query.filter_by(thread_pk=thread_pk).order_by(captures.c.pk.desc()))
    sizes = {
        pk: min(sent, MAX_REQUEST_BYTES) + min(got, MAX_RESPONSE_BYTES) for pk, sent, got in rows
    }
    fitting = sum(total <= MOST_BYTES for total in accumulate(sizes.values()))
    if old := list(sizes)[min(fitting, MOST_CAPTURES) :]:
        connection.execute(captures.delete().where(captures.c.pk.in_(old)))


def of_thread(connection: sa.Connection, thread_pk: int) -> list[Capture]:
    query = sa.select(*(captures.c[field.name] for field in fields(Capture)))
    rows = connection.execute(query.filter_by(thread_pk=thread_pk).order_by(captures.c.pk))
    return [Capture(**row) for row in rows.mappings()]


def drop(connection: sa.Connection, thread_pk: int) -> None:
    connection.execute(captures.delete().filter_by(thread_pk=thread_pk))


def count_of(connection: sa.Connection, identity: str) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(_of(identity))) or 0


def drop_of(connection: sa.Connection, identity: str) -> None:
    connection.execute(captures.delete().where(_of(identity)))


def _of(identity: str) -> sa.ColumnElement[bool]:
    return captures.c.thread_pk.in_(sa.select(threads.c.pk).filter_by(identity=identity))
