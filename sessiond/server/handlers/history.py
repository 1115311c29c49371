"""The methods that reshape or search a thread's past."""

from sessiond.core import search_query, workers
from sessiond.core.clock import to_datetime
from sessiond.core.errors import thread_not_found
from sessiond.core.passages import best_passage
from sessiond.protocol import params, results, views
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.server.methods import Methods, Peer, Route
from sessiond.store.queries import threads
from sessiond.store.search import history, phrases

methods = Methods()

_PASSAGE_CHARS = 600


# Without a daemon, one that is not a dry run is refused at its first write, before any model call.
@methods.add(
    "thread/compact",
    raises=["not_found", "conflict"],
    long_wait=True,
    read_only=True,
    route=Route.BRING_THREAD,
)
async def compact(peer: Peer, request: params.ThreadCompact) -> results.CompactResult:
    """Fold a thread's older messages into a summary, and open a generation."""
    return await peer.host.compactor.compact(request)


@methods.add("thread/uncompact", raises=["not_found", "conflict"], long_wait=True)
async def uncompact(peer: Peer, request: params.OfThread) -> results.Opened:
    """Undo the last compaction."""
    async with peer.host.cache.locked(request.thread_id, "uncompact") as lock:
        return results.Opened(generation=await peer.host.editor.uncompact(lock))


@methods.add("thread/rewind", raises=["not_found"], long_wait=True)
async def rewind(peer: Peer, request: params.ThreadRewind) -> results.Opened:
    """Go back to a message. What followed it stays readable in earlier generations."""
    cache = peer.host.cache
    # The request mutex as well, because pins are changed under it, and a rewind rewrites them.
    async with (
        cache.locked(request.thread_id, "rewind") as lock,
        cache.serialized(request.thread_id),
    ):
        return results.Opened(generation=await peer.host.editor.rewind(lock, request.message_id))


@methods.add("thread/switch", raises=["not_found"], repeatable=True, long_wait=True)
async def switch(peer: Peer, request: params.OfMessage) -> results.Opened:
    """Go to the branch through a message, such as a sibling, with all that last followed it."""
    cache = peer.host.cache
    async with (
        cache.locked(request.thread_id, "rewind") as lock,
        cache.serialized(request.thread_id),
    ):
        return results.Opened(generation=await peer.host.editor.switch(lock, request.message_id))


@methods.add("thread/repair", raises=["not_found", "conflict", "provider_error"], long_wait=True)
async def repair_thread(peer: Peer, request: params.ThreadRepair) -> results.Repaired:
    """Stop sending the messages that the provider refuses."""
    async with peer.host.cache.locked(request.thread_id, "repair") as lock:
        if request.message_id is None:
            number, ids = await peer.host.repairer.repair(lock)
        else:
            message = await peer.host.editor.on_branch(lock.live, request.message_id)
            number, ids = await peer.host.editor.set_aside(lock, [message]), [message.id]
    return results.Repaired(generation=number, message_ids=ids)


@methods.add("thread/release", raises=["not_found", "conflict"], long_wait=True)
async def release(peer: Peer, request: params.OfMessage) -> results.Opened:
    """Let the model see a tool's result that the guard withheld."""
    async with peer.host.cache.locked(request.thread_id, "release") as lock:
        return results.Opened(generation=await peer.host.editor.release(lock, request.message_id))


@methods.add("thread/fork", raises=["not_found"])
async def fork(peer: Peer, request: params.ThreadFork) -> results.ThreadInfo:
    """Make a thread that shares this one's messages, up to a point."""
    return views.thread(await peer.host.factory.fork(request))


@methods.add("thread/pin", raises=["not_found"], repeatable=True)
async def pin(peer: Peer, request: params.ThreadPin) -> None:
    """Keep a message whole through compactions, or stop doing so."""
    async with peer.host.cache.serialized(request.thread_id) as live:
        await peer.host.editor.pin(live, request.message_id, request.pinned)


@methods.add("history/search", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def search(peer: Peer, request: params.HistorySearch) -> results.HistoryHits:
    """Search the messages in a scope's sight by their words.

    The last word also matches as a prefix, unless a space or punctuation follows it, and so does a
    word that ends in `*`. Words in double quotes must be there side by side.
    """
    host, viewer, within = peer.host, request.viewer(), None
    if request.thread_id is not None:
        async with host.cache.open(request.thread_id) as live:
            if "identity" in request.model_fields_set and viewer.identity != live.thread.identity:
                raise thread_not_found(live.id)
            viewer = live.thread.viewer
            within = history.Within(live.id, live.head.branch, range(live.thread.length))
    await host.indexer.flush()
    query, size = await workers.run(search_query.parse, request.query), peer.page(request.limit)
    (offset,) = read_cursor(request.cursor, 1) or (0,)
    found, next_offset = await phrases.search(host.database, viewer, query, within, offset, size)
    titles = await host.database.read(threads.titles, [thread_id for thread_id, _ in found])

    def quoted() -> list[results.HistoryHit]:
        return [
            results.HistoryHit(
                id=message.id,
                thread_id=thread_id,
                title=titles.get(thread_id),
                role=message.role,
                text=best_passage(message.whole_text, query.terms, _PASSAGE_CHARS)[1],
                created_at=to_datetime(message.created_at),
                withheld=message.withheld,
            )
            for thread_id, message in found
        ]

    more = None if next_offset is None else make_cursor(next_offset)
    return results.HistoryHits(hits=await workers.run(quoted), next_cursor=more)
