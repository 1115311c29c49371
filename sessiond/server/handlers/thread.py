"""thread/* and identity/*: a thread's life, reading it, and watching it."""

from typing import Any

from sessiond.core import workers
from sessiond.core.clock import to_instant
from sessiond.core.errors import InvalidParams, NotFound, thread_not_found
from sessiond.protocol import params, results, views
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.server.methods import Methods, Peer, Route
from sessiond.store.queries import captures, threads, turns
from sessiond.store.search import history

methods = Methods()

_SORT_FIELDS = {
    "updated": "last_write_at",
    "created": "created_at",
    "tokens": "tokens",
    "messages": "length",
}


@methods.add("thread/create", raises=["not_found", "conflict"])
async def create(peer: Peer, request: params.ThreadCreate) -> results.ThreadInfo:
    """Make a thread, or find the one that has this `external_id`."""
    return views.thread(await peer.host.factory.create(request))


@methods.add("thread/list", repeatable=True, read_only=True, query=True)
async def list_threads(peer: Peer, request: params.ThreadList) -> results.Threads:
    """List threads, the newest or largest first."""
    equal: dict[str, Any] = request.model_dump(
        include={"app", "archived", "parent_id", "agent", "forked_from", "scope"}, exclude_none=True
    )
    if not request.subagents:
        equal["parent_id"] = None
    if not request.all_identities:
        equal["identity"] = request.identity
    size, before = peer.page(request.limit), read_cursor(request.cursor, 2)
    sort = _SORT_FIELDS[request.sort]
    found, has_more = await peer.host.database.read(
        threads.page,
        equal,
        request.id_prefix,
        before,
        size,
        sort=sort,
        title_contains=request.title_contains,
        scoped=request.scoped,
        metadata=request.metadata,
        since=to_instant(request.since) if request.since else None,
    )
    last = found[-1] if has_more else None
    return results.Threads(
        threads=[views.thread(thread) for thread in found],
        next_cursor=make_cursor(getattr(last, sort), last.pk) if last else None,
    )


