"""Makes new threads: empty ones, forks, and those of sub-agents and imports."""

from dataclasses import replace
from typing import Any

from sessiond.core.branches import Branch
from sessiond.core.clock import Clock
from sessiond.core.errors import Conflict, InvalidParams
from sessiond.core.generations import Generation
from sessiond.core.ids import new_id
from sessiond.core.threads import Thread
from sessiond.core.toolsets import Toolset
from sessiond.prompt.sizes import measured
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params, views
from sessiond.protocol.events import ThreadCreated
from sessiond.protocol.rpc import limit_exceeded
from sessiond.runtime.config import Config, checked_options
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.state.branching import HistoryEditor
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.turns.next_generation import prefix_for
from sessiond.store.database import Database
from sessiond.store.queries import threads


def needs_a_scope() -> InvalidParams:
    return InvalidParams("A thread with no scope cannot be isolated.", "Give it a `scope` too.")


class ThreadFactory:
    """Stores a new thread with its first generation, and announces it."""

    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        event_bus: EventBus,
        editor: HistoryEditor,
        cache: ThreadCache,
    ) -> None:
        self._config = config
        self._clock = clock
        self._database = database
        self._counter = counter
        self._event_bus = event_bus
        self._editor = editor
        self._cache = cache

    async def create(
        self, wanted: params.ThreadCreate, parent: LiveThread | None = None, **fields: Any
    ) -> Thread:
        """Create an empty thread, or return the one that has its `external_id`.

        A sub-agent's thread starts with its parent's tools, of which its agent keeps some.
        """
        if wanted.isolated and wanted.scope is None:
            raise needs_a_scope()
        now = self._clock.now()
        tools = parent.tools if parent else self.toolset(wanted.tools)
        if wanted.tools:
            await self._counter.settled()
        thread = Thread(
            pk=0,
            id=new_id("thr"),
            identity=wanted.identity,
            agent=wanted.agent,
            created_at=now,
            last_write_at=now,
            app=wanted.app or "",
            external_id=wanted.external_id,
            title=wanted.title,
            metadata=wanted.metadata,
            model=wanted.model,
            options=await checked_options(wanted.options),
            instructions=wanted.instructions,
            use_memory=wanted.memory,
            learn=wanted.learn,
            scope=wanted.scope,
            isolated=wanted.isolated,
            auto_title=wanted.auto_title,
            capture=wanted.capture,
            ephemeral=wanted.ephemeral,
            **fields,
        )
        agent, served = (
            self._config.agent(thread),
            parent.head.prefix.tools.by_server if parent else {},
        )
        listings = [served.get(name, []) for name in agent.mcp_servers]
        prefix = await prefix_for(agent, tools, listings, wanted.memory, wanted.instructions)
        head = await measured(Generation(0, "start", now, prefix, Branch(())), self._counter)
        thread = replace(thread, tokens=sum(head.segments.values()))
        thread = await self.store(threads.Stored(thread, tools, head))
        if wanted.ephemeral and not thread.ephemeral:
            raise Conflict(
                f"Thread {thread.id} has that `external_id`, and is not ephemeral.",
                "Use another `external_id`, or none.",
            )
        return thread

    async def fork(self, wanted: params.ThreadFork) -> Thread:
        async with self._cache.serialized(wanted.thread_id) as live:
            return await self.store(await self._editor.fork(live, wanted.message_id, wanted.title))

    async def store(self, new: threads.Stored) -> Thread:
        """Store, cache and announce a new thread, or return the one that has its `external_id`."""

        def announce(stored: threads.Stored) -> None:
            thread = stored.thread
            if thread.id == new.thread.id:
                self._cache.adopt(stored)
            if thread.id == new.thread.id and not thread.ephemeral:
                created = ThreadCreated(
                    thread_id=thread.id, identity=thread.identity, thread=views.thread(thread)
                )
                self._event_bus.publish(("identity", thread.identity), created)

        created = await self._database.write_then(lambda db: threads.create(db, new), announce)
        return created.thread

    def toolset(self, schemas: list[dict[str, Any]] | None) -> Toolset:
        """Make a toolset of an app's schemas, and enforce `max_tools`."""
        limit = self._config.settings.limits.max_tools
        if len(schemas or ()) > limit:
            raise limit_exceeded("max_tools", limit, "The thread has too many tools")
        return Toolset.of(schemas or ())
