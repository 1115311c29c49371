"""Keeps each model call of a turn inside the model's window."""

import logging

from sessiond.config.resolve import Agent
from sessiond.core.errors import ContextOverflow
from sessiond.core.generations import Draft
from sessiond.core.messages import Message
from sessiond.protocol.events import CompactionFinished
from sessiond.runtime.background import BackgroundCompactor, cache_is_warm
from sessiond.runtime.compactor import Compactor, announced, report
from sessiond.runtime.drafting import take_snapshot
from sessiond.runtime.lock import Hold

log = logging.getLogger(__name__)

_BELIEVABLE_SCALES = (0.5, 8.0)
_CALIBRATE_FROM_TOKENS = 500
"""In a shorter request the chat template's own tokens would swamp the ratio."""


def token_scale(counted: int, reported: int | None, previous: float) -> float:
    """How the provider's count relates to ours."""
    if not reported or counted < _CALIBRATE_FROM_TOKENS:
        return previous
    low, high = _BELIEVABLE_SCALES
    return round(min(reported / counted, high), 3) if reported / counted >= low else previous


class Budget:
    def __init__(
        self,
        hold: Hold,
        agent: Agent,
        request: Message,
        compactor: Compactor,
        background: BackgroundCompactor,
    ) -> None:
        self._hold = hold
        self._live = hold.live
        self._agent = agent
        self._request = request
        self._compactor = compactor
        self._background = background

    @property
    def _window(self) -> int:
        """The model's window, in our own tokens."""
        window = self._live.services.gateway.context_window(self._agent.model)
        return int(window / self._live.thread.token_scale)

    @property
    def _keep(self) -> int:
        return min(self._agent.context.keep_recent_tokens, self._window // 4)

    @property
    def _fixed(self) -> int:
        """What no compaction can remove."""
        segments = self._live.head.segments
        return sum(segments.values()) - segments.get("summary", 0) + self._request.tokens

    def _past(self, share: float) -> bool:
        return self._live.thread.tokens > self._window * share

    async def before_call(self) -> None:
        live, threshold = self._live, self._agent.context.compact_at
        if live.held and not cache_is_warm(live, self._agent):
            with announced(live, "cold_cache") as finished:
                await self._apply(live.held, finished)
        if not self._past(threshold):
            live.over_budget = False
            self.look_ahead()
        elif not live.over_budget:
            for keep in (self._keep, 0):
                await self._compact("window", keep, self._window // 2)
                if not self._past(threshold):
                    return
            live.over_budget = True
            log.warning("[context_compression] stopped thread=%s: %s", live.id, self._why())
            live.announce(
                CompactionFinished(trigger="window", outcome="futile", reason=self._why())
            )
        elif self._past(1.0) and self._fixed < self._window:
            await self._compact("window", 0, self._window - self._fixed)

    def look_ahead(self) -> None:
        """Near the threshold, have a summary ready before it is needed."""
        if self._past(self._agent.context.prepare_at) and not self._live.over_budget:
            self._background.prepare(self._live, self._agent, self._keep)

    async def after_overflow(self) -> bool:
        """The provider knows better than our count. Returns whether anything was folded."""
        half = min(self._live.thread.tokens, self._window) // 2
        return await self._compact("overflow", min(self._keep, half // 2), half)

    def explained(self, error: ContextOverflow) -> ContextOverflow:
        return ContextOverflow(
            f"{error.message} Compaction cannot help: {self._why()}.",
            "Shorten the message, the instructions or the tools, unpin messages, or use a model "
            "with a larger window.",
            **error.details,
        )

    async def _compact(self, trigger: str, keep: int, unseen_allowance: int) -> bool:
        live = self._live
        while live.drafting:
            await live.drafting.wait()
        draft, snapshot = live.held, None
        if not draft or trigger == "overflow" or not await self._is_enough(draft):
            snapshot = await take_snapshot(live, keep, draft, self._request, unseen_allowance)
        if not draft and not snapshot:
            return False
        with announced(live, trigger) as finished:
            if snapshot:
                draft = await self._compactor.drafter.draft(live, self._agent, snapshot)
            assert draft
            await self._apply(draft, finished)
        return True

    async def _is_enough(self, draft: Draft) -> bool:
        live = self._live
        _, receipt = await self._compactor.successor(
            live, draft, live.head.block, "", self._request
        )
        return receipt.tokens_after <= self._window * self._agent.context.compact_at

    async def _apply(self, draft: Draft, finished: CompactionFinished) -> None:
        block = await self._compactor.remembering.block(self._live, self._agent)
        await self._compactor.apply(self._hold, draft, block, finished.trigger, self._request)
        report(finished, draft)

    def _why(self) -> str:
        return (
            f"the prompt, the tools and the newest request alone take {self._fixed} tokens, and "
            f"with the summary, pins and latest results {self._live.thread.tokens}, in a window "
            f"of {self._window}"
        )
