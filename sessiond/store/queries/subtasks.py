"""The turns that a thread gave to sub-agents, and whether it has had their reports."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from sessiond.core.errors import Conflict
from sessiond.store.tables import subtasks


class Subtask(NamedTuple):
    """A turn that was given to a sub-agent, and that sub-agent's thread."""

    turn_id: str
    child_id: str


_SELECT = sa.select(subtasks.c.turn_id, subtasks.c.child_id).order_by(subtasks.c.pk)


def insert(connection: sa.Connection, thread_pk: int, task: Subtask) -> None:
    connection.execute(
        subtasks.insert(), task._asdict() | {"thread_pk": thread_pk, "reported": False}
    )


def find(connection: sa.Connection, thread_pk: int, /, **equal: object) -> list[Subtask]:
    rows = connection.execute(_SELECT.filter_by(thread_pk=thread_pk, **equal))
    return [Subtask(*row) for row in rows]


def mark_reported(connection: sa.Connection, turn_ids: Collection[str]) -> None:
    """Mark sub-agents' reports as given, or raise `Conflict` if one was already.

    Call it in the commit that holds the reports, so that each is given once.
    """
    fresh = subtasks.update().where(subtasks.c.turn_id.in_(turn_ids), ~subtasks.c.reported)
    if connection.execute(fresh.values(reported=True)).rowcount != len(turn_ids):
        raise Conflict("A sub-agent's report was given already.", "Nothing was written.")
