"""Decides what becomes of each call that a model makes: run it, ask first, or refuse. No I/O."""

from collections import Counter
from collections.abc import Sequence

from sessiond.compaction.clearing import STUB
from sessiond.config.resolve import Agent
from sessiond.core import attachments, jsontext, schemas
from sessiond.core.messages import Message, ToolCall, groups, of_turn, pair_results
from sessiond.core.text import shorten
from sessiond.core.toolsets import SEARCH, Toolset
from sessiond.core.turns import CallState, CallStatus
from sessiond.tools import delegate, plan_review, registry

REPEATS_AFTER_WARNING = 3

_STOPS_BEFORE_STUCK = 2
_REPEAT_WINDOW = 200
"""Messages, so that a step of a long turn costs no more than one of a short turn."""


class Failures:
    """How often each call has failed in a turn since any call last succeeded."""

    def __init__(self, messages: Sequence[Message], turn_id: str) -> None:
        self._counts: Counter[str] = Counter()
        for group in reversed(groups(of_turn(messages, turn_id))):
            if group[0].author == "human":
                break
            pairs = pair_results(group[0].calls, group[1:])
            failed = [call for call, result in pairs if result and result.is_error]
            self._counts.update(set(map(_key, failed)))
            if len(failed) < len(pairs):
                break

    def of(self, call: ToolCall) -> int:
        return self._counts[_key(call)] if self._counts else 0

    def is_stuck(self, agent: Agent) -> bool:
        """Whether the model has gone on repeating a call after it was stopped."""
        worst = max(self._counts.values(), default=0)
        return worst >= agent.tools.max_identical_failures + _STOPS_BEFORE_STUCK


def repeats(messages: Sequence[Message], turn_id: str) -> int:
    """Count how often one call has given the same result since the turn last saw anything new.

    A cycle of several calls counts too. Waiting for a sub-agent does not.
    """
    seen: set[tuple[str, ...]] = set()
    counts: Counter[tuple[str, ...]] = Counter()
    for group in groups(of_turn(messages, turn_id)[-_REPEAT_WINDOW:]):
        outcomes = {
            (_key(call), result.text, *attachments.payloads(result.parts))
            for call, result in pair_results(group[0].calls, group[1:])
            if result and not result.is_error and call.name != delegate.NAME
        }
        if group[0].author == "human" or not outcomes <= seen:
            counts.clear()
        counts.update(outcomes)
        seen |= outcomes
    return max(counts.values(), default=0)


def triage(call: ToolCall, tools: Toolset, agent: Agent, failures: Failures, now: int) -> CallState:
    """Give a new call its first state: refused, waiting for approval, or ready to run."""
    if problem := _problem(call, tools, agent, failures):
        return CallState(call, "finished", problem, is_error=True)
    is_review = call.name == plan_review.NAME and tools.mark(call.name, "builtin")
    if is_review or registry.permission(call.name, tools, agent) == "ask":
        return CallState(call, "asking", expires_at=agent.approval_expiry(now))
    return CallState(call, ready_status(call, tools))


def ready_status(call: ToolCall, tools: Toolset) -> CallStatus:
    """Return an allowed call's status: "claimed" if the daemon runs it, else "requested"."""
    is_ours = tools.mark(call.name, "builtin") or tools.mark(call.name, "mcp")
    return "claimed" if is_ours else "requested"


def _problem(call: ToolCall, tools: Toolset, agent: Agent, failures: Failures) -> str | None:
    arguments = call.parsed_arguments()
    if (times := failures.of(call)) >= agent.tools.max_identical_failures:
        return (
            f"Not run: this same call has failed {times} times. Change it, try something else, "
            "or tell the user what blocks you."
        )
    if call.problem:
        return f"Not run: {call.problem}."
    if call.name not in tools:
        names = shorten(", ".join(each["name"] for each in tools.advertised), 500) or "none"
        more = f" {SEARCH} finds more." if tools.mark(SEARCH, "builtin") else ""
        return f"There is no tool {shorten(call.name, 80)!r}. The tools are: {names}.{more}"
    if registry.permission(call.name, tools, agent) == "deny":
        return "Not run: this tool is denied by the user's settings. Do not try it again."
    if arguments is None and jsontext.is_crowded(call.arguments):
        return f"Not run: the arguments hold over {jsontext.MOST_VALUES:,} values. Send fewer."
    if arguments is None:
        return "Not run: the arguments were cut off or were not a JSON object. Try again."
    if call.name != "history" and STUB.search(call.arguments):
        return "Not run: the arguments hold a note about cleared text. Write the real value out."
    if tools.mark(call.name, "builtin") and call.name in registry.CHECK_THEIR_OWN:
        return None
    wrong = schemas.problems(arguments, tools.parameters(call.name))
    return wrong and f"Not run: the arguments do not fit the schema. {wrong} Mend them and retry."


def _key(call: ToolCall) -> str:
    arguments = call.parsed_arguments()
    return jsontext.fingerprint([call.name, call.arguments if arguments is None else arguments])
