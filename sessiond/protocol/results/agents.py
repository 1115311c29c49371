"""Agents and their prompts."""

from pydantic import ConfigDict

from sessiond.protocol.agent_settings import Definition
from sessiond.protocol.results.base import Result
from sessiond.protocol.results.generations import Segment


class AgentInfo(Result):
    """An agent, with its model and its definition."""

    # The definition is described as it was given, with every key optional.
    model_config = ConfigDict(json_schema_mode_override="validation")

    name: str
    app: str | None
    model: str
    definition: Definition
    """Only the keys that were chosen."""


class Agents(Result):
    """The config file's agents, and those of the app that was named."""

    agents: list[AgentInfo]


class PromptSegment(Segment):
    """One part of a prompt's prefix, with its text and size."""

    bytes: int
    text: str


class Prompt(Result):
    """The prefix that a new thread would get, part by part."""

    model: str
    tool_dialect: str
    segments: list[PromptSegment]
    warnings: list[str]


class Finding(Result):
    """A weakness that `agent/lint` found in an agent, with advice on how to fix it."""

    kind: str
    subject: str
    advice: str


class Findings(Result):
    """All that `agent/lint` found in an agent."""

    warnings: list[Finding]
