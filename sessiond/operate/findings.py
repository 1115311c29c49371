"""What one of the doctor's checks found."""

from typing import Literal, NamedTuple

from sessiond.core.errors import SessiondError


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "error"]
    message: str
    hint: str | None = None
    """How to mend it."""


def failed(check: str, error: SessiondError) -> Finding:
    return Finding(check, "error", error.message, error.hint)
