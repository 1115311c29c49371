"""The parameters of turn/*, and of the methods about its tools."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sessiond.protocol.chat_format import Content
from sessiond.protocol.options import Options
from sessiond.protocol.params.base import (
    Limit,
    Name,
    OfCall,
    OfIdentity,
    OfThread,
    Params,
)


class OfNewTurn(OfThread):
    """What any turn may set for itself alone."""

    options: Options | None = None
    model: Name | None = None
    """As `provider/id`, in place of the thread's."""


class TurnStart(OfNewTurn):
    """The message that starts a turn, as either `text` or `content`."""

    text: str | None = None
    content: Content | None = None
    """OpenAI content parts: text, images and files."""
    context: str | dict[str, Any] | list[Any] | None = None
    """Such as the open file. It is sent fenced behind the message, and is no part of the
    message's `text`, of search or of summaries."""
    idempotency_key: Name | None = None
    """Resending it returns the first result. It is per thread; other content is a `conflict`."""
    on_busy: Literal["queue", "steer", "reject"] = "queue"
    """If a turn is running: wait behind it, join it at its next step, or fail with `busy`. A
    message with other `options` or another `model` than the running turn's waits."""

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if (self.text is None) == (self.content is None):
            raise ValueError("give either `text` or `content`")
        if not (self.text or self.content):
            raise ValueError("the message is empty")
        return self


class TurnEdit(TurnStart):
    """Replaces a request, on a new branch. It never queues, whatever `on_busy` says."""

    message_id: str | None = None
    """The user's message to replace, on any branch. Unset: the last one."""


class TurnRegenerate(OfNewTurn):
    """A request to answer again, on a new branch."""

    message_id: str | None = None
    """The request, or any message of its answer, on any branch. Unset: the last request."""
    idempotency_key: Name | None = None
    """Resending it returns the first result. It is per thread; other content is a `conflict`."""


class ToolRespond(OfCall):
    """The result of a tool call that the app ran."""

    output: Any
    """Text, or any JSON value."""
    is_error: bool = False


class ToolSearch(OfThread):
    """A query by which to rank a thread's tools."""

    query: str
    limit: Limit = 5


class ApprovalRespond(Params):
    """The answer to a request for approval."""

    approval_id: str
    allow: bool
    reason: Annotated[str, Field(max_length=4000)] | None = None
    """Told to the model with a denial."""


class ApprovalList(OfIdentity):
    """Whose pending approvals to list."""

    all_identities: bool = False
    """Every identity's, whatever `identity` says."""


class McpList(Params):
    """Whether to start the MCP servers before listing them."""

    start: bool = False
    """Start each server, and ask it for its tools."""
