"""memory/*."""

from sessiond.core.clock import to_instant
from sessiond.core.errors import Conflict
from sessiond.core.memories import NON_INFERABLE, PASSED, TagRule
from sessiond.core.text import one_line, shorten
from sessiond.memory.import_record import from_record
from sessiond.protocol import params, results, views
from sessiond.server.methods import Methods, Peer
from sessiond.store.search import history

methods = Methods()

_STILL_THERE = (
    "It will not be shown, recalled or learned again. Transcripts and summaries keep the words "
    "until their threads are deleted."
)


@methods.add("memory/add")
async def add(peer: Peer, wanted: params.MemoryAdd) -> results.MemoryAdded:
    """Remember something. The same text again reinforces the first."""
    keeper = peer.host.keeper
    return results.MemoryAdded(memory_id=(await keeper.add(keeper.new(**wanted.model_dump()))).id)


@methods.add("memory/list", repeatable=True)
async def list_memories(peer: Peer, wanted: params.MemoryList) -> results.Memories:
    """List memories of one status, the oldest first."""
    page, limit = peer.host.keeper.backend.page, peer.page_size(wanted.limit)
    found, more = await page(wanted.identity, [wanted.status], wanted.cursor, limit)
    return results.Memories(memories=[views.memory(memory) for memory in found], next_cursor=more)


@methods.add("memory/search", repeatable=True)
async def search(peer: Peer, wanted: params.MemorySearch) -> results.Memories:
    """Find memories by their words."""
    search, limit = peer.host.keeper.backend.search, peer.page_size(wanted.limit)
    found = await search(wanted.identity, wanted.query, wanted.status, TagRule(), limit)
    return results.Memories(memories=[views.memory(memory) for memory, _ in found])


@methods.add("memory/edit", raises=["not_found", "conflict"])
async def edit(peer: Peer, wanted: params.MemoryEdit) -> results.MemoryInfo:
    """Change the given fields of a memory."""
    return views.memory(await peer.host.keeper.edit(**wanted.model_dump(exclude_none=True)))


@methods.add("memory/pin", raises=["not_found", "conflict"], repeatable=True)
async def pin(peer: Peer, wanted: params.MemoryPin) -> results.MemoryInfo:
    """Put a memory first in line for the memory block, or stop doing so."""
    return views.memory(await peer.host.keeper.edit(wanted.memory_id, pinned=wanted.pinned))


@methods.add("memory/supersede", raises=["not_found", "conflict"])
async def supersede(peer: Peer, wanted: params.MemorySupersede) -> results.MemoryAdded:
    """Replace a memory with a new one, and keep the old one on record."""
    keeper = peer.host.keeper
    old = await keeper.get(wanted.memory_id)
    inferable = NON_INFERABLE not in old.tags
    tags = [tag for tag in old.tags if tag != PASSED]
    new = keeper.new(
        old.identity, wanted.text, inferable, kind=old.kind, tags=tags, supersedes=old.id
    )
    return results.MemoryAdded(memory_id=(await keeper.add(new)).id)


@methods.add("memory/review", raises=["not_found", "conflict"])
async def review(peer: Peer, wanted: params.MemoryReview) -> results.MemoryInfo:
    """Approve or reject a pending memory."""
    return views.memory(await peer.host.keeper.review(wanted.memory_id, wanted.approve))


@methods.add("memory/forget", raises=["not_found"])
async def forget(peer: Peer, wanted: params.OfMemory) -> results.Forgotten:
    """Stop showing, recalling and learning a memory."""
    await peer.host.keeper.forget(wanted.memory_id, "human")
    return results.Forgotten(note=_STILL_THERE)


@methods.add("memory/why", raises=["not_found"], repeatable=True)
async def why(peer: Peer, wanted: params.OfMemory) -> results.MemoryOrigin:
    """Show a memory with the messages that it came from."""
    memory = await peer.host.keeper.get(wanted.memory_id)
    ids = [source.message_id for source in memory.sources]
    found = await peer.host.services.database.read(history.of_identity, memory.identity, ids)
    shown = [
        views.message(message).model_copy(update={"text": shorten(one_line(message.text), 2000)})
        for message in found
    ]
    return results.MemoryOrigin(memory=views.memory(memory), messages=shown)


@methods.add("memory/export", repeatable=True)
async def export(peer: Peer, wanted: params.MemoryExport) -> results.Memories:
    """List memories of every status but forgotten."""
    page, limit = peer.host.keeper.backend.page, peer.page_size(wanted.limit)
    found, more = await page(
        wanted.identity, ["active", "pending", "superseded"], wanted.cursor, limit
    )
    return results.Memories(memories=[views.memory(memory) for memory in found], next_cursor=more)


@methods.add("memory/import")
async def restore(peer: Peer, wanted: params.MemoryImport) -> results.Imported:
    """Add exported memories. Those that are already known are passed over."""
    keeper = peer.host.keeper
    added = await keeper.restore(
        [from_record(keeper, each, wanted.identity) for each in wanted.memories]
    )
    return results.Imported(added=added, known=len(wanted.memories) - added)


@methods.add("memory/extract", raises=["not_found", "conflict", "provider_error"])
async def extract(peer: Peer, wanted: params.MemoryExtract) -> results.Extracted:
    """Learn from a thread's new messages now. It calls the summarizer's model."""
    async with peer.host.registry.open(wanted.thread_id) as live:
        if not live.thread.use_memory:
            raise Conflict(f"Thread {live.id} was created without memory.", "Use memory/add.")
        agent = peer.host.services.agent(live.thread)
        learned = await peer.host.miner.mine(live, agent, wanted.again)
        return results.Extracted(memory_ids=learned.memory_ids, unusable=learned.unusable)


@methods.add("memory/recall", raises=["not_found"], repeatable=True)
async def recall(peer: Peer, wanted: params.MemoryRecall) -> results.Recalled:
    """Rank memories and messages as a turn does, but with no deadline and no relevance cut."""
    services = peer.host.services
    now = to_instant(wanted.now) if wanted.now else services.clock.now()
    agent, limit = (
        services.agents.resolve(wanted.agent, None, wanted.app or ""),
        peer.page_size(wanted.limit),
    )
    hits = await peer.host.remembering.search(wanted.identity, agent, wanted.query, limit, now)
    return results.Recalled(
        hits=[results.RecallHit.model_validate(hit, from_attributes=True) for hit in hits]
    )
