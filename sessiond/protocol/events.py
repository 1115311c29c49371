"""What subscribers are told. Durable events carry a `seq`; live ones are never replayed."""

from datetime import datetime
from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from sessiond.protocol import results

OMITTED_IF_NULL = ("seq", "turn_id")


class Event(results.Result):
    """Any event. One of a type from a later release keeps its fields as attributes."""

    model_config = ConfigDict(extra="allow")
    durable: ClassVar[bool] = False

    type: str
    thread_id: str = ""
    """Empty for `memory.changed`, and when an identity's subscription has lagged."""
    seq: int | None = None
    """On durable events. It counts from 1 in each thread, without gaps."""
    turn_id: str | None = None

    def notification(self) -> dict[str, Any]:
        absent = {name for name in OMITTED_IF_NULL if getattr(self, name) is None}
        params = self.model_dump(mode="json", exclude=absent)
        return {"jsonrpc": "2.0", "method": "event", "params": params}


class Durable(Event):
    """An event that is stored with a `seq`, so that a subscriber can have it replayed."""

    durable = True


class TurnQueued(Durable):
    """A turn must wait for those before it."""

    type: str = "turn.queued"
    message_id: str


class TurnStarted(Durable):
    """A turn has the thread's lock, and its message joins the transcript."""

    type: str = "turn.started"
    message_id: str


class TurnSteered(Durable):
    """A message will join the running turn at its next step."""

    type: str = "turn.steered"
    message_id: str


class MessageAdded(Durable):
    """A message joined the transcript. Its text stands in place of any deltas."""

    type: str = "message.added"
    message: results.Message


class ImageGenerated(Durable):
    """The reply that was just added holds an image that the model made."""

    type: str = "image.generated"
    message_id: str
    attachment_id: str | None
    """Null if the provider gave only a link, which is in the message's `content`."""


class ToolRequested(Durable):
    """The model called one of the app's tools. Claim the call, run it, and respond."""

    type: str = "tool.requested"
    call_id: str
    name: str
    arguments: dict[str, Any]
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""


class ApprovalRequested(Durable):
    """A call, or its result, waits for `approval/respond`."""

    type: str = "approval.requested"
    approval_id: str
    call_id: str
    name: str
    arguments: dict[str, Any]
    expires_at: datetime
    verdict: results.Verdict | None = None
    """Set when it is a rail that asks."""
    can_always: bool = False
    """Whether `always` would cover the tool's later calls."""
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""
    identity: str | None = None
    """Set, with no `seq`, on the copy that an identity's subscribers get."""


class ApprovalResolved(Durable):
    """An approval no longer waits."""

    type: str = "approval.resolved"
    approval_id: str
    outcome: str
    """`allowed`, `denied`, `expired` or `cancelled`."""
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""
    identity: str | None = None


class SubagentStarted(Durable):
    """The turn delegated a task."""

    type: str = "subagent.started"
    subagent_id: str
    """The sub-agent's thread."""
    title: str


class ToolFinished(Durable):
    """A call has its result, or has been given up."""

    type: str = "tool.finished"
    call_id: str
    name: str
    is_error: bool
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""


class TurnFinished(Durable):
    """A turn's last event. It holds what `turn/wait` answers."""

    type: str = "turn.finished"
    status: str
    """`completed`, `failed`, `cancelled`, `interrupted` or `blocked`."""
    text: str
    error: results.TurnError | None
    usage: results.TurnUsage
    timing: results.Timing
    recall: results.RecallRecord | None
    warnings: list[str] = Field(default_factory=list)
    cut_off: bool = False
    """Whether it completed with an answer that ends at the model's limit on output."""
    model: str | None = None
    """The model that wrote the answer or, failing one, that was asked last."""
    output: Any = None
    """With an `output_schema`, the parsed answer of a turn that completed."""


class GenerationOpened(Durable):
    """The head was sealed, and this generation follows it."""

    type: str = "generation.opened"
    generation: int
    reason: str
    tokens: int


