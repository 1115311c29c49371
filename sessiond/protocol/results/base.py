"""What every result is made from."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    """The base of what the daemon sends. Fields that a later release adds are accepted."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class Page(Result):
    """One page of a list."""

    next_cursor: str | None = None
    """Pass it as `cursor` for the next page. Null at the end."""
