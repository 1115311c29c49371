"""What every result is made from."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(extra="ignore", defer_build=True)


class Page(Result):
    next_cursor: str | None = None
    """Pass it as `cursor` for the next page. Null at the end."""
