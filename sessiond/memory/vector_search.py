"""Finds what is near a query in meaning. NumPy is needed only once an embedder is set."""

from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import anyio

from sessiond.core import workers
from sessiond.core.memories import Memory
from sessiond.core.scopes import Viewer
from sessiond.providers.embeddings import Embedders
from sessiond.store.database import Database
from sessiond.store.queries import memories
from sessiond.store.search import vectors

if TYPE_CHECKING:
    from sessiond.memory.matrix import Matrix, Similarities

_PAGE = 5000
_NEAREST_MEMORIES = 40
_CACHE_BYTES = 256 * 2**20


class Closeness(NamedTuple):
    """How near a memory or a message is to a query in meaning."""

    cosine: float = 0.0
    standing: float = 0.0
    """Deviations above the identity's mean. Unlike a cosine, it means the same for any embedder."""


@dataclass
class Nearest:
    """The result of a search by meaning. As it is made by default, nothing is near."""

    memories: dict[Memory, Closeness] = field(default_factory=dict)
    _messages: "Similarities | None" = None
    _spread: tuple[float, float] = (0.0, 1.0)

    def messages(self, count: int, hidden: Collection[int]) -> list[int]:
        return self._messages.best(count, hidden) if self._messages else []

    def to_messages(self, pks: Sequence[int]) -> dict[int, Closeness]:
        cosines = self._messages.of(pks) if self._messages else {}
        return {pk: self.closeness(cosine) for pk, cosine in cosines.items()}

    def closeness(self, cosine: float) -> Closeness:
        mean, deviation = self._spread
        return Closeness(cosine, max(0.0, (cosine - mean) / deviation))


class VectorSearch:
    """Compares a query's embedding with an identity's memories and messages.

    The messages' vectors are cached in memory, and the least recently used are dropped.
    """

    def __init__(self, database: Database, embedders: Embedders) -> None:
        self._database = database
        self._embedders = embedders
        self._matrices: OrderedDict[tuple[str, str], Matrix] = OrderedDict()

    def forget(self, identity: str | None = None) -> None:
        """Drop the cached vectors of one identity, or of all."""
        for key in [key for key in self._matrices if identity in (None, key[1])]:
            del self._matrices[key]

    async def nearest(self, embedder: str, viewer: Viewer, query: str) -> Nearest:
        """Find the nearest memories in sight, and compare all of the identity's messages."""
        (vector,) = await self._embedders.embed(embedder, [query])
        from sessiond.memory.matrix import Matrix

        remembered = Matrix()
        remembered.extend(await self._database.read(vectors.of_memories, embedder, viewer))
        to_memories = remembered.compare(vector)
        close = to_memories.of(to_memories.best(_NEAREST_MEMORIES, ()))
        found = await self._database.read(memories.by_pk, list(close)) if close else {}

        key = (embedder, viewer.identity)
        said = self._matrices.setdefault(key, Matrix())
        self._matrices.move_to_end(key)
        # What is loaded stays loaded when a deadline passes, so a large history is soon whole.
        while page := await self._database.read(vectors.of_messages, *key, said.last_pk, _PAGE):
            said.extend(page)
            await anyio.lowlevel.checkpoint()
        while (
            len(self._matrices) > 1 and sum(m.size for m in self._matrices.values()) > _CACHE_BYTES
        ):
            self._matrices.popitem(last=False)
        to_messages = await workers.run(said.compare, vector)
        nearest = Nearest({}, to_messages, to_messages.spread())
        nearest.memories = {memory: nearest.closeness(close[pk]) for pk, memory in found.items()}
        return nearest
