"""What the model sees of a thread, and its compactions."""

from datetime import datetime
from typing import Any

from sessiond.protocol.results.base import Page, Result
from sessiond.protocol.results.usage import Usage


class FoldedRange(Result):
    """The run of messages that a compaction folded, or among which it cleared."""

    first_message_id: str
    last_message_id: str
    messages: int
    tokens: int


class Receipt(Result):
    """What a compaction did."""

    trigger: str
    """`request`, `idle`, `cold_cache`, `economy`, `backlog`, `window`, `size` or `overflow`."""
    method: str
    """`summary`, `trim` or `clear`."""
    model: str | None = None
    fallback_reason: str | None = None
    tokens_before: int
    tokens_after: int
    folded: FoldedRange
    usage: Usage = Usage()
    duration_ms: int = 0
    left_out: list[str] = []  # noqa: RUF012
    """The ids of the messages that the summarizer declined. The summary covers the rest."""


class Generation(Result):
    """What the model sees for one stretch of a thread. All but the newest are sealed."""

    number: int
    sealed: bool
    reason: str
    """`start`, `compact`, `uncompact`, `rewind`, `fork`, `prompt`, `tools`, `model`, `forget`,
    `memory`, `repair`, `redact` or `release`."""
    tokens: int
    created_at: datetime
    model: str
    memory_block: str
    summary: str
    receipt: Receipt | None


class Generations(Page):
    """A page of a thread's generations, the oldest first."""

    generations: list[Generation]


class Opened(Result):
    """The generation that a thread is in after a change to it."""

    generation: int
    """The number of the head."""


class Repaired(Opened):
    """The outcome of a repair: the messages set aside, and the thread's generation."""

    message_ids: list[str]
    """Those that are no longer sent."""


class Segment(Result):
    """One part of a request to the model, with its size in tokens."""

    name: str
    tokens: int


class NextCall(Result):
    """An estimate, of the input alone."""

    input_tokens: int
    cached_tokens: int
    cost: float | None
    miss: str | None
    """Why the provider's cache is expected to miss, if it is."""


class CompactionPlan(Result):
    """What the compaction policy will do with a thread, as it is now."""

    action: str
    """`nothing`, `clear`, `summarize` or `apply_summary`."""
    reason: str


class Context(Result):
    """The request that the provider would get now, with the size of each part."""

    request: dict[str, Any]
    """The body, in the provider's format."""
    segments: list[Segment]
    tokens: int
    context_window: int
    model: str
    generation: int
    memory_block: str
    next_call: NextCall
    before_next_call: CompactionPlan | None = None
    when_idle: CompactionPlan | None = None


class CompactResult(Result):
    """What a request to compact did, or would do in a dry run."""

    outcome: str
    """`compacted`, `skipped` or `empty`."""
    tokens_before: int
    tokens_after: int
    generation: int
    method: str | None = None
    """`summary` or `trim`."""
    reason: str | None = None
    """Why it was skipped, or why it fell back to a trim."""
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
