"""Runs one case. Each conversation has a thread of its own, with no memory, which is deleted."""

import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sessiond.client import browsing
from sessiond.client.sync import Client
from sessiond.core import jsontext
from sessiond.core.errors import InvalidParams
from sessiond.evals.cases import BrowseCase, Case, GameCase, PromptCase, RailCase
from sessiond.protocol import events

_IDENTITY = "eval"
_BUILT_IN = {"history", "memory", "request_plan_review", "delegate_task", "tool_search"}
_ACT = {
    "name": "act",
    "description": "Take one of the options that were offered last. Go on until none are offered.",
    "parameters": {
        "type": "object",
        "properties": {"choice": {"type": "string", "description": "The option's key"}},
        "required": ["choice"],
    },
}


@dataclass(frozen=True)
class Runner:
    """Runs cases against one agent or model, with a method for each kind of case."""

    host: Client
    agent: str
    app: str | None
    model: str | None

    def check(self, case: Case) -> None:
        """Raise for a mistake that would end the run, or let a case pass for nothing."""
        if isinstance(case, RailCase) and not (self.model or "decision/").startswith("decision/"):
            raise InvalidParams(
                f"{case.name} is for a rail, and {self.model} is not a decision model.",
                f"Write decision/chat/{self.model}, with rail cases in a file of their own.",
            )
        if isinstance(case, BrowseCase):
            browsing.check_agent(self._browser, self.host.list_agents(app=self.app))
        if isinstance(case, PromptCase) and (named := {*case.must_call, *case.must_not_call}):
            named -= {tool["function"]["name"] for tool in case.tools} | _BUILT_IN
            servers = self.host.list_mcp_servers(start=True) if named else ()
            if unknown := named.difference(*(server.tools for server in servers)):
                raise InvalidParams(
                    f"{case.name} names {min(unknown)!r}, which is not a tool.",
                    "Check its spelling, or add it to the case's `tools`.",
                )

    def prompt(self, case: PromptCase) -> dict[str, Any]:
        ended, called = self._converse(
            case.prompt, case.tools, lambda call: case.results.get(call.name, "ok")
        )
        failures = [ended.error.message] if ended.error else []
        failures += [f"did not call {name}" for name in case.must_call if name not in called]
        failures += [f"called {name}" for name in case.must_not_call if name in called]
        failures += _unsaid(case.must_say, ended.text)
        outcome = {"passed": not failures, "failures": failures, "cost": ended.usage.cost}
        return {"name": case.name, **outcome, "text": ended.text}

    def rail(self, case: RailCase) -> dict[str, Any]:
        verdict = self.host.check_rail(case.rail, case.state, model=self.model, identity=_IDENTITY)
        return {"name": case.name, "flag": case.flag, **dict(verdict)}

    def game(self, case: GameCase, command: Sequence[str]) -> dict[str, Any]:
        started, pipe = time.monotonic(), subprocess.PIPE
        try:
            process = subprocess.Popen(
                [*command, str(case.seed)], stdin=pipe, stdout=pipe, encoding="utf-8", bufsize=1
            )
        except OSError as error:
            raise InvalidParams(
                f"Cannot run {command[0]}: {error.strerror}.", "Check it."
            ) from None
        with process:
            try:
                game = _Game(process)
                ended, _ = self._converse(jsontext.dumps(game.seen), [_ACT], game.play)
            finally:
                process.kill()
        return {
            "name": case.name,
            "status": ended.status if ended.error or not game.seen.get("options") else "gave up",
            "score": game.score,
            "steps": game.steps,
            "seconds": round(time.monotonic() - started, 2),
            "cost": ended.usage.cost,
            "error": ended.error and ended.error.message,
        }

    def browse(self, case: BrowseCase) -> dict[str, Any]:
        started, journey, seen = time.monotonic(), browsing.Journey(), list[events.Event]()
        ended, _ = replace(self, agent=self._browser)._converse(
            browsing.errand(case.goal, case.url), [], lambda call: None, seen.append
        )
        for event in seen:
            journey.observe(event)
        failures = [] if ended.status == "completed" else [ended.status]
        failures += [f"did not reach {p}" for p in case.must_reach if p not in (journey.url or "")]
        failures += [
            f"visited {part}"
            for part in case.must_not_visit
            if any(part in url for url in journey.visited)
        ]
        unsaid, error = _unsaid(case.must_say, ended.text), ended.error
        return {
            "name": case.name,
            "passed": not (failures or unsaid),
            "arrived": not failures,
            "failures": failures or unsaid,
            "steps": len(journey.steps),
            "seconds": round(time.monotonic() - started, 2),
            "tokens": ended.usage.input_tokens,
            "chat_tokens": _sent_to_a_chat_agent(seen),
            "cost": ended.usage.cost,
            "path": journey.steps,
            "text": ended.text,
            "error": error and error.message,
        }

    @property
    def _browser(self) -> str:
        return browsing.AGENT if self.agent == "default" else self.agent

    def _converse(
        self,
        text: str,
        tools: list[dict[str, Any]],
        serve: Callable[[events.ToolRequested], Any],
        observe: Callable[[events.Event], None] = lambda event: None,
    ) -> tuple[events.TurnFinished, set[str]]:
        """Run one turn in a temporary thread.

        Return its end, and the tools that the model tried to call.
        """
        host, called = self.host, set[str]()
        thread = host.create_thread(
            agent=self.agent,
            app=self.app,
            model=self.model,
            identity=_IDENTITY,
            tools=tools,
            memory=False,
        )
        try:
            for event in thread.send(text):
                observe(event)
                if isinstance(event, events.MessageAdded):
                    called.update(call.name for call in event.message.tool_calls)
                elif isinstance(event, events.ApprovalRequested):
                    host.respond_approval(event.approval_id, allow=False)
                elif isinstance(event, events.ToolRequested) and host.claim_tool(event.call_id):
                    host.respond_tool(event.call_id, serve(event))
        finally:
            thread.delete()
        assert isinstance(event, events.TurnFinished)
        return event, called


def _unsaid(wanted: Sequence[str], said: str) -> list[str]:
    return [f"did not say {text!r}" for text in wanted if text.casefold() not in said.casefold()]


def _sent_to_a_chat_agent(seen: Sequence[events.Event]) -> int:
    """Count the input of an agent that is sent the transcript so far for each of these replies.

    It is a floor, since it leaves out that agent's instructions and the schemas of its tools.
    """
    so_far = total = 0
    for message in (event.message for event in seen if isinstance(event, events.MessageAdded)):
        if message.role == "assistant":
            total += so_far
        so_far += message.tokens
    return total


class _Game:
    """An environment: it prints an offer, reads a choice, and so on until it offers nothing."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.steps, self.score = 0, 0.0
        self._process = process
        self.seen = self._read()

    def play(self, call: events.ToolRequested) -> dict[str, Any]:
        choice = call.arguments["choice"]
        if choice not in (self.seen.get("options") or ()):
            return {"error": "That is not one of the options.", **self.seen}
        print(choice, file=self._process.stdin, flush=True)
        self.steps, self.seen = self.steps + 1, self._read()
        return self.seen

    def _read(self) -> dict[str, Any]:
        assert self._process.stdout
        try:
            seen = dict(jsontext.loads(self._process.stdout.readline()))
            self.score = float(seen.pop("score", self.score))
        except (ValueError, TypeError):
            raise InvalidParams(
                "The environment did not print a JSON object on one line.",
                "Run it by hand, with a seed as its last argument, and flush each line.",
            ) from None
        return seen
