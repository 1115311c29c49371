"""Loads memory plug-ins, and keeps a foreign backend from ever blocking the daemon."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import anyio

from sessiond.config.plugin_loading import load_plugin
from sessiond.core.errors import SessiondError, Unavailable
from sessiond.core.memories import Memory, MemoryStatus, TagRule
from sessiond.core.workers import LoopThread
from sessiond.memory.filters import MemoryFilterStrategy, PassThroughFilter, TagFilter

CALL_TIMEOUT_S = 10.0
"""For the calls that have no shorter deadline, so that a hung engine wedges nothing."""

_BUILT_IN_FILTERS: dict[str, MemoryFilterStrategy] = {
    "tags": TagFilter(),
    "none": PassThroughFilter(),
}


class TagRules(NamedTuple):
    """A filter's answers."""

    for_block: TagRule
    for_recall: TagRule


@cache
def load_filter(name: str) -> TagRules:
    """Ask a filter for its rules. That happens once, so no turn ever waits for a plug-in here."""
    strategy = _BUILT_IN_FILTERS.get(name) or load_plugin(
        "memory.filter", "sessiond.memory_filters", name
    )
    return TagRules(strategy.for_block(), strategy.for_recall())


class IsolatedBackend:
    """Runs a backend on an event loop and a thread of its own, where it may even block."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._inner = load_plugin(
            "daemon.memory_backend", "sessiond.memory_backends", name, **options
        )
        self._thread = LoopThread("memory backend")

    def close(self) -> None:
        self._thread.close()

    async def top(self, identity: str, rule: TagRule, limit: int) -> Sequence[Memory]:
        return await _admitted(partial(self._call("top"), identity, rule), rule.admits, limit)

    async def search(
        self, identity: str, query: str, status: MemoryStatus, rule: TagRule, limit: int
    ) -> Sequence[tuple[Memory, float]]:
        search = partial(self._call("search"), identity, query, status, rule)
        return await _admitted(search, lambda found: rule.admits(found[0]), limit)

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        return self._call(name)

    def _call(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def call(*args: Any) -> Any:
            try:
                with anyio.fail_after(CALL_TIMEOUT_S):
                    return await self._thread.run(lambda: getattr(self._inner, name)(*args))
            except SessiondError:
                raise
            except Exception as error:
                raise Unavailable(
                    f"The memory backend failed in {name} ({type(error).__name__}).",
                    "Check the engine that daemon.memory_backend names.",
                ) from None

        return call


async def _admitted(
    ranked: Callable[[int], Awaitable[Sequence[Any]]], admits: Callable[[Any], bool], limit: int
) -> Sequence[Any]:
    """Read `limit` items of the right scopes, from a backend that may know nothing of scopes."""
    asked = limit
    while True:
        found = await ranked(asked)
        kept = list(filter(admits, found))
        if len(kept) >= limit or len(found) < asked:
            return kept[:limit]
        asked *= 4
