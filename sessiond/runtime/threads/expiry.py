"""Deletes the ephemeral threads that were left alone for `ephemeral_ttl_s`."""

import logging
from contextlib import suppress

from sessiond.core.clock import Clock
from sessiond.core.errors import Busy, NotFound, loggable
from sessiond.runtime.config import Config
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.threads.manager import ThreadManager
from sessiond.store.database import Database
from sessiond.store.queries import threads

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 60.0
_SOONEST_S = 0.5


class ThreadExpirer:
    """Looks for expired threads at the start and each minute, and wipes them all in one go."""

    def __init__(
        self,
        manager: ThreadManager,
        indexer: TextIndexer,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        ownership: ThreadOwnership,
    ) -> None:
        self._manager = manager
        self._indexer = indexer
        self._config = config
        self._clock = clock
        self._database = database
        self._ownership = ownership

    async def run(self) -> None:
        while True:
            ttl_s = self._config.settings.daemon.ephemeral_ttl_s
            try:
                await self._delete_older(self._clock.now() - round(ttl_s * 1000))
                await self._manager.wipe_if_owed()
            except Exception as error:
                log.warning("[ephemeral] will try again: %s", loggable(error))
            await self._clock.sleep(max(_SOONEST_S, min(ttl_s, _LOOK_EVERY_S)))

    async def _delete_older(self, since: int) -> None:
        found = await self._database.read(threads.expired, since)
        for thread_id in found:
            with suppress(Busy, NotFound):  # Another daemon is using it, or was quicker.
                async with self._ownership.claimed(thread_id, "give_up"):
                    await self._manager.mark_deleted(thread_id, unused_since=since)
        if found:
            await self._indexer.sweep()
