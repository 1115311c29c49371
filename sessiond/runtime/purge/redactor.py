"""Carries out a redaction: locks the threads that it touches, then rewrites them in one commit.

This is the one place where a message or a sealed generation changes. Each touched thread gets a
new generation in that same commit, so no request is ever built on a prefix that has moved.
"""

from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

import anyio

from sessiond.core.errors import Busy, NotFound
from sessiond.core.redaction import Redaction
from sessiond.memory.service import MemoryService
from sessiond.memory.vector_search import VectorSearch
from sessiond.prompt.sizes import measured, sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.runtime.memory.extractor import MemoryExtractor
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.memory.vector_indexer import VectorIndexer
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.purge import redaction_plan
from sessiond.runtime.purge.redaction_plan import RedactionPlan
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread, commit_together
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.turns.manager import TurnManager
from sessiond.store.database import Database
from sessiond.store.purge import redaction as rows
from sessiond.store.purge import rewriting
from sessiond.store.queries import generations, messages, turns

_MAX_SEARCHES = 12


class Redactor:
    """Carries out one redaction for one identity, and counts what it changed."""

    def __init__(
        self,
        identity: str,
        redaction: Redaction,
        *,
        database: Database,
        counter: TokenCounter,
        ownership: ThreadOwnership,
        cache: ThreadCache,
        memory_service: MemoryService,
        indexer: TextIndexer,
        extractor: MemoryExtractor,
        vector_search: VectorSearch,
        vector_indexer: VectorIndexer,
        turns: TurnManager,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.cancelled_turns = 0
        self.touched: dict[int, str] = {}
        self.removed_attachments: list[str] = []
        self.unchecked_attachments: list[str] = []
        self._identity = identity
        self._redaction = redaction
        self._read = database.read
        self._places: set[tuple[int, int, int]] = set()
        self._database = database
        self._counter = counter
        self._ownership = ownership
        self._cache = cache
        self._memory_service = memory_service
        self._indexer = indexer
        self._extractor = extractor
        self._vector_search = vector_search
        self._vector_indexer = vector_indexer
        self._turns = turns

    async def preview(self) -> None:
        """Count what `run` would change, without changing it."""
        found = await self._search()
        self.counts, self.touched = found.counts, found.threads
        self.removed_attachments = found.removed_attachments
        self.cancelled_turns = await self._read(turns.count_unfinished, self.touched.values())

    async def run(self) -> None:
        """Search and rewrite until nothing is found: turns and summaries under way may add more."""
        quiesced: dict[str, LiveThread] = {}
        async with AsyncExitStack() as locks:
            for _ in range(_MAX_SEARCHES):
                found = await self._search()
                if not found.threads and not found.counts:
                    return
                if moving := [each for each in found.threads.values() if each not in quiesced]:
                    for thread_id in moving:
                        with suppress(NotFound):
                            quiesced[thread_id] = await self._quiesce(thread_id, locks)
                    continue
                with suppress(NotFound):  # A thread was deleted, so nothing was written.
                    await self._apply(found, [quiesced[each] for each in found.threads.values()])
                quiesced.clear()
                await locks.aclose()
        raise Busy(
            "The text is written again as fast as it is removed.",
            "Stop the app that sends it, and redact it again.",
        )

    async def _search(self) -> RedactionPlan:
        """Plan the next pass.

        It includes any fork made during the last commit, which may have old messages in memory.
        """
        late = await self._read(rows.holders, self._places) - self.touched.keys()
        found = await redaction_plan.search(
            self._database, self._memory_service, self._identity, self._redaction, late
        )
        self.unchecked_attachments = found.unchecked_attachments
        return found

    async def _quiesce(self, thread_id: str, locks: AsyncExitStack) -> LiveThread:
        """Cancel the thread's turns and take its lock.

        Waiting for them could deadlock: one may wait for a person, or for a sub-agent that waits
        for us.
        """
        claimed = self._ownership.claimed(thread_id, "cancel_turns")
        self.cancelled_turns += await locks.enter_async_context(claimed)
        live = await locks.enter_async_context(self._cache.open(thread_id))
        async with self._cache.serialized(thread_id):
            lock = self._cache.enqueue(live, "redact")
            locks.push_async_callback(lock.close)
            for turn in self._turns.of_thread(thread_id):
                turn.stop("cancelled")
                self.cancelled_turns += 1
        await lock.wait()
        await locks.enter_async_context(self._extractor.lock(live))
        return live

    async def _apply(self, found: RedactionPlan, lives: list[LiveThread]) -> None:
        # Memories go first. After a crash, the message is still there to say what else must go.
        for memory_id in found.memories:
            await self._memory_service.rewrite(
                memory_id, partial(redaction_plan.redacted, self._redaction)
            )
        await self._counter.settled()
        resized = await sized([each.message for each in found.messages], self._counter)
        pairs = list(zip(found.messages, resized, strict=True))
        growth = {old.place: new.tokens - old.message.tokens for old, new in pairs}
        steps = [(live, await self._renewal(found, live, growth)) for live in lives]
        changed = [old._replace(message=new) for old, new in pairs]
        async with self._indexer.paused():
            await commit_together(
                self._database,
                lambda connection: rewriting.rewrite(
                    connection, changed, found.generations, found.edits
                ),
                steps,
            )
        self._vector_search.forget(self._identity)
        self._vector_indexer.wake()
        self.counts += found.counts
        self.touched |= found.threads
        self.removed_attachments += found.removed_attachments
        self._places.update(growth)

    async def _renewal(
        self, found: RedactionPlan, live: LiveThread, growth: dict[tuple[int, int, int], int]
    ) -> Change:
        """Build the change that gives a thread a redacted head.

        Opening a generation also drops the recall notes, a pending summary and the cached messages.
        """
        thread, old, change = live.thread, live.head, live.change()
        head = (await anyio.to_thread.run_sync(found.generation, old)).successor(
            "redact", change.now
        )
        if found.target_at and found.summarizes_target(old):
            earlier = await self._read(
                generations.fold_before, thread.pk, old.fold, found.target_at[2]
            )
            head = replace(head, fold=found.fold(earlier, old.branch))
        head = await measured(head, self._counter, like=old)
        tokens = await self._read(messages.tokens_sent, head, thread.length)
        if thread.pk in found.holders:
            tokens += sum(
                more
                for place, more in growth.items()
                if place[2] < thread.length and head.shows(place[2]) and head.branch.holds(*place)
            )
        change.set_head(head, tokens)
        change.set(idle_mark=thread.length, **found.thread_values(thread))
        if (tools := self._redaction.tools(live.tools)) != live.tools:
            live.set_tools(change, tools)
        return change
