"""The `tool_search` tool. Schemas come back in its result, so the prefix never moves."""

from typing import Any

from sessiond.core import jsontext
from sessiond.core.toolsets import CALL, SEARCH
from sessiond.prompt.dialects import DIALECTS
from sessiond.tools.builtin import Caller, ToolError

_FOUND = 5

CALL_FUNCTION = {
    "name": CALL,
    "description": f"Call a tool that {SEARCH} found.",
    "parameters": {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
    },
}


def function(deferred: int, servers: list[str]) -> dict[str, Any]:
    sources = f" (from {', '.join(servers[:12])})" if servers else ""
    return {
        "name": SEARCH,
        "description": f"Find more tools, of {deferred}{sources}. Search before you say that you "
        "cannot do something.",
        "parameters": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "The task, or a tool's name"}
            },
            "required": ["query"],
        },
    }


async def run(caller: Caller, arguments: dict[str, Any]) -> str:
    prefix = caller.head.prefix
    found = [prefix.tools.as_sent(n) for n in await caller.find_tools(arguments["query"], _FOUND)]
    if not found:
        return "No tool matches. Try other words."
    if dialect := DIALECTS.get(prefix.dialect):
        return "\n".join(["You can now call these:", *map(dialect.signature, found)])
    return "\n".join([f"Call these through {CALL}:", *map(jsontext.dumps, found)])


async def misused(caller: Caller, arguments: dict[str, Any]) -> str:
    """Refuse a malformed `call_tool`. A proper one has been unwrapped before it gets here."""
    raise ToolError(f'Give {{"name": "a tool that {SEARCH} found", "arguments": {{...}}}}.')
