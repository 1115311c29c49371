"""Applies a draft to a thread, and runs the compaction that a client asks for."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace

import anyio

from sessiond.compaction import clearing, user_words
from sessiond.compaction.clearing import Candidate
from sessiond.compaction.plan import pinned_groups
from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.breaker import back_off_ms
from sessiond.core.clock import Clock
from sessiond.core.generations import LAYOUT, Draft, Generation, MemoryBlock
from sessiond.core.messages import Message, total_tokens
from sessiond.prompt.sizes import measured
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params, results
from sessiond.protocol.events import CompactionFinished, CompactionStarted
from sessiond.runtime.compaction.summary_writer import (
    Snapshot,
    SummaryWriter,
    candidates,
    take_snapshot,
)
from sessiond.runtime.config import Config
from sessiond.runtime.memory.extractor import MemoryExtractor
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.store.database import Database
from sessiond.store.queries import generations
from sessiond.tracing import spans

log = logging.getLogger(__name__)


@contextmanager
def announced(live: LiveThread, trigger: str) -> Iterator[CompactionFinished]:
    """Tell subscribers that a compaction began and, whatever happens, how it ended."""
    live.announce(CompactionStarted(trigger=trigger))
    finished = CompactionFinished(trigger=trigger, outcome="failed")
    with traced(live, trigger) as span:
        try:
            yield finished
        finally:
            live.announce(finished)
            end_trace(span, finished.outcome, finished.method)


def traced(live: LiveThread, trigger: str) -> AbstractContextManager[spans.Span]:
    """Record the block as a compaction's span."""
    about: spans.Attributes = {
        spans.CONVERSATION: live.id,
        "sessiond.compaction.trigger": trigger,
        "sessiond.compaction.tokens_before": live.thread.tokens,
    }
    return spans.span("compaction", about)


def end_trace(span: spans.Span, outcome: str, method: str | None) -> None:
    """Say on a compaction's span how it ended."""
    span.set({"sessiond.compaction.outcome": outcome, "sessiond.compaction.method": method})
    if outcome == "failed":
        span.fail("compaction_failed")


def report(finished: CompactionFinished, draft: Draft, outcome: str = "compacted") -> None:
    """Fill in the event that says how a compaction ended."""
    finished.outcome, finished.method, finished.reason = (
        outcome,
        draft.method,
        draft.fallback_reason,
    )


async def keep_pending(live: LiveThread, draft: Draft) -> bool:
    """Store a draft as the pending summary. Returns False if the head has moved on."""
    if draft.fold.undo_to != live.head.number:
        return False
    if draft is not live.pending_summary:
        change = live.change()
        change.also(generations.save_pending_summary, live.thread.pk, draft)
        change.effects.append(lambda: setattr(live, "pending_summary", draft))
        await live.commit(change)
    return True


async def back_off(live: LiveThread, agent: Agent) -> None:
    """Record that a summary in the background failed, and when to try again."""
    change, failures = live.change(), live.thread.idle_failures
    retry_at = change.now + back_off_ms(agent.context.summarizer_backoff_s, failures)
    change.set(idle_failures=failures + 1, idle_retry_at=retry_at)
    await live.commit(change)