class TextDelta(Event):
    """More of a reply's text."""

    type: str = "text.delta"
    message_id: str
    text: str
    offset: int
    """The UTF-8 bytes of the message that came before."""

    def notification(self) -> dict[str, Any]:
        """The commonest event by far, and its fields are plain already."""
        params = {name: value for name, value in vars(self).items() if value is not None}
        return {"jsonrpc": "2.0", "method": "event", "params": params}


class ReasoningDelta(Event):
    """More of a reply's reasoning."""

    type: str = "reasoning.delta"
    message_id: str
    text: str


class ToolDelta(Event):
    """More of the arguments of a call that the model is writing. Only show them: do not run it."""

    type: str = "tool.delta"
    message_id: str
    call_id: str
    name: str
    text: str
    """JSON, or in a text dialect what follows the name. The first may be empty."""


class AnnotationAdded(Event):
    """The reply that is streaming cites a source. Its `message.added` has them all."""

    type: str = "annotation.added"
    message_id: str
    annotation: results.Annotation


class ToolProgress(Event):
    """A tool that is running says that it is still at work."""

    type: str = "tool.progress"
    call_id: str
    name: str
    text: str | None = None
    progress: float | None = None
    """How much is done, in units of the tool's choice."""
    total: float | None = None
    subagent_id: str | None = None
    """The sub-agent's thread, if it comes from one."""


class TextReset(Event):
    """Discard all that has streamed of this message: the call is being retried."""

    type: str = "text.reset"
    message_id: str


class TurnRetrying(Event):
    """A model call or a write failed, and will be tried again."""

    type: str = "turn.retrying"
    attempt: int
    wait_s: float
    reason: str
    """The `kind` of the error."""
    model: str | None = None
    """Set when the turn goes on with this fallback model."""


class ModelLoading(Event):
    """The embedded model is being fetched or started."""

    type: str = "model.loading"
    model: str
    stage: str
    done: int
    total: int


class CompactionStarted(Event):
    """A compaction began."""

    type: str = "compaction.started"
    trigger: str
    """`request`, `idle`, `cold_cache`, `economy`, `backlog`, `window`, `size` or `overflow`."""


class CompactionFinished(Event):
    """A compaction ended."""

    type: str = "compaction.finished"
    trigger: str
    outcome: str
    """`compacted`, `held`, `superseded`, `failed` or `futile`."""
    method: str | None = None
    reason: str | None = None


class SubscriptionLagged(Event):
    """The client fell too far behind, and its subscription has ended."""

    type: str = "subscription.lagged"
    after: int | None = None
    """The last `seq` that was sent: subscribe again from it."""
    identity: str | None = None
    """Set, with no `thread_id`, when it is an identity's subscription that ended."""


class ThreadCreated(Event):
    """Sent to an identity's subscribers."""

    type: str = "thread.created"
    identity: str
    thread: results.ThreadInfo


class ThreadUpdated(Event):
    """Sent to an identity's subscribers when something that a list shows has changed."""

    type: str = "thread.updated"
    identity: str
    thread: results.ThreadInfo


class ThreadDeleted(Event):
    """Sent to an identity's subscribers, and to the thread's own."""

    type: str = "thread.deleted"
    identity: str


class MemoryChanged(Event):
    """Sent to an identity's subscribers when one of its memories is added, changed or forgotten."""

    type: str = "memory.changed"
    identity: str
    memory_id: str
    action: str
    """That of its last revision, such as `added`, `edited`, `pinned`, `superseded` or
    `forgotten`."""
    memory: results.MemoryInfo | None
    """Null once it is forgotten."""


_BY_TYPE: dict[str, type[Event]] = {
    model.model_fields["type"].default: model
    for model in (*Event.__subclasses__(), *Durable.__subclasses__())
    if model is not Durable
}


def event_models() -> dict[str, type[Event]]:
    """By `type`."""
    return dict(_BY_TYPE)


def read_event(params: dict[str, Any]) -> Event:
    return _BY_TYPE.get(params["type"], Event).model_validate(params)
