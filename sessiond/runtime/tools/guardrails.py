"""Runs the rails: the gate before a tool call, and the guard on its result."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import anyio

from sessiond.config.models import matching
from sessiond.config.resolve import Agent
from sessiond.config.settings import Rail
from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.decisions import MAX_STATE_CHARS
from sessiond.core.errors import (
    ContextOverflow,
    InvalidAnswer,
    LimitExceeded,
    RequestRejected,
    SessiondError,
)
from sessiond.core.messages import Message, ToolCall, Verdict
from sessiond.core.text import shorten
from sessiond.core.turns import CallState
from sessiond.decisions import rails
from sessiond.decisions.backends import as_text
from sessiond.runtime.config import Config
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.tools import standing_approvals
from sessiond.runtime.usage.decision_calls import DecisionCaller
from sessiond.tools import browser

log = logging.getLogger(__name__)

_AT_ONCE = 4
_SAID_MESSAGES, _SAID_CHARS = 6, 1200
_TOO_LONG = "too_long"
_TEXT_CAN_CAUSE = (ContextOverflow, InvalidAnswer, LimitExceeded, RequestRejected)
"""A rail that fails open asks about these, or a page could be written to get past it."""


async def judge(decisions: DecisionCaller, name: rails.RailName, rail: Rail, state: Any) -> Verdict:
    """Ask a rail's decision model for a verdict. The guard reads a long text in chunks."""
    decider, text = decisions.decider(rail.model), as_text(state)
    starts = rails.chunk_starts(len(text)) if name == "guard" else range(1)
    if len(starts) > rails.MAX_CHUNKS or (name == "gate" and len(text) > MAX_STATE_CHARS - 100):
        return Verdict(name, "ask", decider.name, outage=_TOO_LONG)
    found: list[float] = []
    errors: list[SessiondError] = []
    waiting = iter(starts)

    async def read_chunks() -> None:
        for start in waiting:
            chunk = text[start : start + rails.CHUNK_CHARS] if name == "guard" else state
            try:
                answer, _ = await decisions.ask(decider, chunk, rails.QUESTIONS[name])
                found.append(answer.probabilities["yes"])
            except SessiondError as error:
                errors.append(error)
                if error.retryable:  # It is down, so the other chunks would only wait as long.
                    return

    async with anyio.create_task_group() as tasks:
        for _ in starts[:_AT_ONCE]:
            tasks.start_soon(read_chunks)
    worst = max(found, default=None)
    action = rails.action(rail, worst or 0)
    if not errors or action == "deny":
        return Verdict(name, action, decider.name, worst)
    log.warning("[rails] outage rail=%s cause=%s", name, errors[0].kind)
    if rail.on_outage == "closed":
        return Verdict(name, "deny", decider.name, outage=errors[0].kind)
    if any(isinstance(error, _TEXT_CAN_CAUSE) for error in errors):
        action = "ask"
    return Verdict(name, action, decider.name, outage=errors[0].kind)


class Guardrails:
    """Applies the rails to one turn's calls. A rail can only tighten the outcome."""

    def __init__(
        self,
        live: LiveThread,
        warn: Callable[[str], None],
        *,
        config: Config,
        clock: Clock,
        decisions: DecisionCaller,
    ) -> None:
        self._live = live
        self._warn = warn
        self._config = config
        self._clock = clock
        self._decisions = decisions

    def covers(self, name: rails.RailName, call: ToolCall) -> bool:
        """Whether a rail applies to a call. Of the built-in tools, it can cover the browser's."""
        is_built_in = self._live.head.prefix.tools.mark(call.name, "builtin")
        is_ours = is_built_in and call.name not in browser.FUNCTIONS
        return not is_ours and bool(matching(self._rail(name).tools, call.name))

    async def gate(self, states: list[CallState], agent: Agent) -> None:
        """Judge the calls that the gate covers before they run, and update `states` in place.

        Standing approvals are applied first, so that the gate has the last word.
        """

        async def check(index: int, state: CallState) -> None:
            call, tools = state.call, self._live.head.prefix.tools
            asked = {
                "conversation": conversation,
                "tool": call.name,
                "description": shorten(tools.as_sent(call.name).get("description") or "", 1000),
                "arguments": call.parsed_arguments(),
            }
            verdict = await self._judge("gate", asked)
            state = replace(state, verdicts=(verdict,))
            if verdict.action != "allow":
                state = replace(state, approval=None)
            if verdict.action == "ask":
                state = replace(state, status="asking", expires_at=self._expiry(agent))
            elif verdict.action == "deny":
                why = "is down" if verdict.probability is None else "refused it"
                said = f"Not run: the safety check {why}. Tell the user."
                state = replace(state, status="finished", output=said, is_error=True)
            states[index] = state

        await standing_approvals.apply(self._live, states)
        gated = [
            (index, state)
            for index, state in enumerate(states)
            if state.status != "finished" and self.covers("gate", state.call)
        ]
        if gated:
            conversation = _lately((await self._live.head_messages()).messages)
            async with anyio.create_task_group() as tasks:
                for each in gated:
                    tasks.start_soon(check, *each)

    async def guard(self, state: CallState, agent: Agent) -> CallState:
        """Judge a call's result, and return the state that follows `screening`."""
        if not self.covers("guard", state.call):  # The rail was taken away meanwhile.
            return replace(state, status="finished")
        verdict = await self._judge("guard", await workers.run(lambda: state.whole_output))
        state = replace(state, verdicts=(*state.verdicts, verdict))
        if verdict.action == "ask":
            return replace(state, status="reviewing", expires_at=self._expiry(agent))
        return replace(state, status="finished", withheld=verdict.action == "deny")

    async def _judge(self, name: rails.RailName, state: Any) -> Verdict:
        decisions, rail = self._decisions.paid_by(self._live.thread), self._rail(name)
        verdict = await judge(decisions, name, rail, state)
        if verdict.outage and verdict.outage != _TOO_LONG:
            self._warn(f"The {name} had an outage ({verdict.outage}), and fails {rail.on_outage}.")
        return verdict

    def _rail(self, name: rails.RailName) -> Rail:
        rail: Rail = getattr(self._config.settings.rails, name)
        return rail

    def _expiry(self, agent: Agent) -> int:
        return agent.approval_expiry(self._clock.now())


def _lately(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Quote the user's last messages, each after what it answers: a "yes" says little alone."""
    said: list[Message] = []
    for message in reversed(messages):
        answered = said and said[-1].role == "user" and message.author == "model"
        if message.text and (answered or (message.role == "user" and message.author != "tool")):
            said.append(message)
        if len(said) == _SAID_MESSAGES:
            break
    shown = (
        replace(m, shown_chars=_SAID_CHARS if len(m.text) > _SAID_CHARS else None) for m in said
    )
    return [{str(message.role): message.shown_text} for message in shown][::-1]
