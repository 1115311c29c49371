"""The one connection on which a daemon keeps its lease, and hears and tells the others."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from sessiond.core.errors import loggable
from sessiond.store.postgres import lease as leases
from sessiond.store.postgres import notify
from sessiond.store.postgres.connector import Connector
from sessiond.store.postgres.lease import Lease
from sessiond.store.postgres.notify import Notice

if TYPE_CHECKING:
    import asyncpg

log = logging.getLogger(__name__)

DOUBT = "doubt"
"""Begins a line that names a daemon, some of whose lines may be lost: to it, or from it."""
GONE = "gone"
"""Begins a line that names a daemon which had no lease left when it was told something."""

RETRY_S = 0.1
_BEATS_PER_LEASE = 4
_LEAVE_S = 2.0


class LeaseConnection:
    """Renews one lease, and carries notices to and from the other daemons while it lasts."""

    def __init__(self, connector: Connector, seconds: float) -> None:
        self.lease = Lease.new(seconds)
        self.lost = anyio.Event()
        self.down_since: float | None = None
        self.daemons: set[str] = set()
        """Those that had a lease at the last renewal."""
        self._sent, self.lines = anyio.create_memory_object_stream[str](math.inf)
        self._connector = connector
        self._connection: asyncpg.Connection
        self._waiting: list[Notice] = []
        self._wake = anyio.Event()
        self._good_until = 0.0

    @property
    def is_good(self) -> bool:
        """Whether the lease holds by this machine's timer, which started before the database's."""
        return time.monotonic() < self._good_until

    def tell(self, to: str | None, line: bytes) -> None:
        """Queue a line for one daemon, or for all the others if `to` is None."""
        self._waiting.append(Notice(to, line))
        self._wake.set()

    async def join(self, predecessor: str | None) -> None:
        """Connect and take the lease.

        `predecessor` is known to be gone, so nobody need wait for its lease to expire.
        """
        await self._connector.enlist(self.lease)
        await self._connect()
        with anyio.fail_after(self.lease.seconds):
            if predecessor:
                await self._end(predecessor)
            began = time.monotonic()
            await leases.join(self._connection, self.lease)
            self._good_until = began + self.lease.seconds

    async def keep(self, renewed: Callable[[], None]) -> None:
        """Renew the lease and send notices until it is lost. Call `renewed` after each renewal."""
        with anyio.move_on_after(self._good_until - time.monotonic()) as expiry:
            while True:
                try:
                    await self._serve(expiry, renewed)
                    break
                except Exception as error:
                    log.warning("[cluster] lost the database: %s", loggable(error).split()[0])
                    await self._reconnect()
        self.lose()

    def lose(self) -> None:
        """Treat the lease as lost, and cut every connection."""
        self._good_until = 0.0
        self.lost.set()
        self._connector.cut()

    async def leave(self) -> None:
        """Give the lease back. If this fails, the others wait until it expires."""
        with anyio.move_on_after(_LEAVE_S, shield=True), suppress(Exception):
            if self.is_good:
                await self._send()
                await self._end(self.lease.id)
        self.lose()
        self._sent.close()
        self.lines.close()

    async def _serve(self, expiry: anyio.CancelScope, renewed: Callable[[], None]) -> None:
        """Send notices and renew the lease on one connection. Return if another daemon ends it."""
        lease, next_beat = self.lease, 0.0
        while True:
            self._wake = anyio.Event()
            with anyio.fail_after(lease.seconds / 2):
                if self._connection.is_closed():
                    raise ConnectionResetError
                await self._send()
                if (began := time.monotonic()) >= next_beat:
                    if not await leases.renew(self._connection, lease) or self.lost.is_set():
                        return
                    self._good_until = began + lease.seconds
                    expiry.deadline = anyio.current_time() + self._good_until - time.monotonic()
                    next_beat = time.monotonic() + await self._end_expired()
                    renewed()
            with anyio.move_on_after(next_beat - time.monotonic()):
                await self._wake.wait()

    async def _send(self) -> None:
        sending, self._waiting = self._waiting, []
        if sending:
            for daemon in await notify.send(self._connection, self.lease.id, sending):
                self._sent.send_nowait(f"{GONE} {daemon}")

    async def _end_expired(self) -> float:
        """End the other daemons' expired leases, and return how soon to look again."""
        left = await leases.time_left(self._connection, self.lease)
        self.daemons = {daemon for daemon, seconds in left.items() if seconds > 0}
        for daemon in left.keys() - self.daemons - {self.lease.id}:
            log.warning("[cluster] the lease of daemon=%s has expired", daemon)
            await self._end(daemon)
        return min([self.lease.seconds / _BEATS_PER_LEASE, *(left[each] for each in self.daemons)])

    async def _end(self, daemon: str) -> None:
        ((_, notice),) = notify.payloads([Notice(None, _doubt(daemon))])
        await leases.end(self._connection, daemon, notice)

    async def _connect(self) -> None:
        assembler = notify.Assembler()

        def heard(connection: object, pid: int, channel: str, payload: str) -> None:
            with suppress(anyio.ClosedResourceError):
                for line in assembler.feed(payload):
                    self._sent.send_nowait(line)

        self._connection = await self._connector.connect()
        self._connection.add_termination_listener(lambda connection: self._wake.set())
        await self._connection.add_listener(self.lease.channel, heard)

    async def _reconnect(self) -> None:
        self._connector.cut()  # The others may be as dead, and would never say so.
        self.down_since = time.monotonic()
        while True:
            with suppress(Exception):
                await self._connect()
                break
            await anyio.sleep(RETRY_S)
        self.down_since = None
        log.info("[cluster] reconnected")
        self._sent.send_nowait(_doubt(self.lease.id).decode())
        self._waiting = [Notice(None, _doubt(self.lease.id))]


def _doubt(daemon: str) -> bytes:
    return f"{DOUBT} {daemon}".encode()