class Compactor:
    """Commits a draft as a thread's next generation, and serves `thread/compact`."""

    def __init__(
        self,
        cache: ThreadCache,
        retriever: MemoryRetriever,
        extractor: MemoryExtractor,
        writer: SummaryWriter,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
    ) -> None:
        self._writer = writer
        self._extractor = extractor
        self._retriever = retriever
        self._cache = cache
        self._config = config
        self._clock = clock
        self._database = database
        self._counter = counter

    async def compact(self, wanted: params.ThreadCompact) -> results.CompactResult:
        """Compact a thread under its turn lock, or only preview the result for a dry run."""
        if wanted.dry_run:
            async with self._cache.open(wanted.thread_id) as live:
                planned = await self._plan(live, wanted)
                return (
                    await self._preview(live, planned) if isinstance(planned, Snapshot) else planned
                )
        async with self._cache.locked(wanted.thread_id, "compact") as lock:
            live = lock.live
            planned = await self._plan(live, wanted)
            if not isinstance(planned, Snapshot):
                return planned
            agent = self._config.agent(live.thread)
            await lock.commit(live.change())
            with announced(live, "request") as finished:
                draft = await self._writer.draft(live, agent, planned, wanted.instructions)
                with anyio.move_on_after(agent.memory.block_deadline_ms / 1000):
                    # Wait for extraction, so that the new block has what is being learned.
                    async with self._extractor.lock(live):
                        pass
                block = await self._retriever.block(live, agent)
                receipt = await self.apply(lock, draft, block, "request")
                report(finished, draft)
            return _compacted(receipt, planned.head.number + 1)

    async def apply(
        self,
        lock: TurnLock,
        draft: Draft,
        block: MemoryBlock,
        trigger: str,
        requests: Sequence[Message] = (),
    ) -> results.Receipt:
        """Seal the head and open its successor. A turn passes its requests, and keeps the lock."""
        live = lock.live
        assert draft.fold.undo_to == live.head.number
        successor, receipt = await self.successor(live, draft, block, trigger, requests)
        change = live.change()
        change.set_head(successor, receipt.tokens_after - sum(successor.segments.values()))
        change.set(idle_mark=draft.examined)
        if draft.method != "clear" and draft.fold.owed_from is None:
            change.set(idle_failures=0, idle_retry_at=0)
        await lock.commit(change, release=not requests)
        if span := spans.current():
            span.set({"sessiond.compaction.tokens_after": receipt.tokens_after})
        log.info(
            "[context_compression] compacted thread=%s trigger=%s method=%s tokens=%d->%d",
            live.id,
            trigger,
            draft.method,
            receipt.tokens_before,
            receipt.tokens_after,
        )
        return receipt

    async def clear(
        self,
        lock: TurnLock,
        chosen: Sequence[Candidate],
        trigger: str,
        requests: Sequence[Message] = (),
    ) -> None:
        """Put stubs in place of the chosen messages' bulk. The memory block stays as it is."""
        live, started = lock.live, self._clock.ticks()
        with announced(live, trigger) as finished:
            head, sent = live.head, list((await live.head_messages()).messages)
            new = await workers.run(
                clearing.stubs, chosen, sent, head.fold.digest, self._counter.count_now
            )
            fold = clearing.with_stubs(head.fold, new, live.thread.length - 1)
            took_ms = self._clock.ticks() - started
            draft = Draft(
                replace(fold, undo_to=head.number),
                "clear",
                live.thread.idle_mark,
                duration_ms=took_ms,
            )
            await self.apply(lock, draft, head.block, trigger, requests)
            report(finished, draft)

    async def successor(
        self,
        live: LiveThread,
        draft: Draft,
        block: MemoryBlock,
        trigger: str,
        requests: Sequence[Message] = (),
    ) -> tuple[Generation, results.Receipt]:
        """Build the generation that a draft would open, and its receipt. Nothing is stored.

        Pins and messages that came after the draft was written are carried over.
        """
        head, messages = await candidates(self._database, live)
        before = [message for message in messages if message.depth < draft.fold.end]
        staying = {*live.thread.pins, *(request.depth for request in requests)}
        kept = pinned_groups(
            before, staying.union(head.fold.kept if draft.method == "clear" else ())
        )
        pinned = {message.depth for message in pinned_groups(messages, live.thread.pins)}
        stubs = tuple(stub for stub in draft.fold.stubs if stub.depth not in pinned)
        fold = replace(draft.fold, kept=tuple(message.depth for message in kept), stubs=stubs)
        fold = user_words.with_quotes(fold, await self._retriever.current_quotes(live, fold))
        is_unanswered = head.notice and head.notice[0] in (request.depth for request in requests)
        changes = {"fold": fold, "block": block, "notice": head.notice if is_unanswered else None}
        prefix = head.prefix if draft.method == "clear" else replace(head.prefix, layout=LAYOUT)
        successor = head.successor("compact", self._clock.now(), prefix=prefix, **changes)
        successor = await measured(successor, self._counter, like=head)
        folded = [message for message in before if message.depth >= head.fold.end] or before
        new_stubs = {s.depth: s for s in fold.stubs if not head.fold.stub_at(s.depth)}
        if draft.method == "clear":
            folded = [message for message in messages if message.depth in new_stubs]
        folded = folded or messages[:1]  # A backlog's summary folds nothing more.
        shown = total_tokens(kept) + total_tokens(messages[len(before) :])
        shown -= sum(stub.saved_tokens for stub in new_stubs.values())
        receipt = results.Receipt(
            trigger=trigger,
            method=draft.method,
            model=draft.model,
            fallback_reason=draft.fallback_reason,
            tokens_before=live.thread.tokens,
            tokens_after=sum(successor.segments.values()) + shown,
            folded=results.FoldedRange(
                first_message_id=folded[0].id,
                last_message_id=folded[-1].id,
                messages=len(folded),
                tokens=total_tokens(folded),
            ),
            usage=results.Usage(**asdict(draft.usage)),
            duration_ms=draft.duration_ms,
            left_out=list(draft.left_out),
        )
        return replace(successor, receipt=receipt.model_dump()), receipt

    async def _plan(
        self, live: LiveThread, wanted: params.ThreadCompact
    ) -> Snapshot | results.CompactResult:
        await self._counter.settled()
        thread = live.thread
        unchanged = results.CompactResult(
            outcome="",
            tokens_before=thread.tokens,
            tokens_after=thread.tokens,
            generation=thread.head,
            dry_run=wanted.dry_run,
        ).model_dump(exclude={"outcome", "reason"})
        if not thread.length:
            return results.Empty(**unchanged)
        if thread.tokens < wanted.min_tokens:
            return results.Skipped(**unchanged, reason="under_min_tokens")
        keep = wanted.keep_recent_tokens
        if keep is None:
            keep = self._config.agent(thread).context.keep_recent_tokens
        planned = await take_snapshot(self._database, live, keep)
        return planned or results.Skipped(**unchanged, reason="nothing_to_fold")

    async def _preview(self, live: LiveThread, planned: Snapshot) -> results.CompactResult:
        """Work out the result of a dry run.

        With no summary written, `tokens_after` allows for the longest one that is accepted.
        """
        agent = self._config.agent(live.thread)
        method = agent.context.compaction_method
        model = agent.summarizer.name if method == "summary" else None
        draft = Draft(
            await self._writer.fold(agent, planned, "" if model else None),
            method,
            planned.examined,
            model,
        )
        _, receipt = await self.successor(live, draft, live.head.block, "request")
        if model:
            source = receipt.folded.tokens + planned.head.segments.get("summary", 0)
            receipt.tokens_after += min(agent.context.summarizer_max_output_tokens, source)
        return _compacted(receipt, planned.head.number, dry_run=True)


def _compacted(
    receipt: results.Receipt, generation: int, dry_run: bool = False
) -> results.Compacted:
    return results.Compacted(
        tokens_before=receipt.tokens_before,
        tokens_after=receipt.tokens_after,
        generation=generation,
        method=receipt.method,
        reason=receipt.fallback_reason,
        dry_run=dry_run,
        receipt=receipt,
    )
