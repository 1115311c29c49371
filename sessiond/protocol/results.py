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


class LockInfo(Result):
    thread_id: str
    title: str | None
    holder: str | None
    """A turn's id, or the name of an operation. None until the holder's first write."""
    since: datetime | None
    """When the turn that holds it was asked for."""
    pending_tools: list[str]
    waiting: int
    """The turns and operations in line behind the holder."""


class BreakerInfo(Result):
    name: str
    failures: int
    open_until: datetime | None


class IdleJob(Result):
    thread_id: str
    title: str | None
    work: list[str]
    due_at: datetime | None
    """None once it is running."""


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
    tasks: int
    idle_jobs_waiting: int
    idle_jobs_running: int
    open_breakers: list[str]
    pending_index: int
    pending_embeddings: int
    locks: list[LockInfo] = []
    pending_approvals: "list[PendingApproval]" = []
    breakers: list[BreakerInfo] = []
    idle_jobs: list[IdleJob] = []


class ToolCall(Result):
    call_id: str
    name: str
    arguments: str


class Verdict(Result):
    rail: str
    action: str
    model: str
    probability: float | None
    outage: str | None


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
    approval: str | None = None
    reasoning: str | None = None
    verdicts: list[Verdict] = []
    withheld: bool = False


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
    parent_id: str | None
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
    subagent_id: str | None = None


class PendingApproval(Result):
    approval_id: str
    thread_id: str
    turn_id: str
    call_id: str
    name: str
    arguments: dict[str, Any]
    expires_at: datetime
    verdict: Verdict | None = None
    output: str | None = None
    """Set when it is the call's result that is in question."""
    subagent_id: str | None = None


class Approvals(Result):
    approvals: list[PendingApproval]


class ThreadDetail(ThreadInfo):
    tools: list[dict[str, Any]]
    pinned: list[str]
    running_turn: RunningTurn | None
    queue: list[QueuedTurn]
    pending_calls: list[PendingCall]
    pending_approvals: list[PendingApproval]


class Subscribed(Result):
    seq: int
    running_turn: RunningTurn | None


class Usage(Result):
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    cache_write_tokens: int | None = None


class TurnUsage(Usage):
    prompt_cost_ratio: float | None = None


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


class Repaired(Opened):
    message_ids: list[str]


class Segment(Result):
    name: str
    tokens: int


class NextCall(Result):
    """An estimate, of the input alone."""

    input_tokens: int
    cached_tokens: int
    cost: float | None
    miss: str | None


class Context(Result):
    request: dict[str, Any]
    segments: list[Segment]
    tokens: int
    context_window: int
    model: str
    generation: int
    memory_block: str
    next_call: NextCall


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
    first_tool_call_ms: int | None = None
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
    usage: TurnUsage
    timing: Timing
    recall: RecallRecord | None
    warnings: list[str] = []


class Turns(Page):
    turns: list[TurnResult]


class Claim(Result):
    claimed: bool


class FoundTool(Result):
    name: str
    description: str
    parameters: dict[str, Any]


class FoundTools(Result):
    tools: list[FoundTool]


class McpServer(Result):
    name: str
    state: str
    tools: list[str]
    error: str | None = None


class McpServers(Result):
    servers: list[McpServer]


class AgentInfo(Result):
    name: str
    app: str | None
    model: str
    definition: dict[str, Any]
    """Only the keys that were chosen."""


class Agents(Result):
    agents: list[AgentInfo]


class PromptSegment(Segment):
    bytes: int
    text: str


class Prompt(Result):
    model: str
    tool_dialect: str
    segments: list[PromptSegment]
    warnings: list[str]


class Finding(Result):
    kind: str
    subject: str
    advice: str


class Findings(Result):
    warnings: list[Finding]


class Reloaded(Result):
    needs_restart: list[str]


class UsageTotal(Usage):
    key: str | None
    title: str | None = None
    calls: int
    unpriced_calls: int
    cache_rate: float | None
    misses: dict[str, int]


class UsageTotals(Result):
    totals: list[UsageTotal]


class ModelCall(Usage):
    finished_at: datetime
    purpose: str
    model: str
    thread_id: str | None
    turn_id: str | None
    generation: int | None
    miss: str | None
    idle_ms: int | None


class ModelCalls(Page):
    calls: list[ModelCall]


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
    title: str | None = None
    role: str
    text: str
    created_at: datetime


class HistoryHits(Page):
    hits: list[HistoryHit]
