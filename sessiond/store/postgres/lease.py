"""A daemon's lease, which runs on the database's clock.

A daemon may write for as long as its row exists, since each of its transactions begins by updating
a row that goes with it (`begin_commit`). Once the lease has expired, any daemon may delete the row.
That frees its claims, and fences off all that it might write on waking.
"""

import secrets
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from sessiond.store.postgres.tables import commits, daemons

if TYPE_CHECKING:
    import asyncpg

# Each is one statement, so that a daemon which is paused holds no lock through it.
_JOIN = """
    WITH joined AS (
        INSERT INTO daemons VALUES ($1, $2, now() + $3 * interval '1 s') RETURNING id
    ) INSERT INTO commits SELECT id, 0 FROM joined
"""
_RENEW = "UPDATE daemons SET expires_at = now() + $2 * interval '1 s' WHERE id = $1 RETURNING true"
# While the server was down nobody could renew, so after its start each is given a lease's time.
_TIME_LEFT = """
    SELECT id, date_part(
        'epoch', greatest(expires_at, pg_postmaster_start_time() + $1 * interval '1 s') - now()
    ) FROM daemons
"""
_IS_HELD = "SELECT true FROM daemons WHERE id = $1"
_DISCONNECT = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = $1 AND usename = current_user AND pid <> pg_backend_pid()
"""
_END = """
    WITH ended AS (DELETE FROM daemons WHERE id = $1 RETURNING id)
    SELECT pg_notify(channel, $2) FROM ended, daemons
"""


def _writing(daemon: sa.ColumnElement[str]) -> sa.ColumnElement[int]:
    """The key of the advisory lock that a daemon holds during each transaction."""
    return sa.func.hashtextextended(daemon, sa.literal_column("0"))


_BEGIN_COMMIT = (
    commits.update()
    .where(commits.c.daemon == sa.bindparam("of_daemon"))
    .values(number=commits.c.number + sa.literal_column("1"))
    .returning(commits.c.number, sa.func.pg_advisory_xact_lock(_writing(commits.c.daemon)))
)
_PASS_WRITERS = sa.select(
    sa.func.pg_advisory_lock_shared(_writing(daemons.c.id)),
    sa.func.pg_advisory_unlock_shared(_writing(daemons.c.id)),
)


class Lease(NamedTuple):
    """A daemon's lease: its id, the secret channel that it listens on, and its duration."""

    id: str
    channel: str
    seconds: float

    @classmethod
    def new(cls, seconds: float) -> "Lease":
        return cls(secrets.token_hex(8), f"sessiond_{secrets.token_hex(16)}", seconds)


def application(daemon: str) -> str:
    """Return the `application_name` by which a daemon's connections can be found."""
    return f"sessiond {daemon}"


async def join(connection: "asyncpg.Connection", lease: Lease) -> None:
    await connection.execute(_JOIN, *lease)


async def renew(connection: "asyncpg.Connection", lease: Lease) -> bool:
    return bool(await connection.fetchval(_RENEW, lease.id, lease.seconds))


async def is_held(connection: "asyncpg.Connection", lease: Lease) -> bool:
    return bool(await connection.fetchval(_IS_HELD, lease.id))


async def time_left(connection: "asyncpg.Connection", lease: Lease) -> dict[str, float]:
    """Return the seconds that are left of each daemon's lease."""
    return dict(await connection.fetch(_TIME_LEFT, lease.seconds))


async def end(connection: "asyncpg.Connection", daemon: str, notice: str) -> None:
    """End a daemon's lease, and send `notice` to the daemons.

    Its connections go first: a paused daemon may be in the middle of a transaction. So do any that
    it has opened meanwhile. Later ones find that the lease is not held.
    """
    await connection.execute(_DISCONNECT, application(daemon))
    await connection.execute(_END, daemon, notice)
    await connection.execute(_DISCONNECT, application(daemon))


def begin_commit(connection: sa.Connection, daemon: str) -> int | None:
    """The number that this transaction will have, or None if the lease has been ended."""
    number: int | None = connection.scalar(_BEGIN_COMMIT, {"of_daemon": daemon})
    return number


def wait_for_writers(connection: sa.Connection) -> None:
    """Wait until each daemon's write transaction that is open now has ended."""
    connection.execute(_PASS_WRITERS)
