"""Asks a thread's own model for a summary at the end of the request that its cache holds."""

import logging
from collections.abc import Sequence

from sessiond.compaction import costs, wording
from sessiond.compaction.acceptance import BadSummary, has_headings
from sessiond.compaction.plan import Plan
from sessiond.compaction.summarize import Summarizer
from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.errors import ContextOverflow, RequestRejected
from sessiond.core.generations import Generation
from sessiond.core.messages import Message, total_tokens
from sessiond.prompt.request import RequestBuilder
from sessiond.protocol.options import is_forced, nearest
from sessiond.providers.formats.request_base import shapes_answers
from sessiond.providers.questions import thinking_room
from sessiond.runtime.compaction.advisor import CompactionAdvisor
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.usage.spending import UsageMeter

log = logging.getLogger(__name__)

_WORTH_TRYING_TOKENS = 1000
"""It must save this much, since a model that is at work may go on working instead."""
_PART_OF_THE_CACHE_KEY = ("reasoning_effort", "tool_choice", "parallel_tool_calls")
"""The options that some providers miss their cache on, if they differ."""
_MARK_REACH_BLOCKS = 20


class WarmSummarizer:
    """Summarizes by extending the warm request, when that costs less than a request of its own."""

    def __init__(self, advisor: CompactionAdvisor, meter: UsageMeter) -> None:
        self._advisor = advisor
        self._meter = meter

    async def summary(
        self,
        live: LiveThread,
        agent: Agent,
        head: Generation,
        plan: Plan,
        summarizer: Summarizer,
        steering: str | None,
    ) -> str | None:
        """Return a summary of what the plan folds, or None if it must be asked for the other way.

        The request ends at the cut, so that no summary tells of messages that a rewind could drop.
        """
        seen = await live.head_messages()
        sent = [message for message in seen.messages if message.depth < plan.end]
        is_as_sent = live.head is head and seen.is_whole
        if not is_as_sent or (price := self._price(live, agent, plan, sent, summarizer)) is None:
            return None
        asked = wording.extension(summarizer.max_tokens, steering)
        sent.append(Message("", "user", "daemon", asked, 0, depth=-1))
        builder = await workers.run(RequestBuilder, agent.model, head)
        await workers.run(builder.extend, sent, dict(seen.notes))
        own = nearest(agent.own.options.chosen(), live.thread.options)
        options = {name: own[name] for name in _PART_OF_THE_CACHE_KEY if name in own}
        if is_forced(options.get("tool_choice")):  # It bound only a turn's first call.
            del options["tool_choice"]
        options["max_output_tokens"] = summarizer.max_tokens + thinking_room(agent.model)
        request = builder.parts(head, live.id, options)
        try:
            reply = await self._meter.extend(live.thread, agent, request, round(price))
            if has_headings(text := await summarizer.from_reply(reply, "")):
                return text
            why = "the answer was not a summary"
        except BadSummary as error:
            why = str(error)
        except (RequestRejected, ContextOverflow) as error:
            why = error.kind
        log.info("[context_compression] asking again in a request of its own: %s", why)
        return None

    def _price(
        self,
        live: LiveThread,
        agent: Agent,
        plan: Plan,
        sent: list[Message],
        summarizer: Summarizer,
    ) -> float | None:
        """Estimate the input's price, if extending is possible and is the cheaper way."""
        head, last, model = live.head, live.thread.last_call, agent.model
        size = sum(head.segments.values()) + total_tokens(sent)
        rates = self._advisor.rates(agent, size)
        if not (
            agent.context.economize
            and agent.summarizer.name == model.name == head.prefix.model
            and rates
            and last
            and last["generation"] == head.number
            and last["note_depth"] is None
            and live.cache_is_warm(agent)
            and not shapes_answers(model)
            and size + 2 * summarizer.max_tokens < 0.9 * self._advisor.window(live, agent)
        ):
            return None
        if model.profile.cache_marks and not _reaches_a_mark(head, sent, plan.tail):
            return None
        cached = min(size, round(last["tokens"] / live.thread.token_scale))
        price = costs.of_extending(cached, size - cached, rates)
        is_full = agent.context.summarizer_tool_rendering == "full"
        own_request = len(head.fold.summary) // 4 + costs.marker_tokens(plan.unread, is_full)
        return price if price + _WORTH_TRYING_TOKENS < own_request else None


def _reaches_a_mark(head: Generation, sent: Sequence[Message], tail: Sequence[Message]) -> bool:
    """Whether one of the head's requests ended just before the cut.

    A cache that goes by marks holds only whole requests, and looks a few blocks back for one.
    """
    blocks = 2  # The question, and a filler before it.
    for message in reversed([*sent, *tail[:1]]):
        blocks += 1 + len(message.calls) + len(message.parts) + bool(message.reasoning)
        if blocks > _MARK_REACH_BLOCKS or message.depth < head.first_depth:
            return False
        if message.model and message.turn_id:
            return True
    return False
