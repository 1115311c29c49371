"""Embeds new messages and memories in the background, for each embedder that an agent uses."""

import logging
from collections.abc import Sequence
from functools import partial

import anyio

from sessiond.config.resolve import agent_names
from sessiond.core.errors import ContextOverflow, RequestRejected, loggable
from sessiond.core.threads import Thread
from sessiond.providers.embeddings import Embedders, check_installed
from sessiond.runtime.change import Change
from sessiond.runtime.services import Services
from sessiond.store import vectors

log = logging.getLogger(__name__)

_BATCH = 64
_GATHER_S = 0.5
_FIRST_RETRY_S, _LAST_RETRY_S = 5.0, 900.0
_PROBE = "hello"


class Embedding:
    def __init__(self, services: Services, embedders: Embedders) -> None:
        self._services = services
        self._database = services.database
        self._embedders = embedders
        users: dict[str, list[str]] = {}
        for name in agent_names(services.settings):
            if embedder := services.resolve_agent(name, None).memory.embedder:
                check_installed(embedder)
                users.setdefault(embedder, []).append(name)
        self._scopes = [vectors.Scope(*pair) for pair in users.items()]
        self._wakes = {embedder: anyio.Event() for embedder in users}

    def start(self) -> None:
        for scope in self._scopes:
            self._services.spawn("memory:embedder", partial(self._run, scope))

    def observe(self, thread: Thread, change: Change) -> None:
        if change.messages:
            self.wake()

    def wake(self) -> None:
        for event in self._wakes.values():
            event.set()

    async def pending(self) -> int:
        return sum([await self._database.read(vectors.count_pending, s) for s in self._scopes])

    async def _run(self, scope: vectors.Scope) -> None:
        clock, retry_s = self._services.clock, _FIRST_RETRY_S
        while True:
            self._wakes[scope.embedder] = wake = anyio.Event()
            try:
                await self._embedders.load(scope.embedder)
                await self._catch_up(scope)
            except Exception as error:
                log.warning("[memory:embedder] %r failed: %s", scope.embedder, loggable(error))
                await clock.sleep(retry_s)
                retry_s = min(retry_s * 2, _LAST_RETRY_S)
            else:
                retry_s = _FIRST_RETRY_S
                await wake.wait()
                await clock.sleep(_GATHER_S)

    async def _catch_up(self, scope: vectors.Scope) -> None:
        database, embedder = self._database, scope.embedder
        while True:
            if memories := await database.read(vectors.pending_memories, embedder, _BATCH):
                found = await self._embed(embedder, memories)
                await database.write(vectors.add_memories, embedder, memories, found)
            elif messages := await database.read(vectors.pending_messages, scope, _BATCH):
                found = await self._embed(embedder, messages)
                await database.write(vectors.add_messages, scope, messages, found)
            else:
                return

    async def _embed(self, embedder: str, batch: Sequence[vectors.Pending]) -> list[bytes]:
        """A text that the embedder refuses gets no vector, and holds up no other."""
        try:
            return await self._embedders.embed(embedder, [each.text for each in batch])
        except (RequestRejected, ContextOverflow):
            await self._embedders.embed(embedder, [_PROBE])  # Raises if it refuses everything.
        if len(batch) == 1:
            return [b""]
        half = len(batch) // 2
        return await self._embed(embedder, batch[:half]) + await self._embed(embedder, batch[half:])
