"""What a running turn does: call the model, wait for its tools, and again until it answers.

At each step it first drains its inbox: messages that steer it, and its sub-agents' reports. It
does not end while either is still to come.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sessiond.config.browsing import max_options
from sessiond.config.decisions import Decider
from sessiond.config.resolve import Agent
from sessiond.core import outputs, workers
from sessiond.core.errors import LimitExceeded, ProviderError
from sessiond.core.messages import Message, of_turn
from sessiond.core.turns import EMPTY_REPLY
from sessiond.memory.database import DatabaseBackend
from sessiond.prompt import wording
from sessiond.protocol.rpc import limit_exceeded
from sessiond.runtime.compaction.context_budget import ContextBudget
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.new_messages import daemon_message
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.tools.tool_round import ToolRound
from sessiond.runtime.turns.browsing_loop import BrowsingLoop
from sessiond.runtime.turns.decision_loop import DecisionLoop
from sessiond.runtime.turns.dependencies import TurnDependencies
from sessiond.runtime.turns.model_call import CallSettings, ModelCaller
from sessiond.runtime.turns.model_choice import ModelChoice
from sessiond.runtime.turns.request_prep import RequestPreparer
from sessiond.runtime.turns.state import TurnState
from sessiond.runtime.turns.steering import Inbox
from sessiond.runtime.turns.tool_steps import ToolSteps
from sessiond.store.queries import turns
from sessiond.tools.browser import BrowserSession
from sessiond.tools.triage import REPEATS_AFTER_WARNING, repeats
from sessiond.tracing.turn_spans import TurnSpan


class AgentLoop:
    """Runs a turn's steps, once the turn has the lock. `state.py` draws them."""

    def __init__(
        self, state: TurnState, lock: TurnLock, uses: TurnDependencies, span: TurnSpan
    ) -> None:
        self.caller = ModelCaller(
            lock,
            state,
            clock=uses.clock,
            counter=uses.counter,
            catalogue=uses.catalogue,
            gateway=uses.gateway,
            autosave=uses.autosave,
            meter=uses.meter,
            forecaster=uses.forecaster,
        )
        self.preparer = RequestPreparer(
            lock,
            self.caller,
            uses.retriever,
            clock=uses.clock,
            tasks=uses.tasks,
            planner=uses.planner,
        )
        self._choice = ModelChoice(
            lock.live, state, self.caller.warn, config=uses.config, catalogue=uses.catalogue
        )
        self.inbox = Inbox(lock.live, state, config=uses.config)
        self.budget: ContextBudget | None = None
        self.tools = ToolSteps(state, lock, uses, span, self.inbox, self.caller.warn)
        self._state = state
        self._turn_id = state.record.id
        self._lock = lock
        self._live = lock.live
        self._uses = uses
        self._span = span
        self._agent: Agent | None = None
        self._said: set[str | None] = set()
        """The names of the notices that the model has been given in this turn."""

    @property
    def model(self) -> str | None:
        """The name of the model that the turn is on, once it has begun."""
        return self._agent.model.name if self._agent else None

    @property
    def output_schema(self) -> dict[str, Any] | None:
        """The schema that the answer must fit, if the turn is to complete."""
        has_none = not self._agent or self._agent.decider
        return None if has_none else self._choice.options.get("output_schema")

    async def run(self) -> Message:
        """Run the steps, and return the answer, which the turn commits along with its end."""
        live, uses, state = self._live, self._uses, self._state
        self._adopt(agent := await self._choice.begin())
        if agent.browses and agent.decider:
            settings = uses.config.settings
            self.tools.browser = BrowserSession(
                settings.browser, max_options(settings, agent.decider)
            )
        try:
            async with uses.subagents.slot(live.thread, agent):
                if state.is_resumed:
                    await self._catch_up(agent)
                await self.preparer.open_head(agent, state.requests[-1], uses.finder)
                if not state.is_resumed and state.requests[-1].id != live.thread.tip_id:
                    self.preparer.mark_recall_done(state.requests[-1])  # It has been sent before.
                if agent.decider:
                    return await self._choose(agent, agent.decider)
                while not (answer := await self._step(self._choice.agent)):
                    pass
                if problem := await _misfit(answer, self.output_schema):
                    await self._store_reply(answer)
                    raise outputs.refused() if self.caller.refused else outputs.invalid(problem)
                if not (answer.text.strip() or answer.parts or self.caller.warnings):
                    self.caller.warn(EMPTY_REPLY)
                return answer
        finally:
            if self.tools.browser:
                await self.tools.browser.close()
            await self.preparer.drop_ephemeral_notes()

    async def open_first_head(self, change: Change) -> None:
        """Add a thread's first memory block to the change that starts its turn, to save a commit.

        The client is waiting for that change, so this is left to `run` if anything may be slow.
        """
        live, uses = self._live, self._uses
        if live.head.block.state != "pending" or change.values or not live.loaded_head_messages:
            return
        agent = uses.config.agent(live.thread, self._state.record.model)
        is_local = isinstance(uses.memory_service.backend, DatabaseBackend)
        is_known = uses.catalogue.was_prepared(agent.model) and not agent.mcp_servers
        if is_local and is_known and agent.model.profile.tools:
            await self.preparer.open_first_head(agent, change)

    async def recorded_results(self) -> Change:
        """Begin a change with the results of the open calls, if there are any."""
        return await self.tools.results(self._agent, self.budget)

    async def last_reports(self) -> Callable[[Change], None]:
        """Cancel the sub-agents, and return a function that adds their reports to a change.

        No sub-agent outlives the turn, and what they had to say is not left for a later one.
        """
        subagents = self._uses.subagents
        await subagents.cancel_subagents(self._live)
        return (await subagents.reports(self._live, self._agent, self._turn_id))[0]

    def _adopt(self, agent: Agent) -> None:
        uses, self._agent = self._uses, agent
        self._span.use(agent.model)
        self.budget = ContextBudget(
            self._lock,
            agent,
            self._state.requests,
            self.caller.warn,
            uses.compaction,
            database=uses.database,
            catalogue=uses.catalogue,
            retriever=uses.retriever,
        )

    async def _catch_up(self, agent: Agent) -> None:
        """Go on from wherever a restart found the turn. Its request has been sent already."""
        live = self._live
        self.preparer.mark_recall_done(self._state.requests[-1])
        await self.tools.collect(agent, self.budget)
        own = of_turn((await live.head_messages()).messages, self._turn_id)
        self._said = {message.name for message in own if message.author == "daemon"}
        same = {None, agent.model.name, agent.decider.name if agent.decider else None}
        for other in {message.model for message in own} - same:
            self.caller.warn(f"Before a restart, part of this turn was written by {other}.")
        if own and own[-1].role == "assistant":
            if own[-1].interrupted:
                await self._say("resume", wording.RESUME)
            else:
                await self._uses.subagents.wait_for_input(live, self.inbox)

    async def _step(self, agent: Agent) -> Message | None:
        """Make one model call, and do what follows from it. Returns the answer, if that was it."""
        await self._drain_inbox(agent)
        repeated = await self._repeats_past_limit(agent)
        if repeated == 0:
            await self._say("repeating", wording.REPEATING)
        if last_call := await self._why_last_call(agent, repeated):
            await self.inbox.close()  # No call would be left to answer a steer, so it must queue.
            await self._drain_inbox(agent)
            await self._say("last_call", wording.LAST_CALL)
        message = await self._ask(bool(last_call))
        if message.calls and last_call:
            raise last_call
        if message.calls and self._choice.options.get("tool_choice") == "none":
            self.caller.warn(
                "The model called a tool although tool_choice is none. It was not run."
            )
            message = replace(message, calls=(), reasoning=None)
        if message.calls:
            await self._use_tools(message, self._choice.agent)
            return None
        limit = self._uses.config.settings.limits.max_model_calls
        if last_call or len(self._state.model_calls) >= limit:
            return message
        if self.caller.echoed and not message.text.strip() and "echoed" not in self._said:
            await self._say("echoed", wording.ECHOED)
            return None
        follow_up = await self._follow_up(message)
        if (
            not follow_up
            and not self._state.has_subagents
            and await self.inbox.close(unless_waiting=True)
        ):
            return message
        await self._store_reply(message)
        if follow_up:
            await self._say(*follow_up)
        else:
            await self._uses.subagents.wait_for_input(self._live, self.inbox)
        return None

    async def _ask(self, is_last: bool) -> Message:
        """Call the model and, if it is down, each fallback model in turn."""
        choice, request = self._choice, self._state.requests[-1]
        while True:
            assert self.budget
            await self.budget.before_call()
            options = choice.call_options(is_last)
            call = CallSettings(options, bool(choice.fallbacks), "schema" in self._said)
            try:
                return await self.preparer.ask(choice.agent, request, self.budget, call)
            except ProviderError as error:
                failed = choice.agent.model.name
                if not await choice.go_on_after(error):
                    raise
                self.caller.reset_reply()
                if choice.agent.model.name != failed and self._state.streaming:
                    self._state.streaming.falling_back(choice.agent.model.name, error)
            self._adopt(choice.agent)
            await self.preparer.open_head(choice.agent, request, self._uses.finder)

    async def _choose(self, agent: Agent, decider: Decider) -> Message:
        await self.inbox.close()  # A decision model cannot be steered, so a message queues.
        chooser = self._chooser(agent)
        while (message := await chooser.step(decider)).calls:
            await self._use_tools(message, agent)
        return message

    def _chooser(self, agent: Agent) -> BrowsingLoop | DecisionLoop:
        uses = self._uses
        if self.tools.browser:
            return BrowsingLoop(
                self._live, self._state, self.caller, agent, self.tools.browser, uses
            )
        return DecisionLoop(
            self._live,
            self._turn_id,
            self.caller,
            agent,
            config=uses.config,
            clock=uses.clock,
            counter=uses.counter,
            decisions=uses.decisions,
        )

    async def _drain_inbox(self, agent: Agent) -> None:
        reports, self._state.has_subagents = await self._uses.subagents.reports(
            self._live, agent, self._turn_id
        )
        change = self._live.change()
        reports(change)
        steers = self.inbox.place(change)
        if change.messages:
            await self._lock.commit(change)
            self._state.requests += steers

    async def _repeats_past_limit(self, agent: Agent) -> int:
        """Count how far the model is past its limit on repeated calls.

        It is negative until a call has given the same result `max_identical_results` times.
        """
        allowed = agent.tools.max_identical_results
        if not allowed or len(self._state.model_calls) < allowed:
            return -1
        seen = (await self._live.head_messages()).messages
        return await workers.run(repeats, seen, self._turn_id) - allowed

    async def _why_last_call(self, agent: Agent, repeated: int) -> LimitExceeded | None:
        """Decide whether the next model call must be the last.

        If so, return the error that ends the turn should its reply still call tools.
        """
        if not (made := len(self._state.model_calls)):
            return None
        limit = self._uses.config.settings.limits.max_model_calls
        if made + 1 >= limit:
            return limit_exceeded("max_model_calls", limit, "The turn made too many model calls")
        if (await self.tools.failures()).is_stuck(agent):
            return LimitExceeded(
                "The model kept repeating a call that fails.",
                "Look at the call's error, or ask in another way.",
                limit="max_identical_failures",
            )
        if repeated >= REPEATS_AFTER_WARNING:
            return LimitExceeded(
                "The model kept repeating a call that gives the same result.",
                "Ask in another way. If the tool is meant to be polled, raise the limit.",
                limit="max_identical_results",
            )
        return None

    async def _follow_up(self, reply: Message) -> tuple[str, str] | None:
        """Choose what to tell a model whose reply is not an answer yet. Each thing is said once."""
        if self._state.has_subagents or self.caller.refused:
            return None
        live, may_call = self._live, self._choice.options.get("tool_choice") != "none"
        could_act = may_call and live.head.prefix.tools.advertised
        if could_act and "nudge" not in self._said and wording.is_lead_in(reply.text):
            return "nudge", wording.NUDGE
        assigned = live.thread.assignment and live.thread.assignment["output_schema"]
        schema = assigned or self.output_schema
        if "schema" not in self._said and (problem := await _misfit(reply, schema)):
            return "schema", wording.wrong_shape(problem, None if assigned else schema)
        return None

    async def _say(self, name: str, text: str) -> None:
        message = await daemon_message(
            self._uses.clock, self._uses.counter, self._turn_id, "system", text, name=name
        )
        change = self._live.change()
        change.append(message)
        await self._lock.commit(change)
        self._said.add(name)

    async def _store_reply(self, message: Message, tools: ToolRound | None = None) -> None:
        change = self._live.change()
        placed = change.append(message)
        self.caller.account(change)
        change.also(turns.set_reply, change.thread.pk, self._turn_id, placed.id)
        if tools:
            tools.begin(change)

        def stored() -> None:
            state = self._state
            state.streaming, state.last_reply, state.tool_round = None, placed, tools

        change.effects.append(stored)
        await self._lock.commit(change)

    async def _use_tools(self, reply: Message, agent: Agent) -> None:
        await self._store_reply(reply, await self.tools.round_for(reply, self.model))
        await self.tools.collect(agent, self.budget)


async def _misfit(reply: Message, schema: dict[str, Any] | None) -> str | None:
    if schema is None:
        return None
    return await workers.run(outputs.misfit, reply.text, schema)
