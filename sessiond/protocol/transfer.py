"""The wire models of import and export. Those that end in `Record` are the lines of an export."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from sessiond.protocol.chat_format import ChatMessage, Items, Moment, Tools
from sessiond.protocol.params import Count, Name, OfIdentity, Params, Title
from sessiond.protocol.results import Page, Result

VERSION = 1
MAX_BATCH = 1000
"""Conversations, messages of one conversation, or records, in one request."""

Fields = dict[str, Any]
ThreadId = Annotated[str, Field(pattern=r"^thr_[A-Za-z0-9_-]{1,64}$")]


class KeyedMessage(ChatMessage):
    """A message to import, with the keys that place it in its conversation."""

    key: Name
    """A name of your choice, by which a repeated message is known."""
    parent: Name | None = None
    """The `key` of the message before it."""
    reasoning: str | None = None


class Conversation(Params):
    """A conversation from another program, or part of one, to import as a thread."""

    app: Name
    external_id: Name
    title: Title | None = None
    created_at: Moment | None = None
    archived: bool = False
    messages: Annotated[Items[KeyedMessage], Field(max_length=MAX_BATCH)]
    current: Name | None = None
    """The `key` at which the branch ends. Unset: the last new message."""


class Import(OfIdentity):
    """Conversations from another program to add to an identity."""

    agent: Name = "default"
    conversations: Annotated[Items[Conversation], Field(max_length=MAX_BATCH)]


class _Record(BaseModel):
    """The base of an export's parts. Fields that a later release adds are passed over."""

    model_config = ConfigDict(strict=True, extra="ignore", defer_build=True)


class Header(_Record):
    """The first line of an export, with the format's version and the exported identity."""

    type: Literal["sessiond"] = "sessiond"
    version: int
    identity: Name


class Retracted(_Record):
    """What holds in place of something that was corrected. All empty: it was forgotten."""

    current_id: Name | None = None
    text: str = ""
    former_texts: Items[str] = []


class MemoryRecord(_Record):
    """The line of an export that holds one memory."""

    type: Literal["memory"] = "memory"
    memory: Fields


class ThreadRecord(_Record):
    """The line of an export that begins a thread, with its settings and tools."""

    type: Literal["thread"] = "thread"
    thread_id: ThreadId
    shares: Name | None = None
    """The last message that it has in common with an earlier thread of the export."""
    thread: Fields
    tools: Tools = []


class GenerationRecord(_Record):
    """The line of an export that opens one of a thread's generations."""

    type: Literal["generation"] = "generation"
    thread_id: ThreadId
    number: Count
    after: Name | None = None
    """The thread's newest message when the generation opened."""
    rewinds: bool = False
    rewinds_to: Name | None = None
    generation: Fields
    retracted: Annotated[dict[Name, Retracted], Field(fail_fast=True)] = {}


class MessageRecord(_Record):
    """The line of an export that holds one message."""

    type: Literal["message"] = "message"
    thread_id: ThreadId
    number: Count
    """The generation that it was written in."""
    message: Fields
    retracted: Retracted | None = None


class EndRecord(_Record):
    """The line of an export that ends a thread, with its final state."""

    type: Literal["end"] = "end"
    thread_id: ThreadId
    number: Count
    after: Name | None = None
    thread: Fields


OfThreadRecord = ThreadRecord | GenerationRecord | MessageRecord | EndRecord
Record = Annotated[MemoryRecord | OfThreadRecord, Field(discriminator="type")]


class Piece(Params):
    """Part of the JSON text of one record that is too large for a request."""

    id: Name
    """A new name of your choice, the same for all pieces of the record."""
    index: Count
    """Counts from 0."""
    text: str
    is_last: bool = False


class Restore(OfIdentity):
    """A batch of an export's records to load into an identity."""

    agent: Name | None = None
    header: Header
    records: Annotated[Items[Record], Field(max_length=MAX_BATCH)]
    piece: Piece | None = None
    """With its last piece, a record is restored, after any `records`."""


class Export(OfIdentity):
    """Which of an identity's threads to export, and from where to continue."""

    thread_ids: Annotated[list[str], Field(max_length=10_000)] | None = None
    """Only these threads."""
    cursor: str | None = None


class Exported(Page):
    """A page of an export's records."""

    records: list[Fields]


class Outcome(Result):
    """What became of one conversation's share of a request."""

    source_id: str
    thread_id: str | None = None
    created: bool = False
    added: int = 0
    known: int = 0
    error: str | None = None


class Transferred(Result):
    """What an import or a restore did with each thread, and its counts of memories."""

    threads: list[Outcome]
    memories_added: int = 0
    memories_known: int = 0
