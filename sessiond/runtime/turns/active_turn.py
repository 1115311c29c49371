"""One turn's life: wait for the lock, let the conversation run, and record how it ended."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import anyio

from sessiond.core.errors import SessiondError, internal_error, loggable, sole
from sessiond.core.messages import Message
from sessiond.core.turns import Turn, TurnStatus
from sessiond.prompt.sizes import sized
from sessiond.protocol import events, results, views
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.turn_lock import RETRY_WRITE_S, TurnLock
from sessiond.runtime.turns.agent_loop import AgentLoop, TurnDependencies
from sessiond.runtime.turns.decision_loop import Blocked
from sessiond.store.queries import turns

log = logging.getLogger(__name__)

_WHY_CALLS_END = {
    "cancelled": "The turn was cancelled",
    "interrupted": "The daemon stopped",
    "failed": "The turn failed",
}


class ActiveTurn:
    def __init__(
        self, record: Turn, request: Message, lock: TurnLock, dependencies: TurnDependencies
    ) -> None:
        self.record = record
        self.lock = lock
        self.live = lock.live
        self.loop = AgentLoop(record.id, request, lock, dependencies)
        self.done = anyio.Event()
        self.on_end: Callable[[], object] = lambda: None
        """Called as the last commit lands, before any client hears of it."""
        self._scope = anyio.CancelScope()
        self._stopped_as: TurnStatus = "cancelled"

    @property
    def survives_restart(self) -> bool:
        """Whether a stop can leave it as it is, for the next start to go on with."""
        loop, tools = self.loop, self.loop.tools
        if loop.caller.reply:
            return False
        if tools:
            return not tools.is_calling_a_server
        return loop.has_subagents

    def stop(self, status: TurnStatus) -> None:
        self._stopped_as = status
        self._scope.cancel()

    def snapshot(self) -> results.RunningTurn:
        reply = self.loop.caller.reply
        return results.RunningTurn(
            turn_id=self.record.id,
            message_id=reply.message_id if reply else None,
            text=reply.so_far if reply else "",
        )

    def begin(self, change: Change, is_new_message: bool = True) -> None:
        """Add to `change` what starts the turn: its message joins the transcript."""
        (request,) = self.loop.requests
        change.events.append(events.TurnStarted(turn_id=self.record.id, message_id=request.id))
        if is_new_message:
            self.loop.requests[0] = change.append(request)

    async def run(self) -> None:
        answer, error = None, None
        with self._scope:
            try:
                await self._wait_in_line()
                answer = await self.loop.run()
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
        """Keeps trying while the disk is full: the reply is in memory, and need not be lost."""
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
                    await self.live.services.clock.sleep(RETRY_WRITE_S)
        except Exception as problem:
            await self._abandon(self._reported(problem))
        finally:
            self.on_end()
            self.done.set()

    async def _abandon(self, error: SessiondError) -> None:
        """Its end could not be stored whole, so store only that it failed."""
        was_queued = self.record.status == "queued"
        self.record = replace(self.record, status="failed", error=_stored(error))
        change = self.live.change()
        change.also(turns.move, self.record.id, "failed", {"error": self.record.error})
        change.events.append(events.TurnFinished(**dict(views.turn_result(self.record))))
        with suppress(SessiondError):  # As when the lock was lost. Then the next start ends it.
            await (
                self.live.commit(change) if was_queued else self.lock.commit(change, release=True)
            )
        await self.lock.close()

    async def _wait_in_line(self) -> None:
        await self.lock.wait()
        if self.record.status == "queued":
            if self.live.services.stopping:  # It stays queued for the next start.
                await anyio.sleep_forever()
            await anyio.lowlevel.checkpoint_if_cancelled()
            change = self.live.change()
            change.also(turns.move, self.record.id, "running", {"queued_message": None})
            self.begin(change)
            await self.lock.commit(change)
            self.record = replace(self.record, status="running")

    async def _commit_end(
        self, status: TurnStatus, answer: Message | None, error: SessiondError | None
    ) -> None:
        live, loop = self.live, self.loop
        caller = loop.caller
        await loop.inbox.close()
        add_reports = await loop.last_reports() if self.record.status == "running" else None
        if not answer and (partial := caller.partial_reply()):
            (answer,) = await sized([partial], live.services.counter)
        if loop.tools:
            await loop.tools.give_up(_WHY_CALLS_END[status])
        change = await loop.recorded_results()
        last = change.append(answer) if answer else loop.last_reply
        if add_reports:
            add_reports(change)
        loop.inbox.place(change)  # They were acknowledged, so they stay, unanswered.
        caller.account(change)
        record = replace(
            self.record,
            status=status,
            reply_id=last.id if last else None,
            text=last.text if last else "",
            error=_stored(error) if error else None,
            usage=caller.usage,
            warnings=caller.warnings or None,
            recall=recall.model_dump() if (recall := loop.preparer.recall) else None,
            timing={
                "first_text_ms": self._ms_until(caller.first_text_at),
                "first_tool_call_ms": self._ms_until(caller.first_call_at),
                "total_ms": self._ms_until(change.now),
            },
        )
        outcome = {
            name: getattr(record, name)
            for name in ("reply_id", "error", "usage", "timing", "recall", "warnings")
        }
        change.also(turns.move, record.id, status, outcome | {"draft": None})
        change.events.append(events.TurnFinished(**dict(views.turn_result(record))))
        change.effects.append(self.on_end)
        if self.record.status == "queued":
            change.effects.append(self.lock.dequeue)
            await live.commit(change)
        else:
            change.set(last_turn_at=change.now, last_write_at=change.now)
            await self.lock.commit(change, release=True)
        self.record = record
        if loop.budget and status == "completed" and not live.thread.assignment:
            loop.budget.look_ahead()
        log.info(
            "[turn] time-to-first-visible turn=%s ms=%s status=%s calls=%d",
            record.id,
            (record.timing or {})["first_text_ms"],
            status,
            len(caller.calls),
        )

    def _ms_until(self, instant: int | None) -> int | None:
        """It may span a restart, so it goes by the wall clock, which can be set back."""
        return instant and max(0, instant - self.record.created_at)

    def _reported(self, error: Exception) -> SessiondError:
        log.warning("[turn] failed turn=%s: %s", self.record.id, loggable(error))
        return error if isinstance(error, SessiondError) else internal_error()


def _stored(error: SessiondError) -> dict[str, object]:
    return {"message": error.message, **error.data()}
