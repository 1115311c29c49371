"""Picks up the turns that the last run, or another daemon, left unfinished."""

from collections.abc import Sequence
from dataclasses import replace

from sessiond.core.clock import Clock
from sessiond.core.messages import Message
from sessiond.core.turns import Turn
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import views
from sessiond.protocol.events import TurnFinished
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.turns.active_turn import ActiveTurn
from sessiond.runtime.turns.manager import TurnManager
from sessiond.runtime.turns.state import TurnState
from sessiond.store.database import Database
from sessiond.store.queries import turns as turn_rows


class TurnRecovery:
    """Decides what becomes of each unfinished turn after a crash. `state.py` has the table."""

    def __init__(
        self,
        *,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        cache: ThreadCache,
        turns: TurnManager,
    ) -> None:
        self._clock = clock
        self._database = database
        self._counter = counter
        self._cache = cache
        self._turns = turns

    async def resume(self, unfinished: Sequence[Turn]) -> None:
        """Go on with these turns, or end them. `turn_locks.take_over` has renewed their locks."""
        going_on = []
        for record in unfinished:
            async with self._cache.serialized(record.thread_id) as live:
                if record.queued_message:
                    state = TurnState(record, [record.queued_message])
                    going_on.append(
                        self._turns.new_turn(state, self._cache.enqueue(live, record.id))
                    )
                elif live.thread.lock_holder != record.id:  # The thread has moved on without it.
                    await _mark_interrupted(live, record)
                elif turn := await self._recover_running(live, record):
                    going_on.append(turn)
        for turn in going_on:  # All together, so that a parent finds its sub-agents running.
            self._turns.launch(turn)

    async def _recover_running(self, live: LiveThread, record: Turn) -> ActiveTurn | None:
        """Return the turn if it goes on: it waits for tools, or takes part in a delegation.

        Any other turn is ended as interrupted. Either way, it keeps its draft.
        """
        state = await TurnState.restore(self._database, live.thread, record)
        lock = self._cache.enqueue(live, record.id, live.thread.fence)
        turn = self._turns.new_turn(state, lock)
        draft = None if state.last_reply else await self._draft(record, live.head.prefix.model)
        change = live.change()
        if state.open_calls:
            turn.loop.tools.reopen(change)
        elif not live.thread.assignment and not state.has_subagents:
            await turn.finish("interrupted", draft, None)
            return None
        elif draft:
            turn.keep_draft(change, draft)
        await lock.commit(change)
        return turn

    async def _draft(self, record: Turn, model: str) -> Message | None:
        """Make a message of the text that had been saved of a streaming reply."""
        if not (record.reply_id and record.text):
            return None
        draft = Message(
            id=record.reply_id,
            role="assistant",
            author="model",
            text=record.text,
            created_at=self._clock.now(),
            turn_id=record.id,
            model=model,
            interrupted=True,
        )
        return (await sized([draft], self._counter))[0]


async def _mark_interrupted(live: LiveThread, record: Turn) -> None:
    change = live.change()
    change.also(turn_rows.move, record.id, "interrupted", {})
    change.also(turn_rows.keep_draft, live.thread.pk, record.id)
    ended = views.turn_result(replace(record, status="interrupted"))
    change.events.append(TurnFinished(**dict(ended)))
    await live.commit(change)
