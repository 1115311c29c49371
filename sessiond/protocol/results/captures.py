"""Model calls as they went over the wire."""

from datetime import datetime

from sessiond.protocol.results.base import Result


class RequestDifference(Result):
    """Where a request first differs from the one before, in the order that providers cache it."""

    path: str
    """Such as `tools[2].function.description` or `messages[14]`."""
    before: str | None
    """The text around that place. Null if there was nothing there."""
    after: str | None
    only_adds: bool
    """The request is the one before with more messages, so a cache can serve all of that."""


class Capture(Result):
    """One attempt at a turn's model call. It holds no header, and the provider's key is masked."""

    sent_at: datetime
    turn_id: str
    generation: int
    model: str
    request: str
    """The exact body, or its first 6 MiB."""
    request_bytes: int
    status: int | None
    """Null if no reply came."""
    response: str
    """The raw body, or its first MiB."""
    response_bytes: int
    difference: RequestDifference | None
    """Null for the first, and for a request that is the same as the one before."""


class Captures(Result):
    """A thread's last eight captures, the oldest first. There are fewer if they pass 16 MiB."""

    captures: list[Capture]
