"""Tool calls, approvals and MCP servers."""

from datetime import datetime
from typing import Any

from sessiond.protocol.results.base import Result


class ToolCall(Result):
    """A model's request to run a tool."""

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
    """A tool call that waits for the app to give its result."""

    call_id: str
    turn_id: str
    name: str
    arguments: dict[str, Any]
    claimed: bool
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""


class PendingApproval(Result):
    """A tool call, or its result, that waits to be allowed or denied."""

    approval_id: str
    thread_id: str
    turn_id: str
    call_id: str
    name: str
    arguments: dict[str, Any]
    expires_at: datetime
    verdict: Verdict | None = None
    can_always: bool = False
    """Whether `always` would cover the tool's later calls. Not so for a rail's, or a plan's."""
    output: str | None = None
    """Set when it is the call's result that is in question."""
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""


class Approvals(Result):
    """The approvals that wait for an answer."""

    approvals: list[PendingApproval]


class AllowedTools(Result):
    """The tools that run in a thread without asking, because they were approved with `always`."""

    allowed_tools: list[str]


class Claim(Result):
    """Whether the caller won a tool call, and so should run it."""

    claimed: bool
    """True for one caller only."""


class FoundTool(Result):
    """A tool that a search found, with the JSON Schema of its parameters."""

    name: str
    description: str
    parameters: dict[str, Any]


class FoundTools(Result):
    """The tools that a search found, the best match first."""

    tools: list[FoundTool]


class McpServer(Result):
    """A configured MCP server, with its state and the names of its tools."""

    name: str
    state: str
    """`stopped`, `starting`, `running` or `failed`."""
    tools: list[str]
    error: str | None = None


class McpServers(Result):
    """The configured MCP servers."""

    servers: list[McpServer]
