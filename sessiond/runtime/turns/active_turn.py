"""One turn's life: wait for the lock, run the agent loop, and record how it ended."""

import logging
from collections.abc import Callable

import anyio

from sessiond.core.errors import SessiondError, error_record, internal_error, loggable, sole
from sessiond.core.messages import Message
from sessiond.core.records import replace
from sessiond.core.turns import Turn, TurnStatus
from sessiond.prompt.sizes import sized
from sessiond.protocol import events, results, views
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.turn_lock import RETRY_WRITE_S, TurnLock
from sessiond.runtime.tasks import GradualEvent
from sessiond.runtime.turns.agent_loop import AgentLoop
from sessiond.runtime.turns.decision_loop import Blocked
from sessiond.runtime.turns.dependencies import TurnDependencies
from sessiond.runtime.turns.state import TurnState
from sessiond.runtime.turns.tool_steps import EndedByApp
from sessiond.store.queries import turns
from sessiond.tracing.turn_spans import TurnSpan

log = logging.getLogger(__name__)

_OUTCOME = ("reply_id", "error", "usage", "timing", "recall", "warnings", "model", "has_output")
_WHY_CALLS_END = {
    "cancelled": "The turn was cancelled",
    "interrupted": "The daemon stopped",
    "failed": "The turn failed",
}


