"""Keeps the word index in step with the messages, in batches and off the turn's path."""

import logging

import anyio

from sessiond.core.errors import loggable
from sessiond.core.threads import Thread
from sessiond.runtime.change import Change
from sessiond.runtime.services import Services
from sessiond.store import deletion, text_index

log = logging.getLogger(__name__)

_BATCH = 200
_GATHER_S = 0.5
_RETRY_S = 30.0


class Indexer:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._database = services.database
        self._working = anyio.Lock()
        self._wake = anyio.Event()
        self._behind = True

    def observe(self, thread: Thread, change: Change) -> None:
        if change.messages:
            self._behind = True
            self._wake.set()

    async def run(self) -> None:
        await self.sweep()  # A crash may have cut a deletion short.
        while True:
            try:
                await self.flush()
            except Exception as error:
                log.warning("[index] will try again: %s", loggable(error))
                await self._services.clock.sleep(_RETRY_S)
                continue
            await self._wake.wait()
            await self._services.clock.sleep(_GATHER_S)
            self._wake = anyio.Event()

    async def flush(self) -> None:
        """Index every message that is committed."""
        while self._behind or self._working.locked():
            async with self._working:
                if not self._behind:
                    return
                self._behind = False
                try:
                    found = await self._database.read(text_index.unindexed, _BATCH)
                    if entries := await anyio.to_thread.run_sync(text_index.entries, found):
                        await self._database.write(text_index.add_messages, entries)
                    self._behind |= len(found) == _BATCH
                except BaseException:
                    self._behind = True
                    raise

    async def sweep(self) -> None:
        """Drop the messages of deleted threads, from the index and the table alike."""
        found = None
        while found is None or len(found) == _BATCH:
            async with self._working:
                found = await self._database.read(deletion.garbage, _BATCH)
                entries = await anyio.to_thread.run_sync(text_index.entries, found)
                await self._database.write(deletion.drop, entries)
