"""What holds of every sound database, at every commit."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from sessiond.core.branches import Branch, Strand
from sessiond.store.tables import events, generations, messages, subtasks, threads, turns

_NAMED = 3


def _of_thread(table: sa.Table, what: Any, *conditions: Any) -> Any:
    query = sa.select(what).where(table.c.thread_pk == threads.c.pk, *conditions)
    return query.select_from(table).correlate(threads).scalar_subquery()


def _count(table: sa.Table, *conditions: Any) -> Any:
    return _of_thread(table, sa.func.count(), *conditions)


def _last(column: sa.Column[Any]) -> Any:
    return sa.func.coalesce(_of_thread(column.table, sa.func.max(column)), 0)


_OPEN = generations.c.final_length.is_(None)
_RUNNING = turns.c.status == "running"
_TASKS, _CHILD = turns.alias(), threads.alias()
_BROKEN = {
    "does not have exactly one head": (_count(generations, _OPEN) != 1)
    | (_count(generations, _OPEN, generations.c.number == threads.c.head) != 1),
    "has lost a generation": _count(generations) != threads.c.head + 1,
    "has a gap in its events": (_count(events) != threads.c.last_seq)
    | (_last(events.c.seq) != threads.c.last_seq),
    "has an event whose message is missing": _count(
        events,
        events.c.type == "message.added",
        ~sa.exists().where(messages.c.id == events.c.message_id),
    )
    > 0,
    "has a running turn that does not hold its lock": _count(
        turns, _RUNNING, turns.c.id.is_distinct_from(threads.c.lock_holder)
    )
    > 0,
    "is locked by a turn that is over": _count(
        turns, ~_RUNNING, turns.c.id == threads.c.lock_holder
    )
    > 0,
    "has a turn that did not end exactly once": _count(events, events.c.type == "turn.finished")
    != _count(turns, turns.c.status.not_in(("queued", "running"))),
    "has a task that no sub-agent was given": _count(
        subtasks,
        sa.exists().where(
            _CHILD.c.id == subtasks.c.child_id,
            ~_CHILD.c.deleted,
            ~sa.exists().where(_TASKS.c.id == subtasks.c.turn_id).correlate(subtasks),
        ),
    )
    > 0,
}


def violations(connection: sa.Connection) -> Iterator[str]:
    """Yield a sentence for each violation that is found. Read them all in one transaction."""
    for fault, condition in _BROKEN.items():
        query = sa.select(threads.c.id).where(~threads.c.deleted, condition).limit(_NAMED)
        yield from (f"Thread {thread_id} {fault}." for thread_id in connection.scalars(query))
    yield from _broken_branches(connection)


def _broken_branches(connection: sa.Connection) -> Iterator[str]:
    """Check that every generation's messages are there, and that each follows its parent."""
    parent = messages.alias()
    orphaned = sa.select(messages.c.id).where(
        messages.c.depth > 0,
        ~sa.exists().where(
            parent.c.id == messages.c.parent_id, parent.c.depth + 1 == messages.c.depth
        ),
        messages.c.thread_pk.in_(sa.select(threads.c.pk).where(~threads.c.deleted)),
    )
    for message_id in connection.scalars(orphaned.limit(_NAMED)):
        yield f"Message {message_id} does not follow its parent."

    strands = sa.select(messages.c.thread_pk, messages.c.strand).add_columns(
        sa.func.min(messages.c.depth), sa.func.max(messages.c.depth)
    )
    rows = connection.execute(strands.group_by(messages.c.thread_pk, messages.c.strand))
    held = {(pk, number): range(low, high + 1) for pk, number, low, high in rows}
    length = sa.func.coalesce(generations.c.final_length, threads.c.length)
    query = sa.select(threads.c.id, generations.c.number, generations.c.branch, length)
    for thread_id, number, stored, end in connection.execute(query.join_from(generations, threads)):
        for strand, share in Branch(tuple(Strand(*each) for each in stored)).locate(range(end)):
            depths = held.get((strand.thread_pk, strand.number), range(0))
            if share[0] not in depths or share[-1] not in depths:
                yield f"Generation {number} of thread {thread_id} has lost messages."
                break
