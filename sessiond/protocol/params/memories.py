"""The parameters of memory/* and history/search."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from sessiond.core.memories import MemoryKind, Writer
from sessiond.protocol.chat_format import Items, Moment
from sessiond.protocol.params.base import (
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
Tags = Annotated[list[Name], Field(max_length=64)]
ListedStatus = Literal["active", "pending", "superseded"]


class OfMemory(Params):
    memory_id: str


class MemoryAdd(OfIdentity):
    text: MemoryText
    kind: MemoryKind = "belief"
    confidence: Confidence = 1.0
    tags: Tags = []  # noqa: RUF012
    inferable: bool = False
    """An agent could find it out for itself, so keep it out of the memory block."""
    pinned: bool = False


class MemoryList(OfIdentity, Paged):
    status: ListedStatus = "active"


class MemorySearch(OfIdentity):
    query: str
    status: ListedStatus = "active"
    limit: Limit = 20


class MemoryEdit(OfMemory):
    text: MemoryText | None = None
    kind: MemoryKind | None = None
    confidence: Confidence | None = None
    tags: Tags | None = None
    inferable: bool | None = None
    """An agent could find it out for itself, so keep it out of the memory block."""


class MemoryPin(OfMemory):
    pinned: bool = True


class MemorySupersede(OfMemory):
    text: MemoryText


class MemoryReview(OfMemory):
    approve: bool


class MemoryExport(OfIdentity, Paged):
    pass


class _Exported(BaseModel):
    """Fields that a later release adds to an export are passed over."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class SourceRecord(_Exported):
    message_id: Name
    thread_id: Name


class RevisionRecord(_Exported):
    at: Moment
    action: Name
    author: Writer
    text: MemoryText
    confidence: Confidence


class ImportedMemory(_Exported):
    text: MemoryText
    memory_id: Annotated[str, Field(pattern=r"^mem_\w{1,64}$")] | None = None
    identity: Name | None = None
    kind: MemoryKind = "belief"
    status: ListedStatus = "active"
    author: Writer = "human"
    confidence: Confidence = 1.0
    tags: Tags = []
    pinned: bool = False
    created_at: Moment | None = None
    said_at: Moment | None = None
    noted_on: date | None = None
    supersedes: Name | None = None
    superseded_by: Name | None = None
    sources: Annotated[list[SourceRecord], Field(max_length=1000)] = []
    revisions: Items[RevisionRecord] = []


class MemoryImport(Params):
    memories: Items[ImportedMemory]
    identity: Name | None = None
    """Whose they become. Unset: the identity that each names."""


class MemoryExtract(OfThread):
    again: bool = False
    """Read the whole thread anew, as after a change to a better model."""


class MemoryRecall(OfIdentity):
    query: str
    agent: Name = "default"
    """Whose settings to rank by."""
    app: Name | None = None
    limit: Limit = 10
    now: Moment | None = None
    """The time from which words such as "yesterday" count."""


class HistorySearch(OfIdentity):
    query: str
    thread_id: str | None = None
    """Only this thread's current branch."""
    limit: Limit = 10
    cursor: str | None = None
