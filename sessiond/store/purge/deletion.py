"""Deletes a thread in two steps, so that a long one never holds up the writer.

`mark_deleted` removes the thread at once. Its messages are then dropped in batches, except those
that a fork still refers to; they go when the last such fork does.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from sessiond.core.threads import Thread
from sessiond.store import tables
from sessiond.store.purge import wiping
from sessiond.store.queries import blobs, cache_versions, consolidation
from sessiond.store.search import text_index
from sessiond.store.tables import loans, messages, threads

_OWNED = (
    tables.captures,
    tables.draft_pieces,
    tables.events,
    tables.exchanges,
    tables.generations,
    tables.held_folds,
    tables.idempotency_keys,
    tables.loans,
    tables.notes,
    tables.steers,
    tables.subtasks,
    tables.thread_details,
    tables.tool_calls,
    tables.turns,
)
_ON_LOAN = sa.exists().where(
    loans.c.source_pk == messages.c.thread_pk,
    loans.c.strand == messages.c.strand,
    loans.c.end_depth > messages.c.depth,
)
_BURIED = sa.select(threads.c.pk).where(threads.c.deleted).correlate(None)
_EMPTIED = (
    "external_id",
    "title",
    "tools_hash",
    "lock_holder",
    "assignment",
    "scope",
    "allowed_tools",
)
_BURY = (
    *(table.delete().where(table.c.thread_pk == sa.bindparam("gone")) for table in _OWNED),
    threads.update()
    .where(threads.c.pk == sa.bindparam("gone"))
    .values(deleted=True, **dict.fromkeys(_EMPTIED)),
)


def mark_deleted(connection: sa.Connection, thread: Thread) -> None:
    for statement in _BURY:
        connection.execute(statement, {"gone": thread.pk})
    if thread.ephemeral:
        wiping.owe(connection)


def any_marked_deleted(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(_BURIED.exists())))


def garbage(connection: sa.Connection, limit: int) -> list[text_index.Document]:
    """Return up to `limit` messages of deleted threads that no fork refers to.

    They are in no order: to find the oldest, each batch would have to sort all that is left.
    """
    some = sa.select(messages.c.pk).where(messages.c.thread_pk.in_(_BURIED), ~_ON_LOAN)
    pks = connection.scalars(some.limit(limit)).all()
    return text_index.documents(connection, [messages.c.pk.in_(pks)], limit) if pks else []


def drop(connection: sa.Connection, entries: Sequence[text_index.Entry], is_last: bool) -> None:
    """Delete a batch of messages, with their entries in the word index.

    The emptied threads go with the last batch, so a sweep that was cut short is taken up.
    """
    if entries:
        text_index.replace_messages(connection, entries)
        connection.execute(messages.delete().where(messages.c.pk.in_([e.pk for e in entries])))
    if is_last:
        emptied = ~sa.exists().where(messages.c.thread_pk == threads.c.pk)
        connection.execute(threads.delete().where(threads.c.deleted, emptied))
        blobs.drop_unused(connection)


def count_identity(connection: sa.Connection, identity: str) -> dict[str, int]:
    def count(table: sa.Table, *where: sa.ColumnElement[bool]) -> int:
        return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*where)) or 0

    own = sa.select(threads.c.pk).filter_by(identity=identity)
    return {
        "messages": count(messages, messages.c.thread_pk.in_(own)),
        "generations": count(tables.generations, tables.generations.c.thread_pk.in_(own)),
        "memories": count(tables.memories, tables.memories.c.identity == identity),
        "model_calls": count(tables.model_calls, tables.model_calls.c.identity == identity),
    }


def drop_retractions(connection: sa.Connection, identity: str) -> None:
    """Delete the retractions of an identity's messages and turns, which must still be there."""
    own, item = sa.select(threads.c.pk).filter_by(identity=identity), tables.retractions.c.item_id
    for column in (messages.c.id, messages.c.turn_id):
        items = sa.select(column).where(messages.c.thread_pk.in_(own))
        connection.execute(tables.retractions.delete().where(item.in_(items)))


def drop_identity(connection: sa.Connection, identity: str, memory_ids: Sequence[str]) -> None:
    """Delete what is left of an identity once its threads are gone.

    `memory_ids` may be another backend's.
    """
    memories, retractions, calls = tables.memories, tables.retractions, tables.model_calls
    own = sa.select(*memories.c["pk", "id", "text"]).filter_by(identity=identity)
    rows = connection.execute(own.with_for_update()).all()  # Or a rebuild may add their words.
    if ids := [{"gone": each} for each in {*memory_ids, *(row.id for row in rows)}]:
        for column in retractions.c["item_id", "current_id"]:
            connection.execute(retractions.delete().where(column == sa.bindparam("gone")), ids)
    found = text_index.of_memories(connection, [(row.pk, identity, row.text) for row in rows])
    text_index.remove(connection, text_index.MEMORIES, text_index.entries(found))
    for table in (tables.memory_tags, tables.memory_vectors):
        pks = own.with_only_columns(memories.c.pk)
        connection.execute(table.delete().where(table.c.memory_pk.in_(pks)))
    connection.execute(memories.delete().filter_by(identity=identity))
    connection.execute(tables.index_totals.delete().filter_by(messages=0))
    connection.execute(tables.tokens.delete().filter_by(identity=identity))
    consolidation.set_compared(connection, identity, 0)
    cache_versions.advance(connection, "vectors")
    # What was spent stays spent, but by nobody.
    unnamed = dict.fromkeys(("identity", "root_id", "root_turn_id", "thread_id", "turn_id"))
    connection.execute(calls.update().filter_by(identity=identity).values(unnamed))
