"""The parameters of turn/*, and of the methods about its tools."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sessiond.core.turns import MAX_PROGRESS_CHARS, MAX_RESULT_PARTS
from sessiond.protocol.chat_format import Content, ResultContent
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
    app_driven: bool = False
    """The app runs an agent loop of its own. A tool call that it leaves unanswered then cancels the
    turn, and a forced `tool_choice` binds every model call."""


class TurnStart(OfNewTurn):
    """The message that starts a turn, as either `text` or `content`."""

    text: str | None = None
    content: Content | None = None
    """OpenAI content parts: text, images and files. A part may also be
    `{"type": "attachment", "attachment_id"}`, for one that this identity has already."""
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


class TurnContinue(TurnRegenerate):
    """A place from which the model is to go on, with no new message."""

    message_id: str | None = None
    """A tool's result or a request, on any branch. Unset: the thread's last message."""


class ToolRespond(OfCall):
    """The result of a tool call that the app ran."""

    output: Any = None
    """Text, or any JSON value."""
    content: Annotated[ResultContent, Field(max_length=MAX_RESULT_PARTS)] | None = None
    """OpenAI content parts, in place of `output`: text, images and files."""
    is_error: bool = False
    end_turn: bool = False
    """Complete the turn once its open calls have their results, without calling the model again."""

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        has_none = self.content is None and "output" not in self.model_fields_set
        if has_none or (self.content is not None and self.output is not None):
            raise ValueError("give either `output` or `content`")
        return self


class ToolReport(OfCall):
    """What a tool that the app is running has to say meanwhile."""

    text: Annotated[str, Field(max_length=MAX_PROGRESS_CHARS)] | None = None
    """For the user. The model is not told."""
    progress: float | None = None
    """How much is done, in units of the tool's choice."""
    total: float | None = None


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
    always: bool = False
    """With `allow`, also allow this tool's other calls in the thread, if it `can_always`."""

    @model_validator(mode="after")
    def _always_allows(self) -> Self:
        if self.always and not self.allow:
            raise ValueError("`always` goes with `allow`; to deny a tool for good, use permissions")
        return self


class ApprovalRevoke(OfThread):
    """A tool that was approved with `always`, and is to ask again."""

    name: str | None = None
    """Unset: all of them."""


class ApprovalList(OfIdentity):
    """Whose pending approvals to list."""

    all_identities: bool = False
    """Every identity's, whatever `identity` says."""


class McpList(Params):
    """Whether to start the MCP servers before listing them."""

    start: bool = False
    """Start each server, and ask it for its tools."""
