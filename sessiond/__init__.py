"""The Python client for sessiond. The names in `__all__` are the public API."""

from sessiond.client.aio import AsyncClient, CompactOptions
from sessiond.client.sync import Client, Thread
from sessiond.client.thread import AsyncThread
from sessiond.core.errors import (
    Busy,
    Conflict,
    InvalidParams,
    LimitExceeded,
    NotFound,
    SessiondError,
    StorageFull,
    Unavailable,
)
from sessiond.core.policies import validate_policy_quality
from sessiond.core.version import __version__
from sessiond.protocol import events
from sessiond.protocol.events import Event
from sessiond.protocol.results import Compacted, Empty, Skipped, TurnResult

__all__ = [
    "AsyncClient",
    "AsyncThread",
    "Busy",
    "Client",
    "CompactOptions",
    "Compacted",
    "Conflict",
    "Empty",
    "Event",
    "InvalidParams",
    "LimitExceeded",
    "NotFound",
    "SessiondError",
    "Skipped",
    "StorageFull",
    "Thread",
    "TurnResult",
    "Unavailable",
    "__version__",
    "events",
    "validate_policy_quality",
]
