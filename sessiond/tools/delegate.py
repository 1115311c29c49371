"""The `delegate_task` tool: its schema for one thread, and the reading of a call. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sessiond.config.resolve import ONLY_AT_THE_TOP, Agent
from sessiond.core import jsontext, schemas
from sessiond.core.text import one_line, shorten
from sessiond.tools.builtin import Caller, Output, ToolError

NAME = "delegate_task"
_ACTIONS = ("spawn", "list", "steer", "continue", "stop")

_SHAPE = 'Call it as {"tasks": [{"goal": "what to do, in full", "context": "what it must know"}]}.'
_PLACEHOLDER = re.compile(
    r"\W*+(?:to ?do|tbd|n/?a|none|null|string|placeholder|example|foo|x+|same(?: as above)?"
    r"|(?:your |the )?(?:sub)?(?:task|goal)(?: ?(?:\d+|[a-z]|here|description))?)?\W*"
    r"|<[\w .-]*>|\{++[\w .-]*+\}+|\[[\w .-]*\]",
    re.IGNORECASE,
)
_SHORTEST_IN_A_BATCH = 10
"""Bytes, so that a goal in a dense script is not taken for a short one."""


@dataclass(frozen=True)
class Task:
    """One job for a sub-agent, as the model described it."""

    goal: str
    agent: str
    context: str = ""
    output_schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Order:
    """A checked `delegate_task` call: its action, and that action's arguments."""

    action: str
    tasks: Sequence[Task] = ()
    subagent_id: str = ""
    message: str = ""


def function(agent: Agent, builtins: Sequence[str]) -> dict[str, Any]:
    """Write the tool's schema for an agent.

    `builtins` are the thread's others, so that the text names no tool that it lacks.
    """
    depth_limit = agent.delegation.max_spawn_depth
    barred = [name for name in builtins if name in ONLY_AT_THE_TOP]
    may_nest = agent.depth + 1 < depth_limit
    if depth_limit > 1 and not may_nest:
        barred.append(NAME)
    said = [
        "Give tasks to sub-agents, which work in parallel. Each sees only its own context, "
        "not this conversation. Reports come in the result or, if slow, in a later message; check "
        "what they claim.",
    ]
    if barred:
        said.append(f"They cannot call {', '.join(barred)}.")
    if may_nest:
        said.append("They may delegate in turn.")
    roles = "; ".join(f"{n}: {shorten(one_line(d), 120)}" for n, d in agent.subagents.items() if d)
    task = {
        "goal": {"type": "string"},
        "context": {"type": "string", "description": "All that it must know"},
        "agent": {"type": "string", "enum": list(agent.subagents)}
        | ({"description": roles} if roles else {}),
        "output_schema": {"type": "object", "description": "JSON Schema for its answer"},
    }
    properties = {
        "tasks": {
            "type": "array",
            "items": {"type": "object", "properties": task, "required": ["goal"]},
        },
        "action": {"type": "string", "enum": list(_ACTIONS), "description": "Default: spawn"},
        "subagent_id": {"type": "string"},
        "message": {
            "type": "string",
            "description": "To steer a running one, or continue a done one",
        },
    }
    return {
        "name": NAME,
        "description": " ".join(said),
        "parameters": {"type": "object", "properties": properties},
    }


async def run(caller: Caller, arguments: dict[str, Any]) -> Output:
    return await caller.delegate(caller.call_id, arguments)


def read_order(arguments: dict[str, Any], agent: Agent) -> Order:
    """Read a call's arguments as an order, or raise `ToolError` with what to mend."""
    action = arguments.get("action") or "spawn"
    if action not in _ACTIONS:
        raise ToolError(f"`action` is one of: {', '.join(_ACTIONS)}.")
    if action == "spawn":
        return Order(action, _tasks(arguments, agent))
    subagent_id, message = _text(arguments.get("subagent_id")), _text(arguments.get("message"))
    if action != "list" and not subagent_id:
        raise ToolError(f'`{action}` needs a `subagent_id`. {{"action": "list"}} shows them.')
    if action in ("steer", "continue") and not message:
        raise ToolError(f"`{action}` needs a `message`.")
    return Order(action, (), subagent_id, message)


def brief(task: Task) -> str:
    """Write the request that a sub-agent is sent for a task."""
    parts = [task.goal, task.context and f"Context:\n{task.context}"]
    if task.output_schema:
        parts.append(f"Answer with only JSON that fits: {jsontext.dumps(task.output_schema)}")
    return "\n\n".join(filter(None, parts))


def _tasks(arguments: dict[str, Any], agent: Agent) -> list[Task]:
    given = _decoded(arguments.get("tasks")) or ([arguments] if "goal" in arguments else [])
    if not given or not isinstance(given, list) or not all(isinstance(t, dict) for t in given):
        raise ToolError(f"No task was given. {_SHAPE}")
    if len(given) > agent.delegation.max_tasks:
        raise ToolError(f"Give at most {agent.delegation.max_tasks} tasks in one call.")
    return [_task(each, number, len(given), agent) for number, each in enumerate(given, 1)]


def _task(given: dict[str, Any], number: int, count: int, agent: Agent) -> Task:
    def refused(why: str) -> ToolError:
        return ToolError(f"Nothing was started: task {number} {why}")

    goal, schema = _text(given.get("goal")), _decoded(given.get("output_schema")) or None
    name = _text(given.get("agent")) or next(iter(agent.subagents))
    if len(goal) < 200 and _PLACEHOLDER.fullmatch(goal):
        raise refused(f"has no real goal. {_SHAPE}")
    if count > 1 and len(goal.encode()) < _SHORTEST_IN_A_BATCH:
        raise refused("has too short a goal. Say in full what it is to do.")
    if name not in agent.subagents:
        raise refused(f"names an agent that is not one of: {', '.join(agent.subagents)}.")
    if schema and (why := schemas.flaw(schema) if isinstance(schema, dict) else "not an object"):
        raise refused(f"has a bad output_schema: {why}.")
    return Task(goal, name, _text(given.get("context")), schema)


def _text(value: object) -> str:
    return (
        value.strip() if isinstance(value, str) else "" if value is None else jsontext.dumps(value)
    )


def _decoded(value: Any) -> Any:
    """Parse a value that is a string of JSON, as models often send a nested value."""
    try:
        return jsontext.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
