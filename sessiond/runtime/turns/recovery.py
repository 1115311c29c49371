"""Picks up the turns that the last run, or another daemon, left unfinished."""

from collections.abc import Sequence
from dataclasses import replace

from sessiond.core.messages import Message
from sessiond.core.turns import Turn
from sessiond.prompt.sizes import sized
from sessiond.protocol import views
from sessiond.protocol.events import TurnFinished
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import Registry
from sessiond.runtime.state.turn_lock import Hold
from sessiond.runtime.tools.tool_round import ToolRound
from sessiond.runtime.turns.active_turn import ActiveTurn
from sessiond.runtime.turns.manager import Turns
from sessiond.store.queries import messages, subtasks
from sessiond.store.queries import model_calls as ledger
from sessiond.store.queries import tool_calls as calls
from sessiond.store.queries import turns as turn_rows


async def resume(registry: Registry, turns: Turns, unfinished: Sequence[Turn]) -> None:
    """Their locks have been through `locks.release_all`."""
    going_on = []
    for record in unfinished:
        async with registry.at_door(record.thread_id) as live:
            if record.queued_message:
                hold = Hold(live, record.id)
                going_on.append(ActiveTurn(record, record.queued_message, hold, turns.helpers))
            elif turn := await _recover_running(live, record, turns):
                going_on.append(turn)
    for turn in going_on:  # All together, so that a parent finds its sub-agents running.
        turns.launch(turn)


async def _recover_running(live: LiveThread, record: Turn, turns: Turns) -> ActiveTurn | None:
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
    hold = Hold(live, record.id, live.thread.fence)
    turn = ActiveTurn(record, stored[record.message_id], hold, turns.helpers)
    conversation = turn.conversation
    scope = ledger.Scope(root_id=live.thread.root_id, turn_id=record.id)
    made = [call for _, call in await database.read(ledger.page, scope, None, None)]
    conversation.asker.calls = [call for call in made if call.generation is not None]
    conversation.inbox.waiting = await database.read(turn_rows.waiting_steers, live.thread.pk)
    conversation.last_reply = reply = stored.get(record.reply_id or "")
    conversation.has_subagents = bool(
        await database.read(subtasks.find, live.thread.pk, reported=False)
    )
    conversation.is_resumed = True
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
    if reply and (states := await database.read(calls.unrecorded, reply.calls)):
        conversation.tools = ToolRound(live, record.id, states, conversation.screening)
        conversation.tools.resume(change)
    elif not live.thread.assignment and not conversation.has_subagents:
        await turn.finish("interrupted", draft, None)
        return None
    elif draft:
        conversation.last_reply = change.append(draft)
        change.also(turn_rows.set_reply, record.id, draft.id, None)
    await hold.commit(change)
    return turn
