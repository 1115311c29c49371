"""The states of a turn and of a tool call, and every transition between them.

    queued ──> running ──> completed     the model answered
       │          ├──────> failed        the provider, a limit or the storage stopped it
       │          ├──────> blocked       a decision model could not take its next step
       │          ├──────> interrupted   the daemon stopped in the middle of a model call
       └──────────┴──────> cancelled

A turn is born running when the thread's lock is free. A queued turn holds its message, which
joins the transcript when the turn starts. A restart keeps queued turns, turns that wait for a
tool, and turns that delegate or were delegated; it interrupts the rest.

    asking ──> requested ──> claimed ──> screening ──> reviewing ──> finished ──> recorded

A call may skip any state before `finished`. It is `asking` while it waits for the user's approval,
`requested` while it waits for an app, and `claimed` once an app or the daemon runs it. Its
output is `screening` while the guard reads it, and `reviewing` while the user is asked about it. It
finishes once: by an answer, a denial, a timeout or a cancel. Its output waits with it until every
call of the same message has finished; then all are recorded in the transcript, in order.
"""

from dataclasses import dataclass
from typing import Any, Literal

from sessiond.core import attachments
from sessiond.core.messages import Approval, Message, ToolCall, Verdict
from sessiond.core.records import record

TurnStatus = Literal[
    "queued", "running", "completed", "failed", "blocked", "cancelled", "interrupted"
]
CallStatus = Literal[
    "asking", "requested", "claimed", "screening", "reviewing", "finished", "recorded"
]

TURN_COMES_FROM: dict[TurnStatus, tuple[TurnStatus, ...]] = {
    "running": ("queued",),
    "completed": ("running",),
    "failed": ("queued", "running"),
    "blocked": ("running",),
    "interrupted": ("running",),
    "cancelled": ("queued", "running"),
}
_OF_RESULT = "apr_result_"
MAX_RESULT_PARTS, MAX_PROGRESS_CHARS = 100, 4000
UNFINISHED: tuple[TurnStatus, ...] = ("queued", "running")
EMPTY_REPLY = "The model's reply has no text."
CUT_OFF = "The reply was cut off at the model's limit on output."
"""A warning about a turn's last reply. Stored turns are recognized by these very words."""


@record
class Turn:
    """The stored state of one turn: a user's request, and the work of answering it."""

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
    warnings: list[str] | None = None
    options: dict[str, Any] | None = None
    """Those that override its thread's. They are kept only until it ends."""
    model: str | None = None
    """The model that it was told to use, if any. Once it has ended, the one that it used last."""
    has_output: bool = False
    """Its text has been found to fit an output schema."""
    app_driven: bool = False
    """The app runs the agent loop, so the turn never goes on without an answer that it owes."""


@dataclass(frozen=True, slots=True)
class CallState:
    """A tool call with its status, and its output until that is recorded."""

    call: ToolCall
    status: CallStatus = "requested"
    output: str = ""
    is_error: bool = False
    approval: Approval | None = None
    expires_at: int | None = None
    """When its approval is denied for want of an answer."""
    verdicts: tuple[Verdict, ...] = ()
    withheld: bool = False
    parts: tuple[dict[str, Any], ...] = ()
    """Its output in chat-completions form, when that holds more than text."""

    @property
    def whole_output(self) -> str:
        """Its output with the text of its files, as the guard and the user read it."""
        return "\n".join(filter(None, (self.output, attachments.describe(self.parts))))

    @property
    def is_screened(self) -> bool:
        return any(verdict.rail == "guard" for verdict in self.verdicts)

    @property
    def approval_id(self) -> str:
        """The id of the call's approval, which changes once its result has been screened.

        An answer about the call must not pass for one about its result.
        """
        return self.call.id.replace("call_", _OF_RESULT if self.is_screened else "apr_")


def call_id_of(approval_id: str) -> str:
    """Return the id of the call that an approval is about, or "" if this is no approval id."""
    call_id = approval_id.replace(_OF_RESULT, "call_").replace("apr_", "call_")
    return call_id if approval_id.startswith("apr_") else ""
