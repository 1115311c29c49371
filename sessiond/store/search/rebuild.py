"""Replaces the entries that an earlier release made, in place and from the newest back.

Each index records the pk up to which its entries are outdated, and a batch moves that mark in the
transaction that replaces them. So every row always has one entry, whose terms are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from sessiond.store.search import text_index
from sessiond.store.search.text_index import MEMORIES, MESSAGES, Document, Entry
from sessiond.store.tables import index_progress, memories, messages

_BATCH = 200
_MEMORIES_AT_ONCE = 50
"""Their terms are worked out inside the transaction, since a memory may be edited at any time."""


@dataclass
class Batch:
    """The outdated rows with a pk above `after`, up to `last`."""

    after: int
    last: int
    documents: Sequence[Document]

    def changes(self) -> tuple[list[Entry], list[Entry]]:
        """Return the old and the new entries, where they differ. In English few do."""
        old = text_index.entries(self.documents)
        new = text_index.entries(each._replace(is_outdated=False) for each in self.documents)
        same = set(old).intersection(new)
        return [e for e in old if e not in same], [e for e in new if e not in same]


def next_messages(connection: sa.Connection) -> Batch:
    last = text_index.last_outdated(connection, MESSAGES)
    outdated = [messages.c.pk <= last]
    found, has_more = text_index.batch(connection, outdated, _BATCH, newest_first=True)
    return Batch(found[-1].pk - 1 if has_more else 0, last, found[::-1])


def replace_messages(
    connection: sa.Connection, batch: Batch, old: Sequence[Entry], new: Sequence[Entry]
) -> None:
    """Store a batch's changes. Its messages must not have been changed or dropped since."""
    if _move_mark(connection, MESSAGES, batch):
        text_index.replace_messages(connection, old, new)


def replace_memories(connection: sa.Connection) -> None:
    """Replace the entries of the newest few memories that are outdated."""
    last = text_index.last_outdated(connection, MEMORIES)
    query = sa.select(*memories.c["pk", "identity", "text"]).where(memories.c.pk <= last)
    query = query.order_by(memories.c.pk.desc()).limit(_MEMORIES_AT_ONCE).with_for_update()
    rows = connection.execute(query).all()[::-1]
    batch = Batch(rows[0].pk - 1 if rows else 0, last, text_index.of_memories(connection, rows))
    if _move_mark(connection, MEMORIES, batch):
        old, new = batch.changes()
        text_index.remove(connection, MEMORIES, old)
        text_index.add(connection, MEMORIES, new)


def _move_mark(connection: sa.Connection, index: str, batch: Batch) -> bool:
    """Return False if the mark has moved already, or has gone with a damaged index."""
    move = index_progress.update().values(last_pk=batch.after)
    mark = {"name": text_index.OUTDATED[index], "last_pk": batch.last}
    return bool(connection.execute(move.filter_by(**mark)).rowcount)
