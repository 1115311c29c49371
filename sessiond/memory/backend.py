"""The protocol that a memory engine implements, and the built-in one on the database."""

from collections.abc import Sequence
from typing import Protocol

from sessiond.core import words
from sessiond.core.memories import Hit, Memory
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.store import memories
from sessiond.store.database import Database


class MemoryBackend(Protocol):
    """No method may return anything that belongs to another identity."""

    async def add(self, memory: Memory) -> Memory:
        """Store it durably. May return an existing memory that says the same."""

    async def forget(self, memory_id: str) -> bool:
        """Whether there was such a memory."""

    async def page(
        self, identity: str, cursor: str | None, limit: int
    ) -> tuple[Sequence[Memory], str | None]:
        """Some memories, oldest first, and the cursor of the rest."""

    async def top(self, identity: str, limit: int) -> Sequence[Memory]:
        """The candidates for the memory block, the most important first."""

    async def recall(self, identity: str, query: str, limit: int) -> Sequence[Hit]:
        """What bears on `query`, the best first."""


class DatabaseBackend:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, memory: Memory) -> Memory:
        return await self._database.write(memories.add, memory)

    async def forget(self, memory_id: str) -> bool:
        return await self._database.write(memories.forget, memory_id)

    async def page(
        self, identity: str, cursor: str | None, limit: int
    ) -> tuple[Sequence[Memory], str | None]:
        (after,) = read_cursor(cursor, 1) or (0,)
        rows = await self._database.read(memories.page, identity, after, limit + 1)
        more = make_cursor(rows[limit - 1][0]) if len(rows) > limit else None
        return [memory for _, memory in rows[:limit]], more

    async def top(self, identity: str, limit: int) -> Sequence[Memory]:
        return await self._database.read(memories.top, identity, limit)

    async def recall(self, identity: str, query: str, limit: int) -> Sequence[Hit]:
        if not (terms := words.query_terms(query)):
            return []
        found = await self._database.read(memories.search, identity, terms, limit)
        return [Hit(m.id, "memory", m.text, score, m.created_at) for m, score in found]
