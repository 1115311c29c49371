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
    """At most this many. Past `limits.max_page_size` it is lowered."""
    cursor: str | None = None
    """The `next_cursor` of the page before."""


class Initialize(Params):
    client: str | dict[str, Any] | None = None
    """Who is calling."""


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
    """OpenAI function schemas, of the tools that the app runs. Names that a provider
    refuses, such as those with dots, are mapped for it and mapped back."""
    model: Name | None = None
    """As `provider/id`, in place of the agent's."""
    app: Name | None = None
    """The app that it belongs to, whose own agents it can use."""
    metadata: dict[str, Any] | None = None
    """The app's own data. No model sees it."""
    external_id: Name | None = None
    """Repeating it for one app and identity returns the same thread, unchanged."""
    memory: bool = True
    """False: no block, recall, extraction or memory tool, and it is never recalled elsewhere.
    `history/search` still finds it."""


class ThreadList(OfIdentity, Paged):
    all_identities: bool = False
    """Every identity's, whatever `identity` says."""
    app: Name | None = None
    archived: bool | None = None
    """Unset: both kinds."""
    id_prefix: Name | None = None
    parent_id: Name | None = None
    """Only this thread's sub-agents."""
    subagents: bool = True
    """False leaves sub-agents' threads out."""
    agent: Name | None = None
    forked_from: Name | None = None
    title_contains: Title | None = None
    since: Moment | None = None
    """Only those updated since then."""
    sort: Literal["updated", "created", "tokens", "messages"] = "updated"


class ThreadUpdate(OfThread):
    """Only the fields that are given change. Null clears one."""

    title: Title | None = None
    metadata: dict[str, Any] | None = None
    archived: bool | None = None
    tools: Tools | None = None
    """OpenAI function schemas, of the tools that the app runs."""
    model: Name | None = None
    """As `provider/id`, in place of the agent's."""


class ThreadAppend(OfThread):
    messages: Items[ChatMessage]
    idempotency_key: Name | None = None
    """Resending it returns the first result. It is per thread; other content is a `conflict`."""


class ThreadRead(OfThread, Paged):
    generation: Count | None = None
    """What the model saw in this generation, the summary first."""
    order: Literal["oldest", "newest"] = "oldest"


class PageOfThread(OfThread, Paged):
    pass


class ThreadCompact(OfThread):
    min_tokens: Count = 0
    """Skip a thread that is smaller."""
    keep_recent_tokens: Count | None = None
    """How much of the end stays verbatim. Unset: the setting."""
    instructions: Annotated[str, Field(max_length=4000)] | None = None
    """What the summary should take care to keep."""
    dry_run: bool = False
    """Only report what would happen."""


class ThreadPin(OfMessage):
    pinned: bool = True


class ThreadRepair(OfThread):
    message_id: str | None = None
    """The message to set aside. Unset: ask the provider which ones it refuses."""


class ThreadFork(OfThread):
    message_id: str | None = None
    """The last message to share. Unset: the newest."""
    title: Title | None = None


class ThreadSubscribe(OfThread):
    after: Count | None = None
    """Replay the durable events that follow this `seq`: 0 gives all, and unset gives none."""


class TurnStart(OfThread):
    text: str | None = None
    content: Content | None = None
    """OpenAI content parts: text, images and files."""
    context: str | dict[str, Any] | list[Any] | None = None
    """Such as the open file. It is sent fenced behind the message, and is no part of the
    message's `text`, of search or of summaries."""
    idempotency_key: Name | None = None
    """Resending it returns the first result. It is per thread; other content is a `conflict`."""
    on_busy: Literal["queue", "steer", "reject"] = "queue"
    """If a turn is running: wait behind it, join it at its next step, or fail with `busy`."""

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
    """Resending it returns the first result. It is per thread; other content is a `conflict`."""


class ToolRespond(OfCall):
    output: Any
    """Text, or any JSON value."""
    is_error: bool = False


class ToolSearch(OfThread):
    query: str
    limit: Limit = 5


class ApprovalRespond(Params):
    approval_id: str
    allow: bool
    reason: Annotated[str, Field(max_length=4000)] | None = None
    """Told to the model with a denial."""


class ApprovalList(OfIdentity):
    all_identities: bool = False
    """Every identity's, whatever `identity` says."""


class McpList(Params):
    start: bool = False
    """Start each server, and ask it for its tools."""


class OfApp(Params):
    app: Name | None = None


class AgentDelete(Params):
    app: Name
    name: Name


class AgentDefine(AgentDelete):
    definition: dict[str, Any]
    """The keys of an `[agents.NAME]` table."""


class OfAgent(OfApp):
    name: Name = "default"


class AgentPrompt(OfAgent, OfIdentity):
    model: Name | None = None
    """As `provider/id`, in place of the agent's."""
    tools: Tools | None = None
    """OpenAI function schemas, of the tools that the app runs."""


class OfCalls(OfIdentity):
    all_identities: bool = False
    """Every identity's, whatever `identity` says."""
    thread_id: str | None = None
    """Only this thread and its sub-agents."""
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
    """An agent could find it out for itself, so keep it out of the memory block."""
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
    """An agent could find it out for itself, so keep it out of the memory block."""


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
    """Whose they become. Unset: the identity that each names."""


class MemoryRecall(OfIdentity):
    query: str
    agent: Name = "default"
    """Whose settings to rank by."""
    app: Name | None = None
    limit: Limit = 10
    now: Moment | None = None
    """The time from which words such as "yesterday" count."""


class HistorySearch(OfIdentity):
    query: str
    thread_id: str | None = None
    """Only this thread's current branch."""
    limit: Limit = 10
    cursor: str | None = None
