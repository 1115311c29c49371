"""The Python client for sessiond. The names in `__all__` are the public API.

Those that need pydantic or an event loop load on first use, so that commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sessiond.core.errors import (
    Busy,
    ConfigError,
    Conflict,
    InvalidAnswer,
    InvalidParams,
    LimitExceeded,
    NotFound,
    ProviderError,
    SessiondError,
    StorageFull,
    Unavailable,
)
from sessiond.core.version import __version__

if TYPE_CHECKING:
    from sessiond.client.aio import AsyncClient, CompactOptions
    from sessiond.client.attachments import Attachment
    from sessiond.client.progress import report_progress
    from sessiond.client.sync import Client, Thread
    from sessiond.client.thread import AsyncThread
    from sessiond.core.policies import validate_policy_quality
    from sessiond.embedded.clients import AsyncEmbeddedClient, EmbeddedClient
    from sessiond.protocol import events
    from sessiond.protocol.events import Event
    from sessiond.protocol.results import Compacted, Empty, Skipped, TurnResult
else:
    _HOMES = {
        "client.aio": ("AsyncClient", "CompactOptions"),
        "client.attachments": ("Attachment",),
        "client.progress": ("report_progress",),
        "client.sync": ("Client", "Thread"),
        "client.thread": ("AsyncThread",),
        "core.policies": ("validate_policy_quality",),
        "embedded.clients": ("AsyncEmbeddedClient", "EmbeddedClient"),
        "protocol.events": ("Event",),
        "protocol.results": ("Compacted", "Empty", "Skipped", "TurnResult"),
    }

    def __getattr__(name):
        if name == "events":
            return import_module("sessiond.protocol.events")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"sessiond.{home}"), name)
        raise AttributeError(f"module 'sessiond' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AsyncClient",
    "AsyncEmbeddedClient",
    "AsyncThread",
    "Attachment",
    "Busy",
    "Client",
    "CompactOptions",
    "Compacted",
    "ConfigError",
    "Conflict",
    "EmbeddedClient",
    "Empty",
    "Event",
    "InvalidAnswer",
    "InvalidParams",
    "LimitExceeded",
    "NotFound",
    "ProviderError",
    "SessiondError",
    "Skipped",
    "StorageFull",
    "Thread",
    "TurnResult",
    "Unavailable",
    "__version__",
    "events",
    "report_progress",
    "validate_policy_quality",
]
