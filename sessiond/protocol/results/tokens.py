"""The HTTP listener and its tokens."""

from datetime import datetime

from pydantic import Field

from sessiond.protocol.results.base import Result


class TokenInfo(Result):
    """A token, without its secret."""

    token_id: str
    app: str
    identity: str
    admin: bool
    created_at: datetime


class NewToken(TokenInfo):
    """A token that was just made."""

    token: str = Field(repr=False)
    """The secret. It is never shown again."""


class Tokens(Result):
    """Every token, the oldest first."""

    tokens: list[TokenInfo]


class Listening(Result):
    """Where the daemon takes HTTP requests."""

    http_url: str
    """With no path. OpenAI's API is under `/v1`."""
