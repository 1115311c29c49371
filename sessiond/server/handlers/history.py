"""The methods that reshape or search a thread's past."""

import anyio

from sessiond.core import words
from sessiond.core.clock import to_datetime
from sessiond.core.errors import thread_not_found
from sessiond.core.passages import best_passage
from sessiond.protocol import params, results, views
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.runtime.state import branching
from sessiond.runtime.threads import repair as repairing
from sessiond.server.methods import Methods, Peer
from sessiond.store.queries import threads
from sessiond.store.search import history

methods = Methods()

_PASSAGE_CHARS = 600


@methods.add("thread/compact", raises=["not_found", "conflict"])
async def compact(peer: Peer, wanted: params.ThreadCompact) -> results.CompactResult:
    """Fold a thread's older messages into a summary, and open a generation."""
    return await peer.host.compactor.compact(wanted)


@methods.add("thread/uncompact", raises=["not_found", "conflict"])
async def uncompact(peer: Peer, wanted: params.OfThread) -> results.Opened:
    """Undo the last compaction."""
    async with peer.host.registry.locked(wanted.thread_id, "uncompact") as hold:
        return results.Opened(generation=await branching.uncompact(hold))


@methods.add("thread/rewind", raises=["not_found"])
async def rewind(peer: Peer, wanted: params.OfMessage) -> results.Opened:
    """Go back to a message. What followed it stays readable in earlier generations."""
    registry = peer.host.registry
    # At the door as well, because pins are changed there, and a rewind rewrites them.
    async with (
        registry.locked(wanted.thread_id, "rewind") as hold,
        registry.at_door(wanted.thread_id),
    ):
        return results.Opened(generation=await branching.rewind(hold, wanted.message_id))


@methods.add("thread/repair", raises=["not_found", "conflict", "provider_error"])
async def repair(peer: Peer, wanted: params.ThreadRepair) -> results.Repaired:
    """Stop sending the messages that the provider refuses."""
    async with peer.host.registry.locked(wanted.thread_id, "repair") as hold:
        if wanted.message_id is None:
            number, ids = await repairing.repair(hold)
        else:
            message = await branching.on_branch(hold.live, wanted.message_id)
            number, ids = await branching.set_aside(hold, [message]), [message.id]
    return results.Repaired(generation=number, message_ids=ids)


@methods.add("thread/release", raises=["not_found", "conflict"])
async def release(peer: Peer, wanted: params.OfMessage) -> results.Opened:
    """Let the model see a tool's result that the guard withheld."""
    async with peer.host.registry.locked(wanted.thread_id, "release") as hold:
        return results.Opened(generation=await branching.release(hold, wanted.message_id))


@methods.add("thread/fork", raises=["not_found"])
async def fork(peer: Peer, wanted: params.ThreadFork) -> results.ThreadInfo:
    """Make a thread that shares this one's messages, up to a point."""
    return views.thread(await peer.host.threads.fork(wanted))


@methods.add("thread/pin", raises=["not_found"], repeatable=True)
async def pin(peer: Peer, wanted: params.ThreadPin) -> None:
    """Keep a message whole through compactions, or stop doing so."""
    async with peer.host.registry.at_door(wanted.thread_id) as live:
        await branching.pin(live, wanted.message_id, wanted.pinned)


@methods.add("history/search", raises=["not_found"], repeatable=True)
async def search(peer: Peer, wanted: params.HistorySearch) -> results.HistoryHits:
    """Search an identity's messages by their words."""
    host, identity, within = peer.host, wanted.identity, None
    if wanted.thread_id is not None:
        async with host.registry.open(wanted.thread_id) as live:
            if "identity" in wanted.model_fields_set and identity != live.thread.identity:
                raise thread_not_found(live.id)
            identity = live.thread.identity
            within = history.Within(live.id, live.head.branch, range(live.thread.length))
    await host.indexer.flush()
    terms, limit = words.query_terms(wanted.query), peer.page_size(wanted.limit)
    (offset,) = read_cursor(wanted.cursor, 1) or (0,)
    read = host.services.database.read
    found = await read(history.search, identity, terms, within, offset, limit + 1)
    titles = await read(threads.titles, [thread_id for thread_id, _ in found])

    def quoted() -> list[results.HistoryHit]:
        return [
            results.HistoryHit(
                id=message.id,
                thread_id=thread_id,
                title=titles.get(thread_id),
                role=message.role,
                text=best_passage(message.whole_text, terms, _PASSAGE_CHARS)[1],
                created_at=to_datetime(message.created_at),
                withheld=message.withheld,
            )
            for thread_id, message in found[:limit]
        ]

    more = make_cursor(offset + limit) if len(found) > limit else None
    return results.HistoryHits(hits=await anyio.to_thread.run_sync(quoted), next_cursor=more)
