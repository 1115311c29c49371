"""The parameters of agent/*."""

from sessiond.protocol.agent_settings import Definition
from sessiond.protocol.chat_format import Tools
from sessiond.protocol.params.base import (
    Name,
    OfIdentity,
    Params,
)


class OfApp(Params):
    """Parameters that may name an app, to include the agents that it defined."""

    app: Name | None = None


class AgentDelete(Params):
    """The app and name of an agent to remove."""

    app: Name
    name: Name


class AgentDefine(AgentDelete):
    """An agent to define for an app."""

    definition: Definition
    """The keys of an `[agents.NAME]` table."""


class OfAgent(OfApp):
    """Parameters that name an agent."""

    name: Name = "default"


class AgentPrompt(OfAgent, OfIdentity):
    """The agent, identity, model and tools whose prompt to show."""

    model: Name | None = None
    """As `provider/id`, in place of the agent's."""
    tools: Tools | None = None
    """OpenAI function schemas, of the tools that the app runs."""
