"""Which tools a thread has, who runs each, and which the model is shown."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sessiond.config.models import matching
from sessiond.config.resolve import Agent
from sessiond.config.settings import Permission
from sessiond.core import jsontext
from sessiond.core.toolsets import CALL, SEARCH, Toolset
from sessiond.tools import browser, delegate, history, memory, plan_review, search
from sessiond.tools.builtin import Run

Schema = dict[str, Any]

BUILTINS: dict[str, Run] = {
    "history": history.run,
    "memory": memory.run,
    plan_review.NAME: plan_review.run,
    delegate.NAME: delegate.run,
    SEARCH: search.run,
    CALL: search.misused,
    **{name: partial(browser.run, name) for name in browser.FUNCTIONS},
}
CHECK_THEIR_OWN = ("history", "memory", delegate.NAME, CALL)
"""They take more than they advertise, and teach their shape better than a schema's error does."""

_LISTABLE = {f["name"]: f for f in (history.FUNCTION, memory.FUNCTION, plan_review.FUNCTION)}
_CHARS_PER_TOKEN = 4
"""A real count would depend on whether the vocabulary has loaded, and the prefix must not."""


def toolset(
    agent: Agent, app_tools: Toolset, mcp_tools: Sequence[Schema], use_memory: bool
) -> Toolset:
    """Assemble a thread's tools: the app's, the MCP servers', then the built-in ones.

    Of two with the same name, the first wins.
    """
    is_native = agent.own.tool_dialect == "native"
    if is_native and not agent.model.profile.tools:
        return Toolset()
    tools: dict[str, Schema] = {}

    def add(schema: Schema) -> None:
        name = schema["function"]["name"]
        marked = {k: v for k, v in schema.items() if k not in ("hidden", "instructions")}
        if agent.permission(name, "allow") == "deny":
            marked["hidden"] = "denied"
        tools.setdefault(name, marked)

    def add_builtin(function: Schema) -> None:
        add({"type": "function", "function": function, "builtin": True})

    if agent.browses:
        for function in browser.FUNCTIONS.values():
            add_builtin(function)
        return Toolset.of(tools.values())
    for schema in (*app_tools.schemas, *mcp_tools):
        add(schema)
    # The tool that carried a server's instructions may have lost its name to one of the app's.
    said = {tool["mcp"][0]: tool["instructions"] for tool in mcp_tools if "instructions" in tool}
    for tool in tools.values():
        if "mcp" in tool and tool["mcp"][0] in said:
            tool["instructions"] = said.pop(tool["mcp"][0])
    if deferred := _to_defer(agent, tools):
        for name in deferred:
            tools[name]["hidden"] = "deferred"
        servers = [tools[name]["mcp"][0] for name in deferred if "mcp" in tools[name]]
        for taken in (SEARCH, CALL):  # Nothing could be reached without these two.
            tools.pop(taken, None)
        finder = search.function(len(deferred), list(dict.fromkeys(servers)))
        for function in [finder, search.CALL_FUNCTION] if is_native else [finder]:
            tools[function["name"]] = {"type": "function", "function": function, "builtin": True}
    for name in agent.builtin_tools:
        if use_memory or name != "memory":
            add_builtin(_LISTABLE[name])
    if agent.may_delegate:
        shown = [name for name, tool in tools.items() if "builtin" in tool and "hidden" not in tool]
        add_builtin(delegate.function(agent, shown))
    return Toolset.of(tools.values())


def permission(name: str, tools: Toolset, agent: Agent) -> Permission:
    """Decide whether a tool is allowed, asked about or denied.

    An app answers for its own tools. Nobody has vouched for an MCP server's, or for an address
    that a model gave to a browser agent.
    """
    if name in (SEARCH, CALL) and tools.mark(name, "builtin"):  # It is what they find that counts.
        return "allow"
    if source := tools.mark(name, "mcp"):
        return agent.permission(name, "ask") if source[0] in agent.mcp_servers else "deny"
    if name == browser.OPEN and agent.browses and agent.depth:
        return agent.permission(name, "ask")
    return agent.permission(name, "allow")


def offers(tools: Toolset, builtin: str) -> bool:
    """Whether a toolset has this built-in tool, and does not hide it."""
    return bool(tools.mark(builtin, "builtin")) and not tools.mark(builtin, "hidden")


def _to_defer(agent: Agent, tools: dict[str, Schema]) -> list[str]:
    """Choose the tools to hide behind `tool_search`, if there are too many to send."""
    usable = {name: tool["function"] for name, tool in tools.items() if "hidden" not in tool}
    model, tokens = agent.model, len(jsontext.dumps(list(usable.values()))) / _CHARS_PER_TOKEN
    is_native = agent.own.tool_dialect == "native"
    too_many = is_native and len(usable) + len(_LISTABLE) + 1 > model.profile.max_tools
    if tokens <= min(agent.tools.defer_above_tokens, model.context_window / 2) and not too_many:
        return []
    return [name for name in usable if not matching(agent.tools.never_defer, name)]
