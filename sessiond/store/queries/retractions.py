"""Which memories, and which of their source messages, no longer hold as they were shown.

It is the daemon's own record, whatever the backend: running threads and recall both consult it. An
item is a memory, a message, or a turn in which the user asked for something to be forgotten.
"""

from collections.abc import Collection

import sqlalchemy as sa

from sessiond.core.branches import Branch
from sessiond.core.memories import Memory, Retraction
from sessiond.store.tables import messages, retractions, threads

_FORMER_TEXTS = 3


def record(
    connection: sa.Connection, old: Memory, current: Memory | None, also: Collection[str] = ()
) -> int:
    """Retract a memory and its sources, and return the latest retraction's number.

    `current` is what holds in place of `old`, or None if it was forgotten.
    """
    items = {old.id, *also, *_with_replies(connection, old)}
    if current and current.id != old.id:
        items -= {source.message_id for source in current.sources}
    affected = retractions.c.item_id.in_(items) | (retractions.c.current_id == old.id)
    earlier = {row.item_id: row for row in connection.execute(retractions.select().where(affected))}
    rows = []
    for item in items | earlier.keys():
        before = earlier.get(item)
        if current and before and before.current_id is None:
            continue  # What was forgotten stays so.
        former = [*(before.former_texts if before else ()), old.text][-_FORMER_TEXTS:]
        rows.append(
            {
                "item_id": item,
                "current_id": current.id if current else None,
                "text": current.text if current else "",
                "former_texts": former if current and item.startswith("mem_") else [],
            }
        )
    replaced = [row["item_id"] for row in rows]
    connection.execute(retractions.delete().where(retractions.c.item_id.in_(replaced)))
    connection.execute(retractions.insert(), rows)
    return latest(connection)


def record_merge(connection: sa.Connection, repeat: Memory, kept: Memory) -> None:
    """Have what becomes of `kept` reach the threads that show `repeat`. It corrects nothing."""
    connection.execute(retractions.delete().filter_by(item_id=repeat.id))
    of_repeat = retractions.update().filter_by(current_id=repeat.id)
    connection.execute(of_repeat.values(current_id=kept.id, text=kept.text))
    row = {"item_id": repeat.id, "current_id": kept.id, "text": kept.text, "former_texts": []}
    connection.execute(retractions.insert(), row)


def latest(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(retractions.c.number))) or 0


def of(connection: sa.Connection, item_ids: Collection[str]) -> list[Retraction]:
    query = retractions.select().where(retractions.c.item_id.in_(item_ids))
    return [Retraction(*row) for row in connection.execute(query.order_by(retractions.c.number))]


def of_depths(
    connection: sa.Connection, branch: Branch, depths: Collection[int]
) -> list[tuple[int, str | None]]:
    """Find the retracted among a branch's messages: each depth, with the memory that holds now."""
    strands = [strand for depth in depths for strand, _ in branch.locate(range(depth, depth + 1))]
    query = sa.select(*messages.c["thread_pk", "strand", "depth"], retractions.c.current_id).where(
        messages.c.thread_pk.in_({strand.thread_pk for strand in strands}),
        messages.c.strand.in_({strand.number for strand in strands}),
        messages.c.depth.in_(depths),
        retractions.c.item_id.in_([messages.c.id, messages.c.turn_id]),
    )
    return [(at[2], current) for *at, current in connection.execute(query) if branch.holds(*at)]


def _with_replies(connection: sa.Connection, memory: Memory) -> set[str]:
    """A memory's sources, and the replies of their turns, which tend to repeat them."""
    source = messages.alias()
    is_reply = (messages.c.author == "model") & (
        (messages.c.depth == source.c.depth + 1) | (messages.c.turn_id == source.c.turn_id)
    )
    query = sa.select(messages.c.id).where(
        source.c.id.in_([each.message_id for each in memory.sources]),
        threads.c.pk == source.c.thread_pk,
        threads.c.identity == memory.identity,
        messages.c.thread_pk == source.c.thread_pk,
        messages.c.strand == source.c.strand,
        messages.c.depth.between(source.c.depth, source.c.depth + 1000),
        (messages.c.pk == source.c.pk) | is_reply,
    )
    return set(connection.scalars(query))
