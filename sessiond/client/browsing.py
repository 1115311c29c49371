"""Asks the browser agent, and follows its turn, for `sessiond browse` and `sessiond eval`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sessiond.core import jsontext
from sessiond.core.errors import InvalidParams
from sessiond.protocol import events, results

AGENT = "browser"


def check_agent(name: str, listed: Sequence[results.AgentInfo]) -> None:
    """Raise if this agent is defined, and does not browse. The built-in one is not listed."""
    for each in listed:
        if each.name == name and AGENT not in each.definition.get("builtin_tools", ()):
            raise InvalidParams(
                f"The agent {name!r} is not a browser agent.",
                f'Name one with --agent. It has builtin_tools = ["{AGENT}"].',
            )


def errand(goal: str, url: str, allow: Sequence[str] = ()) -> str:
    """Write the message that gives the browser agent its goal and its address."""
    return jsontext.dumps({"goal": goal, "url": url, **({"allow": allow} if allow else {})})


@dataclass
class Journey:
    """What a browser agent's turn has done so far, as its events tell."""

    steps: list[str] = field(default_factory=list)
    visited: list[str] = field(default_factory=list)
    """The address after each call, the opening included."""
    note: str = ""

    @property
    def url(self) -> str | None:
        return self.visited[-1] if self.visited else None

    def observe(self, event: events.Event) -> None:
        if not isinstance(event, events.MessageAdded):
            return
        message = event.message
        for call in message.tool_calls:
            given = jsontext.loads(call.arguments)
            if action := given.get("action"):
                self.steps.append(f"{action}: {given['text']}" if "text" in given else action)
        if message.role == "tool" and message.is_error and self.steps:
            self.steps[-1] += " (not completed)"
        elif message.role == "tool" and not (message.is_error or message.withheld):
            view = jsontext.loads(message.text)
            self.visited.append(view["url"])
            self.note = view["note"]
