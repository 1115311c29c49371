"""A memory with its history, a search hit, and the note that carries hits to the model.

    pending ──> active ──> superseded
       └──────────┴────────────┴──────> forgotten

Only an active memory is ever shown to a thread's model. A forgotten one stays in the store, so that
it is not learned again. Instants are milliseconds since the epoch.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Literal

from sessiond.core import jsontext
from sessiond.core.clock import local_date
from sessiond.core.scopes import Scopes
from sessiond.core.text import one_line

MemoryKind = Literal["belief", "learning"]
MemoryStatus = Literal["pending", "active", "superseded", "forgotten"]
Writer = Literal["human", "extractor", "agent"]

NON_INFERABLE = "non-inferable"
GENERIC = "generic"
CORRECTED_LATER = " (one fact in this was corrected later)"
"""Marks a quoted message that a superseded or edited memory came from."""
PASSED = "passed"
"""The tag of a memory whose date has gone by. It keeps it out of the block."""
SCOPE_TAG = "sessiond:scope="
"""Begins the tag that holds a memory's scope. Being a tag, it fits in any backend."""


@dataclass(frozen=True, slots=True)
class Source:
    """A message that a memory was learned from."""

    message_id: str
    thread_id: str


@dataclass(frozen=True, slots=True)
class Revision:
    """What a memory said after one change to it."""

    at: int
    action: str
    author: Writer
    text: str
    confidence: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """One remembered fact about an identity, with its sources and its revisions."""

    id: str
    identity: str
    text: str
    created_at: int
    said_at: int
    """When it was last said or corrected. What was said earlier cannot replace it."""
    noted_on: str
    """The local date on which it was first said, such as "2026-03-09"."""
    kind: MemoryKind = "belief"
    """A belief is about the user; a learning is about how to work."""
    status: MemoryStatus = "active"
    author: Writer = "human"
    confidence: float = 1.0
    tags: tuple[str, ...] = ()
    pinned: bool = False
    supersedes: str | None = None
    superseded_by: str | None = None
    sources: tuple[Source, ...] = ()
    revisions: tuple[Revision, ...] = ()

    @property
    def key(self) -> str:
        """A digest that is equal for memories that differ only in case, spacing or a full stop."""
        return jsontext.fingerprint(one_line(self.text).casefold().rstrip("."))

    @property
    def scope(self) -> str | None:
        scopes = (tag.removeprefix(SCOPE_TAG) for tag in self.tags if tag.startswith(SCOPE_TAG))
        return next(scopes, None)

    def as_hit(self, score: float, relevant: bool) -> "Hit":
        return Hit(
            self.id, "memory", self.text, score, relevant, self.noted_on, order=(self.said_at,)
        )


def scoped_tags(tags: Iterable[str], scope: str | None) -> tuple[str, ...]:
    """Return the tags of a memory in this scope. For None, that is all but the scope's."""
    plain = tuple(tag for tag in tags if not tag.startswith(SCOPE_TAG))
    return plain if scope is None else (*plain, SCOPE_TAG + scope)


def is_a_persons(memory: Memory) -> bool:
    """Whether a person wrote, changed, approved or pinned it."""
    touched = any(revision.author == "human" for revision in memory.revisions)
    return memory.pinned or memory.author == "human" or touched


def last_said_on(memory: Memory, utc_offset: int) -> date:
    """The day from which a word in a memory such as "tomorrow" counts."""
    if not any(each.action in ("reinforced", "edited") for each in memory.revisions):
        with suppress(ValueError):
            return date.fromisoformat(memory.noted_on)
    return date.fromisoformat(local_date(memory.said_at, utc_offset))


@dataclass(frozen=True, slots=True, kw_only=True)
class TagRule:
    """How much a memory counts, by its tags. It is data, so a backend can put it in a query."""

    required: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    otherwise: float = 0.0
    """The weight of one that lacks a required tag or has an excluded one. 0 leaves it out."""
    scopes: Scopes | None = None
    """Only memories of these scopes count, pinned or not. A backend may ignore this: the daemon
    then drops the others itself, and asks again with a higher limit."""

    def weight(self, memory: Memory) -> float:
        """Return how much a memory counts under this rule.

        A pinned memory counts in full, whatever its tags.
        """
        if not self.admits(memory):
            return 0.0
        passes = self.required.issubset(memory.tags) and self.excluded.isdisjoint(memory.tags)
        return 1.0 if passes or memory.pinned else self.otherwise

    def admits(self, memory: Memory) -> bool:
        return self.scopes is None or memory.scope in self.scopes


@dataclass(frozen=True, slots=True)
class Retraction:
    """Says that a memory, or a message that it came from, no longer holds as it was shown."""

    number: int
    item_id: str
    current_id: str | None
    """The memory that holds now. None: it was forgotten."""
    text: str
    former_texts: Sequence[str]

    @property
    def is_a_merge(self) -> bool:
        """Whether the memory lives on in another that says the same."""
        return bool(self.current_id) and self.item_id.startswith("mem_") and not self.former_texts


@dataclass(frozen=True, slots=True)
class Hit:
    """A memory, or a passage of a past message, that recall found."""

    id: str
    source: Literal["memory", "message"]
    text: str
    score: float
    relevant: bool
    """Whether it is a good enough match to be put in a note unasked."""
    date: str
    speaker: str | None = None
    thread_id: str | None = None
    order: tuple[int, ...] = ()
    """Sorts hits of one date by when they were said."""
    is_essential: bool = False
    """Whether it is the best for a part of the question, or may have replaced that one."""


@dataclass(frozen=True, slots=True)
class Note:
    """What recall found for the message at `depth`."""

    depth: int
    text: str
    tokens: int
    hit_ids: tuple[str, ...]
    as_of: int
    """The number of the last retraction that it takes account of."""
