"""Decides which generation the next request is sent from."""

from dataclasses import replace

from sessiond.config.resolve import Agent
from sessiond.core.generations import Generation, Prefix, Reason
from sessiond.prompt.sizes import measured
from sessiond.runtime.live import LiveThread
from sessiond.runtime.remembering import Remembering


async def next_head(
    live: LiveThread, agent: Agent, remembering: Remembering, preview: bool = False
) -> Generation:
    """The head itself, unless this is the thread's first turn or its prefix is out of date."""
    head, prefix, services = live.head, live.wanted_prefix(agent), live.services
    if head.block.state == "pending":  # Nothing has been sent yet, so nothing is frozen.
        wanted = replace(head, prefix=prefix, block=await remembering.block(live, agent, preview))
    elif prefix != head.prefix:
        wanted = head.successor(
            _what_changed(head.prefix, prefix), services.clock.now(), prefix=prefix
        )
    else:
        return head
    return await measured(wanted, services.counter, like=head)


def _what_changed(old: Prefix, new: Prefix) -> Reason:
    if old.model != new.model:
        return "model"
    return "tools" if old.tools != new.tools else "prompt"
