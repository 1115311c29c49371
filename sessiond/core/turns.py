"""The states of a turn and of a tool call, and every transition between them.

    queued ──> running ──> completed     the model answered
       │          ├──────> failed        the provider, a limit or the storage stopped it
       │          ├──────> interrupted   the daemon stopped in the middle of a model call
       └──────────┴──────> cancelled

A turn is born running when the thread's lock is free. A queued turn holds its message, which
joins the transcript when the turn starts. A restart keeps queued turns, and turns that wait for
a tool; it interrupts the rest.

    requested ──> claimed ──> finished ──> recorded
        └─────────────────────────^

A call finishes once: by an answer, a timeout or a cancel. Its output waits with it until every
call of the same message has finished; then all are recorded in the transcript, in order.
"""

from dataclasses import dataclass
from typing import Any, Literal

from sessiond.core.messages import Message, ToolCall

TurnStatus = Literal["queued", "running", "completed", "failed", "cancelled", "interrupted"]
CallStatus = Literal["requested", "claimed", "finished", "recorded"]

TURN_COMES_FROM: dict[TurnStatus, tuple[TurnStatus, ...]] = {
    "running": ("queued",),
    "completed": ("running",),
    "failed": ("queued", "running"),
    "interrupted": ("running",),
    "cancelled": ("queued", "running"),
}
CALL_COMES_FROM: dict[CallStatus, tuple[CallStatus, ...]] = {
    "claimed": ("requested",),
    "finished": ("requested", "claimed"),
}
UNFINISHED: tuple[TurnStatus, ...] = ("queued", "running")


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    thread_id: str
    status: TurnStatus
    message_id: str
    created_at: int
    queued_message: Message | None = None
    reply_id: str | None = None
    text: str = ""
    """The reply: a draft while the turn runs, then the text of its last message."""
    error: dict[str, Any] | None = None
    usage: dict[str, Any] | None = None
    timing: dict[str, Any] | None = None
    recall: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class CallState:
    call: ToolCall
    status: CallStatus = "requested"
    output: str = ""
    is_error: bool = False
