"""The queries behind the consolidation of memories: whom to visit, and how far it has got."""

import sqlalchemy as sa

from sessiond.core import jsontext
from sessiond.core.threads import Thread
from sessiond.store.queries import threads as thread_rows
from sessiond.store.tables import index_progress, memories, threads


def identities(connection: sa.Connection) -> list[str]:
    """List the identities that a model may have written memories for, in any backend."""
    with_turns = sa.select(threads.c.identity).where(threads.c.mined_length > 0, ~threads.c.deleted)
    learned = sa.select(memories.c.identity).where(memories.c.author != "human")
    return list(connection.scalars(sa.union(with_turns, learned)))


def last_used_thread(connection: sa.Connection, identity: str) -> Thread | None:
    query = sa.select(threads.c.id).filter_by(
        identity=identity, deleted=False, use_memory=True, ephemeral=False
    )
    query = query.where(threads.c.last_turn_at.is_not(None), threads.c.parent_id.is_(None))
    ids = connection.scalars(query.order_by(threads.c.last_write_at.desc()).limit(1))
    return next(iter(thread_rows.by_id(connection, list(ids))), None)


def compared(connection: sa.Connection, identity: str) -> int:
    """How many of an identity's memories, from its first, have been compared with the others."""
    query = sa.select(index_progress.c.last_pk).filter_by(name=_name(identity))
    return connection.scalar(query) or 0


def set_compared(connection: sa.Connection, identity: str, count: int) -> None:
    connection.execute(index_progress.delete().filter_by(name=_name(identity)))
    if count:
        connection.execute(index_progress.insert(), {"name": _name(identity), "last_pk": count})


def _name(identity: str) -> str:
    return f"compared {jsontext.fingerprint(identity)}"
