"""Agents and their prompts."""

from typing import Any

from sessiond.protocol.results.base import Result
from sessiond.protocol.results.generations import Segment


class AgentInfo(Result):
    name: str
    app: str | None
    model: str
    definition: dict[str, Any]
    """Only the keys that were chosen."""


class Agents(Result):
    agents: list[AgentInfo]


class PromptSegment(Segment):
    bytes: int
    text: str


class Prompt(Result):
    model: str
    tool_dialect: str
    segments: list[PromptSegment]
    warnings: list[str]


class Finding(Result):
    kind: str
    subject: str
    advice: str


class Findings(Result):
    warnings: list[Finding]
