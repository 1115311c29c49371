"""Compaction that nobody waits for: it reads a snapshot, and locks the thread only to commit."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import anyio

from sessiond.config.resolve import Agent
from sessiond.core.errors import NotFound
from sessiond.core.generations import Draft
from sessiond.core.messages import Message, total_tokens
from sessiond.runtime.compaction.advisor import CompactionAdvisor
from sessiond.runtime.compaction.backlog import BacklogFolder
from sessiond.runtime.compaction.compactor import (
    Compactor,
    announced,
    back_off,
    end_trace,
    keep_pending,
    report,
    traced,
)
from sessiond.runtime.compaction.summary_writer import Snapshot, SummaryWriter, take_snapshot
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.tasks import Tasks
from sessiond.store.database import Database


@dataclass
class _Job:
    """A summary that is being written."""

    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    planned: anyio.Event = field(default_factory=anyio.Event)
    """Set once `is_long` is known."""
    done: anyio.Event = field(default_factory=anyio.Event)
    is_long: bool = False


class BackgroundCompactor:
    """Compacts idle threads, and writes summaries ahead of need for busy ones."""

    def __init__(
        self,
        cache: ThreadCache,
        compactor: Compactor,
        writer: SummaryWriter,
        advisor: CompactionAdvisor,
        backlog: BacklogFolder,
        *,
        database: Database,
        tasks: Tasks,
        retriever: MemoryRetriever,
    ) -> None:
        self._cache = cache
        self._compactor = compactor
        self._writer = writer
        self._advisor = advisor
        self._backlog = backlog
        self._writing: dict[LiveThread, _Job] = {}
        advisor.writing = self._writing
        self._database = database
        self._tasks = tasks
        self._retriever = retriever

    async def wait_for_summary(self, live: LiveThread) -> None:
        """Wait until no summary of this thread is being written in the background."""
        while job := self._writing.get(live):
            await job.done.wait()
        await self._backlog.wait(live)

    async def finish_or_drop(self, live: LiveThread) -> None:
        """For a turn that needs room: wait for the summary under way, or drop it if it is long."""
        while job := self._writing.get(live):
            await job.planned.wait()
            if job.is_long:
                job.scope.cancel()
            await job.done.wait()

    async def compact_idle(self, live: LiveThread, agent: Agent) -> None:
        """Shorten an idle thread. A summary stays pending while the cache is worth more."""
        last_turn_at, length = live.thread.last_turn_at, live.thread.length
        if await self._backlog.fold(live, agent):
            return None
        advice = await self._advisor.when_idle(live, agent, live.pending_summary)
        if advice.decision.action == "nothing":
            return await self._look_again_when_cold(live, agent)
        if advice.decision.action == "clear":
            head = live.head
            async with self._if_at_rest(live) as lock:
                if lock and (live.head, live.thread.length) == (head, length):
                    await self._compactor.clear(lock, advice.to_clear, "idle")
            return await _mark_examined(live, length)
        with self._job(live) as job, job.scope:
            draft = live.pending_summary
            keep = agent.context.keep_recent_tokens
            snapshot = await take_snapshot(self._database, live, keep, draft)
            # A summary is not worth its price for a sliver, as when the prefix itself is large.
            worthwhile = agent.context.idle_min_tokens // (2 if draft else 4)
            if snapshot and total_tokens(snapshot.plan.unread) < worthwhile:
                snapshot = None
            if not snapshot and not draft:
                return await _mark_examined(live, length)
            with announced(live, "idle") as finished:
                try:
                    if snapshot:
                        draft = await self._draft(live, agent, snapshot, job)
                finally:
                    if job.scope.cancel_called:  # A turn needed room, and could not wait for it.
                        finished.outcome = "superseded"
                job.planned.set()
                assert draft
                if draft.fallback_reason:
                    finished.reason = draft.fallback_reason
                else:
                    report(finished, draft, await self._settle(live, agent, draft, last_turn_at))
        return None

    def prepare(
        self, live: LiveThread, agent: Agent, keep_tokens: int, requests: Sequence[Message] = ()
    ) -> None:
        """Start a summary now, which stays pending until the policy has it applied."""
        if live.pending_summary or live in self._writing or live.head.fold.owed_from is not None:
            return
        marked = ExitStack()
        job = marked.enter_context(self._job(live))  # At once, so that no second one is begun.

        async def write() -> None:
            with marked, job.scope, suppress(NotFound):
                snapshot = await take_snapshot(self._database, live, keep_tokens, None, requests)
                if snapshot:
                    with traced(live, "prepare") as span:
                        draft, outcome = await self._draft(live, agent, snapshot, job), "failed"
                        if not draft.fallback_reason:
                            outcome = "held" if await keep_pending(live, draft) else "superseded"
                        end_trace(span, outcome, draft.method)

        self._tasks.spawn("context_compression", write)

    async def _draft(self, live: LiveThread, agent: Agent, snapshot: Snapshot, job: _Job) -> Draft:
        job.is_long = await self._writer.is_long(live, agent, snapshot)
        job.planned.set()
        draft = await self._writer.draft(live, agent, snapshot)
        if draft.fallback_reason:
            await back_off(live, agent)
        return draft

    async def _settle(
        self, live: LiveThread, agent: Agent, draft: Draft, last_turn_at: int | None
    ) -> str:
        """Apply the draft, unless the cache is worth more or the user came back meanwhile."""

        def user_is_back() -> bool:
            return live.thread.last_turn_at != last_turn_at and live.cache_is_warm(agent)

        if draft.fold.undo_to == live.head.number and not live.lock_queue and not user_is_back():
            if (await self._advisor.when_idle(live, agent, draft)).decision.action == "nothing":
                await self._look_again_when_cold(live, agent)
            else:
                block = await self._retriever.block(live, agent)
                async with self._if_at_rest(live) as lock:
                    if lock and draft.fold.undo_to == live.head.number and not user_is_back():
                        await self._compactor.apply(lock, draft, block, "idle")
                        return "compacted"
        return "held" if await keep_pending(live, draft) else "superseded"

    async def _look_again_when_cold(self, live: LiveThread, agent: Agent) -> None:
        change = live.change()
        change.set(idle_failures=0, idle_retry_at=self._advisor.cold_at(live, agent))
        await live.commit(change)

    @asynccontextmanager
    async def _if_at_rest(self, live: LiveThread) -> AsyncIterator[TurnLock | None]:
        """Take the turn lock if it is free.

        It is under the request mutex, so that a turn which arrives now is not told it is queued.
        """
        async with self._cache.serialized(live.id):
            lock = None if live.lock_queue else self._cache.enqueue(live, "idle")
            try:
                yield lock
            finally:
                if lock:
                    await lock.close()

    @contextmanager
    def _job(self, live: LiveThread) -> Iterator[_Job]:
        self._writing[live] = job = _Job()
        try:
            with self._cache.pinned(live.id):
                yield job
        finally:
            self._writing.pop(live, None)
            job.planned.set()
            job.done.set()


async def _mark_examined(live: LiveThread, length: int) -> None:
    change = live.change()
    change.set(idle_mark=min(length, live.thread.length))
    await live.commit(change)
