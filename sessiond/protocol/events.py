"""What subscribers are told. Durable events carry a `seq`; live ones are never replayed."""

from datetime import datetime
from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from sessiond.protocol import results


class Event(results.Result):
    """Any event. One of a type from a later release keeps its fields as attributes."""

    model_config = ConfigDict(extra="allow")
    durable: ClassVar[bool] = False

    type: str
    thread_id: str = ""
    seq: int | None = None
    turn_id: str | None = None

    def notification(self) -> dict[str, Any]:
        absent = {name for name in ("seq", "turn_id") if getattr(self, name) is None}
        params = self.model_dump(mode="json", exclude=absent)
        return {"jsonrpc": "2.0", "method": "event", "params": params}


class Durable(Event):
    durable = True


class TurnQueued(Durable):
    type: str = "turn.queued"
    message_id: str


class TurnStarted(Durable):
    type: str = "turn.started"
    message_id: str


class TurnSteered(Durable):
    type: str = "turn.steered"
    message_id: str


class MessageAdded(Durable):
    type: str = "message.added"
    message: results.Message


class ToolRequested(Durable):
    type: str = "tool.requested"
    call_id: str
    name: str
    arguments: dict[str, Any]
    subagent_id: str | None = None


class ApprovalRequested(Durable):
    type: str = "approval.requested"
    approval_id: str
    call_id: str
    name: str
    arguments: dict[str, Any]
    expires_at: datetime
    verdict: results.Verdict | None = None
    subagent_id: str | None = None
    identity: str | None = None
    """Set, with no `seq`, on the copy that an identity's subscribers get."""


class ApprovalResolved(Durable):
    type: str = "approval.resolved"
    approval_id: str
    outcome: str
    subagent_id: str | None = None
    identity: str | None = None


class SubagentStarted(Durable):
    type: str = "subagent.started"
    subagent_id: str
    title: str


class ToolFinished(Durable):
    type: str = "tool.finished"
    call_id: str
    name: str
    is_error: bool
    subagent_id: str | None = None


class TurnFinished(Durable):
    type: str = "turn.finished"
    status: str
    text: str
    error: results.TurnError | None
    usage: results.TurnUsage
    timing: results.Timing
    recall: results.RecallRecord | None
    warnings: list[str] = Field(default_factory=list)


class GenerationOpened(Durable):
    type: str = "generation.opened"
    generation: int
    reason: str
    tokens: int


class TextDelta(Event):
    type: str = "text.delta"
    message_id: str
    text: str
    offset: int
    """The UTF-8 bytes of the message that came before."""


class ReasoningDelta(Event):
    type: str = "reasoning.delta"
    message_id: str
    text: str


class TextReset(Event):
    type: str = "text.reset"
    message_id: str


class TurnRetrying(Event):
    type: str = "turn.retrying"
    attempt: int
    wait_s: float
    reason: str


class ModelLoading(Event):
    type: str = "model.loading"
    model: str
    stage: str
    done: int
    total: int


class CompactionStarted(Event):
    type: str = "compaction.started"
    trigger: str


class CompactionFinished(Event):
    type: str = "compaction.finished"
    trigger: str
    outcome: str
    method: str | None = None
    reason: str | None = None


class SubscriptionLagged(Event):
    type: str = "subscription.lagged"
    after: int | None = None
    """The last `seq` that was sent: subscribe again from it."""
    identity: str | None = None
    """Set, with no `thread_id`, when it is an identity's subscription that ended."""


class ThreadCreated(Event):
    type: str = "thread.created"
    identity: str
    thread: results.ThreadInfo


class ThreadUpdated(Event):
    type: str = "thread.updated"
    identity: str
    thread: results.ThreadInfo


class ThreadDeleted(Event):
    type: str = "thread.deleted"
    identity: str


_BY_TYPE: dict[str, type[Event]] = {
    model.model_fields["type"].default: model
    for model in (*Event.__subclasses__(), *Durable.__subclasses__())
    if model is not Durable
}


def read_event(params: dict[str, Any]) -> Event:
    return _BY_TYPE.get(params["type"], Event).model_validate(params)
