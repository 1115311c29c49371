"""The client's methods for memory."""

from collections.abc import Sequence
from typing import Any, Literal

from sessiond.client.session import Session
from sessiond.core.jsontext import Json
from sessiond.protocol import results

MemoryStatus = Literal["active", "pending", "superseded"]


def scope_params(scope: str | None, isolated: bool, all_scopes: bool) -> Json:
    """Return the parameters that choose scopes, with None for each that is at its default."""
    return {"scope": scope, "isolated": isolated or None, "all_scopes": all_scopes or None}


class MemoryCalls:
    """The methods of `AsyncClient` for memory."""

    _session: Session

    async def add_memory(
        self,
        text: str,
        *,
        identity: str = "default",
        kind: Literal["belief", "learning"] = "belief",
        confidence: float | None = None,
        tags: Sequence[str] | None = None,
        inferable: bool = False,
        pinned: bool = False,
        scope: str | None = None,
    ) -> str:
        added = await self._session.get(
            results.MemoryAdded,
            "memory/add",
            text=text,
            identity=identity,
            kind=kind,
            confidence=confidence,
            tags=tags,
            inferable=inferable,
            pinned=pinned,
            scope=scope,
        )
        return added.memory_id

    async def list_memories(
        self,
        *,
        identity: str = "default",
        status: MemoryStatus = "active",
        scope: str | None = None,
        isolated: bool = False,
        all_scopes: bool = False,
    ) -> list[results.MemoryInfo]:
        return await self._session.all(
            results.Memories,
            lambda page: page.memories,
            "memory/list",
            None,
            identity=identity,
            status=status,
            **scope_params(scope, isolated, all_scopes),
        )

    async def search_memories(
        self,
        query: str,
        *,
        identity: str = "default",
        limit: int = 20,
        scope: str | None = None,
        isolated: bool = False,
        all_scopes: bool = False,
    ) -> list[results.MemoryInfo]:
        wanted: Json = {"query": query, "identity": identity, "limit": limit}
        wanted |= scope_params(scope, isolated, all_scopes)
        return (await self._session.get(results.Memories, "memory/search", **wanted)).memories

    async def edit_memory(self, memory_id: str, /, **changes: Any) -> results.MemoryInfo:
        """Change `text`, `kind`, `confidence`, `tags` or `inferable`."""
        return await self._session.get(
            results.MemoryInfo, "memory/edit", memory_id=memory_id, **changes
        )

    async def supersede_memory(self, memory_id: str, text: str) -> str:
        """Replace a fact that has changed. Returns the new memory's id."""
        wanted = {"memory_id": memory_id, "text": text}
        return (
            await self._session.get(results.MemoryAdded, "memory/supersede", **wanted)
        ).memory_id

    async def pin_memory(self, memory_id: str, *, pinned: bool = True) -> None:
        await self._session.get(results.Result, "memory/pin", memory_id=memory_id, pinned=pinned)

    async def review_memory(self, memory_id: str, *, approve: bool) -> None:
        await self._session.get(
            results.Result, "memory/review", memory_id=memory_id, approve=approve
        )

    async def explain_memory(self, memory_id: str) -> results.MemoryOrigin:
        return await self._session.get(results.MemoryOrigin, "memory/why", memory_id=memory_id)

    async def forget_memory(self, memory_id: str) -> str:
        """Forget a memory. Returns a note for the user, on where the words remain."""
        return (
            await self._session.get(results.Forgotten, "memory/forget", memory_id=memory_id)
        ).note

    async def export_memories(self, *, identity: str = "default") -> list[Json]:
        found = await self._session.all(
            results.Memories, lambda page: page.memories, "memory/export", None, identity=identity
        )
        return [memory.model_dump(mode="json") for memory in found]

    async def import_memories(
        self, memories: Sequence[Json], *, identity: str | None = None
    ) -> results.Imported:
        return await self._session.get(
            results.Imported, "memory/import", memories=memories, identity=identity
        )

    async def recall(
        self,
        query: str,
        *,
        identity: str = "default",
        limit: int = 10,
        scope: str | None = None,
        isolated: bool = False,
        all_scopes: bool = False,
    ) -> list[results.RecallHit]:
        wanted: Json = {"query": query, "identity": identity, "limit": limit}
        wanted |= scope_params(scope, isolated, all_scopes)
        return (await self._session.get(results.Recalled, "memory/recall", **wanted)).hits
