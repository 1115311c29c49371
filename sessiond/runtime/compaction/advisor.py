"""Gathers what the compaction policy needs to know of a thread, and asks it."""

from collections.abc import Collection, Sequence
from functools import cache, partial
from math import inf
from typing import NamedTuple

from sessiond.compaction import clearing, costs, policy
from sessiond.compaction.costs import Rates
from sessiond.compaction.fold import Room
from sessiond.compaction.policy import Decision, Options, Situation
from sessiond.config.models import Model, matching
from sessiond.config.resolve import Agent
from sessiond.config.settings import ContextSettings, ModelSettings
from sessiond.core.clock import Clock
from sessiond.core.generations import Draft
from sessiond.core.messages import Message, total_tokens
from sessiond.core.threads import Thread
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.formats.request_base import has_long_ttl
from sessiond.runtime.state.head_messages import HeadMessages
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.usage.cache_forecast import CacheForecaster
from sessiond.tools.registry import offers


class Advice(NamedTuple):
    """A decision, and what carrying it out needs."""

    decision: Decision
    to_clear: Sequence[clearing.Candidate] = ()
    keep_tokens: int = 0
    """Of the newest messages, for a summary that prices call for."""


class CompactionAdvisor:
    """Says what should happen to a thread before its next model call, or when it is idle."""

    def __init__(self, *, clock: Clock, catalogue: Catalogue, forecaster: CacheForecaster) -> None:
        self.writing: Collection[LiveThread] = ()
        """The threads whose summaries are being written in the background."""
        self._clock = clock
        self._catalogue = catalogue
        self._forecaster = forecaster

    async def before_call(
        self, live: LiveThread, agent: Agent, requests: Sequence[Message] = ()
    ) -> Advice:
        situation, advice = await self._look(live, agent, live.pending_summary, requests, None)
        return advice._replace(decision=policy.before_call(situation))

    async def when_idle(
        self, live: LiveThread, agent: Agent, held: Draft | None, at: int | None = None
    ) -> Advice:
        """Advise on a thread that is idle now, or will be `at` that instant."""
        is_warm = (at or self._clock.now()) < self.cold_at(live, agent)
        situation, advice = await self._look(live, agent, held, (), is_warm)
        return advice._replace(decision=policy.when_idle(situation))

    async def idle_outlook(self, live: LiveThread, agent: Agent) -> Decision:
        """Say what will happen to a thread if nothing more is written to it."""
        if why := why_never_idle(live.thread, agent.context):
            return policy.nothing(why)
        at = live.thread.last_write_at + round(agent.context.idle_after_s * 1000)
        at = max(at, self._clock.now())
        return (await self.when_idle(live, agent, live.pending_summary, at)).decision

    def cold_at(self, live: LiveThread, agent: Agent) -> int:
        """Return when an idle thread's cache is taken to be gone.

        If nothing is known of the provider's cache, a shorter `idle_after_s` is the user's word.
        """
        model, last = agent.model, live.thread.last_call
        profile, ttl_s = model.profile, model.profile.cache_ttl_s
        is_stated = "cache_ttl_s" in model.configured or ttl_s != ModelSettings().cache_ttl_s
        if not (is_stated or profile.cache_marks or profile.catalogue_id):
            ttl_s = min(ttl_s, agent.context.idle_after_s)
        if not last or live.head.prefix.model != model.name or last["at"] > self._clock.now():
            return 0
        return last["at"] + round(ttl_s * 1000)

    def may_summarize(self, live: LiveThread, agent: Agent) -> bool:
        """Whether a thread's agent writes summaries, and none has just failed."""
        is_resting = live.thread.idle_failures and self._clock.now() < live.thread.idle_retry_at
        return agent.context.compaction_method == "summary" and not is_resting

    def window(self, live: LiveThread, agent: Agent) -> int:
        """Return the model's window, in our own tokens."""
        return int(self._catalogue.context_window(agent.model) / live.thread.token_scale)

    def rates(self, agent: Agent, tokens: int) -> Rates | None:
        """Return the prices that apply to a thread, with common ratios for those that are unknown.

        None means that its model is free.
        """
        model, usual = agent.model, Rates()
        if (prices := self._catalogue.prices(model, tokens)) is None:
            return usual._replace(write=_write_ratio(model))
        if not prices.input:
            return None
        table = self._catalogue.price_table(model)[0]
        is_billed = table.cache_write_price is not None or model.profile.cache_marks
        summarizer = self._catalogue.prices(agent.summarizer) or prices
        return Rates(
            read=usual.read if table.cached_price is None else prices.cached / prices.input,
            write=max(1, prices.cache_write / prices.input) if is_billed else 1,
            output=prices.output / prices.input,
            summarizer_input=summarizer.input / prices.input,
            summarizer_output=summarizer.output / prices.input,
        )

    async def _look(
        self,
        live: LiveThread,
        agent: Agent,
        held: Draft | None,
        requests: Sequence[Message],
        is_warm_at_idle: bool | None,
    ) -> tuple[Situation, Advice]:
        seen, context = await live.head_messages(), agent.context
        tokens, head, is_idle = live.thread.tokens, live.head, is_warm_at_idle is not None
        is_long = context.economize and (tokens >= policy.SHORT_TOKENS or is_idle)
        rates = self.rates(agent, tokens) if is_long else Rates()
        cleared = head.cleared_tokens if is_long else 0
        bulky_share = (seen.bulky_tokens + cleared) / max(1, seen.tokens + cleared)
        left_alone = policy.why_left_alone(context.economize, not rates, tokens, bulky_share)
        advice, options = Advice(policy.nothing("")), None
        is_warm = live.cache_is_warm(agent) if is_warm_at_idle is None else is_warm_at_idle
        if rates and is_long and (not left_alone or (is_idle and held)):
            options, advice = self._weigh(live, seen, agent, held, requests, rates)
            if is_warm and not is_idle and head.reason != "uncompact":
                ahead = await self._forecaster.forecast(live, head, agent, tokens)
                is_warm = ahead.difference in (None, "recall", "messages")
        window = self.window(live, agent) if self._catalogue.is_window_known(agent.model) else inf
        situation = Situation(
            tokens=tokens,
            prepare_at=window * context.prepare_at,
            compact_at=window * context.compact_at,
            idle_min_tokens=context.idle_min_tokens,
            is_warm=is_warm,
            summary=self._summary(live, agent, held, is_idle),
            left_alone=left_alone,
            options=options,
        )
        return situation, advice

    def _summary(
        self, live: LiveThread, agent: Agent, held: Draft | None, is_idle: bool
    ) -> policy.SummaryState:
        fold = live.head.fold
        if held:
            return "backlog" if held.fold.owed_from != fold.owed_from else "held"
        if live in self.writing and not is_idle:
            return "writing"
        return (
            "none" if fold.owed_from is None and self.may_summarize(live, agent) else "unavailable"
        )

    def _weigh(
        self,
        live: LiveThread,
        seen: HeadMessages,
        agent: Agent,
        held: Draft | None,
        requests: Sequence[Message],
        rates: Rates,
    ) -> tuple[Options, Advice]:
        head, messages, context = live.head, seen.messages, agent.context
        caution, calls = clearing.caution(messages, head.fold), costs.model_calls(messages, head)
        kept_rounds, can_read_back = (
            clearing.KEPT_ROUNDS * caution,
            offers(head.prefix.tools, "history"),
        )
        pinned = {*live.thread.pins, *(request.depth for request in requests)}
        is_kept = cache(lambda tool: bool(matching(agent.tools.never_clear, tool)))
        chosen = clearing.candidates(messages, head.fold, kept_rounds, pinned, is_kept)
        chosen = chosen if can_read_back else []

        digest, window = head.segments.get("summary", 0), self.window(live, agent)
        prefix, room = sum(head.segments.values()), Room.within(window, context)
        rounds = [each.depth for each in messages if each.calls][-kept_rounds:]
        keep = _tokens_from(messages, rounds[0]) if rounds else 0
        keep = min(max(keep, context.keep_recent_tokens), window // 4)
        is_full = context.summarizer_tool_rendering == "full"
        reading = rates.summarizer_input * (digest + costs.marker_tokens(messages, is_full))
        if agent.summarizer.name == agent.model.name:
            reading = min(reading, costs.of_extending(live.thread.tokens, 0, rates))
        unsent = _tokens_from(messages, calls[-1]) if calls else 0
        lost = _rewritten(live, seen, agent, chosen) - unsent if chosen else 0
        fold_to = partial(costs.of_folding, messages, chosen, calls, digest, unsent, rates)
        folding = fold_to(sum(room) + keep)
        if held:  # What came after it pays rent too, since no newer summary is written meanwhile.
            size_after = len(held.fold.digest) // 4 + _tokens_from(messages, held.fold.end)
            folding = fold_to(size_after)._replace(rent=folding.rent)
        options = Options(
            clearing=costs.of_clearing(chosen, lost, calls, rates),
            folding=folding,
            summarizing_price=reading + rates.summarizer_output * room.summary,
            bill_so_far=None
            if head.fold.stubs or head.fold.end
            else costs.bill_so_far(messages, calls, prefix, rates),
            caution=caution,
            cannot_clear=None if can_read_back else "clearing needs the history tool",
        )
        return options, Advice(policy.nothing(""), chosen, keep)


def why_never_idle(thread: Thread, context: ContextSettings) -> str | None:
    """Say why going idle would not get a thread compacted, if it would not."""
    if not context.idle_after_s:
        return "idle_after_s is 0"
    if thread.last_turn_at is None:
        return "the thread has had no turn"
    if thread.assignment:
        return "a sub-agent's thread is seldom used again"
    if thread.tokens < context.idle_min_tokens:
        return f"the thread is under {context.idle_min_tokens:,} tokens"
    return (
        "nothing is new since it was last looked at" if thread.length <= thread.idle_mark else None
    )


def _rewritten(
    live: LiveThread, seen: HeadMessages, agent: Agent, chosen: Sequence[clearing.Candidate]
) -> int:
    """Count the tokens from the first that a clearing changes. A successor also drops the notes."""
    profile, head = agent.model.profile, live.head
    if profile.cache_marks:  # Such a cache is only searched near its marks.
        return seen.tokens + head.segments.get("summary", 0)
    changes = [chosen[0].message.depth, *seen.notes]
    if profile.signed_reasoning:
        changes += [m.depth for m in seen.messages if m.reasoning and m.depth >= head.first_depth][
            :1
        ]
    return _tokens_from(seen.messages, min(changes))


def _tokens_from(messages: Sequence[Message], depth: int) -> int:
    return total_tokens(each for each in messages if each.depth >= depth)


def _write_ratio(model: Model) -> float:
    return 2 if model.profile.cache_marks and has_long_ttl(model) else Rates().write
