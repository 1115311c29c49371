"""Shortens a thread before a turn's model calls: as the policy decides, and so that they fit."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sessiond.compaction.fold import Room
from sessiond.compaction.plan import pinned_groups
from sessiond.config.resolve import Agent
from sessiond.core.errors import ContextOverflow
from sessiond.core.generations import Draft
from sessiond.core.messages import Message, total_tokens
from sessiond.protocol.events import CompactionFinished
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.runtime.compaction.advisor import CompactionAdvisor
from sessiond.runtime.compaction.background import BackgroundCompactor
from sessiond.runtime.compaction.backlog import BacklogFolder
from sessiond.runtime.compaction.compactor import Compactor, announced, report
from sessiond.runtime.compaction.summary_writer import SummaryWriter, take_snapshot
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.state.head_messages import HeadMessages
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.store.database import Database

log = logging.getLogger(__name__)

_BELIEVABLE_SCALES = (0.5, 8.0)
_CALIBRATE_FROM_TOKENS = 500
"""In a shorter request the chat template's own tokens would swamp the ratio."""


def token_scale(counted: int, reported: int | None, previous: float) -> float:
    """Return the ratio of the provider's token count to ours, or `previous` if in doubt."""
    if not reported or counted < _CALIBRATE_FROM_TOKENS:
        return previous
    low, high = _BELIEVABLE_SCALES
    return round(min(reported / counted, high), 3) if reported / counted >= low else previous


class CompactionParts(NamedTuple):
    """All that a turn compacts with."""

    compactor: Compactor
    writer: SummaryWriter
    background: BackgroundCompactor
    advisor: CompactionAdvisor
    backlog: BacklogFolder


