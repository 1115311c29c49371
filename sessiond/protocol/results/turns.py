"""Turns, from their acceptance to their end."""

# ruff: noqa: RUF012  (pydantic copies a default)
from typing import Any

from pydantic import ConfigDict

from sessiond.protocol.results.base import Page, Result
from sessiond.protocol.results.usage import TurnUsage


class TurnAccepted(Result):
    """The ids of an accepted turn and of its request. The turn may not have started yet."""

    turn_id: str
    message_id: str


class RunningTurn(Result):
    """The turn that is running, with its reply so far."""

    turn_id: str
    message_id: str | None
    """The reply that is streaming, if one is."""
    text: str
    """That reply's text so far."""


class QueuedTurn(Result):
    """A turn that waits to start, with its message."""

    turn_id: str
    message_id: str
    text: str


class TurnError(Result):
    """Why a turn failed. It may hold more, such as the `message_id` that a provider refused."""

    model_config = ConfigDict(extra="allow")

    kind: str
    message: str
    hint: str
    retryable: bool

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"


class Timing(Result):
    """Counted from when the turn was accepted."""

    first_text_ms: int | None = None
    first_tool_call_ms: int | None = None
    total_ms: int | None = None


class RecallRecord(Result):
    """How recall went for a turn, and what it gave the model."""

    outcome: str
    """`done`, `late`, `failed`, `resting` or `off`."""
    ms: int
    ids: list[str]
    """The memories and messages that the note held."""


class TurnStatus(Result):
    """How a turn ended, or where it stands if it has not."""

    status: str
    """`completed`, `failed`, `cancelled`, `interrupted` or `blocked`. `thread/turns`
    also lists those that are `queued` or `running`."""


class TurnResult(TurnStatus):
    """A turn's outcome, with its answer, usage and timing."""

    turn_id: str
    text: str
    error: TurnError | None
    usage: TurnUsage
    timing: Timing
    recall: RecallRecord | None
    warnings: list[str] = []
    cut_off: bool = False
    """Whether it completed with an answer that ends at the model's limit on output."""
    model: str | None = None
    """The model that wrote the answer or, failing one, that was asked last."""
    output: Any = None
    """With an `output_schema`, the parsed answer of a turn that completed."""


class Turns(Page):
    """A page of a thread's turns, the oldest first."""

    turns: list[TurnResult]
