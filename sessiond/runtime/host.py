"""The runtime, assembled. The server's handlers see only this."""

from functools import partial

from sessiond.config.resolve import resolve_model
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.keeper import Keeper
from sessiond.memory.meaning import Meaning
from sessiond.memory.recall import Recall
from sessiond.providers.embeddings import Embedders
from sessiond.runtime.background import BackgroundCompactor
from sessiond.runtime.compactor import Compactor
from sessiond.runtime.conversation import Helpers
from sessiond.runtime.embedding import Embedding
from sessiond.runtime.idle import IdleScheduler
from sessiond.runtime.indexer import Indexer
from sessiond.runtime.mining import Miner
from sessiond.runtime.recovery import recover
from sessiond.runtime.registry import Registry
from sessiond.runtime.remembering import Remembering
from sessiond.runtime.services import Services
from sessiond.runtime.threads import Threads
from sessiond.runtime.turns import Turns


class Host:
    def __init__(self, services: Services, backend: MemoryBackend) -> None:
        settings, database = services.settings, services.database
        self.services = services
        self.started_at = services.clock.now()
        self.registry = registry = Registry(services)
        self.indexer = Indexer(services)

        embedders = Embedders(services.gateway, partial(resolve_model, settings), settings.offline)
        self.embedding = Embedding(services, embedders)
        self.keeper = Keeper(backend, database, services.clock, self.embedding.wake)
        recall = Recall(database, backend, Meaning(database, embedders))
        self.remembering = Remembering(services, self.keeper, recall, self.indexer)
        self.miner = Miner(services, registry, self.keeper)

        self.compactor = Compactor(services, registry, self.remembering, self.miner)
        background = BackgroundCompactor(services, registry, self.compactor)
        self.scheduler = IdleScheduler(services, registry, background, self.miner)
        helpers = Helpers(self.remembering, self.compactor, background, self.indexer)
        self.turns = Turns(services, registry, helpers)
        self.threads = Threads(services, registry, self.turns)
        registry.observers += [self.indexer.observe, self.embedding.observe, self.scheduler.observe]

    async def start(self) -> None:
        await self.keeper.start()
        await recover(self.services, self.registry, self.turns)
        self.services.spawn("index", self.indexer.run)
        self.services.spawn("scheduler", self.scheduler.run)
        self.embedding.start()
