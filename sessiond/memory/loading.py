"""Finds plug-ins by name, and keeps a foreign backend from ever blocking the daemon."""

import asyncio
import pkgutil
import threading
from collections.abc import Awaitable, Callable
from importlib.metadata import entry_points
from typing import Any

from sessiond.core.errors import ConfigError, SessiondError, Unavailable
from sessiond.memory.filters import MemoryFilterStrategy, PassThroughFilter, TagFilter

CALL_TIMEOUT_S = 10.0
"""For the calls that have no shorter deadline, so that a hung engine wedges nothing."""

_BUILT_IN_FILTERS: dict[str, MemoryFilterStrategy] = {
    "tags": TagFilter(),
    "none": PassThroughFilter(),
}


def load_filter(name: str) -> MemoryFilterStrategy:
    if name in _BUILT_IN_FILTERS:
        return _BUILT_IN_FILTERS[name]
    strategy: MemoryFilterStrategy = _build("memory.filter", "sessiond.memory_filters", name)
    return strategy


class IsolatedBackend:
    """Runs a backend on an event loop and a thread of its own, where it may even block."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._inner = _build("daemon.memory_backend", "sessiond.memory_backends", name, **options)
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


def _build(setting: str, group: str, name: str, /, **options: Any) -> Any:
    installed = {point.name: point.value for point in entry_points(group=group)}
    try:
        return pkgutil.resolve_name(installed.get(name, name))(**options)
    except Exception as error:
        raise ConfigError(
            f"{setting} {name!r} cannot be loaded: {error!r}.",
            f"Name an entry point of {group} (installed: {', '.join(installed) or 'none'}), "
            "or write module:factory.",
        ) from None
