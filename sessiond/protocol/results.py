"""What RPC methods answer. Readers ignore fields and values that they do not know."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(extra="ignore", defer_build=True)


class Page(Result):
    next_cursor: str | None = None


class Initialized(Result):
    protocol: int
    version: str
    capabilities: dict[str, Any]


class Status(Result):
    pid: int
    version: str
    started_at: datetime
    database: str
    default_model: str
    tokenizer: str
    threads: int
    memories: int
    running_turns: int
    queued_turns: int
    connections: int
    idle_jobs_waiting: int
    idle_jobs_running: int
    open_breakers: list[str]
    pending_index: int
    pending_embeddings: int


class ToolCall(Result):
    call_id: str
    name: str
    arguments: str


class Message(Result):
    id: str
    role: str
    author: str
    text: str
    created_at: datetime
    tokens: int
    parent_id: str | None = None
    turn_id: str | None = None
    name: str | None = None
    content: list[dict[str, Any]] | None = None
    context: str | None = None
    tool_calls: list[ToolCall] = []
    call_id: str | None = None
    is_error: bool = False
    interrupted: bool = False


class Messages(Page):
    messages: list[Message]
    seq: int


class Appended(Result):
    message_ids: list[str]


class ThreadInfo(Result):
    thread_id: str
    identity: str
    agent: str
    app: str | None
    external_id: str | None
    title: str | None
    metadata: dict[str, Any]
    model: str | None
    memory: bool
    archived: bool
    forked_from: str | None
    created_at: datetime
    updated_at: datetime
    generation: int
    message_count: int
    tokens: int
    seq: int


class Threads(Page):
    threads: list[ThreadInfo]


class RunningTurn(Result):
    turn_id: str
    message_id: str | None
    """The reply that is streaming, if one is."""
    text: str


class QueuedTurn(Result):
    turn_id: str
    message_id: str
    text: str


class PendingCall(Result):
    call_id: str
    turn_id: str
    name: str
    arguments: dict[str, Any]
    claimed: bool


class ThreadDetail(ThreadInfo):
    tools: list[dict[str, Any]]
    pinned: list[str]
    running_turn: RunningTurn | None
    queue: list[QueuedTurn]
    pending_calls: list[PendingCall]


class Subscribed(Result):
    seq: int
    running_turn: RunningTurn | None


class Usage(Result):
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class FoldedRange(Result):
    first_message_id: str
    last_message_id: str
    messages: int
    tokens: int


class Receipt(Result):
    trigger: str
    method: str
    model: str | None = None
    fallback_reason: str | None = None
    tokens_before: int
    tokens_after: int
    folded: FoldedRange
    usage: Usage = Usage()
    duration_ms: int = 0


class Generation(Result):
    number: int
    sealed: bool
    reason: str
    tokens: int
    created_at: datetime
    model: str
    memory_block: str
    summary: str
    receipt: Receipt | None


class Generations(Page):
    generations: list[Generation]


class Opened(Result):
    generation: int


class Segment(Result):
    name: str
    tokens: int


class Context(Result):
    request: dict[str, Any]
    segments: list[Segment]
    tokens: int
    context_window: int
    model: str
    generation: int


class CompactResult(Result):
    outcome: str
    tokens_before: int
    tokens_after: int
    generation: int
    method: str | None = None
    reason: str | None = None
    dry_run: bool = False
    receipt: Receipt | None = None


class Compacted(CompactResult):
    """The head was sealed and a successor opened, or on a dry run would be."""

    outcome: str = "compacted"


class Skipped(CompactResult):
    """The thread is under `min_tokens`, or has nothing to fold; `reason` says which."""

    outcome: str = "skipped"


class Empty(CompactResult):
    """The thread has no messages."""

    outcome: str = "empty"


class TurnAccepted(Result):
    turn_id: str
    message_id: str


class TurnError(Result):
    model_config = ConfigDict(extra="allow")

    kind: str
    message: str
    hint: str
    retryable: bool


class Timing(Result):
    first_text_ms: int | None = None
    total_ms: int | None = None


class RecallRecord(Result):
    outcome: str
    ms: int
    ids: list[str]
    """The memories and messages that the note held."""


class TurnStatus(Result):
    status: str


class TurnResult(TurnStatus):
    turn_id: str
    text: str
    error: TurnError | None
    usage: Usage
    timing: Timing
    recall: RecallRecord | None


class Turns(Page):
    turns: list[TurnResult]


class Claim(Result):
    claimed: bool


class MemoryAdded(Result):
    memory_id: str


class MemorySource(Result):
    message_id: str
    thread_id: str


class MemoryRevision(Result):
    at: datetime
    action: str
    author: str
    text: str
    confidence: float


class MemoryInfo(Result):
    memory_id: str
    identity: str
    kind: str
    text: str
    status: str
    author: str
    confidence: float
    tags: list[str]
    pinned: bool
    created_at: datetime
    said_at: datetime
    noted_on: str
    supersedes: str | None
    superseded_by: str | None
    sources: list[MemorySource]
    revisions: list[MemoryRevision]


class Memories(Page):
    memories: list[MemoryInfo]


class MemoryOrigin(Result):
    memory: MemoryInfo
    messages: list[Message]
    """Its sources, less those that were deleted."""


class Forgotten(Result):
    note: str


class Imported(Result):
    added: int
    known: int


class Extracted(Result):
    memory_ids: list[str]


class RecallHit(Result):
    id: str
    source: str
    text: str
    score: float
    relevant: bool
    date: str
    speaker: str | None
    thread_id: str | None


class Recalled(Result):
    hits: list[RecallHit]


class HistoryHit(Result):
    id: str
    thread_id: str
    role: str
    text: str
    created_at: datetime


class HistoryHits(Page):
    hits: list[HistoryHit]
