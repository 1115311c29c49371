"""What the parameters of many methods share."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sessiond.core.scopes import Viewer

Name = Annotated[str, Field(min_length=1, max_length=256)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Limit = Annotated[int, Field(ge=1, lt=2**31)]
_MAX_NAMES = 100


class Params(BaseModel):
    """The base of each method's parameters, which refuses wrong types and unknown names."""

    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _few_names(cls, given: Any) -> Any:
        """Or each unknown one would cost an error of its own."""
        if isinstance(given, dict) and len(given) > _MAX_NAMES:
            raise ValueError("there are far more names than it takes")
        return given


class Paged(Params):
    """Parameters that ask for one page of a list."""

    limit: Limit = 500
    """At most this many. Past `limits.max_page_size` it is lowered."""
    cursor: str | None = None
    """The `next_cursor` of the page before."""


class WithMessages(Params):
    """Parameters that say how the messages that follow hold their attachments."""

    attachments: Literal["inline", "reference"] = "inline"
    """By reference, a message has each one's id, and `attachment/read` gives its data."""


class Initialize(Params):
    """What a client says about itself when it connects."""

    client: str | dict[str, Any] | None = None
    """Who is calling."""


class OfIdentity(Params):
    """Parameters that name an identity, which owns threads and memories."""

    identity: Name = "default"


class InScope(OfIdentity):
    """Parameters that see an identity's memories or messages as a thread of one scope does."""

    scope: Name | None = None
    """This scope's, and what is unscoped. Unset: only what is unscoped."""
    isolated: bool = False
    """Leave out what is unscoped."""
    all_scopes: bool = False
    """Every scope's, whatever `scope` says."""

    @model_validator(mode="after")
    def _has_a_scope(self) -> Self:
        if self.isolated and self.scope is None:
            raise ValueError("`isolated` needs a `scope`")
        return self

    def viewer(self) -> Viewer:
        if self.all_scopes:
            return Viewer(self.identity)
        return Viewer.in_scope(self.identity, self.scope, self.isolated)


class OfThread(Params):
    """Parameters that name a thread."""

    thread_id: str


class OfMessage(OfThread):
    """Parameters that name a message of a thread."""

    message_id: str


class OfTurn(Params):
    """Parameters that name a turn."""

    turn_id: str


class OfCall(Params):
    """Parameters that name a tool call."""

    call_id: str
