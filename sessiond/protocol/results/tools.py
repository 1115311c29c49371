"""Tool calls, approvals and MCP servers."""

from datetime import datetime
from typing import Any

from sessiond.protocol.results.base import Result


class ToolCall(Result):
    call_id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be valid JSON."""


class Verdict(Result):
    """What a rail made of a tool call, or of its result."""

    rail: str
    """`gate` or `guard`."""
    action: str
    """`allow`, `ask` or `deny`."""
    model: str
    probability: float | None
    outage: str | None
    """The `kind` of error that kept the model from answering."""


class PendingCall(Result):
    call_id: str
    turn_id: str
    name: str
    arguments: dict[str, Any]
    claimed: bool
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""


class PendingApproval(Result):
    approval_id: str
    thread_id: str
    turn_id: str
    call_id: str
    name: str
    arguments: dict[str, Any]
    expires_at: datetime
    verdict: Verdict | None = None
    output: str | None = None
    """Set when it is the call's result that is in question."""
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""


class Approvals(Result):
    approvals: list[PendingApproval]


class Claim(Result):
    claimed: bool
    """True for one caller only."""


class FoundTool(Result):
    name: str
    description: str
    parameters: dict[str, Any]


class FoundTools(Result):
    tools: list[FoundTool]


class McpServer(Result):
    name: str
    state: str
    """`stopped`, `starting`, `running` or `failed`."""
    tools: list[str]
    error: str | None = None


class McpServers(Result):
    servers: list[McpServer]
