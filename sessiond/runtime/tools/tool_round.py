"""The tool calls of one model message, from their request until all have results."""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from sessiond.config.resolve import Agent
from sessiond.core.clock import Clock
from sessiond.core.errors import Conflict, loggable
from sessiond.core.ids import new_id
from sessiond.core.messages import Approval, Message, ToolCall
from sessiond.core.text import chars_within
from sessiond.core.turns import CallState, CallStatus, call_id_of
from sessiond.prompt.documents import extraction
from sessiond.prompt.sizes import fitted
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import events, results
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.tasks import first_of, level_of
from sessiond.runtime.tools import call_views, standing_approvals
from sessiond.runtime.tools.guardrails import Guardrails
from sessiond.store.database import Connection
from sessiond.store.queries import subtasks, tool_calls
from sessiond.tools import delegate
from sessiond.tools.builtin import Caller, Output, Progress, ToolError
from sessiond.tools.mcp_servers import McpServers, Server
from sessiond.tools.registry import BUILTINS
from sessiond.tools.triage import ready_status

log = logging.getLogger(__name__)

_NOT_APPROVED = {
    "denied": "Not run: the user denied this call.",
    "expired": "Not run: denied, since nobody approved it in time.",
}
_WITH_THE_USER: tuple[CallStatus, ...] = ("asking", "reviewing")
_WITH_THE_TOOL: tuple[CallStatus, ...] = ("requested", "claimed")
_LOOK_AT_THE_CLOCK_S = 30.0


def already_finished(call_id: str) -> Conflict:
    return Conflict(
        f"Call {call_id} takes no result: it was answered, timed out, was cancelled, or is not "
        "the app's to run.",
        "Drop this answer; the model will not see it.",
    )


def already_decided(approval_id: str) -> Conflict:
    return Conflict(
        f"Approval {approval_id} was answered already, timed out or was cancelled.",
        "Close its prompt; `approval.resolved` says how it ended.",
    )


