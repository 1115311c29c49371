"""Loads memory plug-ins, and keeps a foreign backend from ever blocking the daemon."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from sessiond.config.plugin_loading import load_plugin
from sessiond.core.errors import SessiondError, Unavailable
from sessiond.memory.filters import MemoryFilterStrategy, PassThroughFilter, TagFilter

CALL_TIMEOUT_S = 10.0
"""For the calls that have no shorter deadline, so that a hung engine wedges nothing."""

_BUILT_IN_FILTERS: dict[str, MemoryFilterStrategy] = {
    "tags": TagFilter(),
    "none": PassThroughFilter(),
}


@cache
def load_filter(name: str) -> MemoryFilterStrategy:
    if name in _BUILT_IN_FILTERS:
        return _BUILT_IN_FILTERS[name]
    strategy: MemoryFilterStrategy = load_plugin("memory.filter", "sessiond.memory_filters", name)
    return strategy


class IsolatedBackend:
    """Runs a backend on an event loop and a thread of its own, where it may even block."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._inner = load_plugin(
            "daemon.memory_backend", "sessiond.memory_backends", name, **options
        )
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name="memory backend", daemon=True).start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def inside(*args: Any) -> Any:
            return await getattr(self._inner, name)(*args)

        async def call(*args: Any) -> Any:
            future = asyncio.run_coroutine_threadsafe(inside(*args), self._loop)
            try:
                return await asyncio.wait_for(asyncio.wrap_future(future), CALL_TIMEOUT_S)
            except SessiondError:
                raise
            except Exception as error:
                raise Unavailable(
                    f"The memory backend failed in {name} ({type(error).__name__}).",
                    "Check the engine that daemon.memory_backend names.",
                ) from None

        return call

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_forever()
