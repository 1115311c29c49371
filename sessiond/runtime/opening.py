"""Decides which generation the next request is sent from."""

from dataclasses import replace

from sessiond.config.resolve import Agent
from sessiond.core.generations import Generation, Prefix, Reason
from sessiond.memory.block import without
from sessiond.prompt.sizes import measured
from sessiond.runtime.live import LiveThread
from sessiond.runtime.remembering import Remembering


async def next_head(
    live: LiveThread, agent: Agent, remembering: Remembering, preview: bool = False
) -> Generation:
    """The head itself, unless this is the thread's first turn, its prefix is out of date, or it
    shows something that has been forgotten."""
    head, prefix, services = live.head, live.wanted_prefix(agent), live.services
    now = services.clock.now()
    if head.block.state == "pending":  # Nothing has been sent yet, so nothing is frozen.
        wanted = replace(head, prefix=prefix, block=await remembering.block(live, agent, preview))
    elif forgotten := {
        each.item_id for each in await remembering.outdated(live) if not each.current_id
    }:
        wanted = head.successor("forget", now, prefix=prefix, block=without(head.block, forgotten))
    elif prefix != head.prefix:
        wanted = head.successor(_what_changed(head.prefix, prefix), now, prefix=prefix)
    else:
        return head
    return await measured(wanted, services.counter, like=head)


def _what_changed(old: Prefix, new: Prefix) -> Reason:
    if old.model != new.model:
        return "model"
    return "tools" if old.tools != new.tools else "prompt"