class ContextBudget:
    """Carries out one turn's compactions, and keeps its requests inside the model's window."""

    def __init__(
        self,
        lock: TurnLock,
        agent: Agent,
        requests: Sequence[Message],
        warn: Callable[[str], None],
        parts: CompactionParts,
        *,
        database: Database,
        catalogue: Catalogue,
        retriever: MemoryRetriever,
    ) -> None:
        self._lock = lock
        self._live = lock.live
        self._agent = agent
        self._requests = requests
        self._warn = warn
        self._compactor, self._writer, self._background, self._advisor, self._backlog = parts
        self._said_why = False
        self._database = database
        self._catalogue = catalogue
        self._retriever = retriever

    @property
    def _window(self) -> int:
        """The model's window, in our own tokens."""
        return self._advisor.window(self._live, self._agent)

    @property
    def _keep(self) -> int:
        return min(self._agent.context.keep_recent_tokens, self._window // 4)

    def _floor(self, head_messages: HeadMessages | None) -> int:
        """Count the tokens that no compaction removes.

        They are those of the prefix, a summary, pins, the request and the last group.
        """
        staying = self._staying(head_messages.messages if head_messages else [])
        return sum(self._live.head.segments.values()) + total_tokens(staying)

    def _staying(self, seen: Sequence[Message]) -> Sequence[Message]:
        last = next((m.depth for m in reversed(seen) if m.role != "tool"), -1)
        requests = (request.depth for request in self._requests)
        return pinned_groups(seen, {*self._live.thread.pins, *requests, last})

    def _past(self, share: float) -> bool:
        """Whether the thread fills more than a share of the window. A guess at it never counts."""
        is_known = self._catalogue.is_window_known(self._agent.model)
        return is_known and self._live.thread.tokens > self._window * share

    async def before_call(self) -> None:
        """Do what the policy decides, and then make sure that the request fits."""
        live, agent, threshold = self._live, self._agent, self._agent.context.compact_at
        advice = await self._advisor.before_call(live, agent, self._requests)
        if advice.decision.action == "apply_summary" and (draft := live.pending_summary):
            with announced(live, advice.decision.trigger) as finished:
                await self._apply(draft, finished)
            # The cache is lost now, so whatever else can go should go with it.
            advice = await self._advisor.before_call(live, agent, self._requests)
        action, trigger, _ = advice.decision
        if action == "clear":
            await self._compactor.clear(self._lock, advice.to_clear, trigger, self._requests)
        elif action == "summarize" and trigger == "economy":
            self._background.prepare(live, agent, advice.keep_tokens, self._requests)
        elif action == "summarize" and trigger == "prepare":
            self._prepare()
        if self._past(threshold):
            await self._make_room(threshold)
        await self._limit_bytes()
        self._backlog.resume(live, agent)

    @property
    def is_filling(self) -> bool:
        return self._past(self._agent.context.prepare_at)

    async def look_ahead(self) -> None:
        """After a turn, start the summary that a window which is filling will need."""
        advice = await self._advisor.before_call(self._live, self._agent)
        if advice.decision.action == "summarize":
            self._prepare()

    def _prepare(self) -> None:
        room = self._window * self._agent.context.prepare_at
        can_help = self._floor(self._live.loaded_head_messages) < room
        if can_help and self._advisor.may_summarize(self._live, self._agent):
            self._background.prepare(self._live, self._agent, self._keep)

    async def room_for_results(self) -> int:
        """Count the tokens that tool results may take, if all that can be folded is."""
        window = self._window
        live, floor = self._live, self._live.thread.tokens
        if floor > window // 4:  # Below that, the walk over its messages would gain little.
            floor = self._floor(await live.head_messages()) - live.head.segments.get("summary", 0)
        if not self._catalogue.is_window_known(self._agent.model):
            floor = 0  # Or a long thread would be taken to have no room left.
        digest = sum(Room.within(window, self._agent.context))
        return max(window - floor - digest - window // 10, window // 10)

    async def after_overflow(self) -> bool:
        """Compact after the provider reports an overflow, since it knows better than our count.

        Returns whether anything was folded.
        """
        model, thread = self._agent.model, self._live.thread
        refused = round(thread.tokens * thread.token_scale)
        # A smaller request may have been refused for its bytes, which says nothing of the window.
        if not self._catalogue.is_window_known(model) and refused > model.context_window:
            self._catalogue.learn_window(model, refused)
        return await self._compact("overflow", min(self._keep, self._live.thread.tokens // 4))

    def explained(self, error: ContextOverflow) -> ContextOverflow:
        """Add to an overflow error why compaction cannot help."""
        return ContextOverflow(
            f"{error.message} Compaction cannot help: {self._why()}.",
            "Shorten the message, the instructions or the tools, unpin messages, or use a model "
            "with a larger window.",
            **error.details,
        )

    async def _make_room(self, threshold: float) -> None:
        """Compact to get under the threshold: two tries at most, and none that is hopeless."""
        live = self._live
        for keep in (self._keep, 0):
            # Past the whole window, it is worth compacting just to get back inside it.
            goal = self._window * (1.0 if self._past(1.0) else threshold)
            if self._floor(await live.head_messages()) < goal:
                await self._compact("window", keep)
            if not self._past(threshold):
                return
        if not self._said_why:
            self._said_why, why = True, self._why()
            log.warning("[context_compression] stopped thread=%s: %s", live.id, why)
            live.announce(CompactionFinished(trigger="window", outcome="futile", reason=why))

    async def _limit_bytes(self) -> None:
        """Compact if the messages hold too many bytes, down to a quarter of the limit."""
        for most in (self._keep, 0):
            seen = await self._live.head_messages()
            if seen.size <= seen.max_bytes and seen.is_whole:
                return
            room, keep = seen.max_bytes // 4, 0
            if (
                seen.is_whole
                and seen.size - sum(m.size for m in self._staying(seen.messages)) < room
            ):
                return
            for message in reversed(seen.messages):
                if (room := room - seen.size_of(message)) < 0:
                    break
                keep += message.tokens
            await self._compact("size", min(keep, most))

    async def _compact(self, trigger: str, keep: int) -> bool:
        live = self._live
        await self._background.finish_or_drop(live)
        draft, snapshot = live.pending_summary, None
        if not draft or trigger == "overflow" or not await self._is_enough(draft):
            snapshot = await take_snapshot(self._database, live, keep, draft, self._requests)
        if not draft and not snapshot:
            return False
        with announced(live, trigger) as finished:
            if snapshot:
                later = await self._writer.is_long(live, self._agent, snapshot)
                draft = await self._writer.draft(live, self._agent, snapshot, later=later)
            assert draft
            await self._apply(draft, finished)
        return True

    async def _is_enough(self, draft: Draft) -> bool:
        live = self._live
        _, receipt = await self._compactor.successor(
            live, draft, live.head.block, "", self._requests
        )
        return receipt.tokens_after <= self._window * self._agent.context.compact_at

    async def _apply(self, draft: Draft, finished: CompactionFinished) -> None:
        block = await self._retriever.block(self._live, self._agent)
        await self._compactor.apply(self._lock, draft, block, finished.trigger, self._requests)
        report(finished, draft)
        if draft.fallback_reason:
            self._warn(f"Older messages were trimmed with no summary: {draft.fallback_reason}.")

    def _why(self) -> str:
        return (
            "the prompt, the tools, the summary, pins and the newest messages alone take "
            f"{self._floor(self._live.loaded_head_messages)} tokens, in a window of {self._window}"
        )
