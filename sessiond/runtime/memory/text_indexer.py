"""Keeps the word index in step with the messages, in batches and off the turn's path."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.errors import loggable
from sessiond.core.threads import Thread
from sessiond.runtime.state.change import Change
from sessiond.runtime.tasks import Tasks
from sessiond.store.database import Database
from sessiond.store.purge import deletion
from sessiond.store.search import rebuild, text_index

log = logging.getLogger(__name__)

_BATCH = 200
_GATHER_S = 0.5
_RETRY_S = 30.0


class TextIndexer:
    """Adds committed messages to the word index, and drops those of deleted threads."""

    def __init__(self, *, clock: Clock, database: Database, tasks: Tasks, read_only: bool) -> None:
        self.departures = 0
        """Rises whenever a thread is deleted, or may have left another's sight."""
        self._working = anyio.Lock()
        self._rewriting = database.mutex("rewrite")
        self._wake = anyio.Event()
        self._commits_seen = 0 if read_only else 1  # The last run may have left some.
        self._commits_indexed = 0
        self._unindexed: dict[str, set[str]] = {}
        """By identity, the threads that have written since the index last caught up."""
        self._clock = clock
        self._database = database
        self._tasks = tasks
        self._read_only = read_only

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Pause indexing, so that stored messages may be changed or dropped during the block."""
        if self._database.is_shared:  # Or another daemon may be about to index their old text.
            await self.flush()
        async with self._rewriting(), self._working:
            yield

    def observe(self, thread: Thread, change: Change) -> None:
        self.departures += "memory_epoch" in change.values
        if change.messages:
            self._commits_seen += 1
            self._unindexed.setdefault(thread.identity, set()).add(thread.id)
            self._wake.set()
        if change.head.number != change.thread.head and thread.identity in self._unindexed:
            self._unindexed[thread.identity].add("")  # Its new messages may have left its view.

    def start_over(self) -> None:
        """Index every message again: the database has replaced a damaged index."""
        self._commits_seen += 1
        self._wake.set()

    async def mend(self) -> None:
        """Finish what a crash may have left: unindexed messages, or a deletion cut short."""
        self._wake.set()
        if await self._database.read(deletion.any_marked_deleted):
            await self.sweep()

    async def run(self) -> None:
        while True:
            try:
                await self.flush()
            except Exception as error:
                log.warning("[index] will try again: %s", loggable(error))
                await self._clock.sleep(_RETRY_S)
                continue
            await self._wake.wait()
            await self._clock.sleep(_GATHER_S)
            self._wake = anyio.Event()

    async def rebuild(self) -> None:
        """Replace the entries that an earlier release made. No search waits for this."""
        batches = 0
        while True:
            try:
                if not await self._rebuild_some():
                    break
                batches += 1
            except Exception as error:
                log.warning("[index] will try again: %s", loggable(error))
                await self._clock.sleep(_RETRY_S)
        if batches:
            log.info("[index] the entries of an earlier release are rebuilt")

    async def _rebuild_some(self) -> bool:
        read, write = self._database.read, self._database.write
        if await read(text_index.last_outdated, text_index.MEMORIES):
            await write(rebuild.replace_memories)
        elif await read(text_index.last_outdated, text_index.MESSAGES):
            async with self._rewriting():
                batch = await read(rebuild.next_messages)
                await write(rebuild.replace_messages, batch, *await workers.run(batch.changes))
        else:
            return False
        return True

    async def flush(self) -> None:
        """Index every message that was committed before the call."""
        self._commits_seen += self._database.is_shared  # Those of other daemons are not seen.
        wanted = self._commits_seen
        while self._commits_indexed < wanted:
            async with self._working:
                if self._commits_indexed < (seen := self._commits_seen):
                    found, has_more = await self._database.read(text_index.unindexed)
                    if entries := await workers.run(text_index.entries, found):
                        await self._database.write(text_index.add_messages, entries)
                    if not has_more:
                        self._commits_indexed = seen
            if self._commits_indexed == self._commits_seen:
                self._unindexed.clear()

    async def flush_for(self, thread: Thread, patience_s: float) -> None:
        """Let the index catch up before a turn's recall, for at most `patience_s`.

        The thread's own new messages are in view, so only those of other threads count.
        """
        if self._unindexed.get(thread.identity, set()) - {thread.id} or (
            self._database.is_shared
            and await self._database.read(text_index.lags_for, thread.identity, thread.pk)
        ):
            with suppress(TimeoutError):
                await self._tasks.within(round(patience_s * 1000), self.flush)

    async def sweep(self) -> None:
        """Drop the messages of deleted threads, from the index and the table alike."""
        self.departures += 1
        found = None
        while found is None or len(found) == _BATCH:
            async with self.paused():
                found = await self._database.read(deletion.garbage, _BATCH)
                entries = await workers.run(text_index.entries, found)
                await self._database.write(deletion.drop, entries, len(found) < _BATCH)
