"""What model calls consumed. None means unknown, which is not zero."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

Purpose = Literal[
    "turn",
    "subagent",
    "summary",
    "extraction",
    "embedding",
    "decision",
    "repair",
    "completion",
    "title",
]

_TRUNCATED_BELOW = 0.5
_NOTICEABLE_TOKENS = 500


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens and the cost of one or more model calls. None means unknown."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    """The part of the input that the provider read from its cache."""
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars."""
    cache_write_tokens: int | None = None
    """The part of the input that it wrote to its cache, where that is billed apart."""

    @classmethod
    def total(cls, parts: Sequence["Usage"]) -> "Usage":
        return cls(*(known_sum([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def shows_truncation(self, sent_tokens: int) -> bool:
        """Whether the server counted so few input tokens that it must have cut the request short.

        Tokenizers differ, but none needs half as many tokens as ours.
        """
        return bool(self.input_tokens) and (self.input_tokens or 0) < min(
            sent_tokens * _TRUNCATED_BELOW, sent_tokens - _NOTICEABLE_TOKENS
        )


class Prices(NamedTuple):
    """A model's prices, in US dollars per million tokens."""

    input: float
    cached: float
    cache_write: float
    output: float

    def of(self, usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        return self.of_start(usage, usage.input_tokens) + usage.output_tokens * self.output / 1e6

    def of_start(self, usage: Usage, tokens: int) -> float:
        """The cost of a request's first tokens. A cache is read, then written, from the start."""
        cached = min(tokens, usage.cached_tokens or 0)
        written = min(tokens - cached, usage.cache_write_tokens or 0)
        fresh = tokens - cached - written
        return (cached * self.cached + written * self.cache_write + fresh * self.input) / 1e6


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCall:
    """The record of one model call: its purpose, its usage and whom it counts against."""

    purpose: Purpose
    model: str
    usage: Usage
    finished_at: int
    identity: str | None = None
    thread_id: str | None = None
    turn_id: str | None = None
    root_id: str | None = None
    """The thread whose caps it counts against: its own, or the one that first delegated."""
    root_turn_id: str | None = None
    generation: int | None = None
    prefix_cost: float | None = None
    miss: str | None = None
    """Why the provider's cache could not serve it."""
    idle_ms: int | None = None
    """The time since the thread's call before it."""
    saved_tokens: int | None = None
    """How much longer its input would have been, had its thread never been compacted."""
    saved: float | None = None
    """How much more it would have cost."""


def prompt_cost_ratio(calls: Sequence[ModelCall]) -> float | None:
    """Return the share of the calls' cost that went on their prefixes, if that is known."""
    prefix = known_sum([call.prefix_cost for call in calls])
    whole = known_sum([call.usage.cost for call in calls])
    return round(min(1.0, prefix / whole), 4) if prefix is not None and whole else None


def known_sum(values: Sequence[Any]) -> Any:
    """Add up values. Return None if there are none, or if any is unknown."""
    return None if not values or None in values else sum(values)
