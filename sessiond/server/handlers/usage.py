"""usage/*."""

from contextlib import suppress
from dataclasses import replace

from sessiond.core.clock import local_date, to_instant
from sessiond.core.errors import NotFound
from sessiond.protocol import params, results, views
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.server.methods import Methods, Peer, Route
from sessiond.store.queries import model_calls, threads

methods = Methods()


@methods.add("usage/summary", repeatable=True, read_only=True, route=Route.HERE)
async def summary(peer: Peer, request: params.UsageSummary) -> results.UsageTotals:
    """Total the tokens and costs of model calls."""
    host = peer.host
    read, scope = host.database.read, await _scope(peer, request)
    rows = await read(model_calls.totals, scope, request.by, host.clock.utc_offset())
    if request.by == "day":
        rows.sort(key=lambda row: row["key"])
        rows = [row | {"key": local_date(row["key"] * model_calls.DAY_MS, 0)} for row in rows]
    else:
        rows.sort(key=lambda row: (row["cost"] or 0, row["input_tokens"] or 0), reverse=True)
    if request.by == "thread":
        titles = await read(threads.titles, [row["key"] for row in rows[:1000]])
        rows = [row | {"title": titles.get(row["key"])} for row in rows]
    return results.UsageTotals(totals=[results.UsageTotal(**row) for row in rows])


@methods.add("usage/calls", repeatable=True, read_only=True, route=Route.HERE, query=True)
async def calls(peer: Peer, request: params.UsageCalls) -> results.ModelCalls:
    """List model calls, the newest first."""
    limit, (before,) = peer.page_size(request.limit), read_cursor(request.cursor, 1) or (None,)
    read = peer.host.database.read
    found = await read(model_calls.page, await _scope(peer, request), before, limit + 1)
    return results.ModelCalls(
        calls=[views.model_call(call) for _, call in found[:limit]],
        next_cursor=make_cursor(found[limit - 1][0]) if len(found) > limit else None,
    )


async def _scope(peer: Peer, request: params.OfCalls) -> model_calls.UsageFilter:
    scope = model_calls.UsageFilter(
        since=to_instant(request.since) if request.since else None,
        until=to_instant(request.until) if request.until else None,
    )
    if request.thread_id is None:
        return replace(scope, identity=None if request.all_identities else request.identity)
    with suppress(NotFound):  # What a deleted thread spent is still on record.
        async with peer.host.cache.open(request.thread_id) as live:
            if live.thread.assignment:
                return replace(scope, root_id=live.thread.root_id, thread_id=live.id)
    return replace(scope, root_id=request.thread_id)
