"""Creates, changes and deletes threads."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio

from sessiond.core.branches import Branch
from sessiond.core.errors import NotFound, SessiondError
from sessiond.core.generations import Generation
from sessiond.core.ids import new_id
from sessiond.core.threads import Thread
from sessiond.core.toolsets import Toolset
from sessiond.prompt.sizes import measured, sized
from sessiond.protocol import params, results, views
from sessiond.protocol.events import ThreadCreated, ThreadDeleted
from sessiond.protocol.rpc import limit_exceeded
from sessiond.runtime.state import branching
from sessiond.runtime.state.idempotency import Idempotency
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.new_messages import appended_messages
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Services
from sessiond.runtime.turns.manager import TurnManager
from sessiond.runtime.turns.next_generation import prefix_for
from sessiond.store.purge import deletion
from sessiond.store.queries import threads


class ThreadManager:
    def __init__(self, services: Services, cache: ThreadCache, turns: TurnManager) -> None:
        self._services = services
        self._cache = cache
        self._turns = turns

    async def create(
        self, wanted: params.ThreadCreate, parent: LiveThread | None = None, **fields: Any
    ) -> Thread:
        """A sub-agent's thread starts with its parent's tools, of which its agent keeps some."""
        services, now = self._services, self._services.clock.now()
        tools = parent.tools if parent else self.toolset(wanted.tools)
        if wanted.tools:
            await services.counter.settled()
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
            use_memory=wanted.memory,
            **fields,
        )
        agent, served = services.agent(thread), parent.head.prefix.tools.by_server if parent else {}
        listings = [served.get(name, []) for name in agent.mcp_servers]
        prefix = await prefix_for(agent, tools, listings, wanted.memory)
        head = await measured(Generation(0, "start", now, prefix, Branch(())), services.counter)
        thread = replace(thread, tokens=sum(head.segments.values()))
        return await self.store(threads.Stored(thread, tools, head))

    async def fork(self, wanted: params.ThreadFork) -> Thread:
        async with self._cache.serialized(wanted.thread_id) as live:
            return await self.store(await branching.fork(live, wanted.message_id, wanted.title))

    async def update(self, wanted: params.ThreadUpdate) -> None:
        """New tools or another model open a generation at the next turn, not during this one."""
        given = wanted.model_dump(include=wanted.model_fields_set - {"thread_id", "tools"})
        if wanted.archived is None:
            given.pop("archived", None)
        async with self._cache.serialized(wanted.thread_id) as live:
            if "model" in given:
                self._services.agent(replace(live.thread, model=wanted.model))
            change = live.change()
            change.set(**given)
            if "tools" in wanted.model_fields_set:
                live.set_tools(change, self.toolset(wanted.tools))
            await live.commit(change)

    async def append(self, wanted: params.ThreadAppend) -> results.Appended:
        services, in_thread = self._services, anyio.to_thread.run_sync
        async with self._cache.locked(wanted.thread_id, "append") as lock:
            live, once = lock.live, await Idempotency.of(lock.live, wanted)
            if earlier := await once.earlier_result():
                return results.Appended(**earlier)
            await services.counter.settled()
            messages = await in_thread(appended_messages, wanted.messages, services.clock.now())
            messages = await sized(messages, services.counter)
            change = live.change()
            result = results.Appended(
                message_ids=await in_thread(lambda: [change.append(m).id for m in messages])
            )
            once.remember(change, result)
            await lock.commit(change, release=True)
            if window := live.loaded_window:  # Encode them now, while nobody waits for a reply.
                with suppress(SessiondError):  # The thread's agent may have left the config file.
                    await window.request(services.agent(live.thread).model, live.head)
            return result

    async def delete(self, thread_id: str) -> None:
        await self.mark_deleted(thread_id)
        await self._turns.dependencies.indexer.sweep()

    async def mark_deleted(self, thread_id: str) -> None:
        """Its turns are cancelled, and its sub-agents go too. A compaction finds it gone.

        Its messages stay until the next sweep.
        """
        async with self._cache.serialized(thread_id) as live:
            for turn in (active := self._turns.of_thread(thread_id)):
                turn.stop("cancelled")
            for turn in active:
                await turn.done.wait()
            for child in await self._services.database.read(threads.children, thread_id):
                with suppress(NotFound):
                    await self.mark_deleted(child.id)
            await self._services.database.write(deletion.mark_deleted, live.thread.pk)
            self._cache.forget(thread_id)
        deleted = ThreadDeleted(thread_id=thread_id, identity=live.thread.identity)
        live.announce(deleted)
        self._services.event_bus.publish(("identity", deleted.identity), deleted)

    async def store(self, new: threads.Stored) -> Thread:
        def announce(stored: threads.Stored) -> None:
            thread = stored.thread
            if thread.id == new.thread.id:
                self._cache.adopt(stored)
                created = ThreadCreated(
                    thread_id=thread.id, identity=thread.identity, thread=views.thread(thread)
                )
                self._services.event_bus.publish(("identity", thread.identity), created)

        database = self._services.database
        return (await database.write_then(lambda db: threads.create(db, new), announce)).thread

    def toolset(self, schemas: list[dict[str, Any]] | None) -> Toolset:
        limit = self._services.settings.limits.max_tools
        if len(schemas or ()) > limit:
            raise limit_exceeded("max_tools", limit, "The thread has too many tools")
        return Toolset.of(schemas or ())
