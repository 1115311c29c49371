"""Reads the memories that lead a block, and remembers which of them a thread had pinned."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from sessiond.core.memories import PASSED, Memory, TagRule
from sessiond.core.scopes import Viewer
from sessiond.memory.block import MAX_CANDIDATES
from sessiond.memory.service import MemoryService
from sessiond.runtime.state.live_thread import LiveThread

_ONLY_PINNED = TagRule(required=frozenset({PASSED}), excluded=frozenset({PASSED}))
"""No tags pass this rule, and a pinned memory needs none."""


class LeadingMemories:
    """Asks the backend for a viewer's first memories. For pins, only when they may be new."""

    def __init__(self, memory_service: MemoryService) -> None:
        self._memory_service = memory_service
        self._pins: WeakKeyDictionary[LiveThread, tuple[object, Sequence[Memory]]] = (
            WeakKeyDictionary()
        )

    async def read(self, viewer: Viewer, rule: TagRule, live: LiveThread | None) -> list[Memory]:
        """Return the active memories that pass a rule, in the block's order and each text once."""
        state, rule = self._state(viewer), replace(rule, scopes=viewer.scopes)
        if live:  # A read that fails is not made again until something changes.
            self._pins[live] = (state, ())
        distinct: dict[str, Memory] = {}
        for memory in await self._memory_service.backend.top(viewer.identity, rule, MAX_CANDIDATES):
            is_current = memory.status == "active" and (memory.pinned or PASSED not in memory.tags)
            if is_current and memory.identity == viewer.identity:
                distinct.setdefault(memory.key, memory)
        if live:
            self._pins[live] = (state, [each for each in distinct.values() if each.pinned])
        return list(distinct.values())

    async def pins(self, live: LiveThread) -> Sequence[Memory]:
        found = await self.read(live.thread.viewer, _ONLY_PINNED, live)
        return [each for each in found if each.pinned]

    def known_pins(self, live: LiveThread) -> Sequence[Memory] | None:
        """Return the pinned memories in a thread's sight, unless they must be read again."""
        state, pins = self._pins.get(live, (None, ()))
        return pins if state == self._state(live.thread.viewer) else None

    def _state(self, viewer: Viewer) -> object:
        return self._memory_service.pin_changes, self._memory_service.as_of, viewer
