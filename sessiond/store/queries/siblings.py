"""Finds a message's siblings: the other versions of it that edits and regenerations have left.

Messages have no index by parent, and need none. Where a thread branches, all but one of the
siblings begin a strand, and each strand begins where the generation of its number does.
"""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from sessiond.core.messages import Message
from sessiond.store.tables import generations, loans, messages


def _query() -> sa.Executable:
    own = sa.bindparam("thread_pk", type_=sa.BigInteger)
    first, parent, other = (messages.alias() for _ in range(3))
    begun = (
        sa.select(*first.c["pk", "id", "parent_id", "depth"])
        .where(
            generations.c.thread_pk == own,
            generations.c.number <= sa.bindparam("as_of"),
            generations.c.first_depth.between(sa.bindparam("low"), sa.bindparam("high")),
            first.c.thread_pk == generations.c.thread_pk,
            first.c.strand == generations.c.number,
            first.c.depth == generations.c.first_depth,
        )
        .cte("begun")
        .prefix_with("MATERIALIZED")
    )
    beside = sa.select(*other.c["pk", "id", "parent_id"]).where(
        other.c.depth == begun.c.depth, other.c.parent_id.is_not_distinct_from(begun.c.parent_id)
    )
    in_the_parents_strand = beside.where(
        parent.c.id == begun.c.parent_id,
        parent.c.thread_pk == own,
        other.c.thread_pk == parent.c.thread_pk,
        other.c.strand == parent.c.strand,
    )
    # A fork that was restored without its source has all that they shared in its first strand.
    in_the_first_strand = beside.where(other.c.thread_pk == own, other.c.strand == 0)
    borrowed = beside.where(
        loans.c.thread_pk == own,
        loans.c.end_depth > begun.c.depth,
        other.c.thread_pk == loans.c.source_pk,
        other.c.strand == loans.c.strand,
    )
    return sa.union(
        sa.select(*begun.c["pk", "id", "parent_id"]),
        in_the_parents_strand,
        in_the_first_strand,
        borrowed,
    )


_SIBLINGS = _query()


def of(
    connection: sa.Connection, thread_pk: int, page: Sequence[Message], as_of: int
) -> dict[str, list[str]]:
    """Give, by id, each message's siblings in a thread: the oldest first, and itself included.

    Those that were written after generation `as_of` are left out.
    """
    depths = [message.depth for message in page] or [0]
    wanted = {"thread_pk": thread_pk, "low": min(depths), "high": max(depths), "as_of": as_of}
    by_parent = defaultdict(list)
    for _, message_id, parent_id in sorted(connection.execute(_SIBLINGS, wanted)):
        by_parent[parent_id].append(message_id)
    return {m.id: ids if m.id in (ids := by_parent[m.parent_id]) else [m.id] for m in page}
