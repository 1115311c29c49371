"""Connects to PostgreSQL through asyncpg, and turns its errors into ours. None quotes the URL."""

from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from sessiond.config import database_url
from sessiond.config.extras import install_command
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

try:
    import asyncpg
except ImportError:
    raise ConfigError(
        "database.url is set, but the PostgreSQL driver is not installed.",
        f"Run `{install_command('postgres')}`.",
    ) from None

READERS = 5
_CONNECT_S = 5.0
# A broken connection, a server that is stopping, starting or full, or one that became a standby.
_OUTAGES = ("08", "57P", "53300", "25006")
# A duplicate, a row that has just gone, or a deadlock: another daemon wrote at the same moment.
_RACES = ("23505", "23503", "40")


class Connector:
    def __init__(self, settings: DatabaseSettings) -> None:
        assert settings.url
        self.name = database_url.printable(settings.url)
        self.application = "sessiond"
        """What new connections are called in `pg_stat_activity`."""
        self._settings = settings
        self._open: WeakSet[asyncpg.Connection] = WeakSet()

    async def connect(self) -> "asyncpg.Connection":
        session = {
            "application_name": self.application,
            # Every query has an index, and a plan may have been made while its table was empty.
            "enable_seqscan": "off",
            "jit": "off",
        }
        if self._settings.synchronous == "normal":
            session["synchronous_commit"] = "off"
        try:
            connection = await asyncpg.connect(
                self._settings.url, timeout=_CONNECT_S, server_settings=session
            )
        except ValueError:
            raise ConfigError("database.url cannot be read.", database_url.HINT) from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise self._refusal(error) from None
        if connection.get_settings().server_encoding != "UTF8":
            connection.terminate()
            raise ConfigError(
                f"{self.name} is not encoded as UTF-8.", "Make one with `createdb --encoding UTF8`."
            )
        self._open.add(connection)
        return connection

    def engine(self) -> AsyncEngine:
        """Its connections begin no transaction unless they are told to."""
        return create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self.connect,
            isolation_level="AUTOCOMMIT",
            json_serializer=jsontext.dumps,
            hide_parameters=True,
            pool_size=READERS + 1,
            max_overflow=0,
            pool_timeout=3600,
            pool_use_lifo=True,
        )

    def cut(self) -> None:
        """End every connection now. Whatever waits for one fails."""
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
        """For an operator, so it names the database."""
        if not isinstance(error, SessiondError):
            error = self.down() if is_outage(error) else translated(error)
        return named(self.name, error) if isinstance(error, SessiondError) else error

    def _refusal(self, error: Exception) -> SessiondError:
        cause = shorten(one_line(str(error)), 200).rstrip(".") or "it did not answer"
        said = f"Cannot connect to {self.name}: {cause}."
        if is_outage(error):
            return Unavailable(
                said, "Start PostgreSQL, or check the host and port in database.url."
            )
        return ConfigError(said, "Check the user, the password and the name in database.url.")


def is_outage(error: BaseException) -> bool:
    if state := _state(error):
        return state.startswith(_OUTAGES)
    broken = (Unavailable, OSError, asyncpg.InternalClientError, asyncpg.InterfaceError)
    return isinstance(error, broken) or getattr(error, "connection_invalidated", False)


def is_race(error: Exception) -> bool:
    return _state(error).startswith(_RACES)


def translated(error: Exception) -> Exception:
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
