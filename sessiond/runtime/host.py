"""The runtime, assembled. The server's handlers see only this."""

from collections.abc import Callable
from functools import partial

from sessiond.config.settings import Settings
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.recall import Recall
from sessiond.memory.service import MemoryService
from sessiond.memory.vector_search import VectorSearch
from sessiond.providers.embeddings import Embedders
from sessiond.runtime.compaction.background import BackgroundCompactor
from sessiond.runtime.compaction.compactor import Compactor
from sessiond.runtime.compaction.idle_scheduler import IdleScheduler
from sessiond.runtime.config_reload import ConfigReloader
from sessiond.runtime.memory.comparer import MemoryComparer
from sessiond.runtime.memory.consolidator import MemoryConsolidator
from sessiond.runtime.memory.extractor import MemoryExtractor
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.memory.vector_indexer import VectorIndexer
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Services
from sessiond.runtime.threads.manager import ThreadManager
from sessiond.runtime.threads.subagents import SubagentRunner
from sessiond.runtime.tools.event_relay import EventRelay
from sessiond.runtime.turns.agent_loop import TurnDependencies
from sessiond.runtime.turns.manager import TurnManager
from sessiond.runtime.turns.recovery import resume
from sessiond.runtime.usage import spending
from sessiond.store.queries import turn_locks, turns
from sessiond.tools.finder import ToolFinder


class Host:
    def __init__(
        self, services: Services, backend: MemoryBackend, load: Callable[[], Settings]
    ) -> None:
        settings, database = services.settings, services.database
        self.services = services
        self.started_at = services.clock.now()
        self.cache = cache = ThreadCache(services)
        self.indexer = TextIndexer(services)
        self.purging = database.mutex("purge")
        """One purge at a time, since each holds the locks of many threads."""

        embedders = Embedders(partial(spending.embed, services), settings.offline)
        self.vector_indexer = VectorIndexer(services, embedders)
        self.memory_service = MemoryService(
            backend, database, services.clock, self._memories_changed
        )
        self.vector_search = VectorSearch(database, embedders)
        recall = Recall(database, backend, self.vector_search)
        self.retriever = MemoryRetriever(services, self.memory_service, recall, self.indexer)
        comparer = MemoryComparer(backend)
        self.extractor = MemoryExtractor(services, cache, self.memory_service, comparer)
        self.consolidator = MemoryConsolidator(services, self.memory_service, comparer)

        self.compactor = Compactor(services, cache, self.retriever, self.extractor)
        background = BackgroundCompactor(services, cache, self.compactor)
        self.scheduler = IdleScheduler(services, cache, background, self.extractor)
        self.finder, delegation = (
            ToolFinder(embedders, services.spawn),
            SubagentRunner(services, cache),
        )
        dependencies = TurnDependencies(
            self.retriever, self.compactor, background, self.indexer, self.finder, delegation
        )
        self.turns = delegation.turns = TurnManager(services, cache, dependencies)
        self.threads = delegation.threads = ThreadManager(services, cache, self.turns)
        observers = (self.indexer, self.vector_indexer, self.scheduler, EventRelay(services, cache))
        cache.observers += [each.observe for each in observers]
        self.reloader = ConfigReloader(services, load)

    async def start(self) -> None:
        services = self.services
        survey = partial(services.spawn, "scheduler", self.scheduler.survey)
        self.reloader.followers += [self.vector_indexer.configure, survey]
        await self.memory_service.start()
        await self.reloader.start()
        if not services.database.is_shared:  # There, a thread is recovered when it is claimed.
            await services.database.write(turn_locks.release_all)
            await resume(self.cache, self.turns, await services.database.read(turns.unfinished))
        services.spawn("index", self.indexer.mend)
        services.spawn("index", self.indexer.run)
        services.spawn("scheduler", self.scheduler.run)
        services.spawn("memory:consolidate", self.consolidator.run)

    def _memories_changed(self, identity: str) -> None:
        self.vector_indexer.wake()
        self.consolidator.changed(identity)
