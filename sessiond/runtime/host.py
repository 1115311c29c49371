"""Builds the runtime: makes each of its parts once, and gives each the parts that it uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from sessiond.config.keys import Keys
from sessiond.config.settings import Settings
from sessiond.core.clock import Clock
from sessiond.core.memories import Memory
from sessiond.decisions.backends import Backends
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.recall import Recall
from sessiond.memory.service import MemoryService
from sessiond.memory.vector_search import VectorSearch
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import views
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.embeddings import Embedders
from sessiond.providers.gateway import Gateway
from sessiond.runtime.compaction.advisor import CompactionAdvisor
from sessiond.runtime.compaction.background import BackgroundCompactor
from sessiond.runtime.compaction.backlog import BacklogFolder
from sessiond.runtime.compaction.compactor import Compactor
from sessiond.runtime.compaction.context_budget import CompactionParts
from sessiond.runtime.compaction.extension import WarmSummarizer
from sessiond.runtime.compaction.idle_scheduler import IdleScheduler
from sessiond.runtime.compaction.summary_writer import SummaryWriter
from sessiond.runtime.config import Config
from sessiond.runtime.config_reload import ConfigReloader
from sessiond.runtime.event_bus import EventBus
from sessiond.runtime.memory.comparer import MemoryComparer
from sessiond.runtime.memory.consolidator import MemoryConsolidator
from sessiond.runtime.memory.extractor import MemoryExtractor
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.memory.vector_indexer import VectorIndexer
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.purge.data_folder import DataFolder
from sessiond.runtime.purge.purger import Purger
from sessiond.runtime.purge.redactor import Redactor
from sessiond.runtime.state.branching import HistoryEditor
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks
from sessiond.runtime.threads.expiry import ThreadExpirer
from sessiond.runtime.threads.factory import ThreadFactory
from sessiond.runtime.threads.manager import ThreadManager
from sessiond.runtime.threads.queries import ThreadReader
from sessiond.runtime.threads.repair import ThreadRepairer
from sessiond.runtime.threads.subagents import SubagentRunner
from sessiond.runtime.threads.titles import ThreadTitler
from sessiond.runtime.tools.event_relay import EventRelay
from sessiond.runtime.transfer.import_foreign import ForeignImporter
from sessiond.runtime.transfer.restore import ExportRestorer
from sessiond.runtime.turns.autosave import Autosave
from sessiond.runtime.turns.dependencies import TurnDependencies
from sessiond.runtime.turns.manager import TurnManager
from sessiond.runtime.turns.next_generation import GenerationPlanner
from sessiond.runtime.turns.recovery import TurnRecovery
from sessiond.runtime.usage.cache_forecast import CacheForecaster
from sessiond.runtime.usage.completions import Completer
from sessiond.runtime.usage.decision_calls import DecisionCaller
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import turn_locks, turns
from sessiond.tools.finder import ToolFinder
from sessiond.tools.mcp_servers import McpServers
from sessiond.tracing import spans, turn_spans
from sessiond.tracing.recall import TracedRecall


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a daemon opens once. In a cluster these outlive each runtime that is built on them."""

    config: Config
    load: Callable[[], Settings]
    """Reads the config file again."""
    clock: Clock
    database: Database
    counter: TokenCounter
    keys: Keys
    catalogue: Catalogue
    gateway: Gateway
    mcp: McpServers
    memory_backend: MemoryBackend
    data_folder: Path
    event_bus: EventBus = field(default_factory=EventBus)
    stopping: anyio.Event = field(default_factory=anyio.Event)
    read_only: bool = False
    """It only looks at a stopped daemon's data, so it indexes nothing and starts no MCP server."""


