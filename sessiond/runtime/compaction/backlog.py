"""Summarizes, in the background, the messages that were trimmed for want of a summary.

It works a stretch at a time, and goes on through later trims, which only add to the backlog. So a
busy thread cannot keep it from ending, and a failure loses only the stretch at hand.
"""

import logging
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import anyio

from sessiond.compaction.fold import with_summary
from sessiond.config.resolve import Agent
from sessiond.core.clock import Clock
from sessiond.core.errors import NotFound, SessiondError
from sessiond.core.generations import Draft
from sessiond.core.messages import groups
from sessiond.core.usage import Usage
from sessiond.runtime.compaction.advisor import CompactionAdvisor
from sessiond.runtime.compaction.compactor import announced, back_off, keep_pending, report
from sessiond.runtime.compaction.summary_writer import FAILURES, SummaryWriter, why_it_failed
from sessiond.runtime.config import Config
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks

log = logging.getLogger(__name__)

_STRETCH_MESSAGES = 200


class BacklogFolder:
    """Writes the summary that a thread's trimmed messages are owed, and leaves it pending."""

    def __init__(
        self,
        cache: ThreadCache,
        writer: SummaryWriter,
        advisor: CompactionAdvisor,
        *,
        config: Config,
        clock: Clock,
        tasks: Tasks,
    ) -> None:
        self._cache = cache
        self._writer = writer
        self._advisor = advisor
        self._running: dict[LiveThread, anyio.Event] = {}
        self._config = config
        self._clock = clock
        self._tasks = tasks

    def resume(self, live: LiveThread, agent: Agent) -> None:
        """Start on a thread's backlog, if it has one and the summarizer is not resting."""
        if held := self._claim(live, agent):
            self._tasks.spawn("context_compression", partial(self._run, live, agent, held))

    async def fold(self, live: LiveThread, agent: Agent) -> bool:
        """Like `resume`, but in the caller's task. Returns whether there was anything to do."""
        if held := self._claim(live, agent):
            await self._run(live, agent, held)
        return bool(held)

    async def wait(self, live: LiveThread) -> None:
        while done := self._running.get(live):
            await done.wait()

    def _claim(self, live: LiveThread, agent: Agent) -> ExitStack | None:
        is_owed = live.head.fold.owed_from is not None and not live.pending_summary
        if not is_owed or live in self._running or not self._advisor.may_summarize(live, agent):
            return None
        held = ExitStack()
        held.enter_context(self._cache.pinned(live.id))
        self._running[live] = anyio.Event()
        held.callback(lambda: self._running.pop(live).set())
        return held

    async def _run(self, live: LiveThread, agent: Agent, held: ExitStack) -> None:
        with held, suppress(NotFound), announced(live, "backlog") as finished:
            draft, failure = await self._draft(live, agent)
            if draft and await keep_pending(live, draft):
                report(finished, draft, "held")
            elif not failure:
                finished.outcome = "superseded"
            if failure:
                log.warning("[context_compression] no summary thread=%s: %s", live.id, failure)
                finished.reason = failure
                await back_off(live, agent)
                wait_s = (live.thread.idle_retry_at - self._clock.now()) / 1000
                retry = partial(self._retry, live.id)
                self._tasks.spawn_later("context_compression", max(wait_s, 0) + 1, retry)

    async def _retry(self, thread_id: str) -> None:
        with suppress(SessiondError):  # It was deleted, or another daemon has it.
            async with self._cache.open(thread_id) as live:
                self.resume(live, await self._config.prepared_agent(live.thread))

    async def _draft(self, live: LiveThread, agent: Agent) -> tuple[Draft | None, str | None]:
        """Summarize as much of the backlog as it can, and say what stopped it, if anything did."""
        began, started, failure = live.head, self._clock.ticks(), None
        summary, done = began.fold.summary, began.fold.owed_from or 0
        redactions, branch = live.redactions, began.branch

        def is_still_owed() -> bool:
            fold = live.head.fold
            return (
                (fold.summary, fold.owed_from) == (began.fold.summary, began.fold.owed_from)
                and fold.end >= done
                and live.head.branch.shared_length(branch, done) == done
                and live.redactions == redactions
            )

        summarizer = await self._writer.summarizer(live, agent)
        try:
            while is_still_owed() and done < (head := live.head).fold.end:
                stop = min(head.fold.end, done + _STRETCH_MESSAGES)
                stretch = await self._writer.read(head, [range(done, stop)])
                if stop < head.fold.end and len(whole := groups(stretch)) > 1:
                    stretch, stop = stretch[: -len(whole[-1])], whole[-1][0].depth
                with self._writer.calling(agent):
                    summary = await summarizer.summarize(
                        summary, stretch, None, self._clock.utc_offset()
                    )
                branch, done = head.branch, stop
                await live.commit(live.change())  # Raises NotFound if the thread was deleted.
        except FAILURES as error:
            failure = why_it_failed(error)
        head = live.head
        if not is_still_owed() or (failure and done == began.fold.owed_from):
            return None, failure
        fold = with_summary(head.fold, summary, done if done < head.fold.end else None)
        draft = Draft(
            fold=replace(fold, undo_to=head.number),
            method="summary",
            examined=live.thread.idle_mark,
            model=agent.summarizer.name,
            usage=Usage.total(summarizer.usages),
            duration_ms=self._clock.ticks() - started,
            left_out=summarizer.left_out,
        )
        return draft, failure
