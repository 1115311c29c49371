"""A browser agent's turn: a decision model picks each step, and a chat model only writes.

Each step is an ordinary tool call, and all that the loop knows it reads from the transcript.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from sessiond.browsing import writing
from sessiond.browsing.errands import Errand, read_errand
from sessiond.browsing.trail import FINISH, GIVE_UP, STALE_STEPS, Trail
from sessiond.config.browsing import resolve_writer
from sessiond.config.decisions import Decider
from sessiond.config.models import Model
from sessiond.config.resolve import Agent
from sessiond.core import jsontext, workers
from sessiond.core.errors import Conflict, InvalidAnswer, LimitExceeded, SessiondError
from sessiond.core.ids import new_id
from sessiond.core.messages import Message, ToolCall, of_turn
from sessiond.core.text import without_reasoning
from sessiond.core.usage import ModelCall
from sessiond.providers.types import Prompt, Reply
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.new_messages import daemon_message
from sessiond.runtime.turns.decision_loop import Blocked
from sessiond.runtime.turns.dependencies import TurnDependencies
from sessiond.runtime.turns.model_call import ModelCaller
from sessiond.runtime.turns.state import TurnState
from sessiond.tools import browser

_TAKE_OVER = "Go on from the page where it stopped, with a plainer goal or another model."


class BrowsingLoop:
    """Produces a turn's messages by having a decision model choose among a page's controls."""

    def __init__(
        self,
        live: LiveThread,
        state: TurnState,
        caller: ModelCaller,
        agent: Agent,
        session: browser.BrowserSession,
        uses: TurnDependencies,
    ) -> None:
        self._live = live
        self._turn_id = state.record.id
        self._request = state.requests[0]
        self._caller = caller
        self._agent = agent
        self._session = session
        self._uses = uses

    async def step(self, decider: Decider) -> Message:
        """Take one step, and return a tool call or, once the goal is reached, the answer."""
        own = of_turn((await self._live.head_messages()).messages, self._turn_id)
        trail = await workers.run(Trail.read, own, self._live.head.withholds)
        try:
            errand = await workers.run(read_errand, self._request.text)
            self._session.goal = errand.goal
            writer = resolve_writer(self._uses.config.settings)
            if trail.failure:
                raise Conflict(trail.failure, "`sessiond thread show` has each step.")
            if not trail.steps:
                return await self._open(errand)
            return await self._go_on(decider, writer, errand.goal, trail)
        except SessiondError as error:
            raise Blocked(error, await self._message(trail.summary(str(error)))) from None

    async def _open(self, errand: Errand) -> Message:
        await workers.run(browser.find_executable, self._uses.config.settings.browser)
        allow = {"allow": errand.allow} if errand.allow else {}
        return await self._call(browser.OPEN, {"url": errand.url, **allow})

    async def _go_on(self, decider: Decider, writer: Model, goal: str, trail: Trail) -> Message:
        if trail.is_looping:
            said = f"It went round in a loop: {STALE_STEPS} steps in a row showed nothing new."
            raise LimitExceeded(said, _TAKE_OVER, limit="loop")
        choice = await self._choose(decider, goal, trail)
        if choice == GIVE_UP:
            raise Conflict("The model found no way to reach the goal.", _TAKE_OVER)
        if choice == FINISH:
            return await self._answer(writer, goal, trail)
        settings = self._uses.config.settings
        if len(trail.taken) >= min(settings.browser.max_steps, settings.limits.max_model_calls):
            hint = "Raise browser.max_steps, and limits.max_model_calls if it is lower."
            raise LimitExceeded("It took as many steps as it may.", hint, limit="max_steps")
        (verb, _, target), action = choice.partition("_"), trail.view.actions[choice]
        arguments = {"action": action, "page": trail.view.url, "target": target}
        if verb == "type":
            reply = await self._write(writer, writing.for_value(goal, trail, action))
            arguments["text"] = writing.read_value(reply.text)
        return await self._call(f"browser.{verb}", arguments, author="model", model=decider.name)

    async def _choose(self, decider: Decider, goal: str, trail: Trail) -> str:
        def may_use(verb: str) -> bool:
            return self._agent.permission(f"browser.{verb}", "allow") != "deny"

        question = await workers.run(trail.question, goal, may_use)
        decisions = self._uses.decisions.paid_by(self._live.thread)
        answer, _ = await decisions.ask(decider, trail.state(goal), question, self._count)
        return answer.choice

    async def _answer(self, writer: Model, goal: str, trail: Trail) -> Message:
        reply = await self._write(writer, writing.for_answer(goal, trail))
        return await self._message(without_reasoning(reply.text), author="model", model=writer.name)

    async def _write(self, model: Model, prompt: Prompt) -> Reply:
        uses, thread = self._uses, self._live.thread
        await uses.catalogue.prepare(model)
        model = uses.catalogue.adapted(model)
        reply = await uses.meter.metered(
            model,
            sum(await uses.counter.count([prompt.system, prompt.text])),
            partial(uses.gateway.ask, model, prompt, attempts=model.profile.max_attempts),
            partial(uses.meter.model_call, thread, "completion", model),
            thread,
            self._agent,
            keep=self._count,
        )
        if reply.refused or not without_reasoning(reply.text):
            hint = "Name another chat model as `writer` under [browser]."
            raise InvalidAnswer(f"{model.name} did not write what it was asked for.", hint)
        if reply.cut_off:
            self._caller.warn(f"What {model.name} wrote was cut off at its limit.")
        return reply

    def _count(self, call: ModelCall) -> None:
        self._caller.count(replace(call, generation=self._live.head.number))

    async def _call(self, name: str, arguments: dict[str, Any], **more: object) -> Message:
        self._caller.first_call_at = self._caller.first_call_at or self._uses.clock.now()
        call = ToolCall(new_id("call"), name, jsontext.dumps(arguments))
        return await self._message("", calls=(call,), **more)

    async def _message(self, text: str, **more: object) -> Message:
        uses = self._uses
        return await daemon_message(
            uses.clock, uses.counter, self._turn_id, "assistant", text, **more
        )
