"""The parameters of memory/* and history/search."""

from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from sessiond.core.memories import SCOPE_TAG, MemoryKind, Writer
from sessiond.protocol.chat_format import Items, Moment
from sessiond.protocol.params.base import (
    InScope,
    Limit,
    Name,
    OfIdentity,
    OfThread,
    Paged,
    Params,
)

MemoryText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)
]
Confidence = Annotated[float, Field(ge=0, le=1)]
ListedStatus = Literal["active", "pending", "superseded"]


def _unreserved(tags: list[str]) -> list[str]:
    if any(tag.startswith(SCOPE_TAG) for tag in tags):
        raise ValueError(f"tags that begin with {SCOPE_TAG!r} are reserved; give a `scope`")
    return tags


Tags = Annotated[list[Name], Field(max_length=64), AfterValidator(_unreserved)]


class OfMemory(Params):
    """Parameters that name a memory."""

    memory_id: str


class MemoryAdd(OfIdentity):
    """Something to remember for an identity."""

    text: MemoryText
    kind: MemoryKind = "belief"
    confidence: Confidence = 1.0
    tags: Tags = []  # noqa: RUF012
    inferable: bool = False
    """An agent could find it out for itself, so keep it out of the memory block."""
    pinned: bool = False
    scope: Name | None = None
    """Only threads of this scope see it."""


class MemoryList(InScope, Paged):
    """Which of an identity's memories to list."""

    status: ListedStatus = "active"


class MemorySearch(InScope):
    """The words to look for in an identity's memories."""

    query: str
    status: ListedStatus = "active"
    limit: Limit = 20


class MemoryEdit(OfMemory):
    """The fields of a memory to change."""

    text: MemoryText | None = None
    kind: MemoryKind | None = None
    confidence: Confidence | None = None
    tags: Tags | None = None
    inferable: bool | None = None
    """An agent could find it out for itself, so keep it out of the memory block."""


class MemoryPin(OfMemory):
    """A memory to pin or unpin."""

    pinned: bool = True


class MemorySupersede(OfMemory):
    """A memory to replace, and the text of its replacement."""

    text: MemoryText


class MemoryReview(OfMemory):
    """Whether to approve or reject a pending memory."""

    approve: bool


class MemoryExport(OfIdentity, Paged):
    """Which page of an identity's memories to export."""


class _Exported(BaseModel):
    """Fields that a later release adds to an export are passed over."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class SourceRecord(_Exported):
    """A message that an imported memory was learned from."""

    message_id: Name
    thread_id: Name


class RevisionRecord(_Exported):
    """What an imported memory said after one change to it."""

    at: Moment
    action: Name
    author: Writer
    text: MemoryText
    confidence: Confidence


class ImportedMemory(_Exported):
    """A memory to import, as `memory/export` gives it. Only `text` is required."""

    text: MemoryText
    memory_id: Annotated[str, Field(pattern=r"^mem_\w{1,64}$")] | None = None
    identity: Name | None = None
    kind: MemoryKind = "belief"
    status: ListedStatus = "active"
    author: Writer = "human"
    confidence: Confidence = 1.0
    tags: Tags = []
    pinned: bool = False
    scope: Name | None = None
    created_at: Moment | None = None
    said_at: Moment | None = None
    noted_on: date | None = None
    supersedes: Name | None = None
    superseded_by: Name | None = None
    sources: Annotated[list[SourceRecord], Field(max_length=1000)] = []
    revisions: Items[RevisionRecord] = []


class MemoryImport(Params):
    """Exported memories to add."""

    memories: Items[ImportedMemory]
    identity: Name | None = None
    """Whose they become. Unset: the identity that each names."""


class MemoryExtract(OfThread):
    """A thread to learn memories from now."""

    again: bool = False
    """Read the whole thread anew, as after a change to a better model."""


class MemoryRecall(InScope):
    """A query by which to rank an identity's memories and messages."""

    query: str
    agent: Name = "default"
    """Whose settings to rank by."""
    app: Name | None = None
    limit: Limit = 10
    now: Moment | None = None
    """The time from which words such as "yesterday" count."""


class HistorySearch(InScope):
    """The words to look for in an identity's messages."""

    query: str
    thread_id: str | None = None
    """Only this thread's current branch, whatever its scope."""
    limit: Limit = 10
    cursor: str | None = None
