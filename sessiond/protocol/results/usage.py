"""Tokens and costs."""

from datetime import datetime

from sessiond.protocol.results.base import Page, Result


class Usage(Result):
    """Null means unknown, never zero."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """In US dollars."""
    cache_write_tokens: int | None = None


class TurnUsage(Usage):
    """A turn's own calls, without its sub-agents'. Null means unknown, never zero."""

    prompt_cost_ratio: float | None = None
    """The share of the cost that the resent prefix took."""


class UsageTotal(Usage):
    """The tokens and cost of one group of model calls, such as those of a day."""

    key: str | None
    title: str | None = None
    calls: int
    unpriced_calls: int
    cache_rate: float | None
    misses: dict[str, int]
    saved: float | None = None
    """An estimate in US dollars: what the calls would have cost had no thread been compacted, less
    what they did cost, less summaries and extraction. Null if nothing priced was compacted."""
    saved_tokens: int | None = None
    """The same in input tokens, cached or not."""


class UsageTotals(Result):
    """The totals of model calls, one for each group."""

    totals: list[UsageTotal]


class ModelCall(Usage):
    """One call to a model, with its purpose, tokens and cost."""

    finished_at: datetime
    purpose: str
    """`turn`, `subagent`, `summary`, `extraction`, `embedding`, `decision`, `repair`, or
    `completion` for `model/complete` and the browser agent's writer."""
    model: str
    thread_id: str | None
    turn_id: str | None
    generation: int | None
    miss: str | None
    idle_ms: int | None
    """The time since the thread's call before it."""


class ModelCalls(Page):
    """A page of model calls, the newest first."""

    calls: list[ModelCall]
