"""Approvals that hold for the rest of a thread, and for its sub-agents.

One takes the place of the user's answer to an `ask` permission, and of nothing else: a tool that is
denied stays so, a rail still asks, and each plan is still reviewed.
"""

from collections.abc import Collection
from dataclasses import replace

from sessiond.core.turns import CallState
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.store.queries import tool_calls
from sessiond.tools import plan_review
from sessiond.tools.triage import ready_status


def could_cover(state: CallState) -> bool:
    """Whether a call waits for an approval that a standing one could give."""
    is_flagged = any(verdict.action != "allow" for verdict in state.verdicts)
    return state.status == "asking" and not is_flagged and state.call.name != plan_review.NAME


async def apply(live: LiveThread, states: list[CallState]) -> None:
    """Approve the new calls that a standing approval covers, and update `states` in place."""
    if any(map(could_cover, states)):
        allowed = (await live.root()).allowed_tools or ()
        for index, state in enumerate(states):
            if could_cover(state) and state.call.name in allowed:
                status = ready_status(state.call, live.head.prefix.tools)
                states[index] = replace(state, status=status, approval="allowed", expires_at=None)


def store(root: LiveThread, names: Collection[str], change: Change) -> None:
    """Add a root thread's new list to `change`, which may be a sub-agent's.

    The caller holds the root's request mutex.
    """
    allowed = sorted(names) or None

    def remember() -> None:
        root.thread = replace(root.thread, allowed_tools=allowed)

    change.also(tool_calls.set_allowed, root.thread.pk, allowed)
    change.effects.append(remember)
