"""Stores what a redaction has changed, and makes its words and vectors again."""

from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa

from sessiond.core.generations import Generation
from sessiond.store import tables
from sessiond.store.purge.redaction import Placed, RowEdit
from sessiond.store.queries import attachments, generations, messages
from sessiond.store.search import text_index, vectors

_TOKENS_AT_ONCE = 25_000
"""On PostgreSQL, the words of a batch are worked out on the event loop."""


def rewrite(
    connection: sa.Connection,
    changed: Sequence[Placed],
    rewritten: Mapping[tuple[int, int], Generation],
    rows: Sequence[RowEdit],
) -> None:
    """Store the redacted messages, generations and rows. The word indexer must be paused."""
    for batch in _batches(changed):
        _rewrite_messages(connection, batch)
    for (thread_pk, _), generation in rewritten.items():
        generations.rewrite(connection, thread_pk, generation)
    for name, key, values, _ in rows:
        connection.execute(tables.metadata.tables[name].update().filter_by(**key).values(values))


def _batches(changed: Sequence[Placed]) -> Iterator[list[Placed]]:
    batch, tokens = [], 0
    for each in changed:
        batch.append(each)
        tokens += each.message.tokens
        if tokens > _TOKENS_AT_ONCE or len(batch) == messages.BATCH:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


def _rewrite_messages(connection: sa.Connection, changed: Sequence[Placed]) -> None:
    pks = [each.pk for each in changed]

    def entries() -> list[text_index.Entry]:
        found = text_index.documents(connection, [tables.messages.c.pk.in_(pks)], len(pks))
        return text_index.entries(found)

    old = entries()
    for pk, _, message in changed:
        row = messages.to_row(message)
        if message.parts:
            attachments.take_out(connection, row["detail"])
        values = {name: row[name] for name in ("text", "tokens", "detail")}
        if connection.execute(tables.messages.update().filter_by(pk=pk).values(values)).rowcount:
            connection.execute(tables.attachments.delete().filter_by(message_id=message.id))
            attachments.link(connection, [row])
    text_index.replace_messages(connection, old, entries())
    vectors.redo_messages(connection, pks)
