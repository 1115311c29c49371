"""The wire models of `thread/redact` and `identity/delete`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from sessiond.protocol.params import Name, OfThread, Params
from sessiond.protocol.results import Result


class Redact(OfThread):
    """A secret or a message to remove for good."""

    secret: Annotated[str | None, Field(max_length=100_000, repr=False)] = None
    """The exact text to remove. Give this or `message_id`."""
    message_id: str | None = None
    dry_run: bool = False
    """Only report what would happen."""

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.secret is None) == (self.message_id is None):
            raise ValueError("give either `secret` or `message_id`")
        return self


class DeleteIdentity(Params):
    """An identity whose data to remove for good."""

    identity: Name
    dry_run: bool = False
    """Only report what would happen."""


class Purged(Result):
    """What a purge changed or, in a dry run, would change."""

    identity: str
    thread_ids: list[str]
    counts: dict[str, int]
    """By kind, such as "messages". A kind with none is left out."""
    cancelled_turns: int = 0
    remaining: list[str] = Field(default_factory=list)
    """The places in the database that it does not reach, and that hold the text, in words."""
    removed_attachments: list[str] = Field(default_factory=list)
    """The files that hold the text and cannot be masked, each with its message's id."""
    unchecked_attachments: list[str] = Field(default_factory=list)
    """The identity's other files that are not text, such as images. They may show it."""
    backups: list[str] = Field(default_factory=list)
    """Those that still hold it."""
    unchecked_backups: list[str] = Field(default_factory=list)
