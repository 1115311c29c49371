"""Compaction that nobody waits for: it reads a snapshot, and locks the thread only to commit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import anyio

from sessiond.config.resolve import Agent
from sessiond.core.breaker import back_off_ms
from sessiond.core.clock import Clock
from sessiond.core.errors import NotFound
from sessiond.core.generations import Draft
from sessiond.core.messages import total_tokens
from sessiond.runtime.compaction.compactor import Compactor, announced, report
from sessiond.runtime.compaction.summary_writer import Snapshot, SummaryWriter, take_snapshot
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks
from sessiond.store.database import Database
from sessiond.store.queries import generations


class BackgroundCompactor:
    """Compacts idle threads, and writes summaries ahead of need for busy ones."""

    def __init__(
        self,
        cache: ThreadCache,
        compactor: Compactor,
        writer: SummaryWriter,
        *,
        clock: Clock,
        database: Database,
        tasks: Tasks,
        retriever: MemoryRetriever,
    ) -> None:
        self._cache = cache
        self._compactor = compactor
        self._writer = writer
        self._writing: dict[LiveThread, anyio.Event] = {}
        self._clock = clock
        self._database = database
        self._tasks = tasks
        self._retriever = retriever

    async def wait_for_summary(self, live: LiveThread) -> None:
        """Wait until no summary of this thread is being written in the background."""
        while done := self._writing.get(live):
            await done.wait()

    async def compact_idle(self, live: LiveThread, agent: Agent) -> None:
        """Compact an idle thread. If the user comes back meanwhile, the summary stays pending."""
        last_turn_at, length = live.thread.last_turn_at, live.thread.length
        with self._marked_as_writing(live):
            snapshot = await take_snapshot(
                self._database, live, agent.context.keep_recent_tokens, live.pending_summary
            )
            draft = live.pending_summary
            # A summary is not worth its price for a sliver, as when the prefix itself is large.
            worthwhile = agent.context.idle_min_tokens // (2 if draft else 4)
            if snapshot and total_tokens(snapshot.plan.unread) < worthwhile:
                snapshot = None
            if not snapshot and not draft:
                change = live.change()
                change.set(idle_mark=length)
                await live.commit(change)
                return
            with announced(live, "idle") as finished:
                if snapshot:
                    draft = await self._draft(live, agent, snapshot)
                assert draft
                if draft.fallback_reason:
                    finished.reason = draft.fallback_reason
                    return
                report(finished, draft, await self._settle(live, agent, draft, last_turn_at))

    def prepare(self, live: LiveThread, agent: Agent, keep_tokens: int) -> None:
        """Start a summary now, which stays pending until the window needs it."""
        resting = self._clock.now() < live.thread.idle_retry_at
        if (
            live.pending_summary
            or live in self._writing
            or resting
            or agent.context.compaction_method == "trim"
        ):
            return
        marked = ExitStack()
        # At once, so that no second summary is begun.
        marked.enter_context(self._marked_as_writing(live))

        async def write() -> None:
            with marked, suppress(NotFound):
                if snapshot := await take_snapshot(self._database, live, keep_tokens):
                    draft = await self._draft(live, agent, snapshot)
                    if not draft.fallback_reason:
                        await _keep_pending(live, draft)

        self._tasks.spawn("context_compression", write)

    async def _draft(self, live: LiveThread, agent: Agent, snapshot: Snapshot) -> Draft:
        draft = await self._writer.draft(live, agent, snapshot)
        if draft.fallback_reason:
            change, failures = live.change(), live.thread.idle_failures
            retry_at = change.now + back_off_ms(agent.context.summarizer_backoff_s, failures)
            change.set(idle_failures=failures + 1, idle_retry_at=retry_at)
            await live.commit(change)
        return draft

    async def _settle(
        self, live: LiveThread, agent: Agent, draft: Draft, last_turn_at: int | None
    ) -> str:
        """Apply the draft, unless the user came back while it was written."""

        def user_is_back() -> bool:
            had_a_turn = live.thread.last_turn_at != last_turn_at
            return bool(live.lock_queue) or (had_a_turn and live.cache_is_warm(agent))

        if not user_is_back():
            block = await self._retriever.block(live, agent)
            # Under the request mutex, so that a turn which arrives now is not told it is queued.
            async with self._cache.serialized(live.id):
                if draft.fold.undo_to == live.head.number and not user_is_back():
                    lock = self._cache.enqueue(live, "idle")
                    try:
                        await self._compactor.apply(lock, draft, block, "idle")
                    finally:
                        await lock.close()
                    return "compacted"
        return "held" if await _keep_pending(live, draft) else "superseded"

    @contextmanager
    def _marked_as_writing(self, live: LiveThread) -> Iterator[None]:
        self._writing[live] = done = anyio.Event()
        try:
            with self._cache.pinned(live.id):
                yield
        finally:
            self._writing.pop(live, None)
            done.set()


async def _keep_pending(live: LiveThread, draft: Draft) -> bool:
    """Store a draft as the pending summary. Returns False if the head has moved on."""
    if draft.fold.undo_to != live.head.number:
        return False
    if draft is live.pending_summary:
        return True
    change = live.change()
    change.also(generations.save_pending_summary, live.thread.pk, draft)
    change.effects.append(lambda: setattr(live, "pending_summary", draft))
    await live.commit(change)
    return True
