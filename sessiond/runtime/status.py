"""What the daemon is busy with, or waiting for: locks, breakers and idle jobs."""

import heapq

from sessiond.core.clock import to_datetime
from sessiond.protocol import results
from sessiond.runtime.host import Host
from sessiond.store.queries import threads

_NEXT_JOBS = 10
_ENDED = ("finished", "recorded")
_WORK = {"extract": "extraction", "compact": "compaction"}


def locks(host: Host) -> list[results.LockInfo]:
    """List the threads whose turn lock is taken or waited for."""
    found = []
    for live in host.cache.in_use():
        turn = host.turns.active.get(live.thread.lock_holder or "")
        tools = turn.state.tool_round if turn else None
        calls = tools.states.values() if tools else ()
        found.append(
            results.LockInfo(
                thread_id=live.id,
                title=None if live.thread.ephemeral else live.thread.title,
                holder=live.thread.lock_holder,
                since=to_datetime(turn.state.record.created_at) if turn else None,
                pending_tools=[each.call.name for each in calls if each.status not in _ENDED],
                waiting=len(live.lock_queue) - 1,
            )
        )
    return found


def breakers(host: Host) -> list[results.BreakerInfo]:
    """List the circuit breakers whose last call failed."""
    now = host.clock.now()
    every = {**host.summary_writer.breakers, "recall": host.retriever.breaker}
    return [
        results.BreakerInfo(
            name=name,
            failures=breaker.failures,
            open_until=to_datetime(now + breaker.open_for_ms) if breaker.is_open else None,
        )
        for name, breaker in every.items()
        if breaker.failures
    ]


def problem(host: Host) -> results.Problem | None:
    error = host.database.problem
    return results.Problem(message=error.message, hint=error.hint) if error else None


async def idle_jobs(host: Host) -> list[results.IdleJob]:
    """List the idle jobs that are running, then the next few."""
    scheduler = host.scheduler
    due: dict[str, int | None] = dict.fromkeys(sorted(scheduler.running))
    due |= heapq.nsmallest(_NEXT_JOBS, scheduler.due.items(), key=lambda pair: pair[1])
    if not due:
        return []
    found = {each.id: each for each in await host.database.read(threads.by_id, list(due))}
    return [
        results.IdleJob(
            thread_id=thread_id,
            title=None if thread.ephemeral else thread.title,
            work=[_WORK[job] for job in scheduler.due_times(thread)],
            due_at=None if at is None else to_datetime(at),
        )
        for thread_id, at in due.items()
        if (thread := found.get(thread_id))
    ]
