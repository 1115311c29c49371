"""Claims, runs and answers the calls of an app's functions.

A thread is followed in the background from when it is woken until it has no turn left. So calls
are answered whether or not the app reads the turn's events, and an idle thread costs nothing.
"""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Protocol
from weakref import WeakValueDictionary

import anyio

from sessiond.client.functions import BadArguments, BadResult, Function, FunctionTool, Tools
from sessiond.client.progress import reporting
from sessiond.core.errors import (
    Conflict,
    InvalidParams,
    LimitExceeded,
    NotFound,
    SessiondError,
    loggable,
)
from sessiond.core.jsontext import Json
from sessiond.protocol import events, results

log = logging.getLogger(__name__)

Functions = dict[str, FunctionTool]

_CLOSED = "The app closed while the tool ran. The call was interrupted, outcome unknown."
_UNSENT = "The tool ran, but its result could not be sent."
_WAIT_FOR_CLAIMS_S = 2.0
_THREADS_BEFORE_LOOKING = 64


class _EventStream(Protocol):
    """A thread's events, read one at a time."""

    async def next(self) -> events.Event: ...


class _DaemonCaller(Protocol):
    """What the toolbox needs in order to talk to the daemon. `Session` provides it."""

    async def call(self, method: str, params: Json, *, is_new: bool) -> Json: ...

    async def notify(self, method: str, params: Json) -> None: ...

    def thread_events(
        self, thread_id: str, after: int | None, is_new: bool
    ) -> AbstractAsyncContextManager[_EventStream]: ...


