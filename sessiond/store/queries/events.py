"""The durable event log. It stores references, and rebuilds whole events for a replay."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sessiond.core.messages import Message
from sessiond.protocol import views
from sessiond.protocol.events import Event, TurnFinished, read_event
from sessiond.protocol.paging import PageSize
from sessiond.store import pages
from sessiond.store.prepared import Prepared
from sessiond.store.queries import messages, turns
from sessiond.store.tables import events, threads

_INSERT = Prepared(events.insert())
_COMMON = {"type", "thread_id", "seq", "turn_id"}


def insert(
    connection: sa.Connection,
    thread_pk: int,
    first_seq: int,
    new: Sequence[Event | Message],
    siblings: dict[str, list[str]],
) -> None:
    """Store events. A message stands for its `message.added`."""
    for start in range(0, len(new), messages.BATCH):
        rows = [
            {"thread_pk": thread_pk, "seq": seq, "turn_id": event.turn_id}
            | _references(event, siblings)
            for seq, event in enumerate(new[start : start + messages.BATCH], first_seq + start)
        ]
        _INSERT.run(connection, *rows)


def replay(connection: sa.Connection, thread_id: str, seqs: range, size: PageSize) -> list[Event]:
    """Rebuild the first page of a thread's events that have these sequence numbers."""
    thread_pk = sa.select(threads.c.pk).filter_by(id=thread_id).scalar_subquery()
    query = events.select().where(
        events.c.thread_pk == thread_pk, events.c.seq >= seqs.start, events.c.seq < seqs.stop
    )
    rows, _ = pages.read(
        connection, query.order_by(events.c.seq), pages.size_of(events.c.data), size
    )
    sizes = messages.sizes(connection, _added(rows)) | turns.sizes(connection, _ended(rows))
    rows = rows[
        : size.fitting(
            sum(sizes.get(each, 0) for each in _added([row]) + _ended([row])) for row in rows
        )
    ]
    added, ended = messages.by_id(connection, _added(rows)), turns.by_id(connection, _ended(rows))
    rebuilt = []
    for row in rows:
        fields = dict(row.data or {})
        if row.type == "message.added":
            fields["message"] = views.message(
                added[row.message_id], None, fields.pop("siblings", None)
            )
        elif row.type == "turn.finished":
            fields |= dict(views.turn_result(ended[row.turn_id]))
        elif row.message_id:
            fields["message_id"] = row.message_id
        common = {"type": row.type, "thread_id": thread_id, "seq": row.seq, "turn_id": row.turn_id}
        rebuilt.append(read_event(fields | common))
    return rebuilt


def _added(rows: Sequence[sa.Row[Any]]) -> list[str]:
    return [row.message_id for row in rows if row.type == "message.added"]


def _ended(rows: Sequence[sa.Row[Any]]) -> list[str]:
    return [row.turn_id for row in rows if row.type == "turn.finished"]


def _references(event: Event | Message, siblings: dict[str, list[str]]) -> dict[str, Any]:
    if isinstance(event, Message):
        known = {"siblings": siblings[event.id]} if event.id in siblings else None
        return {"type": "message.added", "message_id": event.id, "data": known}
    data = {} if isinstance(event, TurnFinished) else event.model_dump(mode="json", exclude=_COMMON)
    return {"type": event.type, "message_id": data.pop("message_id", None), "data": data or None}
