"""Embeds new messages and memories in the background, for each embedder that an agent uses."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio

from sessiond.core.clock import Clock
from sessiond.core.errors import ContextOverflow, RequestRejected, SessiondError, loggable
from sessiond.core.threads import Thread
from sessiond.providers.embeddings import Embedders
from sessiond.runtime.config import Config
from sessiond.runtime.state.change import Change
from sessiond.runtime.tasks import Tasks
from sessiond.store.database import Database
from sessiond.store.search import vectors

log = logging.getLogger(__name__)

_BATCH = 64
_GATHER_S = 0.5
_FIRST_RETRY_S, _LAST_RETRY_S = 5.0, 900.0
_PROBE = "hello"


class VectorIndexer:
    """Runs one background task for each embedder, which embeds whatever has no vector yet."""

    def __init__(
        self,
        embedders: Embedders,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        tasks: Tasks,
    ) -> None:
        self._embedders = embedders
        self._scopes: list[vectors.EmbeddingScope] = []
        self._wakes: dict[str, anyio.Event] = {}
        self._config = config
        self._clock = clock
        self._database = database
        self._tasks = tasks

    def configure(self) -> None:
        """Work out which embedder serves which agents now, and start a task for each new one."""
        agents = self._config.agents
        used: dict[tuple[str, str], str | None] = {}
        own = ((app, name) for app, names in agents.by_app.items() for name in names)
        for app, name in sorted((*(("", name) for name in agents.names()), *own)):
            with suppress(SessiondError):  # An app's agent whose provider has left the file.
                used[app, name] = agents.resolve(name, None, app).memory.embedder
        self._scopes = [
            vectors.EmbeddingScope(
                embedder,
                tuple(name for (app, name), its in used.items() if not app and its == embedder),
                tuple((app, name, its == embedder) for (app, name), its in used.items() if app),
            )
            for embedder in sorted(set(filter(None, used.values())))
        ]
        for scope in self._scopes:
            if scope.embedder not in self._wakes:
                self._wakes[scope.embedder] = anyio.Event()
                self._tasks.spawn("memory:embedder", partial(self._run, scope.embedder))
        self.wake()

    def observe(self, thread: Thread, change: Change) -> None:
        if change.messages:
            self.wake()

    def wake(self) -> None:
        for event in self._wakes.values():
            event.set()

    async def pending(self) -> int:
        """Count the texts that wait to be embedded."""
        return sum([await self._database.read(vectors.count_pending, s) for s in self._scopes])

    async def _run(self, embedder: str) -> None:
        clock, retry_s = self._clock, _FIRST_RETRY_S
        while True:
            self._wakes[embedder] = wake = anyio.Event()
            try:
                await self._embedders.load(embedder)
                await self._catch_up(embedder)
            except Exception as error:
                log.warning("[memory:embedder] %r failed: %s", embedder, loggable(error))
                await clock.sleep(retry_s)
                retry_s = min(retry_s * 2, _LAST_RETRY_S)
            else:
                retry_s = _FIRST_RETRY_S
                await wake.wait()
                await clock.sleep(_GATHER_S)

    async def _catch_up(self, embedder: str) -> None:
        claimed = self._database.mutex(f"embed {embedder}")  # So that no text is paid for twice.
        while scope := next((each for each in self._scopes if each.embedder == embedder), None):
            async with claimed():
                if not await self._embed_batch(scope):
                    return

    async def _embed_batch(self, scope: vectors.EmbeddingScope) -> bool:
        """Embed and store one batch, memories before messages. Returns False if none was left."""
        database, embedder = self._database, scope.embedder
        if batch := await database.read(vectors.pending_memories, embedder, _BATCH):
            found = await self._embed(embedder, batch)
            await database.write(vectors.add_memories, embedder, batch, found)
        elif batch := await database.read(vectors.pending_messages, scope, _BATCH):
            sent = [each for each in batch if each.text]
            made = iter(await self._embed(embedder, sent) if sent else ())
            found = [next(made) if each.text else b"" for each in batch]
            await database.write(vectors.add_messages, scope, batch, found)
        return bool(batch)

    async def _embed(self, embedder: str, batch: Sequence[vectors.Pending]) -> list[bytes]:
        """Embed a batch. A text that the embedder refuses gets no vector, and blocks no other."""
        try:
            return await self._embedders.embed(embedder, [each.text for each in batch])
        except (RequestRejected, ContextOverflow):
            await self._embedders.embed(embedder, [_PROBE])  # Raises if it refuses everything.
        if len(batch) == 1:
            return [b""]
        half = len(batch) // 2
        return await self._embed(embedder, batch[:half]) + await self._embed(embedder, batch[half:])
