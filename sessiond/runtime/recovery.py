"""Picks up, at start-up, the turns that the last run left unfinished."""

from dataclasses import replace

from sessiond.core.messages import Message
from sessiond.core.turns import Turn
from sessiond.prompt.sizes import sized
from sessiond.protocol import views
from sessiond.protocol.events import TurnFinished
from sessiond.runtime.live import LiveThread
from sessiond.runtime.lock import Hold
from sessiond.runtime.registry import Registry
from sessiond.runtime.services import Services
from sessiond.runtime.tool_round import ToolRound
from sessiond.runtime.turn import ActiveTurn
from sessiond.runtime.turns import Turns
from sessiond.store import calls, locks, messages
from sessiond.store import turns as turn_rows


async def recover(services: Services, registry: Registry, turns: Turns) -> None:
    await services.database.write(locks.release_all)
    for record in await services.database.read(turn_rows.unfinished):
        async with registry.at_door(record.thread_id) as live:
            if record.queued_message:
                hold = Hold(live, record.id)
                turns.launch(ActiveTurn(record, record.queued_message, hold, turns.helpers))
            else:
                await _recover_running(live, record, turns)


async def _recover_running(live: LiveThread, record: Turn, turns: Turns) -> None:
    """A turn that waited for tools goes on waiting. Any other is over, and keeps its draft."""
    services, database = live.services, live.services.database
    stored = await database.read(messages.by_id, [record.message_id, record.reply_id or ""])
    if (
        live.thread.lock_holder != record.id
    ):  # It lost its lock, and the thread has moved on without it.
        change = live.change()
        change.also(turn_rows.move, record.id, "interrupted", {})
        ended = views.turn_result(replace(record, status="interrupted"))
        change.events.append(TurnFinished(**dict(ended)))
        await live.commit(change)
        return
    hold = Hold(live, record.id, live.thread.fence)
    turn = ActiveTurn(record, stored[record.message_id], hold, turns.helpers)
    conversation = turn.conversation
    conversation.usages = await database.read(turn_rows.usages, live.thread.pk, record.id)
    conversation.last_reply = reply = stored.get(record.reply_id or "")
    if reply and (states := await database.read(calls.unrecorded, reply.calls)):
        conversation.tools = ToolRound(live, record.id, states)
        change = live.change()
        conversation.tools.offer(change)
        await hold.commit(change)
        turns.launch(turn)
        return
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
    await turn.finish("interrupted", draft, None)
