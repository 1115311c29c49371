"""A memory, a search hit, and the note that carries hits to the model."""

from dataclasses import dataclass
from typing import Literal

MemoryKind = Literal["belief", "learning"]


@dataclass(frozen=True, slots=True)
class Memory:
    id: str
    identity: str
    kind: MemoryKind
    """A belief is about the user; a learning is about how to work."""
    text: str
    confidence: float
    tags: tuple[str, ...]
    created_at: int
    """Milliseconds since the epoch."""


@dataclass(frozen=True, slots=True)
class Hit:
    id: str
    source: Literal["memory", "message"]
    text: str
    score: float
    created_at: int


@dataclass(frozen=True, slots=True)
class Note:
    """What recall found for the message at `depth`."""

    depth: int
    text: str
    tokens: int
    hit_ids: tuple[str, ...]
