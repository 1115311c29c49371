"""The parameters of usage/*."""

from typing import Literal

from sessiond.protocol.chat_format import Moment
from sessiond.protocol.params.base import (
    OfIdentity,
    Paged,
)


class OfCalls(OfIdentity):
    """Parameters that select model calls by identity, thread and time."""

    all_identities: bool = False
    """Every identity's, whatever `identity` says."""
    thread_id: str | None = None
    """Only this thread and its sub-agents."""
    since: Moment | None = None
    until: Moment | None = None


class UsageSummary(OfCalls):
    """Which model calls to total, and how to group them."""

    by: Literal["day", "model", "thread", "purpose", "total"] = "day"


class UsageCalls(OfCalls, Paged):
    """Which model calls to list."""