class ActiveTurn:
    """A queued or running turn. It makes each change of status, in the commit that records it."""

    def __init__(self, state: TurnState, lock: TurnLock, uses: TurnDependencies) -> None:
        self.state = state
        self.lock = lock
        self.live = lock.live
        self._span = TurnSpan(self.live.thread, state.record)
        self.loop = AgentLoop(state, lock, uses, self._span)
        self._uses = uses
        self.done = GradualEvent()
        self.on_end: Callable[[], object] = lambda: None
        """Called as the last commit lands, before any client hears of it."""
        self._scope = anyio.CancelScope()
        self._stopped_as: TurnStatus = "cancelled"

    @property
    def record(self) -> Turn:
        return self.state.record

    def stop(self, status: TurnStatus) -> None:
        """Cancel the turn's work, so that it ends with `status`. Wait on `done` for the end."""
        self._stopped_as = status
        self._scope.cancel()

    def snapshot(self) -> results.RunningTurn:
        """Describe the turn for clients, with the text that has streamed so far."""
        reply = self.state.streaming
        return results.RunningTurn(
            turn_id=self.record.id,
            message_id=reply.message_id if reply else None,
            text=reply.so_far if reply else "",
        )

    def begin(self, change: Change, is_new_message: bool = True) -> None:
        """Add to `change` what starts the turn: its message joins the transcript."""
        (request,) = self.state.requests
        change.events.append(events.TurnStarted(turn_id=self.record.id, message_id=request.id))
        if is_new_message:
            self.state.requests[0] = change.append(request)

    def keep_draft(self, change: Change, draft: Message) -> None:
        """Add to `change` the reply that a crash cut short, so that the turn can go on from it."""
        self.state.last_reply = change.append(draft)
        change.also(turns.set_reply, change.thread.pk, self.record.id, draft.id)

    async def run(self) -> None:
        with self._span.running(lambda: self.record):
            self._span.begin_calls(
                self.live.head, (c.call for c in self.state.open_calls if c.status != "finished")
            )
            await self._run()

    async def _run(self) -> None:
        answer, error = None, None
        with self._scope:
            try:
                await self._wait_for_lock()
                answer = await self.loop.run()
            except EndedByApp as ended:
                self._stopped_as = ended.status
            except Blocked as blocked:
                answer, error = blocked.summary, blocked.cause
            except Exception as raised:
                error = self._reported(sole(raised))
        status = self._stopped_as
        if answer or error:
            status = "failed" if not answer else "blocked" if error else "completed"
        await self.finish(status, answer, error)

    async def finish(
        self, status: TurnStatus, answer: Message | None, error: SessiondError | None
    ) -> None:
        """Commit the turn's end.

        It keeps trying while the disk is full: the reply is in memory, and need not be lost.
        """
        attempt = 0
        try:
            while True:
                try:
                    return await self._commit_end(status, answer, error)
                except SessiondError as problem:
                    if not problem.retryable:
                        raise
                    attempt += 1
                    self.live.announce(
                        events.TurnRetrying(
                            turn_id=self.record.id,
                            attempt=attempt,
                            wait_s=RETRY_WRITE_S,
                            reason=problem.kind,
                        )
                    )
                    await self._uses.clock.sleep(RETRY_WRITE_S)
        except Exception as problem:
            await self._abandon(self._reported(problem))
        finally:
            self.on_end()
            self.done.set()

    async def _abandon(self, error: SessiondError) -> None:
        """Store only that the turn failed, since its end could not be stored whole."""
        was_queued = self.record.status == "queued"
        self.state.record = replace(self.record, status="failed", error=error_record(error))
        change = self.live.change()
        change.also(turns.move, self.record.id, "failed", {"error": self.record.error})
        change.also(turns.keep_draft, change.thread.pk, self.record.id)
        change.events.append(events.TurnFinished(**dict(views.turn_result(self.record))))
        try:
            await (
                self.live.commit(change) if was_queued else self.lock.commit(change, release=True)
            )
        except SessiondError:  # As when the lock was lost. Then the next start ends it.
            if self._uses.database.problem:  # Nothing can be stored, so nobody else would tell.
                self.live.announce(events.TurnFinished(**dict(views.turn_result(self.record))))
        await self.lock.close()

    async def _wait_for_lock(self) -> None:
        await self.lock.wait()
        if self.record.status == "queued":
            if self._uses.stopping.is_set():  # It stays queued for the next start.
                await anyio.sleep_forever()
            await anyio.lowlevel.checkpoint_if_cancelled()
            change = self.live.change()
            change.also(turns.move, self.record.id, "running", {"queued_message": None})
            self.begin(change)
            await self.lock.commit(change)
            self.state.record = replace(self.record, status="running")

    async def _commit_end(
        self, status: TurnStatus, answer: Message | None, error: SessiondError | None
    ) -> None:
        live, loop = self.live, self.loop
        caller = loop.caller
        await loop.inbox.close()
        add_reports = await loop.last_reports() if self.record.status == "running" else None
        if not answer and (partial := caller.partial_reply()):
            (answer,) = await sized([partial], self._uses.counter)
        if self.state.tool_round:
            await self.state.tool_round.give_up(_WHY_CALLS_END[status])
        change = await loop.recorded_results()
        last = change.append(answer) if answer else self.state.last_reply
        if add_reports:
            add_reports(change)
        loop.inbox.place(change)  # They were acknowledged, so they stay, unanswered.
        caller.account(change)
        usage = caller.usage
        timing = {
            "first_text_ms": self._ms_until(caller.first_text_at),
            "first_tool_call_ms": self._ms_until(caller.first_call_at),
            "total_ms": self._ms_until(change.now),
        }
        record = replace(
            self.record,
            status=status,
            reply_id=last.id if last else None,
            text=last.text if last else "",
            error=error_record(error) if error else None,
            usage=usage,
            warnings=caller.warnings or None,
            model=loop.model or (last.model if last else self.record.model),
            has_output=status == "completed"
            and answer is not None
            and loop.output_schema is not None,
            recall=recall.model_dump() if (recall := loop.preparer.recall) else None,
            timing=timing,
        )
        outcome = {name: getattr(record, name) for name in _OUTCOME}
        change.also(turns.move, record.id, status, outcome | {"draft": None, "options": None})
        change.also(turns.drop_pieces, change.thread.pk, record.id)
        change.events.append(events.TurnFinished(**dict(views.turn_result(record))))
        change.effects.append(self.on_end)
        if self.record.status == "queued":
            change.effects.append(self.lock.dequeue)
            await live.commit(change)
        else:
            change.set(last_turn_at=change.now, last_write_at=change.now)
            await self.lock.commit(change, release=True)
        self.state.record = record
        goes_on = status == "completed" and not live.thread.assignment
        if goes_on and loop.budget and loop.budget.is_filling:
            self._uses.tasks.spawn("context_compression", loop.budget.look_ahead)
        log.info(
            "[turn] time-to-first-visible turn=%s ms=%s status=%s calls=%d first_tool_call_ms=%s "
            "total_ms=%s input_tokens=%s cached_tokens=%s",
            record.id,
            timing["first_text_ms"],
            status,
            len(self.state.model_calls),
            timing["first_tool_call_ms"],
            timing["total_ms"],
            usage["input_tokens"],
            usage["cached_tokens"],
        )

    def _ms_until(self, instant: int | None) -> int | None:
        """Count the milliseconds from the turn's creation to an instant.

        It may span a restart, so it goes by the wall clock, which can be set back.
        """
        return instant and max(0, instant - self.record.created_at)

    def _reported(self, error: Exception) -> SessiondError:
        log.warning("[turn] failed turn=%s: %s", self.record.id, loggable(error))
        return error if isinstance(error, SessiondError) else internal_error()
