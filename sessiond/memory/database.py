"""The built-in memory backend, on the daemon's own database."""

from collections.abc import Collection, Sequence

from sessiond.core import words
from sessiond.core.memories import Memory, MemoryStatus, TagRule
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.store.database import Database
from sessiond.store.queries import memories


class DatabaseBackend:
    """The default `MemoryBackend`, which keeps memories in the daemon's own database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, changed: Sequence[Memory], /) -> None:
        await self._database.write(memories.save, changed)

    async def get(self, memory_id: str) -> Memory | None:
        return await self._database.read(memories.get, memory_id)

    async def find(self, identity: str, key: str) -> Sequence[Memory]:
        return await self._database.read(memories.find, identity, key)

    async def page(
        self, identity: str, statuses: Collection[MemoryStatus], cursor: str | None, limit: int
    ) -> tuple[Sequence[Memory], str | None]:
        (after,) = read_cursor(cursor, 1) or (0,)
        rows = await self._database.read(memories.page, identity, statuses, after, limit + 1)
        more = make_cursor(rows[limit - 1][0]) if len(rows) > limit else None
        return [memory for _, memory in rows[:limit]], more

    async def top(self, identity: str, rule: TagRule, limit: int) -> Sequence[Memory]:
        return await self._database.read(memories.top, identity, rule, limit)

    async def search(
        self, identity: str, query: str, status: MemoryStatus, rule: TagRule, limit: int
    ) -> Sequence[tuple[Memory, float]]:
        if not (terms := words.query_terms(query)):
            return []
        found = await self._database.read(memories.search, identity, terms, status, rule, limit)
        return [(memory, 0.0) for memory in found]
