"""Admits turns, and finds the unfinished ones by their own, their thread's or a call's id."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from sessiond.core.clock import Clock
from sessiond.core.errors import Busy, NotFound, SessiondError, Unavailable
from sessiond.core.ids import new_id
from sessiond.core.messages import Approval, Message
from sessiond.core.threads import Thread
from sessiond.core.turns import Turn, call_id_of
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params, results, views
from sessiond.protocol.events import TurnQueued
from sessiond.protocol.rpc import limit_exceeded
from sessiond.runtime.config import Config, checked_options
from sessiond.runtime.state.branching import HistoryEditor
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.idempotency import Idempotency
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.new_messages import as_text, request_message
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.tasks import Tasks
from sessiond.runtime.tools import standing_approvals
from sessiond.runtime.tools.tool_round import ToolRound, already_decided, already_finished
from sessiond.runtime.turns import reattaching
from sessiond.runtime.turns.active_turn import ActiveTurn
from sessiond.runtime.turns.dependencies import TurnDependencies
from sessiond.runtime.turns.state import TurnState
from sessiond.store.database import Database
from sessiond.store.queries import tool_calls, turns
from sessiond.tools.builtin import Output, Progress


class TurnManager:
    """Starts, queues, steers and cancels turns, and passes clients' answers to their calls."""

    def __init__(
        self,
        cache: ThreadCache,
        uses: Callable[["TurnManager"], TurnDependencies],
        *,
        config: Config,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        tasks: Tasks,
        stopping: anyio.Event,
        editor: HistoryEditor,
    ) -> None:
        self.active: dict[str, ActiveTurn] = {}
        """Queued and running turns, in the order they came."""
        self._under: dict[str, dict[str, ActiveTurn]] = {}
        """The same, by their own thread and by its root thread."""
        self._cache = cache
        self._uses = uses(self)  # They include the runner of sub-agents, which starts turns here.
        self._config = config
        self._clock = clock
        self._database = database
        self._counter = counter
        self._tasks = tasks
        self._stopping = stopping
        self._editor = editor

    def new_turn(self, state: TurnState, lock: TurnLock) -> ActiveTurn:
        """Make a turn that is not running yet. `launch` starts it."""
        return ActiveTurn(state, lock, self._uses)

    async def start(self, wanted: params.TurnStart | params.TurnRegenerate) -> results.TurnAccepted:
        """Start a turn; for an edit or a regeneration, in place of an earlier one."""
        async with self._cache.serialized(wanted.thread_id) as live:
            await checked_options(wanted.options)
            once = await Idempotency.of(self._database, live, wanted)
            try:
                return await self._start(live, wanted, once)
            except SessiondError:  # A repeat is rare, so it is looked up only once it has failed.
                if earlier := await once.earlier_result():
                    return results.TurnAccepted(**earlier)
                raise

    async def steer(
        self, thread_id: str, message: Message, once: Idempotency | None = None
    ) -> results.TurnAccepted | None:
        """Hand a message to the running turn. Returns None if there is none, or it is ending."""
        if (turn := self.running(thread_id)) is None:
            return None
        accepted = results.TurnAccepted(turn_id=turn.record.id, message_id=message.id)

        def remember(change: Change) -> None:
            if once:
                once.remember(change, accepted)

        taken = await turn.loop.inbox.add(replace(message, turn_id=turn.record.id), remember)
        return accepted if taken else None

    async def assign(self, live: LiveThread, request: Message, change: Change) -> None:
        """Start a sub-agent's turn, along with `change`. The caller holds its request mutex."""
        assert request.turn_id and not live.lock_queue
        lock = self._cache.enqueue(live, request.turn_id)
        try:
            await self._admit(request.turn_id, request, lock, change, lambda change, result: None)
        except BaseException:
            lock.dequeue()
            raise

    def of_thread(self, thread_id: str) -> list[ActiveTurn]:
        return [
            turn for turn in self._under.get(thread_id, {}).values() if turn.live.id == thread_id
        ]

    def running(self, thread_id: str) -> ActiveTurn | None:
        return next((t for t in self.of_thread(thread_id) if t.lock.fence is not None), None)

    def rounds_under(self, thread_id: str | None = None) -> list[tuple[Thread, ToolRound]]:
        """List the open tool rounds of a thread and its sub-agents, or of every thread."""
        found = self.active if thread_id is None else self._under.get(thread_id, {})
        return [(t.live.thread, t.state.tool_round) for t in found.values() if t.state.tool_round]

    async def wait(self, turn_id: str) -> results.TurnResult:
        if turn := self.active.get(turn_id):
            await turn.done.wait()
            return views.turn_result(turn.record)
        found = await self._database.read(turns.by_id, [turn_id])
        if turn_id not in found:
            raise NotFound(f"There is no turn {turn_id[:80]!r}.", "Use an id from turn/start.")
        if found[turn_id].status in ("queued", "running") and (problem := self._database.problem):
            raise problem  # Its end could not be stored.
        return views.turn_result(found[turn_id])

    async def cancel(self, turn_id: str) -> results.TurnResult:
        if turn := self.active.get(turn_id):
            turn.stop("cancelled")
        return await self.wait(turn_id)

    async def claim(self, call_id: str) -> bool:
        tools = await self._round_of(call_id)
        return tools is not None and await tools.claim(call_id)

    async def unclaim(self, call_id: str) -> None:
        if tools := await self._round_of(call_id):
            await tools.unclaim(call_id)

    async def respond(self, answer: params.ToolRespond) -> None:
        if (tools := await self._round_of(answer.call_id)) is None:
            raise already_finished(answer.call_id)
        if answer.content is not None:
            output = Output.of(answer.content, answer.is_error)
        else:
            output = Output(
                "" if answer.output is None else as_text(answer.output), answer.is_error
            )
        await tools.respond(answer.call_id, output, answer.end_turn)

    async def report(self, said: params.ToolReport) -> None:
        if (tools := await self._round_of(said.call_id)) is None:
            raise already_finished(said.call_id)
        await tools.report(said.call_id, Progress(said.text, said.progress, said.total))

    async def decide(self, answer: params.ApprovalRespond) -> None:
        call_id = call_id_of(answer.approval_id)
        try:
            tools = await self._round_of(call_id)
        except NotFound:
            raise NotFound(
                f"There is no approval {answer.approval_id[:80]!r}.", "See approval/list."
            ) from None
        if tools is None:
            raise already_decided(answer.approval_id)
        if answer.always and standing_approvals.could_cover(state := tools.states[call_id]):
            await self._allow_always(tools, answer.approval_id, state.call.name)
        else:
            outcome: Approval = "allowed" if answer.allow else "denied"
            await tools.decide(answer.approval_id, outcome, answer.reason)

    async def revoke(self, wanted: params.ApprovalRevoke) -> list[str]:
        """Take back one standing approval, or all of them. Returns those that are left."""
        async with self._cache.open(wanted.thread_id) as live:
            root_id = live.thread.root_id
        async with self._cache.serialized(root_id) as root:
            kept = [n for n in root.thread.allowed_tools or () if wanted.name not in (None, n)]
            standing_approvals.store(root, kept, change := root.change())
            await root.commit(change)
            return kept

    async def _allow_always(self, tools: ToolRound, approval_id: str, name: str) -> None:
        """Allow a call and, in the same commit, its tool. Then allow its calls that wait."""
        async with self._cache.serialized(tools.root_id) as root:
            names = {*(root.thread.allowed_tools or ()), name}
            remember = partial(standing_approvals.store, root, names)
            await tools.decide(approval_id, "allowed", also=remember)
        for _, each in self.rounds_under(tools.root_id):
            await each.allow_waiting(name)

    def launch(self, turn: ActiveTurn) -> None:
        """List a turn as active, and run it in the background."""
        turn_id, thread_ids = turn.record.id, {turn.live.id, turn.live.thread.root_id}

        def unlist() -> None:
            if self.active.pop(turn_id, None):
                for thread_id in thread_ids:
                    del self._under[thread_id][turn_id]
                    if not self._under[thread_id]:
                        del self._under[thread_id]

        self.active[turn_id], turn.on_end = turn, unlist
        for thread_id in thread_ids:
            self._under.setdefault(thread_id, {})[turn_id] = turn
        self._tasks.spawn("turn", turn.run)

    async def drain(self, grace_s: float) -> None:
        """Let model calls finish for a while, then record them as interrupted.

        Turns that are queued, that wait for someone, or that delegate are left for the next start.
        """

        def working() -> list[ActiveTurn]:
            running = (turn for turn in self.active.values() if turn.lock.fence is not None)
            return [turn for turn in running if not turn.state.survives_restart]

        self._stopping.set()
        with anyio.move_on_after(grace_s):
            while working():
                await anyio.sleep(0.02)
        with anyio.move_on_after(5):
            late = [
                turn
                for turn in working()
                if not turn.live.thread.assignment and not turn.state.has_subagents
            ]
            for turn in late:
                turn.stop("interrupted")
            for turn in late:
                await turn.done.wait()

    async def _start(
        self, live: LiveThread, wanted: params.TurnStart | params.TurnRegenerate, once: Idempotency
    ) -> results.TurnAccepted:
        turn_id, request = new_id("turn"), None
        if isinstance(wanted, params.TurnStart):
            request = await self._request(live.thread, wanted, turn_id)
            steers = wanted.on_busy == "steer" and not isinstance(wanted, params.TurnEdit)
            if (
                steers
                and self._can_join(live, wanted)
                and (accepted := await self.steer(live.id, request, once))
            ):
                return accepted
        self._check_room(live, wanted)
        lock = self._cache.enqueue(live, turn_id)
        try:
            change = live.change()
            if isinstance(wanted, params.TurnContinue):
                request = await self._editor.go_on_from(live, change, wanted.message_id)
            elif isinstance(wanted, params.TurnEdit | params.TurnRegenerate):
                last = await self._editor.undo_turn(live, change, wanted.message_id, not request)
                request = request or last
            assert request
            return await self._admit(turn_id, request, lock, change, once.remember, **_own(wanted))
        except BaseException:
            lock.dequeue()
            raise

    async def _request(self, thread: Thread, wanted: params.TurnStart, turn_id: str) -> Message:
        request, takes_pdfs = request_message(wanted, turn_id, self._clock), True
        if request.parts:
            limit = self._config.settings.limits.max_context_bytes
            request = await reattaching.with_data(self._database, thread.identity, request, limit)
            takes_pdfs = self._config.agent(thread, wanted.model).model.profile.pdfs
        return (await sized([request], self._counter, takes_pdfs))[0]

    def _can_join(self, live: LiveThread, wanted: params.TurnStart) -> bool:
        """Whether a message asks for no other options or model than the running turn has."""
        turn = self.running(live.id)
        return turn is not None and all(
            not value or value == getattr(turn.record, name) for name, value in _own(wanted).items()
        )

    def _check_room(
        self, live: LiveThread, wanted: params.TurnStart | params.TurnRegenerate
    ) -> None:
        self._config.agent(live.thread, wanted.model)  # Refuse now if either is not defined.
        if self._stopping.is_set():
            raise Unavailable(
                "The daemon is stopping.", "Send it again once it has restarted.", stopping=True
            )
        if not live.lock_queue:
            return
        if type(wanted) is not params.TurnStart or wanted.on_busy == "reject":
            raise Busy(f"Thread {live.id} is busy.", "Wait for its turn to finish, or cancel it.")
        limit = self._config.settings.limits.max_queued_turns
        if sum(not turn.lock.is_granted for turn in self.of_thread(live.id)) >= limit:
            raise limit_exceeded("max_queued_turns", limit, "The thread's queue is full")

    async def _admit(
        self,
        turn_id: str,
        request: Message,
        lock: TurnLock,
        change: Change,
        remember: Callable[[Change, results.TurnAccepted], None],
        **own: Any,
    ) -> results.TurnAccepted:
        live, at_once = lock.live, lock.is_granted
        record = Turn(
            id=turn_id,
            thread_id=live.id,
            status="running" if at_once else "queued",
            message_id=request.id,
            created_at=change.now,
            queued_message=None if at_once else request,
            **own,
        )
        turn = self.new_turn(TurnState(record, [request]), lock)
        accepted = results.TurnAccepted(turn_id=turn_id, message_id=request.id)
        change.also(turns.insert, live.thread.pk, record)
        remember(change, accepted)
        commit: Callable[[Change], Awaitable[None]] = lock.commit if at_once else live.commit
        if at_once:
            await turn.loop.open_first_head(change)
            turn.begin(change, is_new_message=request.turn_id == turn_id)
        else:
            change.events.append(TurnQueued(turn_id=turn_id, message_id=request.id))
        change.effects.append(partial(self.launch, turn))
        await commit(change)
        return accepted

    async def _round_of(self, call_id: str) -> ToolRound | None:
        """Find the open round that a call belongs to. Returns None for a call that is over."""
        for turn in self.active.values():
            if (tools := turn.state.tool_round) and call_id in tools.states:
                return tools
        if not await self._database.read(tool_calls.exists, call_id):
            raise NotFound(f"There is no call {call_id[:80]!r}.", "Use an id from tool.requested.")
        return None


def _own(wanted: params.OfNewTurn) -> dict[str, Any]:
    """Return what a turn sets for itself, as fields of its record."""
    options = (wanted.options and wanted.options.chosen()) or None
    return {"options": options, "model": wanted.model, "app_driven": wanted.app_driven}
