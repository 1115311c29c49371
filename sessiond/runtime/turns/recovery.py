"""Picks up the turns that the last run, or another daemon, left unfinished."""

from collections.abc import Sequence
from dataclasses import replace

from sessiond.core.messages import Message
from sessiond.core.turns import Turn
from sessiond.prompt.sizes import sized
from sessiond.protocol import views
from sessiond.protocol.events import TurnFinished
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.tools.tool_round import ToolRound
from sessiond.runtime.turns.active_turn import ActiveTurn
from sessiond.runtime.turns.manager import TurnManager
from sessiond.store.queries import messages, model_calls, subtasks, tool_calls
from sessiond.store.queries import turns as turn_rows


async def resume(cache: ThreadCache, turns: TurnManager, unfinished: Sequence[Turn]) -> None:
    """Their locks have been through `locks.release_all`."""
    going_on = []
    for record in unfinished:
        async with cache.serialized(record.thread_id) as live:
            if record.queued_message:
                lock = TurnLock(live, record.id)
                going_on.append(ActiveTurn(record, record.queued_message, lock, turns.dependencies))
            elif turn := await _recover_running(live, record, turns):
                going_on.append(turn)
    for turn in going_on:  # All together, so that a parent finds its sub-agents running.
        turns.launch(turn)


async def _recover_running(live: LiveThread, record: Turn, turns: TurnManager) -> ActiveTurn | None:
    """A turn that waited for tools goes on waiting, and delegation goes on too. Any other turn is
    over. Each keeps its draft."""
    services, database = live.services, live.services.database
    stored = await database.read(messages.by_id, [record.message_id, record.reply_id or ""])
    if live.thread.lock_holder != record.id:  # It lost its lock, and the thread has moved on.
        change = live.change()
        change.also(turn_rows.move, record.id, "interrupted", {})
        ended = views.turn_result(replace(record, status="interrupted"))
        change.events.append(TurnFinished(**dict(ended)))
        await live.commit(change)
        return None
    lock = TurnLock(live, record.id, live.thread.fence)
    turn = ActiveTurn(record, stored[record.message_id], lock, turns.dependencies)
    loop = turn.loop
    scope = model_calls.UsageFilter(root_id=live.thread.root_id, turn_id=record.id)
    made = [call for _, call in await database.read(model_calls.page, scope, None, None)]
    loop.caller.calls = [call for call in made if call.generation is not None]
    loop.inbox.waiting = await database.read(turn_rows.waiting_steers, live.thread.pk)
    loop.last_reply = reply = stored.get(record.reply_id or "")
    loop.has_subagents = bool(await database.read(subtasks.find, live.thread.pk, reported=False))
    loop.is_resumed = True
    draft = None
    if record.reply_id and record.text and not reply:
        draft = Message(
            id=record.reply_id,
            role="assistant",
            author="model",
            text=record.text,
            created_at=services.clock.now(),
            turn_id=record.id,
            interrupted=True,
        )
        (draft,) = await sized([draft], services.counter)
    change = live.change()
    if reply and (states := await database.read(tool_calls.unrecorded, reply.calls)):
        loop.tools = ToolRound(live, record.id, states, loop.guardrails)
        loop.tools.resume(change)
    elif not live.thread.assignment and not loop.has_subagents:
        await turn.finish("interrupted", draft, None)
        return None
    elif draft:
        loop.last_reply = change.append(draft)
        change.also(turn_rows.set_reply, record.id, draft.id, None)
    await lock.commit(change)
    return turn
