"""Which tools a thread has, and who runs each."""

from sessiond.config.resolve import Agent
from sessiond.core.toolsets import Toolset
from sessiond.tools import history, memory
from sessiond.tools.builtin import Builtin

BUILTINS = {
    "history": Builtin(history.SCHEMA, history.run),
    "memory": Builtin(memory.SCHEMA, memory.run),
}


def toolset(agent: Agent, app_tools: Toolset, use_memory: bool) -> Toolset:
    """The app's tools, then the built-in ones. An app's tool replaces one of the same name."""
    if not agent.model.profile.tools:
        return Toolset()
    names = [
        name
        for name in dict.fromkeys(agent.builtin_tools)
        if name not in app_tools and (use_memory or name != "memory")
    ]
    return Toolset.of([*app_tools.schemas, *(BUILTINS[name].schema for name in names)])


def builtin(name: str, offered: Toolset) -> Builtin | None:
    """The built-in tool that the model means by `name`, if it was offered one."""
    tool = BUILTINS.get(name)
    return tool if tool and tool.schema in offered.schemas[-len(BUILTINS) :] else None
