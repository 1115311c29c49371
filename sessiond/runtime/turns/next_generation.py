"""Decides which generation the next request is sent from."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from sessiond.compaction import user_words
from sessiond.config.models import Model
from sessiond.config.presets import LOCAL
from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.generations import Generation, Prefix, Reason
from sessiond.core.toolsets import Toolset
from sessiond.memory.block import without
from sessiond.prompt.prefix import build_prefix, instructions_changed
from sessiond.prompt.sizes import measured
from sessiond.prompt.tokens import TokenCounter
from sessiond.prompt.wording import INSTRUCTIONS_CHANGED
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.tools.mcp_servers import McpServers, Server
from sessiond.tools.registry import Schema, toolset

Warn = Callable[[str], None]

_INLINE_CHARS = 10_000


class GenerationPlanner:
    """Works out the prefix that a thread should have, and whether it needs a new generation."""

    def __init__(
        self,
        *,
        clock: Clock,
        counter: TokenCounter,
        mcp: McpServers,
        read_only: bool,
        retriever: MemoryRetriever,
    ) -> None:
        self._wanted: WeakKeyDictionary[LiveThread, tuple[object, Prefix]] = WeakKeyDictionary()
        """The prefix that was last worked out for each thread, and what from."""
        self._clock = clock
        self._counter = counter
        self._mcp = mcp
        self._read_only = read_only
        self._retriever = retriever

    async def next_head(
        self,
        live: LiveThread,
        agent: Agent,
        prefix: Prefix,
        request_depth: int | None,
    ) -> Generation:
        """Return the generation to send the next request from. Nothing is stored.

        It is the head itself, unless this is the thread's first turn, its prefix is out of date, or
        it shows something that it may no longer. With no request, this is only a preview.
        """
        head = live.head
        changes: dict[str, Any] = {"prefix": prefix, "first_depth": live.thread.length}
        if request_depth is not None and instructions_changed(head.prefix, prefix):
            changes["notice"] = (request_depth, INSTRUCTIONS_CHANGED)
        now = self._clock.now()
        fold = user_words.without(
            head.fold, await self._retriever.withdrawn_quotes(live, head.fold)
        )
        forgotten = {
            each.item_id for each in await self._retriever.outdated(live) if not each.current_id
        }
        if head.block.state == "pending":  # Nothing has been sent yet, so nothing is frozen.
            block = await self._retriever.block(live, agent, preview=request_depth is None)
            wanted = replace(head, prefix=prefix, block=block, fold=fold)
        elif head.block.epoch != live.thread.memory_epoch:
            block = await self._retriever.block(live, agent, preview=request_depth is None)
            wanted = head.successor("memory", now, block=block, fold=fold, **changes)
        elif forgotten or fold is not head.fold:
            block = without(head.block, forgotten) if forgotten else head.block
            wanted = head.successor("forget", now, block=block, fold=fold, **changes)
        elif reason := _what_changed(head.prefix, prefix):
            wanted = head.successor(reason, now, **changes)
        else:
            return head
        return await measured(wanted, self._counter, like=head)

    async def wanted_prefix(
        self, live: LiveThread, agent: Agent, warn: Warn = lambda text: None
    ) -> Prefix:
        """Build the prefix that today's settings and tools call for. The head's may be older."""
        thread, frozen = live.thread, live.head.prefix.tools.by_server
        # A server's changes are taken up only when the provider has no cache left to lose.
        may_change = not thread.assignment and not live.cache_is_warm(agent)
        listings = await self.mcp_tools(agent, frozen, may_change, warn)
        if thread.assignment:  # It has what its parent had, and no more.
            listings = [frozen.get(name, []) for name in agent.mcp_servers]
        basis = (agent, live.tools, listings, thread.use_memory, thread.instructions)
        known = self._wanted.get(live)
        if not known or known[0] != basis:
            known = self._wanted[live] = (
                basis,
                await prefix_for(
                    agent, live.tools, listings, thread.use_memory, thread.instructions
                ),
            )
        return known[1]

    async def mcp_tools(
        self, agent: Agent, frozen: dict[str, list[Schema]], may_change: bool, warn: Warn
    ) -> list[list[Schema]]:
        """List each granted server's tools: as `frozen` has them, or else as it lists them."""

        async def consult(server: Server) -> None:
            if may_change:
                await server.refresh()
            if self._read_only:
                if server.name not in frozen:
                    warn(f"MCP server {server.name!r} is left out, because no daemon is running.")
            elif may_change or server.name not in frozen:
                await server.discover()
                if server.tools is None or server.error:
                    warn(f"MCP server {server.name!r} is not available: {server.error}.")

        if not (servers := [self._mcp[name] for name in agent.mcp_servers if name in self._mcp]):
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


async def prefix_for(
    agent: Agent,
    app_tools: Toolset,
    listings: list[list[Schema]],
    use_memory: bool,
    instructions: str | None = None,
) -> Prefix:
    """Build an agent's prefix with these tools, in a worker thread if it may be large."""

    def build() -> Prefix:
        served = [tool for listing in listings for tool in listing]
        needs_tools = app_tools.schemas or served or agent.may_delegate
        speaker = _with_a_dialect(agent) if needs_tools else agent
        return build_prefix(
            speaker, toolset(speaker, app_tools, served, use_memory), instructions or ""
        )

    if not (app_tools.schemas or any(listings) or instructions):
        if use_memory not in agent.plain_prefixes:
            agent.plain_prefixes[use_memory] = build()
        return agent.plain_prefixes[use_memory]
    is_large = len(app_tools.text) > _INLINE_CHARS or any(listings)
    return await workers.run(build) if is_large else build()


def without_tools(agent: Agent, prefix: Prefix, app_tools: Toolset) -> str | None:
    """Say what a thread does without native tools, unless that is just what the user chose."""
    model = agent.model
    if model.profile.tools or agent.own.tool_dialect != "native":
        return None
    lacks = f"{model.name} takes no native tools, so"
    if prefix.dialect != "native":
        return f"{lacks} they are described in text, in the {prefix.dialect} dialect."
    if app_tools.schemas or agent.mcp_servers:
        return f'{lacks} the thread has none. Set tool_dialect = "python" to send them as text.'
    return f"{lacks} it has no built-in ones." if _has_shown_no_tools(model) else None


def _with_a_dialect(agent: Agent) -> Agent:
    """Give an agent a text dialect, if its model has turned out to take no native tools."""
    if agent.own.tool_dialect != "native" or not _has_shown_no_tools(agent.model):
        return agent
    return replace(agent, own=agent.own.model_copy(update={"tool_dialect": "python"}))


def _has_shown_no_tools(model: Model) -> bool:
    return not model.profile.tools and "tools" not in model.configured and model.provider != LOCAL


def _what_changed(old: Prefix, new: Prefix) -> Reason | None:
    if (old.model, old.profile) != (new.model, new.profile):
        return "model"
    if (old.tools, old.dialect) != (new.tools, new.dialect):
        return "tools"
    if old.instructions == new.instructions:
        return None
    respaced = [{name: text.split() for name, text in p.instructions.items()} for p in (old, new)]
    return None if respaced[0] == respaced[1] else "prompt"
