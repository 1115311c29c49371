"""Passes on what needs an answer to those who can give it.

An app watches the thread that it started, so a sub-agent's calls and approvals are repeated there.
Approvals also go to the identity's subscribers.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sessiond.core.errors import NotFound
from sessiond.core.threads import Thread
from sessiond.protocol.events import (
    ApprovalRequested,
    ApprovalResolved,
    Event,
    ToolFinished,
    ToolRequested,
)
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks

_OURS = ("builtin", "mcp")


class EventRelay:
    """Repeats tool and approval events on the root thread, and to the identity's subscribers."""

    def __init__(self, cache: ThreadCache, *, tasks: Tasks, event_bus: EventBus) -> None:
        self._cache = cache
        self._tasks = tasks
        self._event_bus = event_bus

    def observe(self, thread: Thread, change: Change) -> None:
        kinds = (ToolRequested, ApprovalRequested, ApprovalResolved)
        tools = change.head.prefix.tools
        asked = [
            event
            for event in change.events
            if isinstance(event, kinds)
            or (
                isinstance(event, ToolFinished)
                and not any(tools.mark(event.name, m) for m in _OURS)
            )
        ]
        if asked and thread.assignment:
            self._tasks.spawn("relay", partial(self._to_root, thread, asked))
            return
        for event in asked:
            if isinstance(event, ApprovalRequested | ApprovalResolved):
                copy = event.model_copy(update={"seq": None, "identity": thread.identity})
                self._event_bus.publish(("identity", thread.identity), copy)

    async def _to_root(self, child: Thread, asked: Sequence[Event]) -> None:
        with suppress(NotFound):
            async with self._cache.open(child.root_id) as root:
                change, turn_id = root.change(), root.thread.turn_id
                marks = {"seq": None, "turn_id": turn_id, "subagent_id": child.id}
                change.events += [event.model_copy(update=marks) for event in asked]
                await root.commit(change)
