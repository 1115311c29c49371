"""The parameters of thread/*."""

from typing import Annotated, Any, Literal

from pydantic import Field

from sessiond.protocol.chat_format import ChatMessage, Items, Moment, Tools
from sessiond.protocol.options import Options
from sessiond.protocol.params.base import (
    Count,
    Name,
    OfIdentity,
    OfMessage,
    OfThread,
    Paged,
    WithMessages,
)

Title = Annotated[str, Field(max_length=1000)]
Instructions = Annotated[str, Field(max_length=100_000)]


class ThreadCreate(OfIdentity):
    """The settings of a new thread."""

    agent: Name = "default"
    title: Title | None = None
    tools: Tools | None = None
    """OpenAI function schemas, of the tools that the app runs. Names that a provider
    refuses, such as those with dots, are mapped for it and mapped back."""
    model: Name | None = None
    """As `provider/id`, in place of the agent's."""
    options: Options | None = None
    app: Name | None = None
    """The app that it belongs to, whose own agents it can use."""
    metadata: dict[str, Any] | None = None
    """The app's own data. No model sees it."""
    external_id: Name | None = None
    """Repeating it for one app and identity returns the same thread, unchanged."""
    memory: bool = True
    """False: no block, recall, extraction or memory tool, and it is never recalled elsewhere.
    `history/search` still finds it."""
    learn: bool = True
    """False: no memory is extracted from it, unless `memory/extract` asks. It is still recalled."""
    instructions: Instructions | None = None
    """Sent after the agent's."""
    scope: Name | None = None
    """A project's name. The thread sees the memories and threads of that scope and those that have
    none, and what is said or learned in it appears in no other."""
    isolated: bool = False
    """It sees only its scope."""
    auto_title: bool = False
    """While it has no title, have the summarizer's model write one after a turn."""
    capture: bool = False
    """Keep its last few requests and raw replies, for `thread/captures`."""
    ephemeral: bool = False
    """It is never listed, searched, recalled, learned from or exported. Its bytes are wiped when it
    is deleted, or `daemon.ephemeral_ttl_s` after its last message."""


class ThreadList(OfIdentity, Paged):
    """Which threads to list, and in what order."""

    all_identities: bool = False
    """Every identity's, whatever `identity` says."""
    app: Name | None = None
    archived: bool | None = None
    """Unset: both kinds."""
    id_prefix: Name | None = None
    parent_id: Name | None = None
    """Only this thread's sub-agents."""
    subagents: bool = True
    """False leaves sub-agents' threads out."""
    agent: Name | None = None
    forked_from: Name | None = None
    title_contains: Title | None = None
    scope: Name | None = None
    """Only this scope's. Unset or null: every scope's, and the unscoped."""
    scoped: bool | None = None
    """False leaves only those that have no scope, and true only those that have one."""
    metadata: Annotated[dict[str, str | bool | int | float | None], Field(max_length=32)] | None = (
        None
    )
    """Only those whose metadata has all of these keys, with these values."""
    since: Moment | None = None
    """Only those updated since then."""
    sort: Literal["updated", "created", "tokens", "messages"] = "updated"


class ThreadUpdate(OfThread):
    """Only the fields that are given change. Null clears one."""

    title: Title | None = None
    metadata: dict[str, Any] | None = None
    archived: bool | None = None
    tools: Tools | None = None
    """OpenAI function schemas, of the tools that the app runs."""
    model: Name | None = None
    """As `provider/id`, in place of the agent's."""
    options: Options | None = None
    """They take the place of all of the thread's earlier ones."""
    instructions: Instructions | None = None
    """Sent after the agent's."""
    agent: Name | None = None
    memory: bool | None = None
    """While it is off, no other thread recalls this one. What is said meanwhile is never recalled
    or learned, even once it is on again."""
    learn: bool | None = None
    """Once it is on, what was said before is learned from too."""
    scope: Name | None = None
    """Its messages move with it. Memories that were learned from them stay where they are."""
    isolated: bool | None = None
    """A thread that leaves its scope for none is no longer isolated."""
    auto_title: bool | None = None
    capture: bool | None = None
    """Turning it off drops what was captured."""


class ThreadAppend(OfThread):
    """Messages to add to a thread without calling a model."""

    messages: Items[ChatMessage]
    idempotency_key: Name | None = None
    """Resending it returns the first result. It is per thread; other content is a `conflict`."""


class ThreadRead(OfThread, Paged, WithMessages):
    """Which of a thread's messages to read, and in what order."""

    generation: Count | None = None
    """What the model saw in this generation, the summary first."""
    order: Literal["oldest", "newest"] = "oldest"


class MessageGet(WithMessages):
    """A message to read, on any branch."""

    message_id: str
    thread_id: str | None = None
    """The thread whose siblings to list. Unset: the one that it was written in."""


class PageOfThread(OfThread, Paged):
    """Parameters that ask for one page of a thread's generations or turns."""


class ThreadCompact(OfThread):
    """A thread to compact, and how to compact it."""

    min_tokens: Count = 0
    """Skip a thread that is smaller."""
    keep_recent_tokens: Count | None = None
    """How much of the end stays verbatim. Unset: the setting."""
    instructions: Annotated[str, Field(max_length=4000)] | None = None
    """What the summary should take care to keep."""
    dry_run: bool = False
    """Only report what would happen."""


class ThreadPin(OfMessage):
    """A message to pin or unpin. A pinned message stays whole through compactions."""

    pinned: bool = True


class ThreadRepair(OfThread):
    """A thread whose messages the provider refuses."""

    message_id: str | None = None
    """The message to set aside. Unset: ask the provider which ones it refuses."""


class ThreadRewind(OfThread):
    """A thread to rewind, and how far."""

    message_id: str | None
    """The message that becomes the newest. Null: go back to before the first."""


class ThreadFork(OfThread):
    """A thread to fork, and the message at which to fork it."""

    message_id: str | None = None
    """The last message to share. Unset: the newest."""
    title: Title | None = None


class ThreadSubscribe(OfThread, WithMessages):
    """A thread whose events to receive, and where to start."""

    after: Count | None = None
    """Replay the durable events that follow this `seq`: 0 gives all, and unset gives none."""
