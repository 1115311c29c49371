"""Changes and deletes threads."""

from contextlib import suppress
from dataclasses import replace

from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.errors import NotFound, SessiondError
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params, results
from sessiond.protocol.events import ThreadDeleted
from sessiond.runtime.config import Config, checked_options
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.state.idempotency import Idempotency
from sessiond.runtime.state.new_messages import appended_messages
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.threads.factory import ThreadFactory
from sessiond.runtime.turns.manager import TurnManager
from sessiond.store.database import Database
from sessiond.store.purge import deletion
from sessiond.store.queries import threads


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

    async def update(self, wanted: params.ThreadUpdate) -> None:
        """Change the given fields of a thread.

        New tools or another model open a generation at the next turn, not during this one.
        """
        given = wanted.model_dump(include=wanted.model_fields_set - {"thread_id", "tools"})
        if "options" in given:
            given["options"] = await checked_options(wanted.options)
        if wanted.archived is None:
            given.pop("archived", None)
        async with self._cache.serialized(wanted.thread_id) as live:
            if "model" in given:
                self._config.agent(replace(live.thread, model=wanted.model))
            change = live.change()
            change.set(**given)
            if "tools" in wanted.model_fields_set:
                live.set_tools(change, self._factory.toolset(wanted.tools))
            await live.commit(change)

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
        await self.mark_deleted(thread_id)
        await self._indexer.sweep()

    async def mark_deleted(self, thread_id: str) -> None:
        """Cancel a thread's turns, and mark it and its sub-agents as deleted.

        A compaction that is under way finds it gone. Its messages stay until the next sweep.
        """
        async with self._cache.serialized(thread_id) as live:
            for turn in (active := self._turns.of_thread(thread_id)):
                turn.stop("cancelled")
            for turn in active:
                await turn.done.wait()
            for child in await self._database.read(threads.children, thread_id):
                with suppress(NotFound):
                    await self.mark_deleted(child.id)
            await self._database.write(deletion.mark_deleted, live.thread.pk)
            self._cache.forget(thread_id)
        deleted = ThreadDeleted(thread_id=thread_id, identity=live.thread.identity)
        live.announce(deleted)
        self._event_bus.publish(("identity", deleted.identity), deleted)
