"""The families of threads that this daemon has claimed: a thread with its sub-agents is one.

A claim begins with recovery, since the last owner may have died. It ends when another daemon asks
for the family while it is at rest, or after it has long been unused. All that was in memory goes
with it, so nothing stale is ever served.
"""

import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import anyio

from sessiond.cluster.peers import Peers, Unanswered
from sessiond.core.errors import loggable, thread_not_found
from sessiond.core.threads import Thread
from sessiond.core.turns import Turn
from sessiond.runtime.host import Host
from sessiond.runtime.ownership import IfElsewhere, ThreadOwnership, elsewhere
from sessiond.runtime.tasks import level_of
from sessiond.store.database import Connection
from sessiond.store.postgres import claims
from sessiond.store.postgres.database import SharedDatabase
from sessiond.store.queries import turn_locks, turns

log = logging.getLogger(__name__)

HAND_OVER = "cluster/hand_over"
RETRY_S = 0.05
_PATIENCE_S = 60.0
_UNUSED_MS = 600_000


@dataclass
class _Family:
    """A thread and its sub-agents' threads, which are always on the same daemon."""

    changing: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    members: set[str] = field(default_factory=set)
    is_claimed: bool = False
    is_ready: bool = False
    users: int = 0
    used_at: int = 0


class ThreadClaims(ThreadOwnership):
    """Claims and releases families of threads, for the runtime of one lease.

    It builds that runtime, since each needs the other: the runtime asks what it owns, and a claim
    recovers the runtime's turns.
    """

    def __init__(
        self, new_host: Callable[[ThreadOwnership], Host], database: SharedDatabase, peers: Peers
    ) -> None:
        self._database = database
        self._peers = peers
        self._me = database.link.lease.id
        self._families: dict[str, _Family] = {}
        self.host = new_host(self)

    def has(self, root_id: str) -> bool:
        """Whether this daemon has claimed a family and finished recovering it."""
        return root_id in self._families and self._families[root_id].is_ready

    def owns(self, thread: Thread) -> bool:
        if (family := self._families.get(thread.root_id)) and family.is_claimed:
            family.members.add(thread.id)
            return True
        return False

    @asynccontextmanager
    async def claimed(self, thread_id: str, if_elsewhere: IfElsewhere) -> AsyncIterator[int]:
        """Own a thread's family during the block.

        Yields how many turns were cancelled to get it.
        """
        if not (place := await self._database.read(claims.place_of, "thread", thread_id)):
            raise thread_not_found(thread_id)
        cancelled, deadline = 0, time.monotonic() + _PATIENCE_S
        with self.pinned(place.root_id):
            while (owner := await self.claim(place.root_id)) != self._me:
                if if_elsewhere == "give_up" or time.monotonic() > deadline:
                    raise elsewhere(thread_id)
                with suppress(Unanswered):
                    if owner:
                        asked = {"root_id": place.root_id, "force": if_elsewhere == "cancel_turns"}
                        answer = await self._peers.call(owner, HAND_OVER, asked)
                        cancelled += answer["cancelled"]
                        if answer["released"]:
                            continue
                await anyio.sleep(RETRY_S)
            yield cancelled

    @contextmanager
    def pinned(self, root_id: str) -> Iterator[None]:
        """Keep a family from being released during the block, if it is ours or becomes so."""
        family = self._families.get(root_id) or self._families.setdefault(root_id, _Family())
        family.users += 1
        try:
            yield
        finally:
            family.users -= 1
            family.used_at = self.host.clock.ticks()
            if not family.users and not family.is_claimed:
                del self._families[root_id]

    async def claim(self, root_id: str) -> str | None:
        """Try to claim a pinned family. Returns its owner, or None if that is being decided."""
        family = self._families[root_id]
        if not family.is_ready:
            async with family.changing:
                if not family.is_ready:
                    owner, unfinished = await self._database.write(_take, root_id, self._me)
                    if owner != self._me:
                        return owner
                    family.is_claimed = True
                    await self._recover(root_id, family, unfinished)
        return self._me

    async def hand_over(self, root_id: str, force: bool) -> dict[str, int]:
        """Release a family for another daemon, if it is at rest. `force` cancels its turns."""
        active = self.host.turns.active.values() if force else ()
        stopped = [turn for turn in active if turn.live.thread.root_id == root_id]
        for turn in stopped:
            turn.stop("cancelled")
        for turn in stopped:
            await turn.done.wait()
        return {"released": await self._release(root_id), "cancelled": len(stopped)}

    async def take_over(self) -> None:
        """Claim whatever a daemon left unfinished when it died or stopped.

        It also retries what this one claimed and then failed to recover, since no other can.
        """
        stuck = [key for key, it in self._families.items() if it.is_claimed and not it.is_ready]
        for root_id in [*await self._database.read(claims.abandoned), *stuck]:
            if self.host.stopping.is_set() or not self._database.link.is_good:
                return
            try:
                with self.pinned(root_id):
                    await self.claim(root_id)
            except Exception as error:
                said = "[cluster] could not take over thread=%s: %s"
                log.log(level_of(error), said, root_id, loggable(error))

    async def release_unused(self) -> None:
        """Release the families that are at rest and have long been unused."""
        since = self.host.clock.ticks() - _UNUSED_MS
        for root_id in [key for key, each in self._families.items() if each.used_at < since]:
            await self._release(root_id)

    async def _recover(self, root_id: str, family: _Family, unfinished: list[Turn]) -> None:
        try:
            await self.host.recovery.resume(unfinished)
        except BaseException:
            for thread_id in family.members:  # Their lock queues list turns that never ran.
                self.host.cache.forget(thread_id)
            raise
        family.is_ready = True
        if unfinished:
            log.info("[cluster] took over thread=%s turns=%d", root_id, len(unfinished))

    async def _release(self, root_id: str) -> bool:
        family = self._families.get(root_id)
        if family and (family.users or not self.host.cache.drop(family.members)):
            return False
        with self.pinned(root_id):
            family = self._families[root_id]
            async with family.changing:
                family.is_ready = family.is_claimed = False
                await self._database.write(claims.release, root_id, self._me)
        return True


def _take(connection: Connection, root_id: str, daemon: str) -> tuple[str | None, list[Turn]]:
    if (owner := claims.take(connection, root_id, daemon)) != daemon:
        return owner, []
    turn_locks.take_over(connection, claims.family(root_id))
    return owner, turns.unfinished(connection, claims.family(root_id))
