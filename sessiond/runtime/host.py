"""The runtime, assembled. The server's handlers see only this."""

from sessiond.memory.backend import MemoryBackend
from sessiond.runtime.background import BackgroundCompactor
from sessiond.runtime.compactor import Compactor
from sessiond.runtime.conversation import Helpers
from sessiond.runtime.idle import IdleScheduler
from sessiond.runtime.indexer import Indexer
from sessiond.runtime.recovery import recover
from sessiond.runtime.registry import Registry
from sessiond.runtime.remembering import Remembering
from sessiond.runtime.services import Services
from sessiond.runtime.threads import Threads
from sessiond.runtime.turns import Turns


class Host:
    def __init__(self, services: Services, memory: MemoryBackend) -> None:
        self.services = services
        self.started_at = services.clock.now()
        self.registry = registry = Registry(services)
        self.indexer = Indexer(services)
        self.remembering = Remembering(services, memory)
        self.compactor = Compactor(services, registry, self.remembering)
        background = BackgroundCompactor(services, registry, self.compactor)
        self.scheduler = IdleScheduler(services, registry, background)
        helpers = Helpers(self.remembering, self.compactor, background, self.indexer)
        self.turns = Turns(services, registry, helpers)
        self.threads = Threads(services, registry, self.turns)
        registry.observers += [self.indexer.observe, self.scheduler.observe]

    async def start(self) -> None:
        await recover(self.services, self.registry, self.turns)
        self.services.spawn("index", self.indexer.run)
        self.services.spawn("scheduler", self.scheduler.run)