class Toolbox:
    """Keeps each thread's Python functions, and runs them when the model calls them."""

    def __init__(self, connection: _DaemonCaller) -> None:
        self._connection = connection
        self._described: WeakValueDictionary[Function, FunctionTool] = WeakValueDictionary()
        """For as long as a thread has them."""
        self._by_thread: dict[str, Functions] = {}
        self._woken: set[str] = set()
        self._followed: set[str] = set()
        self._calls: dict[tuple[str, str], anyio.CancelScope] = {}
        self._running: set[str] = set()
        self._claiming: set[anyio.Event] = set()
        self._is_closing = False
        self._look_for_deleted_at = _THREADS_BEFORE_LOOKING
        self._tasks: set[asyncio.Task[None]] = set()

    def describe(self, tools: Tools | None) -> tuple[list[Json] | None, Functions]:
        """Return the schemas to send, and the functions among the tools."""
        if tools is None:
            return None, {}
        if isinstance(tools, dict | str) or callable(tools):
            raise InvalidParams("`tools` is not a list.", "Put even a single tool in a list.")
        each = [tool if isinstance(tool, dict) else self._tool(tool) for tool in tools]
        schemas = [tool if isinstance(tool, dict) else tool.schema for tool in each]
        return schemas, {tool.name: tool for tool in each if not isinstance(tool, dict)}

    def of(self, thread_id: str) -> Functions:
        return self._by_thread.get(thread_id, {})

    def give(self, thread_id: str, functions: Functions) -> None:
        """Set the functions that this client runs for a thread. An empty table removes them."""
        if functions:
            self._by_thread[thread_id] = functions
            if len(self._by_thread) >= self._look_for_deleted_at:
                self._look_for_deleted_at = 2 * len(self._by_thread)
                self._spawn(self._forget_deleted())
        else:
            self._by_thread.pop(thread_id, None)

    def wake(self, thread_id: str) -> None:
        """Follow a thread that has functions, because it may have a turn under way."""
        if self.of(thread_id):
            self._woken.add(thread_id)
            if thread_id not in self._followed:
                self._followed.add(thread_id)
                self._spawn(self._follow(thread_id))

    async def release_calls(self) -> None:
        """Before the connection closes, give back the claims in flight and fail the running calls.

        Otherwise each turn would wait for its call to time out.
        """
        self._is_closing = True
        with anyio.move_on_after(_WAIT_FOR_CLAIMS_S):
            for settled in list(self._claiming):
                await settled.wait()
        for call_id in list(self._running):
            answer = {"call_id": call_id, "output": _CLOSED, "is_error": True}
            await self._connection.notify("tool/respond", answer)

    async def stop(self) -> None:
        tasks = [task for task in self._tasks if task is not asyncio.current_task()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)
        for unfinished in (self._woken, self._followed, self._calls, self._running):
            unfinished.clear()
        self._is_closing = False

    def _tool(self, function: Function) -> FunctionTool:
        with suppress(KeyError, TypeError):
            return self._described[function]
        self._described[function] = tool = FunctionTool(function)
        return tool

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        # Not in a task group, since a client may be opened in one task and closed in another.
        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _forget_deleted(self) -> None:
        """Free the functions of threads that were deleted elsewhere, since no event tells of it."""
        with suppress(SessiondError):
            for thread_id in list(self._by_thread):
                try:
                    wanted = {"thread_id": thread_id}
                    await self._connection.call("thread/get", wanted, is_new=False)
                except NotFound:
                    self.give(thread_id, {})
            self._look_for_deleted_at = max(_THREADS_BEFORE_LOOKING, 2 * len(self._by_thread))

    async def _follow(self, thread_id: str) -> None:
        try:
            while thread_id in self._woken:
                async with self._connection.thread_events(thread_id, None, is_new=False) as stream:
                    await self._until_idle(thread_id, stream)
        except NotFound:
            self.give(thread_id, {})
            self._abandon(thread_id)
        except SessiondError as error:
            log.warning("The tools of thread %s are not being served: %s", thread_id, error)
        finally:
            self._woken.discard(thread_id)
            self._followed.discard(thread_id)

    async def _until_idle(self, thread_id: str, stream: _EventStream) -> None:
        while True:
            self._woken.discard(thread_id)
            wanted = {"thread_id": thread_id}
            answer = await self._connection.call("thread/get", wanted, is_new=False)
            found = results.ThreadDetail.model_validate(answer)
            for call in found.pending_calls:
                if not call.claimed:
                    self._take_up(thread_id, call)
            if not (found.running_turn or found.queue):
                self._abandon(thread_id)
                return
            while True:
                match event := await stream.next():
                    case events.ToolRequested():
                        self._take_up(thread_id, event)
                    case events.ToolFinished():
                        self._abandon(thread_id, event.call_id)
                    case events.TurnFinished() | events.ThreadDeleted():
                        break

    def _abandon(self, thread_id: str, call_id: str | None = None) -> None:
        """Stop running a call that is over, as by a timeout or a cancel; or all of a thread's."""
        for (owner, each), scope in self._calls.items():
            if owner == thread_id and call_id in (None, each):
                scope.cancel()

    def _take_up(self, thread_id: str, call: results.PendingCall | events.ToolRequested) -> None:
        key = (thread_id, call.call_id)
        if (tool := self.of(thread_id).get(call.name)) and key not in self._calls:
            self._calls[key] = anyio.CancelScope()
            self._spawn(self._serve(tool, key, call.arguments))

    async def _serve(self, tool: FunctionTool, key: tuple[str, str], arguments: Json) -> None:
        (_, call_id), scope = key, self._calls[key]
        try:
            if await self._claim(call_id):
                self._running.add(call_id)
                with scope:
                    async with reporting(partial(self._report, call_id)):
                        answer = await _outcome(tool, arguments)
                if not scope.cancel_called:
                    await self._answer(call_id, answer)
        except (Conflict, NotFound):
            pass  # The call is over, and nobody waits for its result.
        except SessiondError as error:
            log.warning("A call of tool %s was not answered: %s", tool.name, error)
        finally:
            self._running.discard(call_id)
            self._calls.pop(key, None)

    async def _claim(self, call_id: str) -> bool:
        if self._is_closing:
            return False
        wanted, settled = {"call_id": call_id}, anyio.Event()
        self._claiming.add(settled)
        try:
            is_ours = (await self._connection.call("tool/claim", wanted, is_new=False))["claimed"]
            if is_ours and self._is_closing:
                await self._connection.notify("tool/unclaim", wanted)
            return is_ours and not self._is_closing
        finally:
            self._claiming.remove(settled)
            settled.set()

    async def _report(self, call_id: str, said: Json) -> None:
        try:
            await self._connection.call("tool/progress", {"call_id": call_id} | said, is_new=False)
        except (Conflict, NotFound):
            pass  # The call is over.
        except SessiondError as error:
            log.warning("A tool's progress was not sent: %s", error)

    async def _answer(self, call_id: str, answer: Json) -> None:
        named = {"call_id": call_id}
        try:
            await self._connection.call("tool/respond", named | answer, is_new=False)
        except (InvalidParams, LimitExceeded) as error:
            answer = _failure(f"{_UNSENT} {error.message}")
            await self._connection.call("tool/respond", named | answer, is_new=False)


def _failure(text: str) -> Json:
    return {"output": text, "is_error": True}


async def _outcome(tool: FunctionTool, arguments: Json) -> Json:
    try:
        return await tool.run(arguments)
    except BadArguments as error:
        return _failure(f"Not run: the arguments do not fit. {error} Mend them and retry.")
    except BadResult as error:
        log.warning("The result of tool %s was not sent. %s", tool.name, error)
        return _failure(f"{_UNSENT} {error}")
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        return _failure("CancelledError: something that the tool waited for was cancelled.")
    except (Exception, SystemExit) as error:  # As argparse raises; it would end the event loop.
        said = loggable(error) if isinstance(error, Exception) else "SystemExit"
        log.warning("Tool %s raised %s", tool.name, said)
        return _failure(f"{type(error).__name__}: {error}")
