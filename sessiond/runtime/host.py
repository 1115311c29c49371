"""The runtime, assembled. The server's handlers see only this."""

from collections.abc import Callable
from functools import partial

from sessiond.config.settings import Settings
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.recall import Recall
from sessiond.memory.service import Keeper
from sessiond.memory.vector_search import Meaning
from sessiond.providers.embeddings import Embedders
from sessiond.runtime.compaction.background import BackgroundCompactor
from sessiond.runtime.compaction.compactor import Compactor
from sessiond.runtime.compaction.idle_scheduler import IdleScheduler
from sessiond.runtime.config_reload import Configuring
from sessiond.runtime.memory.comparer import MemoryComparer
from sessiond.runtime.memory.consolidator import MemoryConsolidator
from sessiond.runtime.memory.extractor import Miner
from sessiond.runtime.memory.retriever import Remembering
from sessiond.runtime.memory.text_indexer import Indexer
from sessiond.runtime.memory.vector_indexer import Embedding
from sessiond.runtime.state.thread_cache import Registry
from sessiond.runtime.tasks import Services
from sessiond.runtime.threads.manager import Threads
from sessiond.runtime.threads.subagents import Delegation
from sessiond.runtime.tools.event_relay import Relay
from sessiond.runtime.turns.agent_loop import Helpers
from sessiond.runtime.turns.manager import Turns
from sessiond.runtime.turns.recovery import resume
from sessiond.runtime.usage import spending
from sessiond.store.queries import turn_locks as locks
from sessiond.store.queries import turns
from sessiond.tools.finder import ToolFinder


class Host:
    def __init__(
        self, services: Services, backend: MemoryBackend, load: Callable[[], Settings]
    ) -> None:
        settings, database = services.settings, services.database
        self.services = services
        self.started_at = services.clock.now()
        self.registry = registry = Registry(services)
        self.indexer = Indexer(services)
        self.purging = database.mutex("purge")
        """One purge at a time, since each holds the locks of many threads."""

        embedders = Embedders(partial(spending.embed, services), settings.offline)
        self.embedding = Embedding(services, embedders)
        self.keeper = Keeper(backend, database, services.clock, self._memories_changed)
        self.meaning = Meaning(database, embedders)
        recall = Recall(database, backend, self.meaning)
        self.remembering = Remembering(services, self.keeper, recall, self.indexer)
        comparer = MemoryComparer(backend)
        self.miner = Miner(services, registry, self.keeper, comparer)
        self.consolidator = MemoryConsolidator(services, self.keeper, comparer)

        self.compactor = Compactor(services, registry, self.remembering, self.miner)
        background = BackgroundCompactor(services, registry, self.compactor)
        self.scheduler = IdleScheduler(services, registry, background, self.miner)
        self.finder, delegation = (
            ToolFinder(embedders, services.spawn),
            Delegation(services, registry),
        )
        helpers = Helpers(
            self.remembering, self.compactor, background, self.indexer, self.finder, delegation
        )
        self.turns = delegation.turns = Turns(services, registry, helpers)
        self.threads = delegation.threads = Threads(services, registry, self.turns)
        observers = (self.indexer, self.embedding, self.scheduler, Relay(services, registry))
        registry.observers += [each.observe for each in observers]
        self.configuring = Configuring(services, load)

    async def start(self) -> None:
        services = self.services
        survey = partial(services.spawn, "scheduler", self.scheduler.survey)
        self.configuring.followers += [self.embedding.configure, survey]
        await self.keeper.start()
        await self.configuring.start()
        if not services.database.is_shared:  # There, a thread is recovered when it is claimed.
            await services.database.write(locks.release_all)
            await resume(self.registry, self.turns, await services.database.read(turns.unfinished))
        services.spawn("index", self.indexer.mend)
        services.spawn("index", self.indexer.run)
        services.spawn("scheduler", self.scheduler.run)
        services.spawn("memory:consolidate", self.consolidator.run)

    def _memories_changed(self, identity: str) -> None:
        self.embedding.wake()
        self.consolidator.changed(identity)