class ToolRound:
    """Takes each call of one model message through approval, execution and screening."""

    def __init__(
        self,
        live: LiveThread,
        turn_id: str,
        states: Sequence[CallState],
        guardrails: Guardrails,
        *,
        clock: Clock,
        counter: TokenCounter,
        mcp: McpServers,
    ) -> None:
        self.states = {state.call.id: state for state in states}
        self.root_id = live.thread.root_id
        self.ends_turn = False
        """Whether the app has asked that no model call follow the results."""
        self.was_left_unanswered = False
        """Whether one of the app's calls has timed out."""
        self._live = live
        self._turn_id = turn_id
        self._guardrails = guardrails
        self._tools = live.head.prefix.tools
        self._progress = anyio.Event()
        self._lost: set[str] = set()
        self._timeouts: dict[str, tuple[anyio.CancelScope, float]] = {}
        """For each call that is with its tool: the scope that times it out, and its seconds."""
        self._clock = clock
        self._counter = counter
        self._mcp = mcp

    @property
    def is_calling_a_server(self) -> bool:
        return any(self._mark(state.call, "mcp") for state in self._having("claimed"))

    def begin(self, change: Change) -> None:
        """Add the new calls, and the events that announce them, to `change`."""
        change.also(tool_calls.insert, change.thread.pk, list(self.states.values()))
        for state in self.states.values():
            change.events += self._events(state)

    def resume(self, change: Change) -> None:
        """Announce the unclaimed calls again after a restart, and mark MCP calls as lost.

        Built-in tools can safely run again, the browser's because their browser has gone. An MCP
        server's cannot.
        """
        for state in self._having("requested"):
            change.events += self._events(state)
        self._lost = {s.call.id for s in self._having("claimed") if self._mark(s.call, "mcp")}

    def pending(self) -> list[results.PendingCall]:
        """List the calls that the app has yet to answer."""
        waiting = self._having("requested", "claimed")
        return [
            call_views.pending(state, self._turn_id)
            for state in waiting
            if self._is_the_apps(state.call)
        ]

    def approvals(self) -> list[results.PendingApproval]:
        return [
            call_views.approval(state, self._turn_id, self._live.id)
            for state in self._having(*_WITH_THE_USER)
        ]

    async def claim(self, call_id: str) -> bool:
        """Claim a call for an app. Returns False if it is not waiting to be claimed."""
        try:
            await self._move(replace(self.states[call_id], status="claimed"), "requested")
        except Conflict:
            return False
        return True

    async def unclaim(self, call_id: str) -> None:
        """Offer one of the app's calls again, if it is claimed."""
        if self._is_the_apps((state := self.states[call_id]).call):
            with suppress(Conflict):
                await self._move(replace(state, status="requested"), "claimed")

    async def respond(self, call_id: str, output: Output, ends_turn: bool) -> None:
        """Give one of the app's calls its result."""
        state = self.states[call_id]
        if not self._is_the_apps(state.call) or state.status not in _WITH_THE_TOOL:
            raise already_finished(call_id)
        self.ends_turn |= ends_turn
        await self._finish(call_id, output)

    async def report(self, call_id: str, progress: Progress) -> None:
        """Take the app's word that one of its calls is still running."""
        state = self.states[call_id]
        if not self._is_the_apps(state.call) or state.status not in _WITH_THE_TOOL:
            raise already_finished(call_id)
        await self._report(state.call, progress)

    async def allow_waiting(self, name: str) -> None:
        """Allow the calls that wait for what a standing approval of this tool now gives."""
        for state in self._having("asking"):
            if state.call.name == name and standing_approvals.could_cover(state):
                with suppress(Conflict):
                    await self.decide(state.approval_id, "allowed")

    async def decide(
        self,
        approval_id: str,
        approval: Approval,
        reason: str | None = None,
        also: Callable[[Change], None] = lambda change: None,
    ) -> None:
        """Settle an approval, of a call that is yet to run or of a result under review.

        `also` adds to the change that does so.
        """
        state = self.states[call_id_of(approval_id)]
        if state.approval_id != approval_id:
            raise already_decided(approval_id)
        if state.status == "reviewing":
            settled = replace(state, status="finished", withheld=approval != "allowed")
        elif approval == "allowed":
            settled = replace(
                state, status=ready_status(state.call, self._tools), approval=approval
            )
        else:
            said = _NOT_APPROVED[approval]
            if reason:
                said += f" They said: {reason}"
            settled = replace(
                state, status="finished", output=said, is_error=True, approval=approval
            )
        await self._settle_approval(settled, approval, also)

    async def wait(self, caller: Caller) -> None:
        """Run or wait for all the calls at once, until each has finished."""
        async with anyio.create_task_group() as tasks:
            for call_id in self.states:
                tasks.start_soon(self._see_through, call_id, replace(caller, call_id=call_id))

    async def give_up(self, why: str) -> None:
        """End every unfinished call as interrupted. `why` begins what the model is told."""
        for call_id in self.states:
            await self._interrupt(call_id, why)

    async def record(self, agent: Agent | None, room: int) -> Change:
        """Build a change that puts the results in the transcript, in the order of the calls."""

        def result(state: CallState) -> Message:
            call = state.call
            is_capped = not self._mark(call, "builtin")  # Those bound their own.
            cap = agent.result_cap(call.name) if agent and is_capped else None
            files = sum(part["type"] == "file" for part in state.parts)
            return Message(
                id=new_id("msg"),
                role="tool",
                author="tool",
                text=state.output,
                created_at=self._clock.now(),
                turn_id=self._turn_id,
                name=call.name,
                call_id=call.id,
                is_error=state.is_error,
                approval=state.approval,
                verdicts=state.verdicts,
                withheld=state.withheld,
                parts=state.parts,
                shown_chars=None if cap is None else chars_within(state.output, cap),
                shown_file_bytes=cap // files if cap is not None and files else None,
            )

        outputs = list(map(result, self.states.values()))
        outputs = await fitted(outputs, room, self._counter, not agent or agent.model.profile.pdfs)
        recording = self._live.change()
        for output in outputs:
            recording.append(output)
        recording.also(tool_calls.mark_recorded, list(self.states))
        return recording

    async def _see_through(self, call_id: str, caller: Caller) -> None:
        await self._wait_for_approval(call_id, caller.agent)
        if call_id in self._lost:
            await self._interrupt(call_id, "The daemon stopped")
        await self._wait_for_output(call_id, caller)
        if (state := self.states[call_id]).status == "screening":
            await self._move(await self._guardrails.guard(state, caller.agent), "screening")
        await self._wait_for_approval(call_id, caller.agent)

    async def _wait_for_approval(self, call_id: str, agent: Agent) -> None:
        clock = self._clock
        latest = agent.approval_expiry(clock.ticks())  # Clocks get set back.
        while (state := self.states[call_id]).status in _WITH_THE_USER:
            left_s = min((state.expires_at or 0) - clock.now(), latest - clock.ticks()) / 1000
            if left_s <= 0:
                with suppress(Conflict):
                    await self.decide(state.approval_id, "expired")
            else:
                await self._pause(min(left_s, _LOOK_AT_THE_CLOCK_S))

    async def _wait_for_output(self, call_id: str, caller: Caller) -> None:
        state = self.states[call_id]
        timeout_s, server = self._timeout_s(state.call, caller.agent), self._server(state.call)
        async with server.queue if server and state.status == "claimed" else nullcontext():
            with anyio.move_on_after(timeout_s) as timeout:
                self._timeouts[call_id] = timeout, timeout_s
                if state.status == "claimed" and not self._is_the_apps(state.call):
                    output = await self._run(state.call, caller)
                    with suppress(Conflict):
                        await self._finish(call_id, output)
                while self.states[call_id].status in _WITH_THE_TOOL:
                    await self._progress.wait()
        if self.states[call_id].status in _WITH_THE_TOOL:
            self.was_left_unanswered |= self._is_the_apps(state.call)
            await self._interrupt(call_id, f"No answer came within {timeout_s:g} s")

    async def _report(self, call: ToolCall, progress: Progress) -> None:
        """Announce a call's progress, and start its timeout again."""
        if self.states[call.id].status in _WITH_THE_TOOL:
            self._postpone(call.id)
            event = events.ToolProgress(
                turn_id=self._turn_id, call_id=call.id, name=call.name, **progress._asdict()
            )
            self._live.announce(event)
            self._live.announce_to_root(event)

    def _postpone(self, call_id: str, more_s: float = 0) -> None:
        if call_id in self._timeouts:
            timeout, seconds = self._timeouts[call_id]
            timeout.deadline = anyio.current_time() + seconds + more_s

    async def _pause(self, seconds: float) -> None:
        """Wait until a call's state changes, or for that long."""
        await first_of(self._progress.wait, lambda: self._clock.sleep(seconds))

    def _server(self, call: ToolCall) -> Server | None:
        return self._mcp.get((self._mark(call, "mcp") or [""])[0])

    def _timeout_s(self, call: ToolCall, agent: Agent) -> float:
        server = self._server(call)
        waits = call.name == delegate.NAME and self._mark(call, "builtin")
        own = server.settings.timeout_s if server else None
        return (own or agent.own.tool_timeout_s) + (agent.delegation.wait_s if waits else 0)

    async def _run(self, call: ToolCall, caller: Caller) -> Output:
        arguments, servers = call.parsed_arguments() or {}, self._mcp
        try:
            if not (source := self._mark(call, "mcp")):
                output = await BUILTINS[call.name](caller, arguments)
                return Output(output) if isinstance(output, str) else output
            if source[0] not in servers:
                raise ToolError(f"Not run: MCP server {source[0]!r} is no longer configured.")
            return await servers[source[0]].call(source[1], arguments, partial(self._report, call))
        except ToolError as error:
            return Output(str(error), is_error=True)
        except Exception as error:
            name = self._tools.to_wire(call.name)
            log.log(level_of(error), "[tool] %s failed: %s", name, loggable(error))
            return Output("The tool failed.", is_error=True)

    async def _interrupt(self, call_id: str, why: str) -> None:
        # A client's answer may get there first, and move it on; then look again.
        while (state := self.states[call_id]).status != "finished":
            fates = {"asking": "it was never approved", "requested": "no app claimed it"}
            said = f"{why}. The call was interrupted, {fates.get(state.status, 'outcome unknown')}."
            ended = replace(state, status="finished", output=said, is_error=True)
            if state.status in ("screening", "reviewing"):  # It has its output, but no clearance.
                ended = replace(state, status="finished", withheld=True)
            try:
                if state.status in _WITH_THE_USER:
                    await self._settle_approval(ended, "cancelled")
                else:
                    await self._move(ended, state.status)
            except Conflict:
                if self.states[call_id] is state:
                    raise

    async def _finish(self, call_id: str, output: Output) -> None:
        def mark_reported(change: Change) -> None:
            if output.reported:
                change.also(subtasks.mark_reported, output.reported)

        if parts := output.parts:
            if self.states[call_id].status not in _WITH_THE_TOOL:
                raise already_finished(call_id)
            self._postpone(call_id, extraction.MESSAGE_S)  # The tool has answered in time.
            parts = await extraction.with_text(parts)
        state = replace(
            self.states[call_id], output=output.text, parts=parts, is_error=output.is_error
        )
        has_text = output.text.strip() or any(part["type"] == "file" for part in parts)
        is_guarded = has_text and self._guardrails.covers("guard", state.call)
        state = replace(state, status="screening" if is_guarded else "finished")
        await self._move(state, *_WITH_THE_TOOL, also=mark_reported)

    async def _settle_approval(
        self, state: CallState, outcome: str, also: Callable[[Change], None] = lambda change: None
    ) -> None:
        def resolve(change: Change) -> None:
            change.events.append(resolved)
            also(change)

        resolved = events.ApprovalResolved(
            turn_id=self._turn_id, approval_id=state.approval_id, outcome=outcome
        )
        source: CallStatus = "reviewing" if state.is_screened else "asking"
        try:
            await self._move(state, source, also=resolve)
        except Conflict:
            raise already_decided(state.approval_id) from None

    async def _move(
        self,
        state: CallState,
        *sources: CallStatus,
        also: Callable[[Change], None] = lambda change: None,
    ) -> None:
        def store(connection: Connection) -> None:
            if not tool_calls.move(connection, state, sources):
                raise already_finished(state.call.id)

        def wake() -> None:
            self.states[state.call.id] = state
            self._progress.set()
            self._progress = anyio.Event()

        change = self._live.change()
        change.also(store)
        also(change)
        change.events += self._events(state)
        change.effects.append(wake)
        await self._live.commit(change)

    def _events(self, state: CallState) -> list[events.Event]:
        return call_views.announcements(state, self._turn_id, self._live.id)

    def _having(self, *statuses: CallStatus) -> list[CallState]:
        return [state for state in self.states.values() if state.status in statuses]

    def _is_the_apps(self, call: ToolCall) -> bool:
        return ready_status(call, self._tools) == "requested"

    def _mark(self, call: ToolCall, key: str) -> Any:
        return self._tools.mark(call.name, key)
