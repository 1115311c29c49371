"""What model calls consumed. None means unknown, which is not zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None = None
    cached_tokens: int | None = None
    """The part of the input that the provider read from its cache."""
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars."""

    @classmethod
    def total(cls, parts: Sequence["Usage"]) -> "Usage":
        return cls(
            _sum([part.input_tokens for part in parts]),
            _sum([part.cached_tokens for part in parts]),
            _sum([part.output_tokens for part in parts]),
            _sum([part.cost for part in parts]),
        )


@dataclass(frozen=True, slots=True)
class ModelCall:
    purpose: Literal["turn", "summary", "extraction"]
    model: str
    usage: Usage
    finished_at: int
    turn_id: str | None = None


def _sum(values: Sequence[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None
