"""Connects to PostgreSQL through asyncpg, and turns its errors into ours. None quotes the URL."""

import ssl
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from sessiond.config import database_url
from sessiond.config.extras import how_to_get
from sessiond.config.settings import DatabaseSettings
from sessiond.core import jsontext
from sessiond.core.errors import (
    ConfigError,
    InvalidParams,
    LimitExceeded,
    SessiondError,
    StorageFull,
    Unavailable,
)
from sessiond.core.text import one_line, shorten
from sessiond.store.database import named
from sessiond.store.postgres import lease as leases

try:
    import asyncpg
except ImportError:
    raise ConfigError(
        "database.url is set, but the PostgreSQL driver is not installed.",
        f"{how_to_get('postgres')}.",
    ) from None

READERS = 5
_CONNECT_S = 5.0
# A broken connection, a server that is stopping, starting or full, one that became a standby, or
# one that has ended an idle transaction.
_OUTAGES = ("08", "57P", "53300", "25006", "25P03")
# A duplicate, a row that has just gone, or a deadlock: another daemon wrote at the same moment.
_RACES = ("23505", "23503", "40")


class Refused(ConfigError):
    """The server is there, but no connection can be made. To a running daemon that is an outage."""


class LeaseEnded(Exception):
    """A new connection found that the daemon's lease is no longer held."""


class Connector:
    """Opens and tracks a daemon's PostgreSQL connections, so that all can be cut at once."""

    def __init__(self, settings: DatabaseSettings) -> None:
        assert settings.url
        self.name = database_url.printable(settings.url)
        self.lease: leases.Lease | None = None
        """The one that new connections belong to."""
        self.cuts = 0
        self._settings = settings
        self._open: WeakSet[asyncpg.Connection] = WeakSet()

    async def connect(self) -> "asyncpg.Connection":
        name = leases.application(self.lease.id) if self.lease else "sessiond"
        try:
            connection = await asyncpg.connect(
                self._settings.url, timeout=_CONNECT_S, server_settings={"application_name": name}
            )
            self._open.add(connection)
            encoding = connection.get_settings().server_encoding
            await connection.execute(self._session(), timeout=_CONNECT_S)
        except ssl.SSLCertVerificationError as error:  # It is a ValueError too.
            raise self._refusal(error) from None
        except ValueError:
            raise ConfigError("database.url cannot be read.", database_url.HINT) from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise self._refusal(error) from None
        if encoding != "UTF8":
            connection.terminate()
            raise ConfigError(
                f"{self.name} is not encoded as UTF-8.", "Make one with `createdb --encoding UTF8`."
            )
        return connection

    async def enlist(self, lease: leases.Lease) -> None:
        """Make every connection, open or future, belong to `lease`. None may be in use."""
        self.lease, name = lease, leases.application(lease.id)
        for connection in [each for each in self._open if not each.is_closed()]:
            renaming = f"SET application_name = '{name}'; {self._session()}"
            await connection.execute(renaming, timeout=_CONNECT_S)

    def engine(self) -> AsyncEngine:
        """Make the pooled engine. Its connections begin no transaction unless they are told to."""
        return create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect_for_queries,
            isolation_level="AUTOCOMMIT",
            json_serializer=jsontext.dumps,
            hide_parameters=True,
            pool_size=READERS + 1,
            max_overflow=0,
            pool_timeout=3600,
            pool_use_lifo=True,
        )

    def cut(self) -> None:
        """End every connection now. Whatever waits for one fails, with an error of any kind."""
        self.cuts += 1
        for connection in list(self._open):
            connection.terminate()

    def down(self) -> Unavailable:
        hint = "Try again; the daemon reconnects by itself."
        return Unavailable(f"{self.name} cannot be reached.", hint, outage=True)

    def down_in_commit(self) -> Unavailable:
        return Unavailable(
            f"{self.name} was lost during a commit, which may have taken effect.",
            "See whether it did before you try again.",
            outage=True,
            outcome="unknown",
        )

    def explained(self, error: Exception) -> Exception:
        """Translate an error for an operator, and name the database in it."""
        if not isinstance(error, SessiondError):
            error = self.down() if is_outage(error) else translated(error)
        return named(self.name, error) if isinstance(error, SessiondError) else error

    def _session(self) -> str:
        """Return the SET statements for a new connection.

        They are not sent with the login, where a pooler would refuse them.
        """
        # Every query has an index, and a plan may have been made while its table was empty.
        wanted = ["enable_seqscan = off", "jit = off"]
        if self._settings.synchronous == "normal":
            wanted.append("synchronous_commit = off")
        if self.lease:  # Or one that a network fault has orphaned would block the next for hours.
            wanted.append(f"idle_in_transaction_session_timeout = '{self.lease.seconds}s'")
        return "; ".join(f"SET {each}" for each in wanted)

    async def _connect_for_queries(self) -> "asyncpg.Connection":
        """Open a connection for the pool, or raise `LeaseEnded`.

        No connection outlives its lease. So even a daemon whose clock stood still, as on a
        suspended machine, finds out before it serves a request from memory.
        """
        lease, connection = self.lease, await self.connect()
        if lease and not await leases.is_held(connection, lease):
            connection.terminate()
            raise LeaseEnded
        return connection

    def _refusal(self, error: Exception) -> SessiondError:
        cause = shorten(one_line(str(error)), 200).rstrip(".") or "it did not answer"
        said = f"Cannot connect to {self.name}: {cause}."
        if isinstance(error, ssl.SSLCertVerificationError):
            return Refused(said, "Check the host, `sslmode` and `sslrootcert` in database.url.")
        if is_outage(error):
            return Unavailable(
                said, "Start PostgreSQL, or check the host and port in database.url."
            )
        return Refused(said, "Check the user, the password and the name in database.url.")


def is_outage(error: BaseException) -> bool:
    if state := _state(error):
        return state.startswith(_OUTAGES)
    broken = (Unavailable, Refused, OSError, asyncpg.InternalClientError, asyncpg.InterfaceError)
    return isinstance(error, broken) or getattr(error, "connection_invalidated", False)


def is_race(error: Exception) -> bool:
    return _state(error).startswith(_RACES)


def translated(error: Exception) -> Exception:
    """Convert a PostgreSQL error to one of ours by its SQLSTATE, or return it unchanged."""
    state = _state(error)
    if state == "53100":
        return StorageFull(
            "The database server's disk is full, so nothing was written.", "Free space and retry."
        )
    if state == "54000":
        return LimitExceeded("A name or an id is too long for PostgreSQL.", "Use a shorter one.")
    if state.startswith("22"):
        return InvalidParams("PostgreSQL cannot hold one of the values.", "Check the parameters.")
    if state in ("42501", "3F000"):
        return ConfigError(
            "The database's user lacks a privilege or a schema.", "Make it the database's owner."
        )
    if state.startswith(("40", "53", "55", "57", "58")):
        return Unavailable(
            f"PostgreSQL could not do it now (SQLSTATE {state}).", "Try again, and see its log."
        )
    return error


def _state(error: BaseException) -> str:
    cause: Any = error.orig if isinstance(error, sa.exc.DBAPIError) else error
    return getattr(cause, "sqlstate", None) or ""
