"""The parameters of agent/*."""

from typing import Any

from sessiond.protocol.chat_format import Tools
from sessiond.protocol.params.base import (
    Name,
    OfIdentity,
    Params,
)


class OfApp(Params):
    app: Name | None = None


class AgentDelete(Params):
    app: Name
    name: Name


class AgentDefine(AgentDelete):
    definition: dict[str, Any]
    """The keys of an `[agents.NAME]` table."""


class OfAgent(OfApp):
    name: Name = "default"


class AgentPrompt(OfAgent, OfIdentity):
    model: Name | None = None
    """As `provider/id`, in place of the agent's."""
    tools: Tools | None = None
    """OpenAI function schemas, of the tools that the app runs."""
