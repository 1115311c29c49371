"""A turn's side of its tool calls: opens a round for each reply's calls, and stores the results."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.messages import Message
from sessiond.core.turns import CallState, TurnStatus
from sessiond.runtime.compaction.context_budget import ContextBudget
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.tools.guardrails import Guardrails
from sessiond.runtime.tools.tool_round import ToolRound
from sessiond.runtime.turns.dependencies import TurnDependencies
from sessiond.runtime.turns.next_generation import Warn
from sessiond.runtime.turns.state import TurnState
from sessiond.runtime.turns.steering import Inbox
from sessiond.tools import delegate
from sessiond.tools.browser import BrowserSession
from sessiond.tools.builtin import Caller, Output
from sessiond.tools.triage import Failures, triage
from sessiond.tracing.turn_spans import TurnSpan

_EMBEDDER_PATIENCE_S = 5.0


class EndedByApp(Exception):
    """Ends a turn after a round of tools, because the app asked for that or has gone."""

    def __init__(self, status: TurnStatus) -> None:
        self.status = status


class ToolSteps:
    """Makes a turn's tool rounds, and gives the built-in tools what they may use."""

    def __init__(
        self,
        state: TurnState,
        lock: TurnLock,
        uses: TurnDependencies,
        span: TurnSpan,
        inbox: Inbox,
        warn: Warn,
    ) -> None:
        self.browser: BrowserSession | None = None
        self._state = state
        self._turn_id = state.record.id
        self._lock = lock
        self._live = lock.live
        self._uses = uses
        self._span = span
        self._inbox = inbox
        self._guardrails = Guardrails(
            lock.live, warn, config=uses.config, clock=uses.clock, decisions=uses.decisions
        )

    async def round_for(self, reply: Message, model: str | None) -> ToolRound:
        """Decide which of a reply's calls may run. The round opens when the reply is stored."""
        live = self._live
        # Resolve the agent again: a permission may just have been reloaded.
        agent = self._uses.config.agent(live.thread, model)
        self._state.has_subagents |= any(call.name == delegate.NAME for call in reply.calls)
        failures, now = await self.failures(), self._uses.clock.now()
        judge = partial(
            triage, tools=live.head.prefix.tools, agent=agent, failures=failures, now=now
        )
        states = await workers.run(lambda: list(map(judge, reply.calls)))
        await self._guardrails.gate(states, agent)
        return self._new_round(states)

    async def failures(self) -> Failures:
        """Count how often each of this turn's calls has failed."""
        return Failures((await self._live.head_messages()).messages, self._turn_id)

    def reopen(self, change: Change) -> None:
        """Go on with the calls that a restored turn had open. `change` announces them."""
        self._state.tool_round = self._new_round(self._state.open_calls)
        self._state.tool_round.resume(change)

    async def collect(self, agent: Agent, budget: ContextBudget | None) -> None:
        """Wait for the open calls, if there are any, and commit their results."""
        if tools := self._state.tool_round:
            await tools.wait(await self._caller(agent))
            change = await self.results(agent, budget)
            change.effects.append(lambda: setattr(self._state, "tool_round", None))
            await self._lock.commit(change)
            if tools.was_left_unanswered and self._state.record.app_driven:
                raise EndedByApp("cancelled")
            if tools.ends_turn:
                raise EndedByApp("completed")

    async def results(self, agent: Agent | None, budget: ContextBudget | None) -> Change:
        """Begin a change with the results of the open calls, if there are any."""
        if self._state.tool_round is None:
            return self._live.change()
        room = await budget.room_for_results() if budget else sys.maxsize
        return await self._state.tool_round.record(agent, room)

    def _new_round(self, calls: Sequence[CallState]) -> ToolRound:
        uses = self._uses
        return ToolRound(
            self._live,
            self._turn_id,
            calls,
            self._guardrails,
            clock=uses.clock,
            counter=uses.counter,
            mcp=uses.mcp,
        )

    async def _caller(self, agent: Agent) -> Caller:
        live, uses, head_messages = self._live, self._uses, await self._live.head_messages()
        return Caller(
            thread=live.thread,
            agent=agent,
            head=live.head,
            messages=head_messages.messages,
            utc_offset=uses.clock.utc_offset(),
            database=uses.database,
            memory_service=uses.memory_service,
            flush_index=uses.indexer.flush,
            recall=lambda query, limit: uses.retriever.search(
                live.thread.viewer, agent, query, limit, self._state.requests[-1].created_at, live
            ),
            find_tools=partial(
                uses.finder.find,
                live.head.prefix.tools,
                agent,
                uses.decisions.paid_by(live.thread),
                _EMBEDDER_PATIENCE_S,
            ),
            delegate=partial(self._delegate, agent),
            browse=self.browser.call if self.browser else None,
        )

    async def _delegate(self, agent: Agent, call_id: str, arguments: dict[str, Any]) -> Output:
        with self._span.under_call(call_id):
            return await self._uses.subagents.run_tool_call(
                self._live, agent, self._turn_id, self._inbox, call_id, arguments
            )
