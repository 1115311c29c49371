"""The async client. Each method is one RPC method; lists are fetched page by page."""

import os
from collections.abc import AsyncGenerator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from sessiond.client.session import Json, Session
from sessiond.client.thread import AsyncThread
from sessiond.protocol import events, results

MemoryStatus = Literal["active", "pending", "superseded"]

_OUTCOMES: dict[str, type[results.Compacted | results.Skipped | results.Empty]] = {
    "compacted": results.Compacted,
    "empty": results.Empty,
}


@dataclass(frozen=True, kw_only=True)
class CompactOptions:
    min_tokens: int = 0
    keep_recent_tokens: int | None = None
    """Unset: the daemon's setting."""
    instructions: str | None = None
    dry_run: bool = False


class AsyncClient:
    def __init__(
        self, socket: str | os.PathLike[str] | None = None, *, start: bool = False
    ) -> None:
        """With `start`, a daemon is started in the background if none answers."""
        self._session = Session(socket, start)

    async def __aenter__(self) -> Self:
        await self._session.channel()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, /, **params: Any) -> Json:
        """Call any RPC method, with its parameters exactly as given."""
        return await self._session.call(method, params)

    async def status(self) -> results.Status:
        return await self._session.get(results.Status, "daemon/status")

    def thread(self, thread_id: str) -> AsyncThread:
        return AsyncThread(self._session, thread_id)

    async def create_thread(
        self,
        *,
        agent: str = "default",
        identity: str = "default",
        title: str | None = None,
        tools: Sequence[Json] | None = None,
        model: str | None = None,
        app: str | None = None,
        metadata: Json | None = None,
        external_id: str | None = None,
        memory: bool = True,
    ) -> AsyncThread:
        created = await self._session.get(
            results.ThreadInfo,
            "thread/create",
            agent=agent,
            identity=identity,
            title=title,
            tools=tools,
            model=model,
            app=app,
            metadata=metadata,
            external_id=external_id,
            memory=memory,
        )
        return self.thread(created.thread_id)

    async def list_threads(
        self,
        *,
        identity: str = "default",
        all_identities: bool = False,
        app: str | None = None,
        archived: bool | None = None,
        id_prefix: str | None = None,
        limit: int | None = None,
    ) -> list[results.ThreadInfo]:
        return await self._session.all(
            results.Threads,
            lambda page: page.threads,
            "thread/list",
            limit,
            identity=identity,
            all_identities=all_identities,
            app=app,
            archived=archived,
            id_prefix=id_prefix,
        )

    def watch_threads(self, *, identity: str = "default") -> AsyncGenerator[events.Event, None]:
        """Threads being created, updated and deleted. After `subscription.lagged`, list again."""
        return self._session.identity_events(identity)

    async def compact_thread(
        self, thread_id: str, options: CompactOptions | None = None
    ) -> results.Compacted | results.Skipped | results.Empty:
        wanted = asdict(options or CompactOptions())
        result = await self.call("thread/compact", thread_id=thread_id, **wanted)
        return _OUTCOMES.get(result["outcome"], results.Skipped).model_validate(result)

    async def wait_turn(self, turn_id: str) -> results.TurnResult:
        return await self._session.get(results.TurnResult, "turn/wait", turn_id=turn_id)

    async def cancel_turn(self, turn_id: str) -> str:
        """Returns the status that the turn ended with."""
        return (await self._session.get(results.TurnStatus, "turn/cancel", turn_id=turn_id)).status

    async def claim_tool(self, call_id: str) -> bool:
        """Run a requested tool only if this returns True."""
        return (await self._session.get(results.Claim, "tool/claim", call_id=call_id)).claimed

    async def respond_tool(self, call_id: str, output: Any, *, is_error: bool = False) -> None:
        await self.call("tool/respond", call_id=call_id, output=output, is_error=is_error)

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
        )
        return added.memory_id

    async def list_memories(
        self, *, identity: str = "default", status: MemoryStatus = "active"
    ) -> list[results.MemoryInfo]:
        return await self._session.all(
            results.Memories,
            lambda page: page.memories,
            "memory/list",
            None,
            identity=identity,
            status=status,
        )

    async def search_memories(
        self, query: str, *, identity: str = "default", limit: int = 20
    ) -> list[results.MemoryInfo]:
        wanted: Json = {"query": query, "identity": identity, "limit": limit}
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
        await self.call("memory/pin", memory_id=memory_id, pinned=pinned)

    async def review_memory(self, memory_id: str, *, approve: bool) -> None:
        await self.call("memory/review", memory_id=memory_id, approve=approve)

    async def explain_memory(self, memory_id: str) -> results.MemoryOrigin:
        return await self._session.get(results.MemoryOrigin, "memory/why", memory_id=memory_id)

    async def forget_memory(self, memory_id: str) -> str:
        """Returns a note for the user, on where the words remain."""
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
        self, query: str, *, identity: str = "default", limit: int = 10
    ) -> list[results.RecallHit]:
        wanted: Json = {"query": query, "identity": identity, "limit": limit}
        return (await self._session.get(results.Recalled, "memory/recall", **wanted)).hits

    async def search_history(
        self,
        query: str,
        *,
        identity: str | None = None,
        thread_id: str | None = None,
        limit: int = 10,
    ) -> list[results.HistoryHit]:
        return await self._session.all(
            results.HistoryHits,
            lambda page: page.hits,
            "history/search",
            limit,
            query=query,
            identity=identity,
            thread_id=thread_id,
        )
