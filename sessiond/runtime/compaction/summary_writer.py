"""Writes the fold for a compaction: plans the cut, then summarizes or trims. Changes no thread."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from sessiond.compaction import costs, user_words
from sessiond.compaction.acceptance import BadSummary
from sessiond.compaction.fold import Room, next_fold
from sessiond.compaction.plan import Plan, plan
from sessiond.compaction.summarize import Summarizer
from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.attachments import without_media
from sessiond.core.breaker import Breaker
from sessiond.core.clock import Clock
from sessiond.core.errors import LimitExceeded, ProviderError
from sessiond.core.generations import Draft, Fold, Generation, since
from sessiond.core.messages import Message
from sessiond.core.usage import Usage
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol.paging import PageSize
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.runtime.compaction.extension import WarmSummarizer
from sessiond.runtime.memory.extractor import MemoryExtractor
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import messages
from sessiond.tools.registry import offers

log = logging.getLogger(__name__)

FAILURES = (BadSummary, ProviderError, LimitExceeded)

_PAGE = PageSize(1000, 16 * 2**20)
_CALLS_A_TURN_WAITS_FOR = 3
_INLINE_MESSAGES = 2000
_MESSAGES_TO_QUOTE = 2000
"""How far back a fold that has no quotes, as one of an earlier release, is read for them."""


@dataclass(frozen=True)
class Snapshot:
    """A plan, and what it was made from."""

    head: Generation
    earlier: Draft | None
    """A pending summary that this one builds on."""
    plan: Plan

    @property
    def examined(self) -> int:
        """The thread's length when the plan was made."""
        return self.plan.tail[-1].depth + 1 if self.plan.tail else self.plan.end

    @property
    def base(self) -> Fold:
        """The fold that the new one builds on."""
        return self.earlier.fold if self.earlier else self.head.fold


async def candidates(database: Database, live: LiveThread) -> tuple[Generation, list[Message]]:
    """Return the head, and the messages a successor could show: visible ones, and pins whole."""
    head_messages = await live.head_messages()
    head, found = live.head, list(head_messages.messages)
    for depth in live.thread.pins:
        may_be_cleared = head.fold.stubs and depth <= head.fold.cleared_at
        if (may_be_cleared or not head.shows(depth)) and depth not in head.set_aside:
            group = await database.read(messages.group_at, head.branch, depth)
            merged = {m.depth: m for m in (*found, *head.readable(group))}
            found = [merged[depth] for depth in sorted(merged)]
    return head, found


async def take_snapshot(
    database: Database,
    live: LiveThread,
    keep_tokens: int,
    earlier: Draft | None = None,
    requests: Sequence[Message] = (),
) -> Snapshot | None:
    """Plan a cut of the thread as it is now. Returns None if there is nothing to fold."""
    head, visible = await candidates(database, live)
    if earlier and earlier.fold.undo_to != head.number:
        earlier = None
    pinned = {*live.thread.pins, *(request.depth for request in requests)}
    base = earlier.fold if earlier else head.fold
    cut = partial(plan, visible, base, keep_tokens, pinned, in_turn=bool(requests))
    planned = cut() if len(visible) <= _INLINE_MESSAGES else await workers.run(cut)
    return Snapshot(head, earlier, planned) if planned else None


