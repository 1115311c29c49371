"""Deletes a thread in two steps, so that a long one never holds up the writer.

`bury` removes the thread at once. Its messages are then dropped in batches, except those that a
fork still refers to; they go when the last such fork does.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from sessiond.store import blobs, tables, text_index
from sessiond.store.tables import loans, messages, threads

_OWNED = (
    tables.events,
    tables.generations,
    tables.held_folds,
    tables.idempotency_keys,
    tables.loans,
    tables.notes,
    tables.steers,
    tables.subtasks,
    tables.tool_calls,
    tables.turns,
)
_ON_LOAN = sa.exists().where(
    loans.c.source_pk == messages.c.thread_pk,
    loans.c.strand == messages.c.strand,
    loans.c.end_depth > messages.c.depth,
)
_BURIED = sa.select(threads.c.pk).where(threads.c.deleted).correlate(None)


def bury(connection: sa.Connection, thread_pk: int) -> None:
    for table in _OWNED:
        connection.execute(table.delete().where(table.c.thread_pk == thread_pk))
    emptied = dict.fromkeys(
        ("external_id", "title", "metadata", "tools_hash", "lock_holder", "assignment")
    )
    connection.execute(threads.update().filter_by(pk=thread_pk).values(deleted=True, **emptied))
    blobs.drop_unused(connection)


def garbage(connection: sa.Connection, limit: int) -> list[text_index.Document]:
    return text_index.documents(connection, [messages.c.thread_pk.in_(_BURIED), ~_ON_LOAN], limit)


def drop(connection: sa.Connection, entries: Sequence[text_index.Entry]) -> None:
    if entries:
        text_index.remove_messages(connection, entries)
        connection.execute(messages.delete().where(messages.c.pk.in_([e.pk for e in entries])))
    emptied = ~sa.exists().where(messages.c.thread_pk == threads.c.pk)
    connection.execute(threads.delete().where(threads.c.deleted, emptied))
    if entries:
        blobs.drop_unused(connection)
