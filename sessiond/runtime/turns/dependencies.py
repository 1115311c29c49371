"""What turns are built from. The host makes one of these, and every turn shares it."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import anyio

from sessiond.config.resolve import Agent
from sessiond.core.clock import Clock
from sessiond.core.threads import Thread
from sessiond.memory.service import MemoryService
from sessiond.prompt.tokens import TokenCounter
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.gateway import Gateway
from sessiond.runtime.compaction.context_budget import CompactionParts
from sessiond.runtime.config import Config
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.tasks import Tasks
from sessiond.runtime.turns.autosave import Autosave
from sessiond.runtime.turns.next_generation import GenerationPlanner
from sessiond.runtime.turns.steering import Inbox
from sessiond.runtime.usage.cache_forecast import CacheForecaster
from sessiond.runtime.usage.decision_calls import DecisionCaller
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.tools.builtin import Output
from sessiond.tools.finder import ToolFinder
from sessiond.tools.mcp_servers import McpServers


class Subagents(Protocol):
    """What a turn needs of its sub-agents. `threads/subagents.py` implements and describes it.

    It is a protocol because sub-agents are themselves turns, and so stand on this package.
    """

    def slot(self, thread: Thread, agent: Agent) -> AbstractAsyncContextManager[None]: ...

    async def run_tool_call(
        self,
        live: LiveThread,
        agent: Agent,
        turn_id: str,
        inbox: Inbox,
        call_id: str,
        arguments: dict[str, Any],
    ) -> Output: ...

    async def reports(
        self, live: LiveThread, agent: Agent | None, turn_id: str
    ) -> tuple[Callable[[Change], None], bool]: ...

    async def wait_for_input(self, live: LiveThread, inbox: Inbox) -> None: ...

    async def cancel_subagents(self, live: LiveThread) -> None: ...


@dataclass(frozen=True, kw_only=True)
class TurnDependencies:
    """The long-lived parts that a turn uses. `AgentLoop` gives each of its own parts its share."""

    config: Config
    clock: Clock
    database: Database
    counter: TokenCounter
    catalogue: Catalogue
    gateway: Gateway
    tasks: Tasks
    stopping: anyio.Event
    mcp: McpServers
    autosave: Autosave
    meter: UsageMeter
    forecaster: CacheForecaster
    decisions: DecisionCaller
    planner: GenerationPlanner
    memory_service: MemoryService
    retriever: MemoryRetriever
    indexer: TextIndexer
    compaction: CompactionParts
    finder: ToolFinder
    subagents: Subagents
