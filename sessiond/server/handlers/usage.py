"""usage/*."""

from contextlib import suppress
from dataclasses import replace

from sessiond.core.clock import local_date, to_instant
from sessiond.core.errors import NotFound
from sessiond.protocol import params, results, views
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.server.methods import Methods, Peer
from sessiond.store.queries import model_calls as ledger
from sessiond.store.queries import threads

methods = Methods()


@methods.add("usage/summary", repeatable=True)
async def summary(peer: Peer, wanted: params.UsageSummary) -> results.UsageTotals:
    """Total the tokens and costs of model calls."""
    services = peer.host.services
    read, scope = services.database.read, await _scope(peer, wanted)
    rows = await read(ledger.totals, scope, wanted.by, services.clock.utc_offset())
    if wanted.by == "day":
        rows.sort(key=lambda row: row["key"])
        rows = [row | {"key": local_date(row["key"] * ledger.DAY_MS, 0)} for row in rows]
    else:
        rows.sort(key=lambda row: (row["cost"] or 0, row["input_tokens"] or 0), reverse=True)
    if wanted.by == "thread":
        titles = await read(threads.titles, [row["key"] for row in rows[:1000]])
        rows = [row | {"title": titles.get(row["key"])} for row in rows]
    return results.UsageTotals(totals=[results.UsageTotal(**row) for row in rows])


@methods.add("usage/calls", repeatable=True)
async def calls(peer: Peer, wanted: params.UsageCalls) -> results.ModelCalls:
    """List model calls, the newest first."""
    limit, (before,) = peer.page_size(wanted.limit), read_cursor(wanted.cursor, 1) or (None,)
    read = peer.host.services.database.read
    found = await read(ledger.page, await _scope(peer, wanted), before, limit + 1)
    return results.ModelCalls(
        calls=[views.model_call(call) for _, call in found[:limit]],
        next_cursor=make_cursor(found[limit - 1][0]) if len(found) > limit else None,
    )


async def _scope(peer: Peer, wanted: params.OfCalls) -> ledger.Scope:
    scope = ledger.Scope(
        since=to_instant(wanted.since) if wanted.since else None,
        until=to_instant(wanted.until) if wanted.until else None,
    )
    if wanted.thread_id is None:
        return replace(scope, identity=None if wanted.all_identities else wanted.identity)
    with suppress(NotFound):  # What a deleted thread spent is still on record.
        async with peer.host.registry.open(wanted.thread_id) as live:
            if live.thread.assignment:
                return replace(scope, root_id=live.thread.root_id, thread_id=live.id)
    return replace(scope, root_id=wanted.thread_id)
