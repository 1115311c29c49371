"""Changes and deletes threads."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio

from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.errors import Busy, Conflict, NotFound, SessiondError
from sessiond.core.threads import Thread
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params, results
from sessiond.protocol.events import ThreadDeleted
from sessiond.runtime.config import Config, checked_options
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.state.idempotency import Idempotency
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.new_messages import appended_messages
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.threads.factory import ThreadFactory, needs_a_scope
from sessiond.runtime.turns.manager import TurnManager
from sessiond.store.database import Database
from sessiond.store.purge import deletion, wiping
from sessiond.store.queries import captures, threads

_NEVER_CLEARED = ("archived", "agent", "memory", "learn", "isolated", "auto_title", "capture")
_DECIDE_MEMORY = ("agent", "use_memory", "scope", "isolated")


class ThreadManager:
    """Updates a thread, appends messages to it, and deletes it with its turns and sub-agents."""

    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        event_bus: EventBus,
        cache: ThreadCache,
        indexer: TextIndexer,
        turns: TurnManager,
        factory: ThreadFactory,
    ) -> None:
        self._config = config
        self._clock = clock
        self._database = database
        self._counter = counter
        self._event_bus = event_bus
        self._cache = cache
        self._indexer = indexer
        self._turns = turns
        self._factory = factory
        self._wiping = anyio.Lock()

    async def update(self, wanted: params.ThreadUpdate) -> None:
        """Change the given fields of a thread.

        What alters its requests opens a generation at the next turn, not during this one.
        """
        given = wanted.model_dump(include=wanted.model_fields_set - {"thread_id", "tools"})
        given = {k: v for k, v in given.items() if v is not None or k not in _NEVER_CLEARED}
        if "options" in given:
            given["options"] = await checked_options(wanted.options)
        if "memory" in given:
            given["use_memory"] = given.pop("memory")
        async with self._cache.serialized(wanted.thread_id) as live:
            old, change = live.thread, live.change()
            values = self._checked(old, given)
            change.set(**values)
            if "tools" in wanted.model_fields_set:
                live.set_tools(change, self._factory.toolset(wanted.tools))
            if wanted.capture is False:
                change.also(captures.drop, old.pk)
            new = replace(old, **values)
            has_moved = new.viewer != old.viewer
            if has_moved:
                change.also(threads.move_subagents, new)
            await live.commit(change)
            if has_moved:
                await self._tell_subagents(live)

    def _checked(self, old: Thread, given: dict[str, Any]) -> dict[str, Any]:
        """Refuse new values that do not fit a thread, and add those that follow from them."""
        if "scope" in given and given["scope"] is None:
            given = {"isolated": False} | given
        new = replace(old, **given)
        if new.isolated and new.scope is None:
            raise needs_a_scope()
        if given.keys() & {"model", "agent"}:
            self._config.agent(new)
        if all(getattr(old, name) == getattr(new, name) for name in _DECIDE_MEMORY):
            return given
        if old.parent_id:
            raise Conflict(
                f"Thread {old.id} is a sub-agent's: its agent, scope and memory are not its own.",
                f"Update {old.root_id} instead.",
            )
        return given | {"memory_epoch": old.memory_epoch + 1}

    async def _tell_subagents(self, parent: LiveThread) -> None:
        """Bring the in-memory copies of a thread's sub-agents into its scope, and announce them."""
        for child in await self._database.read(threads.children, parent.id):
            with suppress(NotFound):
                async with self._cache.open(child.id) as live:
                    change = live.change()
                    change.set(scope=parent.thread.scope, isolated=parent.thread.isolated)
                    await live.commit(change)
                    await self._tell_subagents(live)

    async def append(self, wanted: params.ThreadAppend) -> results.Appended:
        """Add a client's messages to the transcript, under the turn lock."""
        in_thread = workers.run
        async with self._cache.locked(wanted.thread_id, "append") as lock:
            live, once = lock.live, await Idempotency.of(self._database, lock.live, wanted)
            if earlier := await once.earlier_result():
                return results.Appended(**earlier)
            await self._counter.settled()
            messages = await in_thread(appended_messages, wanted.messages, self._clock.now())
            messages = await sized(messages, self._counter)
            change = live.change()
            result = results.Appended(
                message_ids=await in_thread(lambda: [change.append(m).id for m in messages])
            )
            once.remember(change, result)
            await lock.commit(change, release=True)
            # Encode them now, while nobody waits for a reply.
            if head_messages := live.loaded_head_messages:
                with suppress(SessiondError):  # The thread's agent may have left the config file.
                    await head_messages.request(self._config.agent(live.thread).model, live.head)
            return result

    async def delete(self, thread_id: str) -> None:
        was = await self.mark_deleted(thread_id)
        await self._indexer.sweep()
        if was.ephemeral:
            await self.wipe_if_owed()

    async def wipe_if_owed(self) -> None:
        """Wipe the bytes that deleted ephemeral threads have left in the database's files."""
        async with self._wiping:
            if owed := await self._database.read(wiping.owed):
                await self._indexer.sweep()
                await wiping.wipe(self._database, "It is tried again each minute.")
                await self._database.write(wiping.settle, owed)

    async def mark_deleted(self, thread_id: str, unused_since: int | None = None) -> Thread:
        """Cancel a thread's turns, and mark it and its sub-agents as deleted. Return it as it was.

        A compaction that is under way finds it gone. Its messages stay until the next sweep.
        If it has been used after `unused_since`, this raises Busy instead.
        """
        async with self._cache.serialized(thread_id) as live:
            if unused_since is not None and (
                live.lock_queue or live.thread.last_write_at > unused_since
            ):
                raise Busy(f"Thread {thread_id} is in use.", "Try again.")
            for turn in (active := self._turns.of_thread(thread_id)):
                turn.stop("cancelled")
            for turn in active:
                await turn.done.wait()
            for child in await self._database.read(threads.children, thread_id):
                with suppress(NotFound):
                    await self.mark_deleted(child.id)
            await self._database.write(deletion.mark_deleted, live.thread)
            self._cache.forget(thread_id)
        deleted = ThreadDeleted(thread_id=thread_id, identity=live.thread.identity)
        live.announce(deleted)
        if not live.thread.ephemeral:
            self._event_bus.publish(("identity", deleted.identity), deleted)
        return live.thread
