"""The parameters of every RPC method. Types are strict, and an unknown name is an error."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sessiond.protocol.chat_format import ChatMessage, Content, Moment, Tools

Name = Annotated[str, Field(min_length=1, max_length=256)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Limit = Annotated[int, Field(ge=1, lt=2**31)]
Title = Annotated[str, Field(max_length=1000)]


class Params(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)


class Paged(Params):
    limit: Limit = 500
    cursor: str | None = None


class Initialize(Params):
    client: str | dict[str, Any] | None = None


class OfIdentity(Params):
    identity: Name = "default"


class OfThread(Params):
    thread_id: str


class OfMessage(OfThread):
    message_id: str


class OfTurn(Params):
    turn_id: str


class OfCall(Params):
    call_id: str


class ThreadCreate(OfIdentity):
    agent: Name = "default"
    title: Title | None = None
    tools: Tools | None = None
    model: Name | None = None
    app: Name | None = None
    metadata: dict[str, Any] | None = None
    external_id: Name | None = None
    memory: bool = True


class ThreadList(OfIdentity, Paged):
    all_identities: bool = False
    app: Name | None = None
    archived: bool | None = None
    id_prefix: Name | None = None


class ThreadUpdate(OfThread):
    """Only the fields that are given change. Null clears one."""

    title: Title | None = None
    metadata: dict[str, Any] | None = None
    archived: bool | None = None
    tools: Tools | None = None
    model: Name | None = None


class ThreadAppend(OfThread):
    messages: list[ChatMessage]
    idempotency_key: Name | None = None


class ThreadRead(OfThread, Paged):
    generation: Count | None = None
    order: Literal["oldest", "newest"] = "oldest"


class ThreadGenerations(OfThread, Paged):
    pass


class ThreadCompact(OfThread):
    min_tokens: Count = 0
    keep_recent_tokens: Count | None = None
    instructions: Annotated[str, Field(max_length=4000)] | None = None
    dry_run: bool = False


class ThreadPin(OfMessage):
    pinned: bool = True


class ThreadFork(OfThread):
    message_id: str | None = None
    title: Title | None = None


class ThreadSubscribe(OfThread):
    after: Count | None = None


class TurnStart(OfThread):
    text: str | None = None
    content: Content | None = None
    context: str | dict[str, Any] | list[Any] | None = None
    idempotency_key: Name | None = None
    on_busy: Literal["queue", "reject"] = "queue"

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if (self.text is None) == (self.content is None):
            raise ValueError("give either `text` or `content`")
        if not (self.text or self.content):
            raise ValueError("the message is empty")
        return self


class TurnEdit(TurnStart):
    """Replaces the last request. It never queues, whatever `on_busy` says."""


class TurnRegenerate(OfThread):
    idempotency_key: Name | None = None


class ToolRespond(OfCall):
    output: Any
    is_error: bool = False


class MemoryAdd(OfIdentity):
    text: Annotated[str, Field(max_length=20_000, pattern=r"\S")]
    kind: Literal["belief", "learning"] = "belief"
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    tags: Annotated[list[Name], Field(max_length=64)] = []


class MemoryList(OfIdentity, Paged):
    pass


class MemoryForget(Params):
    memory_id: str


class MemoryRecall(OfIdentity):
    query: str
    limit: Limit = 10
    now: Moment | None = None


class HistorySearch(OfIdentity):
    query: str
    thread_id: str | None = None
    limit: Limit = 10
    cursor: str | None = None
