"""Decides which generation the next request is sent from."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import anyio

from sessiond.compaction import user_words
from sessiond.config.resolve import Agent
from sessiond.core.generations import Generation, Prefix, Reason
from sessiond.core.toolsets import Toolset
from sessiond.memory.block import without
from sessiond.prompt.prefix import build_prefix, instructions_changed
from sessiond.prompt.sizes import measured
from sessiond.prompt.wording import INSTRUCTIONS_CHANGED
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.tasks import Services
from sessiond.tools.mcp_servers import Server
from sessiond.tools.registry import Schema, toolset

Warn = Callable[[str], None]

_INLINE_CHARS = 10_000


async def next_head(
    live: LiveThread,
    agent: Agent,
    prefix: Prefix,
    retriever: MemoryRetriever,
    request_depth: int | None,
) -> Generation:
    """The head itself, unless this is the thread's first turn, its prefix is out of date, or it
    shows something that has been forgotten. With no request, this is only a preview."""
    head, services = live.head, live.services
    changes: dict[str, Any] = {"prefix": prefix, "first_depth": live.thread.length}
    if request_depth is not None and instructions_changed(head.prefix, prefix):
        changes["notice"] = (request_depth, INSTRUCTIONS_CHANGED)
    now = services.clock.now()
    fold = user_words.without(head.fold, await retriever.withdrawn_quotes(live, head.fold))
    forgotten = {each.item_id for each in await retriever.outdated(live) if not each.current_id}
    if head.block.state == "pending":  # Nothing has been sent yet, so nothing is frozen.
        block = await retriever.block(live, agent, preview=request_depth is None)
        wanted = replace(head, prefix=prefix, block=block, fold=fold)
    elif forgotten or fold is not head.fold:
        block = without(head.block, forgotten) if forgotten else head.block
        wanted = head.successor("forget", now, block=block, fold=fold, **changes)
    elif reason := _what_changed(head.prefix, prefix):
        wanted = head.successor(reason, now, **changes)
    else:
        return head
    return await measured(wanted, services.counter, like=head)


async def wanted_prefix(live: LiveThread, agent: Agent, warn: Warn = lambda text: None) -> Prefix:
    """The prefix that today's settings and tools call for. The head's may be older."""
    thread, frozen = live.thread, live.head.prefix.tools.by_server
    # A server's changes are taken up only when the provider has no cache left to lose.
    may_change = not thread.assignment and not live.cache_is_warm(agent)
    listings = await mcp_tools(live.services, agent, frozen, may_change, warn)
    if thread.assignment:  # It has what its parent had, and no more.
        listings = [frozen.get(name, []) for name in agent.mcp_servers]
    basis = (agent, live.tools, listings)
    if not live.wanted or live.wanted[0] != basis:
        live.wanted = (basis, await prefix_for(agent, live.tools, listings, thread.use_memory))
    return live.wanted[1]


async def prefix_for(
    agent: Agent, app_tools: Toolset, listings: list[list[Schema]], use_memory: bool
) -> Prefix:
    def build() -> Prefix:
        served = [tool for listing in listings for tool in listing]
        return build_prefix(agent, toolset(agent, app_tools, served, use_memory))

    if not app_tools.schemas and not any(listings):
        if use_memory not in agent.plain_prefixes:
            agent.plain_prefixes[use_memory] = build()
        return agent.plain_prefixes[use_memory]
    is_large = len(app_tools.text) > _INLINE_CHARS or any(listings)
    return await anyio.to_thread.run_sync(build) if is_large else build()


async def mcp_tools(
    services: Services, agent: Agent, frozen: dict[str, list[Schema]], may_change: bool, warn: Warn
) -> list[list[Schema]]:
    """Each granted server's tools: as `frozen` has them, or else as it lists them."""

    async def consult(server: Server) -> None:
        if may_change:
            await server.refresh()
        if services.read_only:
            if server.name not in frozen:
                warn(f"MCP server {server.name!r} is left out, because no daemon is running.")
        elif may_change or server.name not in frozen:
            await server.discover()
            if server.tools is None:
                warn(f"MCP server {server.name!r} is not available: {server.error}.")

    if not (servers := [services.mcp[name] for name in agent.mcp_servers if name in services.mcp]):
        return []
    async with anyio.create_task_group() as tasks:
        for server in servers:
            tasks.start_soon(consult, server)
    return [
        frozen[server.name]
        if server.name in frozen and (server.tools is None or not may_change)
        else server.tools or []
        for server in servers
    ]


def _what_changed(old: Prefix, new: Prefix) -> Reason | None:
    if (old.model, old.profile) != (new.model, new.profile):
        return "model"
    if (old.tools, old.dialect) != (new.tools, new.dialect):
        return "tools"
    if old.instructions == new.instructions:
        return None
    respaced = [{name: text.split() for name, text in p.instructions.items()} for p in (old, new)]
    return None if respaced[0] == respaced[1] else "prompt"
