"""The tool calls of one model message, from their request until all have results."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import anyio

from sessiond.core.errors import Conflict, loggable
from sessiond.core.ids import new_id
from sessiond.core.messages import Message, ToolCall
from sessiond.core.text import shorten
from sessiond.core.turns import CallState
from sessiond.prompt.sizes import fitted
from sessiond.protocol import results
from sessiond.protocol.events import ToolFinished, ToolRequested
from sessiond.runtime.change import Change
from sessiond.runtime.live import LiveThread
from sessiond.store import calls
from sessiond.store.database import Connection
from sessiond.tools.builtin import Builtin, Caller, ToolError
from sessiond.tools.registry import builtin

log = logging.getLogger(__name__)


def already_finished(call_id: str) -> Conflict:
    return Conflict(
        f"Call {call_id} already has a result: it was answered, timed out or was cancelled.",
        "Drop this answer; the model will not see it.",
    )


class ToolRound:
    def __init__(self, live: LiveThread, turn_id: str, states: Sequence[CallState]) -> None:
        self.states = {state.call.id: state for state in states}
        self._live = live
        self._turn_id = turn_id
        self._progress = anyio.Event()

    @classmethod
    def begin(
        cls, live: LiveThread, turn_id: str, made: Sequence[ToolCall], change: Change
    ) -> "ToolRound":
        """Add the calls to `change`. One that cannot be run fails at once."""
        tools = live.head.prefix.tools
        states = []
        for call in made:
            if call.name not in tools:
                names = shorten(", ".join(tools.wire_names.values()), 500) or "none"
                problem = f"There is no tool {shorten(call.name, 80)!r}. The tools are: {names}."
            elif call.parsed_arguments() is None:
                problem = (
                    "Not run: the arguments were cut off or were not a JSON object. Try again."
                )
            else:
                states.append(
                    CallState(call, "claimed" if builtin(call.name, tools) else "requested")
                )
                continue
            states.append(CallState(call, "finished", problem, is_error=True))
            change.events.append(_finished(turn_id, states[-1]))
        change.also(calls.insert, live.thread.pk, states)
        started = cls(live, turn_id, states)
        started.offer(change)
        return started

    def offer(self, change: Change) -> None:
        for call in self.pending():
            if not call.claimed:
                change.events.append(ToolRequested(**call.model_dump(exclude={"claimed"})))

    def pending(self) -> list[results.PendingCall]:
        """The calls that the app has yet to answer."""
        return [
            results.PendingCall(
                call_id=state.call.id,
                turn_id=self._turn_id,
                name=state.call.name,
                arguments=state.call.parsed_arguments() or {},
                claimed=state.status == "claimed",
            )
            for state in self._unfinished()
            if not self._builtin(state.call)
        ]

    async def claim(self, call_id: str) -> bool:
        def note(won: bool) -> None:
            if won:
                self.states[call_id] = replace(self.states[call_id], status="claimed")

        database = self._live.services.database
        return await database.write_then(lambda db: calls.move(db, call_id, "claimed"), note)

    async def finish(self, call_id: str, output: str, is_error: bool) -> None:
        state = CallState(self.states[call_id].call, "finished", output, is_error)

        def store(connection: Connection) -> None:
            if not calls.move(connection, call_id, "finished", output=output, is_error=is_error):
                raise already_finished(call_id)

        def wake() -> None:
            self.states[call_id] = state
            self._progress.set()

        change = self._live.change()
        change.also(store)
        change.events.append(_finished(self._turn_id, state))
        change.effects.append(wake)
        await self._live.commit(change)

    async def wait(self, caller: Caller) -> None:
        timeout_s = caller.agent.tool_timeout_s
        with anyio.move_on_after(timeout_s):
            async with anyio.create_task_group() as tasks:
                for state in self._unfinished():
                    if tool := self._builtin(state.call):
                        tasks.start_soon(self._run, tool, caller, state.call)
                while self._unfinished():
                    self._progress = anyio.Event()
                    await self._progress.wait()
        await self.give_up(f"No answer came within {timeout_s:g} s")

    async def give_up(self, why: str) -> None:
        for state in self._unfinished():
            fate = "outcome unknown" if state.status == "claimed" else "no app claimed it"
            with suppress(Conflict):  # Its answer got there first.
                await self.finish(state.call.id, f"{why}. The call was interrupted, {fate}.", True)

    async def record(self, room: int) -> Change:
        """A change that puts the results in the transcript, in the order of the calls."""
        now = self._live.services.clock.now()
        outputs = [
            Message(
                id=new_id("msg"),
                role="tool",
                author="tool",
                text=state.output,
                created_at=now,
                turn_id=self._turn_id,
                name=state.call.name,
                call_id=state.call.id,
                is_error=state.is_error,
            )
            for state in self.states.values()
        ]
        outputs = await fitted(outputs, room, self._live.services.counter)
        recording = self._live.change()
        for output in outputs:
            recording.append(output)
        recording.also(calls.mark_recorded, list(self.states))
        return recording

    async def _run(self, tool: Builtin, caller: Caller, call: ToolCall) -> None:
        try:
            output, failed = await tool.run(caller, call.parsed_arguments() or {}), False
        except ToolError as error:
            output, failed = str(error), True
        except Exception as error:
            log.error("[tool] %s failed: %s", call.name, loggable(error))
            output, failed = "The tool failed.", True
        with suppress(Conflict):
            await self.finish(call.id, output, failed)

    def _unfinished(self) -> list[CallState]:
        return [state for state in self.states.values() if state.status != "finished"]

    def _builtin(self, call: ToolCall) -> Builtin | None:
        return builtin(call.name, self._live.head.prefix.tools)


def _finished(turn_id: str, state: CallState) -> ToolFinished:
    call = state.call
    return ToolFinished(turn_id=turn_id, call_id=call.id, name=call.name, is_error=state.is_error)