@methods.add("thread/get", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def get(peer: Peer, request: params.OfThread) -> results.ThreadDetail:
    """Describe a thread, with its running turn and all that waits for an answer."""
    async with peer.host.cache.open(request.thread_id) as live:
        return await peer.host.reader.detail(live)


@methods.add("thread/update", raises=["not_found"], repeatable=True)
async def update(peer: Peer, request: params.ThreadUpdate) -> results.ThreadDetail:
    """Change the fields that are given. Null clears one.

    New `tools`, `instructions`, `model`, `agent`, `scope` or `memory` open a generation at the next
    turn.
    """
    await peer.host.threads.update(request)
    async with peer.host.cache.open(request.thread_id) as live:
        return await peer.host.reader.detail(live)


@methods.add("thread/delete", raises=["not_found"])
async def delete(peer: Peer, request: params.OfThread) -> None:
    """Cancel a thread's turns and remove it. Its forks stay whole."""
    await peer.host.threads.delete(request.thread_id)


@methods.add(
    "thread/append", raises=["not_found", "conflict"], long_wait=True, route=Route.BRING_THREAD
)
async def append(peer: Peer, request: params.ThreadAppend) -> results.Appended:
    """Add messages to the transcript. It waits for the turn lock, and calls no model.

    A system message is ordinary history: it is sent as a fenced note, and is folded like the rest
    unless it is pinned. Standing instructions belong in the agent.
    """
    return await peer.host.threads.append(request)


@methods.add("thread/read", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def read(peer: Peer, request: params.ThreadRead) -> results.Messages:
    """Read the current branch from its start, or what the model saw in one generation."""
    async with peer.host.cache.open(request.thread_id) as live:
        return await peer.host.reader.read(live, request, peer.page(request.limit))


@methods.add("message/get", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def get_message(peer: Peer, request: params.MessageGet) -> results.Message:
    """Read one message, even of a branch that the thread has left."""
    host, message_id = peer.host, request.message_id
    thread_id = request.thread_id or await host.database.read(history.thread_of, message_id)
    if thread_id is None:
        raise NotFound(f"There is no message {message_id[:80]!r}.", "List them with thread/read.")
    if (stored := await host.database.read(threads.load, thread_id)) is None:
        raise thread_not_found(thread_id)
    found = await host.reader.message(host.cache.uncached(stored), message_id)
    return views.by_reference(found) if request.attachments == "reference" else found


@methods.add(
    "thread/generations", raises=["not_found"], repeatable=True, read_only=True, query=True
)
async def generations(peer: Peer, request: params.PageOfThread) -> results.Generations:
    """List a thread's generations, the oldest first."""
    async with peer.host.cache.open(request.thread_id) as live:
        return await peer.host.reader.list_generations(
            live, request.cursor, peer.page(request.limit)
        )


@methods.add("thread/turns", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def list_turns(peer: Peer, request: params.PageOfThread) -> results.Turns:
    """List a thread's turns, the oldest first."""
    size, (after,) = peer.page(request.limit), read_cursor(request.cursor, 1) or (0,)
    async with peer.host.cache.open(request.thread_id) as live:
        found, has_more = await peer.host.database.read(turns.page, live.thread.pk, after, size)
    return results.Turns(
        turns=[views.turn_result(turn) for _, turn in found],
        next_cursor=make_cursor(found[-1][0]) if has_more else None,
    )


@methods.add("thread/context", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def context(peer: Peer, request: params.OfThread) -> results.Context:
    """Show the request that the provider would get now."""
    async with peer.host.cache.open(request.thread_id) as live:
        return await peer.host.reader.context(live)


@methods.add("thread/captures", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def list_captures(peer: Peer, request: params.OfThread) -> results.Captures:
    """Show the exact requests and raw replies that a thread with `capture` on has kept."""
    async with peer.host.cache.open(request.thread_id) as live:
        found = await peer.host.database.read(captures.of_thread, live.thread.pk)
    return await workers.run(views.captures, found)


@methods.add("thread/subscribe", raises=["not_found"], repeatable=True, route=Route.SUBSCRIPTION)
async def subscribe(peer: Peer, request: params.ThreadSubscribe) -> results.Subscribed:
    """Send a thread's events to this connection, in place of any earlier subscription to it."""
    async with peer.host.cache.open(request.thread_id) as live:
        # Nothing is awaited from here to the answer, so the events take up exactly where it ends.
        seq, running = live.thread.last_seq, peer.host.turns.running(live.id)
        if (request.after or 0) > seq:
            raise InvalidParams(
                f"`after` is {request.after}, but the thread's last event is {seq}.",
                "Read the thread again, and subscribe from the `seq` that thread/read gives.",
            )
        now = results.Subscribed(seq=seq, running_turn=running.snapshot() if running else None)
        peer.subscriptions.to_thread(live.id, request.after, now, request.attachments)
        return now


@methods.add("thread/unsubscribe", repeatable=True, route=Route.NO_DATABASE)
async def unsubscribe(peer: Peer, request: params.OfThread) -> None:
    """End this connection's subscription to a thread."""
    peer.subscriptions.end(("thread", request.thread_id))


@methods.add("identity/subscribe", repeatable=True)
async def subscribe_identity(peer: Peer, request: params.OfIdentity) -> None:
    """Send this connection what a sidebar needs.

    That is `thread.created`, `thread.updated`, `thread.deleted`, `approval.requested`,
    `approval.resolved` and `memory.changed`. None is replayed.
    """
    peer.subscriptions.to_identity(request.identity)


@methods.add("identity/unsubscribe", repeatable=True, route=Route.NO_DATABASE)
async def unsubscribe_identity(peer: Peer, request: params.OfIdentity) -> None:
    """End this connection's subscription to an identity."""
    peer.subscriptions.end(("identity", request.identity))
