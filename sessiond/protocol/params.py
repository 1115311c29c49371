"""The parameters of every RPC method. Types are strict, and an unknown name is an error."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from sessiond.core.memories import MemoryKind, Writer
from sessiond.protocol.chat_format import ChatMessage, Content, Items, Moment, Tools

Name = Annotated[str, Field(min_length=1, max_length=256)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Limit = Annotated[int, Field(ge=1, lt=2**31)]
Title = Annotated[str, Field(max_length=1000)]
MemoryText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)
]
Confidence = Annotated[float, Field(ge=0, le=1)]
Tags = Annotated[list[Name], Field(max_length=64)]
ListedStatus = Literal["active", "pending", "superseded"]

_MAX_NAMES = 100


class Params(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _few_names(cls, given: Any) -> Any:
        """Or each unknown one would cost an error of its own."""
        if isinstance(given, dict) and len(given) > _MAX_NAMES:
            raise ValueError("there are far more names than it takes")
        return given


class Paged(Params):
    limit: Limit = 500
    cursor: str | None = None


class Initialize(Params):
    client: str | dict[str, Any] | None = None


class OfIdentity(Params):
    identity: Name = "default"


class OfThread(Params):
    thread_id: str


class OfMessage(OfThread):
    message_id: str


class OfTurn(Params):
    turn_id: str


class OfCall(Params):
    call_id: str


class ThreadCreate(OfIdentity):
    agent: Name = "default"
    title: Title | None = None
    tools: Tools | None = None
    model: Name | None = None
    app: Name | None = None
    metadata: dict[str, Any] | None = None
    external_id: Name | None = None
    memory: bool = True


class ThreadList(OfIdentity, Paged):
    all_identities: bool = False
    app: Name | None = None
    archived: bool | None = None
    id_prefix: Name | None = None
    parent_id: Name | None = None
    subagents: bool = True
    agent: Name | None = None
    forked_from: Name | None = None
    title_contains: Title | None = None
    since: Moment | None = None
    sort: Literal["updated", "created", "tokens", "messages"] = "updated"


class ThreadUpdate(OfThread):
    """Only the fields that are given change. Null clears one."""

    title: Title | None = None
    metadata: dict[str, Any] | None = None
    archived: bool | None = None
    tools: Tools | None = None
    model: Name | None = None


class ThreadAppend(OfThread):
    messages: Items[ChatMessage]
    idempotency_key: Name | None = None


class ThreadRead(OfThread, Paged):
    generation: Count | None = None
    order: Literal["oldest", "newest"] = "oldest"


class PageOfThread(OfThread, Paged):
    pass


class ThreadCompact(OfThread):
    min_tokens: Count = 0
    keep_recent_tokens: Count | None = None
    instructions: Annotated[str, Field(max_length=4000)] | None = None
    dry_run: bool = False


class ThreadPin(OfMessage):
    pinned: bool = True


class ThreadRepair(OfThread):
    message_id: str | None = None


class ThreadFork(OfThread):
    message_id: str | None = None
    title: Title | None = None


class ThreadSubscribe(OfThread):
    after: Count | None = None


class TurnStart(OfThread):
    text: str | None = None
    content: Content | None = None
    context: str | dict[str, Any] | list[Any] | None = None
    idempotency_key: Name | None = None
    on_busy: Literal["queue", "steer", "reject"] = "queue"

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if (self.text is None) == (self.content is None):
            raise ValueError("give either `text` or `content`")
        if not (self.text or self.content):
            raise ValueError("the message is empty")
        return self


class TurnEdit(TurnStart):
    """Replaces the last request. It never queues, whatever `on_busy` says."""


class TurnRegenerate(OfThread):
    idempotency_key: Name | None = None


class ToolRespond(OfCall):
    output: Any
    is_error: bool = False


class ToolSearch(OfThread):
    query: str
    limit: Limit = 5


class ApprovalRespond(Params):
    approval_id: str
    allow: bool
    reason: Annotated[str, Field(max_length=4000)] | None = None


class ApprovalList(OfIdentity):
    all_identities: bool = False


class McpList(Params):
    start: bool = False


class OfApp(Params):
    app: Name | None = None


class AgentDelete(Params):
    app: Name
    name: Name


class AgentDefine(AgentDelete):
    definition: dict[str, Any]


class OfAgent(OfApp):
    name: Name = "default"


class AgentPrompt(OfAgent, OfIdentity):
    model: Name | None = None
    tools: Tools | None = None


class OfCalls(OfIdentity):
    all_identities: bool = False
    thread_id: str | None = None
    since: Moment | None = None
    until: Moment | None = None


class UsageSummary(OfCalls):
    by: Literal["day", "model", "thread", "purpose", "total"] = "day"


class UsageCalls(OfCalls, Paged):
    pass


class OfMemory(Params):
    memory_id: str


class MemoryAdd(OfIdentity):
    text: MemoryText
    kind: MemoryKind = "belief"
    confidence: Confidence = 1.0
    tags: Tags = []
    inferable: bool = False
    pinned: bool = False


class MemoryList(OfIdentity, Paged):
    status: ListedStatus = "active"


class MemorySearch(OfIdentity):
    query: str
    status: ListedStatus = "active"
    limit: Limit = 20


class MemoryEdit(OfMemory):
    text: MemoryText | None = None
    kind: MemoryKind | None = None
    confidence: Confidence | None = None
    tags: Tags | None = None
    inferable: bool | None = None


class MemoryPin(OfMemory):
    pinned: bool = True


class MemorySupersede(OfMemory):
    text: MemoryText


class MemoryReview(OfMemory):
    approve: bool


class MemoryExport(OfIdentity, Paged):
    pass


class _Exported(BaseModel):
    """Fields that a later release adds to an export are passed over."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class SourceRecord(_Exported):
    message_id: Name
    thread_id: Name


class RevisionRecord(_Exported):
    at: Moment
    action: Name
    author: Writer
    text: MemoryText
    confidence: Confidence


class MemoryRecord(_Exported):
    text: MemoryText
    memory_id: Annotated[str, Field(pattern=r"^mem_\w{1,64}$")] | None = None
    identity: Name | None = None
    kind: MemoryKind = "belief"
    status: ListedStatus = "active"
    author: Writer = "human"
    confidence: Confidence = 1.0
    tags: Tags = []
    pinned: bool = False
    created_at: Moment | None = None
    said_at: Moment | None = None
    noted_on: date | None = None
    supersedes: Name | None = None
    superseded_by: Name | None = None
    sources: Annotated[list[SourceRecord], Field(max_length=1000)] = []
    revisions: Items[RevisionRecord] = []


class MemoryImport(Params):
    memories: Items[MemoryRecord]
    identity: Name | None = None


class MemoryRecall(OfIdentity):
    query: str
    agent: Name = "default"
    app: Name | None = None
    limit: Limit = 10
    now: Moment | None = None


class HistorySearch(OfIdentity):
    query: str
    thread_id: str | None = None
    limit: Limit = 10
    cursor: str | None = None