class Host:
    """The runtime, as the server's handlers see it. No part of the runtime refers back to it.

    The parts are made in the order of the runtime's layers, so each needs only earlier ones.
    """

    def __init__(self, resources: Resources, group: TaskGroup, ownership: ThreadOwnership) -> None:
        self.config, self.clock = resources.config, resources.clock
        self.database, self.counter = resources.database, resources.counter
        self.keys, self.catalogue = resources.keys, resources.catalogue
        self.gateway, self.mcp = resources.gateway, resources.mcp
        self.event_bus, self.stopping = resources.event_bus, resources.stopping
        self.tasks, self.started_at = Tasks(group, self.clock), self.clock.now()
        self._resources, self._ownership = resources, ownership
        self._build_state()
        self._build_memory()
        self._build_compaction()
        self._build_turns()
        self._build_threads()
        self._build_transfer_and_purge()
        self.reloader = ConfigReloader(
            resources.load,
            self._config_changed,
            config=self.config,
            database=self.database,
            keys=self.keys,
            gateway=self.gateway,
            mcp=self.mcp,
        )
        relay = EventRelay(self.cache, tasks=self.tasks, event_bus=self.event_bus)
        for observer in (self.indexer, self.vector_indexer, self.scheduler, self._titler, relay):
            self.cache.observe(observer.observe)
        if spans.is_on():
            self.cache.observe(lambda thread, c: turn_spans.follow(thread, c.head, c.events))

    async def start(self) -> None:
        """Read what is stored, resume the turns that a crash cut short, and begin idle work."""
        await self.memory_service.start()
        await self.reloader.start()
        if self._resources.read_only:
            return
        if not self.database.is_shared:  # There, a thread is recovered when it is claimed.
            await self.database.write(turn_locks.take_over)
            await self.recovery.resume(await self.database.read(turns.unfinished))
        self.database.word_indexer = self.indexer
        self.tasks.spawn("index", self.indexer.mend)
        self.tasks.spawn("index", self.indexer.run)
        self.tasks.spawn("index", self.indexer.rebuild)
        self.tasks.spawn("scheduler", self.scheduler.run)
        self.tasks.spawn("memory:consolidate", self._consolidator.run)
        self.tasks.spawn("ephemeral", self._expirer.run)

    def _build_state(self) -> None:
        self.cache = ThreadCache(
            config=self.config,
            clock=self.clock,
            database=self.database,
            tasks=self.tasks,
            event_bus=self.event_bus,
            ownership=self._ownership,
        )
        self.editor = HistoryEditor(clock=self.clock, database=self.database, counter=self.counter)
        self._meter = UsageMeter(
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            catalogue=self.catalogue,
            gateway=self.gateway,
        )
        self._forecaster = CacheForecaster(
            clock=self.clock, database=self.database, catalogue=self.catalogue
        )
        self.completer = Completer(
            config=self.config,
            clock=self.clock,
            counter=self.counter,
            catalogue=self.catalogue,
            gateway=self.gateway,
            meter=self._meter,
        )
        self.decisions = DecisionCaller(
            Backends(self.gateway), self.config, self.clock, self.database, self._meter
        )

    def _build_memory(self) -> None:
        backend = self._resources.memory_backend
        embedders = Embedders(self._meter.embed, self.config.settings.offline)
        self.indexer = TextIndexer(
            clock=self.clock,
            database=self.database,
            tasks=self.tasks,
            read_only=self._resources.read_only,
        )
        self.vector_indexer = VectorIndexer(
            embedders,
            config=self.config,
            clock=self.clock,
            database=self.database,
            tasks=self.tasks,
        )
        self.vector_search = VectorSearch(self.database, embedders)
        self.finder = ToolFinder(embedders, self.tasks.spawn)
        self.memory_service = MemoryService(
            backend, self.database, self.clock, self._memories_changed
        )
        recall, comparer = (
            (TracedRecall if spans.is_on() else Recall)(self.database, backend, self.vector_search),
            MemoryComparer(backend),
        )
        self.retriever = MemoryRetriever(
            self.memory_service,
            recall,
            self.indexer,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            tasks=self.tasks,
        )
        self.extractor = MemoryExtractor(
            self.cache,
            self.memory_service,
            comparer,
            clock=self.clock,
            database=self.database,
            tasks=self.tasks,
            meter=self._meter,
        )
        self._consolidator = MemoryConsolidator(
            self.memory_service,
            comparer,
            config=self.config,
            clock=self.clock,
            database=self.database,
            meter=self._meter,
        )

    def _build_compaction(self) -> None:
        self._advisor = CompactionAdvisor(
            clock=self.clock, catalogue=self.catalogue, forecaster=self._forecaster
        )
        self.summary_writer = SummaryWriter(
            self.extractor,
            WarmSummarizer(self._advisor, self._meter),
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            catalogue=self.catalogue,
            meter=self._meter,
        )
        self.compactor = Compactor(
            self.cache,
            self.retriever,
            self.extractor,
            self.summary_writer,
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
        )
        self._backlog = BacklogFolder(
            self.cache,
            self.summary_writer,
            self._advisor,
            config=self.config,
            clock=self.clock,
            tasks=self.tasks,
        )
        self._background = BackgroundCompactor(
            self.cache,
            self.compactor,
            self.summary_writer,
            self._advisor,
            self._backlog,
            database=self.database,
            tasks=self.tasks,
            retriever=self.retriever,
        )
        self.scheduler = IdleScheduler(
            self.cache,
            self._background,
            self.extractor,
            config=self.config,
            clock=self.clock,
            database=self.database,
            tasks=self.tasks,
            ownership=self._ownership,
        )

    def _build_turns(self) -> None:
        self.planner = GenerationPlanner(
            clock=self.clock,
            counter=self.counter,
            mcp=self.mcp,
            read_only=self._resources.read_only,
            retriever=self.retriever,
        )
        self.factory = ThreadFactory(
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            event_bus=self.event_bus,
            editor=self.editor,
            cache=self.cache,
        )
        self.turns = TurnManager(
            self.cache,
            self._turn_dependencies,
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            tasks=self.tasks,
            stopping=self.stopping,
            editor=self.editor,
        )
        self.recovery = TurnRecovery(
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            cache=self.cache,
            turns=self.turns,
        )

    def _turn_dependencies(self, turns: TurnManager) -> TurnDependencies:
        subagents = SubagentRunner(
            self.cache,
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            catalogue=self.catalogue,
            meter=self._meter,
            turns=turns,
            factory=self.factory,
        )
        return TurnDependencies(
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            catalogue=self.catalogue,
            gateway=self.gateway,
            tasks=self.tasks,
            stopping=self.stopping,
            mcp=self.mcp,
            autosave=Autosave(self.clock, self.tasks.spawn),
            meter=self._meter,
            forecaster=self._forecaster,
            decisions=self.decisions,
            planner=self.planner,
            memory_service=self.memory_service,
            retriever=self.retriever,
            indexer=self.indexer,
            compaction=CompactionParts(
                self.compactor, self.summary_writer, self._background, self._advisor, self._backlog
            ),
            finder=self.finder,
            subagents=subagents,
        )

    def _build_threads(self) -> None:
        self.threads = ThreadManager(
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            event_bus=self.event_bus,
            cache=self.cache,
            indexer=self.indexer,
            turns=self.turns,
            factory=self.factory,
        )
        self.reader = ThreadReader(
            config=self.config,
            database=self.database,
            counter=self.counter,
            gateway=self.gateway,
            forecaster=self._forecaster,
            advisor=self._advisor,
            planner=self.planner,
            turns=self.turns,
            editor=self.editor,
        )
        self._titler = ThreadTitler(
            self.cache, self._meter, config=self.config, database=self.database, tasks=self.tasks
        )
        self._expirer = ThreadExpirer(
            self.threads,
            self.indexer,
            config=self.config,
            clock=self.clock,
            database=self.database,
            ownership=self._ownership,
        )
        self.repairer = ThreadRepairer(
            config=self.config,
            database=self.database,
            gateway=self.gateway,
            meter=self._meter,
            editor=self.editor,
        )

    def _build_transfer_and_purge(self) -> None:
        self.importer = ForeignImporter(
            config=self.config,
            clock=self.clock,
            database=self.database,
            counter=self.counter,
            ownership=self._ownership,
            editor=self.editor,
            cache=self.cache,
            factory=self.factory,
        )
        self.restorer = ExportRestorer(
            config=self.config,
            database=self.database,
            counter=self.counter,
            ownership=self._ownership,
            cache=self.cache,
            memory_service=self.memory_service,
            factory=self.factory,
            tasks=self.tasks,
        )
        new_redactor = partial(
            Redactor,
            database=self.database,
            counter=self.counter,
            ownership=self._ownership,
            cache=self.cache,
            memory_service=self.memory_service,
            indexer=self.indexer,
            extractor=self.extractor,
            vector_search=self.vector_search,
            vector_indexer=self.vector_indexer,
            turns=self.turns,
        )
        self.purger = Purger(
            DataFolder(self._resources.data_folder),
            new_redactor,
            database=self.database,
            ownership=self._ownership,
            editor=self.editor,
            cache=self.cache,
            memory_service=self.memory_service,
            indexer=self.indexer,
            extractor=self.extractor,
            consolidator=self._consolidator,
            background=self._background,
            vector_search=self.vector_search,
            threads=self.threads,
        )

    def _config_changed(self) -> None:
        if not self._resources.read_only:
            self.vector_indexer.configure()
            self.tasks.spawn("scheduler", self.scheduler.survey)

    def _memories_changed(self, memories: Sequence[Memory]) -> None:
        self.vector_indexer.wake()
        for memory in memories:
            self._consolidator.changed(memory.identity)
            if self.event_bus.has_subscribers(("identity", memory.identity)):
                self.event_bus.publish(("identity", memory.identity), views.memory_changed(memory))
