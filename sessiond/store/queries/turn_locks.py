"""The turn lock, as the database enforces it.

Every write to a thread begins by updating its row through `advance`. Taking the lock raises the
row's fencing number, and the holder's later writes must name that number, so a holder that was
replaced can write nothing. They also name the head and length that they were computed from.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core.errors import Conflict, thread_not_found
from sessiond.core.threads import Thread
from sessiond.store.prepared import Prepared
from sessiond.store.tables import threads, turns


class Guard(NamedTuple):
    """What a write requires of the turn lock: its fencing number, and that it is free or held."""

    fence: int
    taking: bool
    """Whether the lock must be free. If not, it must be held."""


_ADVANCE = (
    threads.update()
    .where(threads.c.pk == sa.bindparam("of_thread"), ~threads.c.deleted)
    .values(last_seq=threads.c.last_seq + sa.bindparam("events"))
    .returning(threads.c.last_seq)
)
_AS_READ = _ADVANCE.where(
    threads.c.fence == sa.bindparam("at_fence"),
    threads.c.head == sa.bindparam("at_head"),
    threads.c.length == sa.bindparam("at_length"),
)
_UNGUARDED = Prepared(_ADVANCE)
_TAKING = Prepared(_AS_READ.where(threads.c.lock_holder.is_(None)))
_HOLDING = Prepared(_AS_READ.where(threads.c.lock_holder.is_not(None)))


def advance(
    connection: sa.Connection,
    thread: Thread,
    guard: Guard | None,
    values: dict[str, Any],
    events: int,
) -> int:
    """Set `values`, reserve sequence numbers for `events` events, and return the last of them."""
    statement, parameters = _UNGUARDED, values | {"of_thread": thread.pk, "events": events}
    if guard:
        statement = _TAKING if guard.taking else _HOLDING
        parameters |= {"at_fence": guard.fence, "at_head": thread.head, "at_length": thread.length}
    for (last_seq,) in statement.fetch(connection, parameters):
        return int(last_seq)
    if not connection.scalar(sa.select(~threads.c.deleted).where(threads.c.pk == thread.pk)):
        raise thread_not_found(thread.id)
    raise Conflict(
        f"Thread {thread.id} changed, or its lock was taken, since it was read.",
        "Nothing was written. Read the thread and try again.",
    )


def take_over(connection: sa.Connection, *of_threads: sa.ColumnElement[bool]) -> None:
    """Release the turn locks of threads whose holders are gone.

    Running turns keep their locks, under a new fencing number.
    """
    locked = threads.update().where(threads.c.lock_holder.is_not(None), *of_threads)
    running = sa.exists().where(turns.c.id == threads.c.lock_holder, turns.c.status == "running")
    connection.execute(locked.values(fence=threads.c.fence + 1))
    connection.execute(locked.where(~running).values(lock_holder=None))
