"""memory/*."""

from sessiond.core.clock import to_datetime
from sessiond.core.errors import NotFound
from sessiond.core.ids import new_id
from sessiond.core.memories import Memory
from sessiond.protocol import params, results, views
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("memory/add")
async def add(peer: Peer, wanted: params.MemoryAdd) -> results.MemoryAdded:
    memory = Memory(
        id=new_id("mem"),
        identity=wanted.identity,
        kind=wanted.kind,
        text=wanted.text.strip(),
        confidence=wanted.confidence,
        tags=tuple(wanted.tags),
        created_at=peer.host.services.clock.now(),
    )
    return results.MemoryAdded(memory_id=(await peer.host.remembering.backend.add(memory)).id)


@methods.add("memory/list")
async def list_memories(peer: Peer, wanted: params.MemoryList) -> results.Memories:
    backend = peer.host.remembering.backend
    found, more = await backend.page(wanted.identity, wanted.cursor, peer.page_size(wanted.limit))
    return results.Memories(memories=[views.memory(memory) for memory in found], next_cursor=more)


@methods.add("memory/forget")
async def forget(peer: Peer, wanted: params.MemoryForget) -> None:
    if not await peer.host.remembering.backend.forget(wanted.memory_id):
        raise NotFound(f"There is no memory {wanted.memory_id[:80]!r}.", "See memory/list.")


@methods.add("memory/recall")
async def recall(peer: Peer, wanted: params.MemoryRecall) -> results.Recalled:
    backend = peer.host.remembering.backend
    hits = await backend.recall(wanted.identity, wanted.query, peer.page_size(wanted.limit))
    return results.Recalled(
        hits=[
            results.RecallHit(
                id=hit.id,
                source=hit.source,
                text=hit.text,
                score=hit.score,
                created_at=to_datetime(hit.created_at),
            )
            for hit in hits
        ]
    )
