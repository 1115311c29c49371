"""What every part of the runtime is given, and how it starts background work."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from sessiond.config.resolve import Agent
from sessiond.config.settings import Settings
from sessiond.core.clock import Clock
from sessiond.core.errors import Unavailable, loggable, sole
from sessiond.core.threads import Thread
from sessiond.decisions.backends import Backends
from sessiond.prompt.tokens import TokenCounter
from sessiond.providers.gateway import Gateway
from sessiond.runtime.config import Agents
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.turns.autosave import Autosave
from sessiond.store.database import Database
from sessiond.tools.mcp_servers import McpServers

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class Services:
    settings: Settings
    clock: Clock
    database: Database
    counter: TokenCounter
    gateway: Gateway
    tasks: TaskGroup
    event_bus: EventBus = field(default_factory=EventBus)
    ownership: ThreadOwnership = field(default_factory=ThreadOwnership)
    stopping: bool = False
    read_only: bool = False
    """It only looks at a stopped daemon's data, so it indexes nothing and starts no MCP server."""

    def __post_init__(self) -> None:
        self.agents = Agents(self.settings, {})
        self.autosave = Autosave(self.clock, self.spawn)
        self.deciders = Backends(self.gateway)
        self.mcp = McpServers(self.tasks, self.clock)

    def agent(self, thread: Thread) -> Agent:
        ancestors = tuple(thread.assignment["ancestors"]) if thread.assignment else ()
        return self.agents.resolve(thread.agent, thread.model, thread.app, ancestors)

    def spawn(self, name: str, job: Callable[[], Awaitable[object]]) -> None:
        """Run a job that outlives its caller. If it fails, it fails alone."""

        async def guarded() -> None:
            try:
                await job()
            except Exception as error:
                log.log(level_of(error), "[%s] failed: %s", name, loggable(error))

        self.tasks.start_soon(guarded, name=name)

    async def within(self, milliseconds: int, job: Callable[[], Awaitable[T]]) -> T:
        """Raise TimeoutError on time, even if the job is slow to accept its cancellation."""
        scope, done = anyio.CancelScope(), anyio.Event()
        results: list[T] = []
        errors: list[Exception] = []

        async def run() -> None:
            with scope:
                try:
                    results.append(await job())
                except Exception as error:
                    errors.append(error)
                done.set()

        self.tasks.start_soon(run)
        try:
            with anyio.fail_after(milliseconds / 1000):
                await done.wait()
        finally:
            if not done.is_set():
                scope.cancel()
        if errors:
            raise errors[0]
        return results[0]


def level_of(error: Exception) -> int:
    """To log it at. A database that is down is no fault of ours."""
    return logging.WARNING if isinstance(sole(error), Unavailable) else logging.ERROR


async def first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    async with anyio.create_task_group() as tasks:

        async def run(wait: Callable[[], Awaitable[object]]) -> None:
            await wait()
            tasks.cancel_scope.cancel()

        for wait in waits:
            tasks.start_soon(run, wait)
