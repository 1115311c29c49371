"""The parameters of usage/*."""

from typing import Literal

from sessiond.protocol.chat_format import Moment
from sessiond.protocol.params.base import (
    OfIdentity,
    Paged,
)


class OfCalls(OfIdentity):
    all_identities: bool = False
    """Every identity's, whatever `identity` says."""
    thread_id: str | None = None
    """Only this thread and its sub-agents."""
    since: Moment | None = None
    until: Moment | None = None


class UsageSummary(OfCalls):
    by: Literal["day", "model", "thread", "purpose", "total"] = "day"


class UsageCalls(OfCalls, Paged):
    pass