class SummaryWriter:
    """Turns a snapshot into a draft, by asking the summarizer or by trimming."""

    def __init__(
        self,
        extractor: MemoryExtractor,
        warm: WarmSummarizer,
        *,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        catalogue: Catalogue,
        meter: UsageMeter,
    ) -> None:
        self._extractor = extractor
        self._warm = warm
        self.breakers: dict[str, Breaker] = defaultdict(lambda: Breaker(clock, 1))
        self._clock = clock
        self._database = database
        self._counter = counter
        self._catalogue = catalogue
        self._meter = meter

    async def draft(
        self,
        live: LiveThread,
        agent: Agent,
        snapshot: Snapshot,
        steering: str | None = None,
        later: bool = False,
    ) -> Draft:
        """Write a snapshot's draft.

        If the summarizer fails, or its work is left for `later`, it is a trim with a
        `fallback_reason`.
        """
        started = self._clock.ticks()
        summary = failure = None
        summarizer = await self.summarizer(live, agent)
        if agent.context.compaction_method == "summary":
            self._extractor.before_fold(live, agent)
            if later:
                failure = "their summary is being written in the background"
            else:
                try:
                    summary = await self._summarize(live, summarizer, agent, snapshot, steering)
                except FAILURES as error:
                    failure = why_it_failed(error)
        if failure:
            log.warning("[context_compression] no summary thread=%s: %s", live.id, failure)
        left_out = [] if summary is None else summarizer.left_out
        if left_out:
            log.warning("[context_compression] declined thread=%s: %s", live.id, " ".join(left_out))
        earlier = snapshot.earlier
        fold, base = await self.fold(agent, snapshot, summary), snapshot.base
        if failure:
            fold = replace(fold, owed_from=base.end if base.owed_from is None else base.owed_from)
        return Draft(
            fold=fold,
            method="trim" if summary is None else "summary",
            examined=snapshot.examined,
            model=None if summary is None else agent.summarizer.name,
            fallback_reason=failure,
            usage=Usage.total([*([earlier.usage] if earlier else []), *summarizer.usages]),
            duration_ms=self._clock.ticks() - started + (earlier.duration_ms if earlier else 0),
            left_out=[*(earlier.left_out if earlier else ()), *left_out],
        )

    async def summarizer(self, live: LiveThread, agent: Agent) -> Summarizer:
        if agent.context.compaction_method == "summary":
            await self._catalogue.prepare(agent.summarizer)
        ask = partial(self._meter.ask_summarizer, live.thread, agent, "summary")
        return Summarizer(self._catalogue, self._counter, agent, ask)

    async def is_long(self, live: LiveThread, agent: Agent, snapshot: Snapshot) -> bool:
        """Whether a summary would take too many calls for a turn to wait for it."""
        is_full = agent.context.summarizer_tool_rendering == "full"
        tokens = costs.marker_tokens(snapshot.plan.unread, is_full)
        calls = (await self.summarizer(live, agent)).calls_needed(tokens)
        return snapshot.base.owed_from is not None or calls > _CALLS_A_TURN_WAITS_FOR

    @contextmanager
    def calling(self, agent: Agent) -> Iterator[None]:
        """Guard calls to the summarizer with its breaker."""
        breaker = self.breakers[agent.summarizer.name]
        if breaker.is_open:
            raise BadSummary("the summarizer failed a moment ago, and its breaker is open")
        source = "config" if agent.context.summarizer_model else "turn"
        log.info("[context_compression] summarizer model=%s source=%s", agent.summarizer.id, source)
        try:
            yield
        except ProviderError as error:
            if error.retryable:  # An outage. Any other failure may be this thread's alone.
                breaker.failed(agent.context.summarizer_backoff_s)
            raise
        breaker.succeeded()

    async def read(self, head: Generation, runs: Sequence[range]) -> list[Message]:
        """Read messages as a summarizer may see them: uncleared, and without images' data."""
        found: list[Message] = []
        while runs and (page := await self._database.read(messages.page, head.branch, runs, _PAGE)):
            found += (replace(m, parts=without_media(m.parts)) for m in head.readable(page))
            runs = since(runs, page[-1].depth + 1)
        return found

    async def fold(self, agent: Agent, snapshot: Snapshot, summary: str | None) -> Fold:
        """Build a snapshot's fold around a summary. With None, the messages are only trimmed."""
        base = snapshot.base
        room = Room.within(self._catalogue.context_window(agent.model), agent.context)
        offset, count = self._clock.utc_offset(), self._counter.count_now
        if room.user_words and base.end and not base.quotes:
            folded = await self.read(snapshot.head, [range(base.end)[-_MESSAGES_TO_QUOTE:]])
            choose = partial(user_words.choose, (), folded, room.user_words, offset, count)
            base = replace(base, quotes=await workers.run(choose))
        tools = snapshot.head.prefix.tools
        has_tools, has_history = bool(tools.advertised), offers(tools, "history")
        planned = replace(snapshot.plan, unread=await self._uncleared(snapshot))
        fold = await workers.run(
            next_fold, base, planned, summary, room, has_tools, has_history, offset, count
        )
        return replace(fold, undo_to=snapshot.head.number)

    async def _uncleared(self, snapshot: Snapshot) -> tuple[Message, ...]:
        """Return the messages to be folded, with the originals in place of their stubs."""
        head, unread = snapshot.head, snapshot.plan.unread
        runs = [range(m.depth, m.depth + 1) for m in unread if head.fold.stub_at(m.depth)]
        originals = {message.depth: message for message in await self.read(head, runs)}
        return tuple(originals.get(message.depth, message) for message in unread)

    async def _summarize(
        self,
        live: LiveThread,
        summarizer: Summarizer,
        agent: Agent,
        snapshot: Snapshot,
        steering: str | None,
    ) -> str:
        head, base, unread = snapshot.head, snapshot.base, []
        with self.calling(agent):
            if base.owed_from is not None:
                unread = await self.read(head, [range(base.owed_from, base.end)])
            elif not snapshot.earlier and (
                text := await self._warm.summary(
                    live, agent, head, snapshot.plan, summarizer, steering
                )
            ):
                return text
            unread += await self._uncleared(snapshot)
            offset = self._clock.utc_offset()
            return await summarizer.summarize(base.summary, unread, steering, offset)


def why_it_failed(error: Exception) -> str:
    """Describe one of `FAILURES`, in words that are safe to log."""
    if isinstance(error, ProviderError):
        return f"the summarizer failed ({error.kind})"
    if isinstance(error, LimitExceeded):
        return f"a spending cap was reached ({error.details['limit']})"
    return str(error)
