"""memory/*."""

from functools import partial

from sessiond.core.clock import to_instant
from sessiond.core.errors import Conflict
from sessiond.core.memories import NON_INFERABLE, PASSED, Memory, MemoryStatus, TagRule
from sessiond.core.scopes import Viewer
from sessiond.core.text import one_line, shorten
from sessiond.memory.import_record import from_record
from sessiond.protocol import params, results, views
from sessiond.server.methods import Methods, Peer
from sessiond.store.search import history

methods = Methods()

_READ_AT_ONCE = 500
_STILL_THERE = (
    "It will not be shown, recalled or learned again. Transcripts and summaries keep the words "
    "until their threads are deleted."
)


@methods.add("memory/add")
async def add(peer: Peer, request: params.MemoryAdd) -> results.MemoryAdded:
    """Remember something. The same text again reinforces the first."""
    memory_service = peer.host.memory_service
    return results.MemoryAdded(
        memory_id=(await memory_service.add(memory_service.new(**request.model_dump()))).id
    )


@methods.add("memory/list", repeatable=True, read_only=True, query=True)
async def list_memories(peer: Peer, request: params.MemoryList) -> results.Memories:
    """List memories of one status, the oldest first."""
    return await _page(peer, request, request.viewer(), [request.status])


@methods.add("memory/search", repeatable=True, read_only=True, query=True)
async def search(peer: Peer, request: params.MemorySearch) -> results.Memories:
    """Find memories by their words."""
    search, limit = peer.host.memory_service.backend.search, peer.page_size(request.limit)
    rule = TagRule(scopes=request.viewer().scopes)
    found = await search(request.identity, request.query, request.status, rule, limit)
    return results.Memories(memories=[views.memory(memory) for memory, _ in found])


@methods.add("memory/edit", raises=["not_found", "conflict"])
async def edit(peer: Peer, request: params.MemoryEdit) -> results.MemoryInfo:
    """Change the given fields of a memory."""
    return views.memory(
        await peer.host.memory_service.edit(**request.model_dump(exclude_none=True))
    )


@methods.add("memory/pin", raises=["not_found", "conflict"], repeatable=True)
async def pin(peer: Peer, request: params.MemoryPin) -> results.MemoryInfo:
    """Put a memory first in line for the memory block, or stop doing so."""
    return views.memory(
        await peer.host.memory_service.edit(request.memory_id, pinned=request.pinned)
    )


@methods.add("memory/supersede", raises=["not_found", "conflict"])
async def supersede(peer: Peer, request: params.MemorySupersede) -> results.MemoryAdded:
    """Replace a memory with a new one, and keep the old one on record."""
    memory_service = peer.host.memory_service
    old = await memory_service.get(request.memory_id)
    inferable = NON_INFERABLE not in old.tags
    tags = [tag for tag in old.tags if tag != PASSED]
    new = memory_service.new(
        old.identity,
        request.text,
        inferable,
        old.scope,
        kind=old.kind,
        tags=tags,
        supersedes=old.id,
    )
    return results.MemoryAdded(memory_id=(await memory_service.add(new)).id)


@methods.add("memory/review", raises=["not_found", "conflict"])
async def review(peer: Peer, request: params.MemoryReview) -> results.MemoryInfo:
    """Approve or reject a pending memory."""
    return views.memory(await peer.host.memory_service.review(request.memory_id, request.approve))


@methods.add("memory/forget", raises=["not_found"])
async def forget(peer: Peer, request: params.OfMemory) -> results.Forgotten:
    """Stop showing, recalling and learning a memory."""
    await peer.host.memory_service.forget(request.memory_id, "human")
    return results.Forgotten(note=_STILL_THERE)


@methods.add("memory/why", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def why(peer: Peer, request: params.OfMemory) -> results.MemoryOrigin:
    """Show a memory with the messages that it came from."""
    memory = await peer.host.memory_service.get(request.memory_id)
    ids = [source.message_id for source in memory.sources]
    found = await peer.host.database.read(history.of_identity, memory.identity, ids)
    shown = [
        views.message(message).model_copy(update={"text": shorten(one_line(message.text), 2000)})
        for message in found
    ]
    return results.MemoryOrigin(memory=views.memory(memory), messages=shown)


@methods.add("memory/export", repeatable=True, read_only=True, query=True)
async def export(peer: Peer, request: params.MemoryExport) -> results.Memories:
    """List memories of every scope, and of every status but forgotten."""
    return await _page(peer, request, Viewer(request.identity), ["active", "pending", "superseded"])


@methods.add("memory/import")
async def restore(peer: Peer, request: params.MemoryImport) -> results.Imported:
    """Add exported memories. Those that are already known are passed over."""
    memory_service = peer.host.memory_service
    added = await memory_service.restore(
        [from_record(memory_service, each, request.identity) for each in request.memories]
    )
    return results.Imported(added=added, known=len(request.memories) - added)


@methods.add("memory/extract", raises=["not_found", "conflict", "provider_error"], long_wait=True)
async def extract(peer: Peer, request: params.MemoryExtract) -> results.Extracted:
    """Learn from a thread's new messages now. It calls the summarizer's model."""
    async with peer.host.cache.open(request.thread_id) as live:
        if not live.thread.is_remembered:
            why = "is ephemeral" if live.thread.ephemeral else "is without memory"
            raise Conflict(f"Thread {live.id} {why}.", "Use memory/add.")
        agent = peer.host.config.agent(live.thread)
        learned = await peer.host.extractor.extract(live, agent, request.again)
        return results.Extracted(memory_ids=learned.memory_ids, unusable=learned.unusable)


@methods.add("memory/recall", raises=["not_found"], repeatable=True, read_only=True)
async def recall(peer: Peer, request: params.MemoryRecall) -> results.Recalled:
    """Rank memories and messages as a turn does, but with no deadline and no relevance cut."""
    host = peer.host
    now = to_instant(request.now) if request.now else host.clock.now()
    agent, limit = (
        host.config.agents.resolve(request.agent, None, request.app or ""),
        peer.page_size(request.limit),
    )
    hits = await peer.host.retriever.search(request.viewer(), agent, request.query, limit, now)
    return results.Recalled(
        hits=[results.RecallHit.model_validate(hit, from_attributes=True) for hit in hits]
    )


async def _page(
    peer: Peer, request: params.Paged, viewer: Viewer, statuses: list[MemoryStatus]
) -> results.Memories:
    """Read a page of the memories in sight.

    A backend counts only items and knows no scopes, so it may be asked several times.
    """
    page = partial(peer.host.memory_service.backend.page, viewer.identity, statuses)
    size, kept = peer.page(request.limit), list[Memory]()
    cursor, limit = request.cursor, size.items
    while True:
        found, more = await page(cursor, limit)
        seen = [index for index, memory in enumerate(found) if viewer.sees(memory.scope)]
        fitting = size.fitting(map(_size, [*kept, *(found[index] for index in seen)])) - len(kept)
        if is_full := fitting < len(seen):
            found, more = await page(cursor, seen[fitting]) if seen[fitting] else ([], cursor)
        kept += [memory for memory in found if viewer.sees(memory.scope)]
        if is_full or more is None or len(kept) == size.items:
            return results.Memories(memories=list(map(views.memory, kept)), next_cursor=more)
        cursor, limit = more, _READ_AT_ONCE


def _size(memory: Memory) -> int:
    return len(memory.text) + sum(len(revision.text) for revision in memory.revisions)
