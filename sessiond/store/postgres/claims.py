"""Which daemon has a family of threads, or a job. A claim lasts no longer than its lease.

A family is a thread with its sub-agents, and is claimed by the id of that first thread.
"""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from sessiond.store.postgres.tables import claims
from sessiond.store.queries import turns as turn_rows
from sessiond.store.tables import threads, tool_calls, turns

_NAME, _DAEMON = sa.bindparam("claim", type_=sa.Text), sa.bindparam("claimant", type_=sa.Text)
_DELEGATOR = sa.literal_column("threads.assignment ->> 'root_id'", sa.Text)  # As it is indexed.
_ROOT = sa.func.coalesce(_DELEGATOR, threads.c.id)
_FREE = sa.select(claims.c.name).where(claims.c.daemon.is_(None))
_FREE = _FREE.with_for_update(skip_locked=True, of=claims).correlate(None)

_HOLDER = sa.select(claims.c.daemon).where(claims.c.name == _NAME)
_OFFER = insert(claims).values(name=_NAME, daemon=_DAEMON).on_conflict_do_nothing()
_TAKE = claims.update().where(claims.c.name.in_(_FREE.where(claims.c.name == _NAME)))
_TAKE = _TAKE.values(daemon=_DAEMON)
_RELEASE = claims.delete().where(claims.c.name == _NAME, claims.c.daemon == _DAEMON)

_WORKING = sa.select(_ROOT).select_from(turns.join(threads)).where(turn_rows.UNFINISHED)
_IS_LOCKED = sa.exists().where(threads.c.id == claims.c.name, threads.c.lock_holder.is_not(None))
_DROP_UNNEEDED = claims.delete().where(
    claims.c.name.in_(_FREE.where(claims.c.name.not_in(_WORKING), ~_IS_LOCKED))
)
_ABANDONED = sa.union(
    # Not a job's claim: whoever wants that job takes it, and gives it back.
    sa.select(claims.c.name)
    .join(threads, threads.c.id == claims.c.name)
    .where(claims.c.daemon.is_(None)),
    _WORKING.where(~sa.exists().where(claims.c.name == _ROOT)),  # As after `db copy`.
)

_ID = sa.bindparam("id", type_=sa.Text)
_PLACE = sa.select(_ROOT, sa.select(claims.c.daemon).filter_by(name=_ROOT).scalar_subquery())
_PLACE = _PLACE.select_from(threads).where(~threads.c.deleted)
_PLACE_OF = {
    "thread": _PLACE.where(threads.c.id == _ID),
    "turn": _PLACE.join(turns).where(turns.c.id == _ID),
    "call": _PLACE.join(tool_calls).where(tool_calls.c.id == _ID),
}


class Place(NamedTuple):
    """A thread's family, by the id of its root, and the daemon that owns it, if any does."""

    root_id: str
    daemon: str | None


def place_of(connection: sa.Connection, kind: str, id_: str) -> Place | None:
    """Find the family and the owning daemon of a thread, a turn or a call."""
    row = connection.execute(_PLACE_OF[kind], {"id": id_}).first()
    return Place(*row) if row else None


def take(connection: sa.Connection, name: str, daemon: str) -> str | None:
    """Try to take a claim, and return the daemon that has it now.

    Return None if another daemon is in the middle of taking it.
    """
    wanted = {"claim": name, "claimant": daemon}
    if connection.execute(_OFFER, wanted).rowcount or connection.execute(_TAKE, wanted).rowcount:
        return daemon
    holder: str | None = connection.scalar(_HOLDER, wanted)
    return holder


def release(connection: sa.Connection, name: str, daemon: str) -> None:
    connection.execute(_RELEASE, {"claim": name, "claimant": daemon})


def family(root_id: str) -> sa.ColumnElement[bool]:
    """Return the condition that selects a root thread and its sub-agents."""
    return (threads.c.id == root_id) | (root_id == _DELEGATOR)


def holders(connection: sa.Connection) -> list[str]:
    """The daemons that have a turn under way."""
    query = sa.select(claims.c.daemon).where(claims.c.name.in_(_WORKING))
    return list(filter(None, connection.scalars(query.distinct())))


def abandoned(connection: sa.Connection) -> list[str]:
    """The families that have work and no daemon. Claims that nobody needs are dropped."""
    connection.execute(_DROP_UNNEEDED)
    return list(connection.scalars(_ABANDONED))
