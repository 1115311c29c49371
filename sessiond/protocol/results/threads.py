"""Threads and their messages."""

# ruff: noqa: RUF012  (pydantic copies a default)
from datetime import datetime
from typing import Any

from sessiond.protocol.results.attachments import Annotation, AttachmentInfo
from sessiond.protocol.results.base import Page, Result
from sessiond.protocol.results.tools import PendingApproval, PendingCall, ToolCall, Verdict
from sessiond.protocol.results.turns import QueuedTurn, RunningTurn


class Message(Result):
    """A message in a thread's transcript."""

    id: str
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    author: str
    """`human`, `model`, `tool` or `daemon`."""
    text: str
    created_at: datetime
    tokens: int
    parent_id: str | None = None
    sibling_ids: list[str] = []
    """The messages with its parent, itself included, the oldest first. An event or a sealed
    generation lacks those that came after it."""
    turn_id: str | None = None
    name: str | None = None
    model: str | None = None
    """The model that wrote it, if sessiond called one. Schema 0001 did not record it."""
    content: list[dict[str, Any]] | None = None
    """Its OpenAI content parts, if it has more than text. By reference, each attachment's part is
    only `{"type": "attachment", "attachment_id"}`."""
    attachments: list[AttachmentInfo] = []
    """The images and files in `content`, in order. A link to an image is not one."""
    annotations: list[Annotation] = []
    """The sources that a reply cites."""
    context: str | None = None
    tool_calls: list[ToolCall] = []
    call_id: str | None = None
    """On a tool's result, the call that it answers."""
    is_error: bool = False
    interrupted: bool = False
    """The reply broke off, and this is what was kept."""
    approval: str | None = None
    """`allowed`, `denied` or `expired`, if its call needed one."""
    reasoning: str | None = None
    verdicts: list[Verdict] = []
    withheld: bool = False
    """The guard keeps it from the model."""
    cleared: bool = False
    """Only when reading a generation: it has stubs in place of its bulky parts, as it was sent."""


class Messages(Page):
    """A page of a thread's messages."""

    messages: list[Message]
    seq: int
    """Subscribe `after` this to hear of all that follows."""


class Appended(Result):
    """The ids of the messages that were added to a thread."""

    message_ids: list[str]
    """One for each message."""


class ThreadInfo(Result):
    """A thread's settings and size, without its messages."""

    thread_id: str
    identity: str
    agent: str
    app: str | None
    external_id: str | None
    title: str | None
    metadata: dict[str, Any]
    model: str | None
    """Null: the agent's."""
    options: dict[str, Any] = {}
    """Those that override the agent's."""
    instructions: str | None = None
    allowed_tools: list[str] = []
    """The tools that were approved with `always`."""
    memory: bool
    scope: str | None = None
    isolated: bool = False
    learn: bool = True
    auto_title: bool = False
    capture: bool = False
    ephemeral: bool = False
    status: str = "idle"
    """`running`, `needs_approval`, `failed` if its last turn failed or broke off, or `idle`."""
    archived: bool
    forked_from: str | None
    parent_id: str | None
    """For a sub-agent, the thread that delegated to it."""
    created_at: datetime
    updated_at: datetime
    generation: int
    """The number of the head."""
    message_count: int
    tokens: int
    seq: int
    """That of its last durable event."""


class Threads(Page):
    """A page of threads."""

    threads: list[ThreadInfo]


class ThreadDetail(ThreadInfo):
    """A thread, with its tools, pins, unfinished turns and all that waits for an answer."""

    tools: list[dict[str, Any]]
    pinned: list[str]
    """The ids of pinned messages."""
    running_turn: RunningTurn | None
    queue: list[QueuedTurn]
    pending_calls: list[PendingCall]
    pending_approvals: list[PendingApproval]


class Subscribed(Result):
    """Where a thread stood when the subscription began."""

    seq: int
    """That of the thread's last event. `running_turn` is as of then."""
    running_turn: RunningTurn | None


class HistoryHit(Result):
    """A message that a search of the history found."""

    id: str
    thread_id: str
    title: str | None = None
    role: str
    text: str
    """The message's best passage."""
    created_at: datetime
    withheld: bool = False
    """The guard kept it from the model when it came. Think twice before you show it to one."""


class HistoryHits(Page):
    """A page of the messages that a search of the history found."""

    hits: list[HistoryHit]
