"""A turn whose model is a decision model: each step picks one of the options that it is offered.

It sees only the newest message, so a step costs the same however long the thread is.
"""

from dataclasses import replace

from sessiond.config.decisions import Decider
from sessiond.config.resolve import Agent
from sessiond.core import jsontext
from sessiond.core.clock import Clock
from sessiond.core.decisions import Question
from sessiond.core.errors import InvalidParams, SessiondError
from sessiond.core.ids import new_id
from sessiond.core.messages import Message, ToolCall, of_turn
from sessiond.core.text import one_line, shorten
from sessiond.decisions.offers import SHAPE, Offer, read_offer
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol.rpc import limit_exceeded
from sessiond.runtime.config import Config
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.new_messages import daemon_message
from sessiond.runtime.turns.model_call import ModelCaller
from sessiond.runtime.usage.decision_calls import DecisionCaller

_RECALLED_STEPS, _QUOTED_CHARS = 5, 1000


class Blocked(Exception):
    """Ends a decision model's turn that cannot go on, with the cause and a summary of its steps."""

    def __init__(self, cause: SessiondError, summary: Message) -> None:
        self.cause = cause
        self.summary = summary


class DecisionLoop:
    """Produces a turn's messages by having a decision model choose among offered options."""

    def __init__(
        self,
        live: LiveThread,
        turn_id: str,
        caller: ModelCaller,
        agent: Agent,
        *,
        config: Config,
        clock: Clock,
        counter: TokenCounter,
        decisions: DecisionCaller,
    ) -> None:
        self._live = live
        self._turn_id = turn_id
        self._caller = caller
        self._agent = agent
        self._config = config
        self._clock = clock
        self._counter = counter
        self._decisions = decisions

    async def step(self, decider: Decider) -> Message:
        """Take one step, and return a tool call or, once there is nothing to call, the answer."""
        messages = (await self._live.head_messages()).messages
        newest = messages[-1]
        steps = [call for message in of_turn(messages, self._turn_id) for call in message.calls]
        try:
            if newest.is_error or self._live.head.withholds(newest):
                raise InvalidParams("The last call gave no usable result.", "See what it says.")
            offer = read_offer(
                newest.text, self._live.head.prefix.tools, steps[-1].name if steps else None
            )
            if offer is None and not steps:
                raise InvalidParams("The message offers no options to decide among.", SHAPE)
            if offer is None:
                return await self._message(_summary("Done", steps, newest))
            if len(steps) >= (limit := self._config.settings.limits.max_model_calls):
                raise limit_exceeded("max_model_calls", limit, "The turn took too many steps")
            choice = await self._choose(decider, offer)
        except SessiondError as error:
            text = f"{_summary('Blocked', steps, newest)}\n{error.message}"
            raise Blocked(error, await self._message(text)) from None
        if offer.tool is None:
            return await self._message(choice, author="model", model=decider.name)
        call = ToolCall(new_id("call"), offer.tool, jsontext.dumps({offer.argument: choice}))
        caller = self._caller
        caller.first_call_at = caller.first_call_at or self._clock.now()
        return await self._message("", author="model", model=decider.name, calls=(call,))

    async def _choose(self, decider: Decider, offer: Offer) -> str:
        if len(offer.options) == 1:
            return next(iter(offer.options))
        live, has_own = self._live, self._agent.own.instructions is not None
        standing = live.head.prefix.instructions.get("stable") if has_own else None
        text = offer.question or standing or "Which option is best?"
        answer, _ = await self._decisions.paid_by(live.thread).ask(
            decider,
            offer.state,
            Question("choice", text, offer.options),
            lambda call: self._caller.count(replace(call, generation=live.head.number)),
        )
        return answer.choice

    async def _message(self, text: str, **more: object) -> Message:
        return await daemon_message(
            self._clock, self._counter, self._turn_id, "assistant", text, **more
        )


def _summary(outcome: str, steps: list[ToolCall], newest: Message) -> str:
    if not steps:
        return f"{outcome} before the first step."
    last = ", ".join(call.arguments for call in steps[-_RECALLED_STEPS:])
    noun = "step" if len(steps) == 1 else "steps"
    return (
        f"{outcome} after {len(steps)} {noun}; the last: {last}\n"
        f"Last result: {shorten(one_line(newest.text[: 2 * _QUOTED_CHARS]), _QUOTED_CHARS)}"
    )
