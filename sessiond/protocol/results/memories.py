"""Memories and recall."""

from datetime import datetime

from sessiond.protocol.results.base import Page, Result
from sessiond.protocol.results.threads import Message


class MemoryAdded(Result):
    """The id of the memory that now holds the text."""

    memory_id: str


class MemorySource(Result):
    """A message that a memory was learned from."""

    message_id: str
    thread_id: str


class MemoryRevision(Result):
    """What a memory said after one change to it."""

    at: datetime
    action: str
    author: str
    text: str
    confidence: float


class MemoryInfo(Result):
    """A memory, with its sources and its revisions."""

    memory_id: str
    identity: str
    kind: str
    """`belief` or `learning`."""
    text: str
    status: str
    """`active`, `pending`, `superseded` or `forgotten`."""
    author: str
    """`human`, `extractor` or `agent`."""
    confidence: float
    tags: list[str]
    pinned: bool
    scope: str | None = None
    created_at: datetime
    said_at: datetime
    """When it was last said or corrected."""
    noted_on: str
    """The local date on which it was first said."""
    supersedes: str | None
    superseded_by: str | None
    sources: list[MemorySource]
    revisions: list[MemoryRevision]


class Memories(Page):
    """A page of memories."""

    memories: list[MemoryInfo]


class MemoryOrigin(Result):
    """A memory, with the messages that it came from."""

    memory: MemoryInfo
    messages: list[Message]
    """Its sources, less those that were deleted."""


class Forgotten(Result):
    """Confirms that a memory was forgotten."""

    note: str
    """Where the words remain."""


class Imported(Result):
    """How many memories an import added, and how many were already known."""

    added: int
    known: int


class Extracted(Result):
    """The outcome of learning memories from a thread."""

    memory_ids: list[str]
    """Those that were added or changed."""
    unusable: list[str] = []  # noqa: RUF012
    """The ids of the messages that were passed over, because the model's answer was unusable."""


class RecallHit(Result):
    """A memory or a message that recall found, with its score."""

    id: str
    """A memory's or a message's."""
    source: str
    """`memory` or `message`."""
    text: str
    score: float
    relevant: bool
    """Whether it would pass into a recall note."""
    date: str
    speaker: str | None
    thread_id: str | None


class Recalled(Result):
    """The memories and messages that recall found for a query."""

    hits: list[RecallHit]
