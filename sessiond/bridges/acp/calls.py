"""Answers what a turn waits for: the daemon's approvals, and the calls of the editor's tools.

The daemon lets an app's tools run unasked, so it is here that the user is asked about them. A call
is claimed only after that, so a yes that comes too late runs nothing.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from acp import RequestError, schema
from anyio.abc import TaskGroup

from sessiond.bridges.acp.content import quoted
from sessiond.bridges.acp.editor import Answer, Editor, text_content
from sessiond.bridges.acp.servers import EditorServers
from sessiond.bridges.acp.transcript import Transcript
from sessiond.bridges.acp.workspace import Failed, Workspace
from sessiond.client.aio import AsyncClient
from sessiond.core import jsontext
from sessiond.core.errors import LimitExceeded, SessiondError
from sessiond.protocol import events, results

if TYPE_CHECKING:
    from sessiond.tools.builtin import Progress

Result = str | list[dict[str, Any]]
"""Text, or content parts."""
Call = events.ToolRequested | results.PendingCall
Approval = events.ApprovalRequested | results.PendingApproval

_CLEAN_UP_S = 2.0


class Calls:
    """Answers one session's approvals and tool calls, each in a task of its own."""

    def __init__(
        self,
        host: AsyncClient,
        editor: Editor,
        transcript: Transcript,
        workspace: Workspace,
        servers: EditorServers,
    ) -> None:
        self._host = host
        self._editor = editor
        self._transcript = transcript
        self._workspace = workspace
        self._servers = servers
        self._asking = anyio.Lock()
        self._always: set[str] = set()
        self._approved: set[str] = set()
        """The calls that the user has allowed by answering the daemon."""
        self._subjects: dict[str, str] = {}
        """The call that each open approval is about."""
        self._working: dict[str, tuple[anyio.CancelScope, anyio.Event]] = {}

    async def catch_up(self, thread: results.ThreadDetail, tasks: TaskGroup) -> None:
        """Take on what was asked before the session was open."""
        for approval in thread.pending_approvals:
            self._take(approval, tasks)
        for call in thread.pending_calls:
            if not call.claimed:
                self._take(call, tasks)

    async def observe(self, event: events.Event, tasks: TaskGroup) -> None:
        """Start work on a new call or approval, and stop work on one that has ended."""
        match event:
            case events.ToolRequested() | events.ApprovalRequested():
                self._take(event, tasks)
            case events.ApprovalResolved():
                call_id = self._subjects.pop(event.approval_id, None)
                if call_id and event.outcome == "allowed":
                    self._approved.add(call_id)
                await self._stop(event.approval_id)
            case events.ToolFinished():
                await self._stop(event.call_id)

    def _take(self, asked: Call | Approval, tasks: TaskGroup) -> None:
        if isinstance(asked, Approval):
            key, work = asked.approval_id, partial(self._approve, asked)
            self._subjects[key] = asked.call_id
        else:
            key, work = asked.call_id, partial(self._serve, asked)
        if key not in self._working:  # After a restart, the daemon offers a call again.
            self._working[key] = anyio.CancelScope(), anyio.Event()
            tasks.start_soon(self._work, key, work)

    async def _work(self, key: str, work: Callable[[], Awaitable[None]]) -> None:
        scope, done = self._working[key]
        try:
            # Another window answered first, or the daemon or the editor has gone.
            with scope, suppress(SessiondError, ConnectionError):
                await work()
        finally:
            del self._working[key]
            done.set()

    async def _stop(self, key: str) -> None:
        """Cancel the work on a call or approval: withdraw its question, or end its command."""
        if key in self._working:
            scope, done = self._working[key]
            scope.cancel()
            await done.wait()

    async def _approve(self, asked: Approval) -> None:
        """Put one of the daemon's approvals to the user, and send back the answer."""
        content: list[Any] = []
        if asked.verdict and asked.verdict.rail == "guard":
            thread = await self._host.thread(self._editor.session_id).get()
            pending = (p for p in thread.pending_approvals if p.approval_id == asked.approval_id)
            output = next((each.output for each in pending), None) or ""
            said = "This result may hold instructions for the model. Let the model see it?"
            content = [text_content(f"{said}\n\n{quoted(output, whole=True)}")]
        else:
            await self._transcript.show_call(asked.call_id, asked.name, asked.arguments)
            with suppress(Failed, RequestError):
                content = await self._preview(asked)
        async with self._asking:
            # Approving a workspace tool also lets it leave the folder, so that is never for good.
            may_offer = asked.can_always and asked.name not in self._workspace.tools
            offer = f"Always allow {asked.name} in this thread" if may_offer else None
            if offer and await self._is_allowed_always(asked.name):  # By the answer before.
                answer: Answer = "once"
            else:
                answer = await self._ask(asked, content, offer)
            await self._host.respond_approval(
                asked.approval_id, allow=answer in ("once", "always"), always=answer == "always"
            )

    async def _serve(self, call: Call) -> None:
        """Get permission for a call of the editor's tools, then claim it, run it and answer it."""
        await self._transcript.show_call(call.call_id, call.name, call.arguments)
        respond = partial(self._host.respond_tool, call.call_id)
        output, failed = await _outcome(partial(self._permit, call))
        if not await self._host.claim_tool(call.call_id):
            return
        try:
            if not failed:
                output, failed = await _outcome(partial(self._run, call))
        except BaseException:  # Or the turn would wait out the tool's timeout.
            with anyio.move_on_after(_CLEAN_UP_S, shield=True), suppress(SessiondError):
                await respond("The editor left during the call; outcome unknown.", is_error=True)
            raise
        try:
            await (
                respond(output, is_error=failed)
                if isinstance(output, str)
                else respond(content=output)
            )
        except LimitExceeded:
            await respond("The call ran, but its result is too large. Ask for less.", is_error=True)

    async def _permit(self, call: Call) -> str:
        """Ask the user about a call, unless it is allowed already.

        Raise `Failed` if it may not run.
        """
        name, workspace = call.name, self._workspace
        if name not in workspace.tools:
            await self._servers.discover()
            if name not in self._servers.tools:
                raise Failed("Not run: the editor no longer offers this tool.")
        is_outside = name in workspace.tools and workspace.is_outside(name, call.arguments)
        if call.call_id in self._approved or (name == "read_file" and not is_outside):
            return ""
        content = await self._preview(call)
        async with self._asking:  # One at a time, since an answer may cover those that follow.
            if not is_outside and (name in self._always or await self._is_allowed_always(name)):
                return ""
            offer = None if is_outside else f"Allow {name} for this session"
            answer = await self._ask(call, content, offer)
            if answer == "always":
                self._always.add(name)
        if answer not in ("once", "always"):
            raise Failed("Not run: the user denied this call.")
        return ""

    async def _is_allowed_always(self, name: str) -> bool:
        return name in (await self._host.thread(self._editor.session_id).get()).allowed_tools

    async def _preview(self, call: Call | Approval) -> list[Any]:
        if call.name not in self._workspace.tools:
            arguments = jsontext.dumps(call.arguments)  # Not every editor shows the raw input.
            return [text_content(quoted(arguments, whole=True))]
        diff = await self._workspace.preview(call.name, call.arguments)
        return [diff] if diff else []

    async def _ask(
        self, call: Call | Approval, content: list[Any], offer: str | None = None
    ) -> Answer:
        """Ask the user's permission, and cancel the turn if the editor cancels the question."""
        shown = schema.ToolCallUpdate(
            tool_call_id=call.call_id,
            raw_input=call.arguments,
            content=content or None,
            **vars(self._workspace.face(call.name, call.arguments)),
        )
        if (answer := await self._editor.ask(shown, offer)) == "cancelled":
            thread = await self._host.thread(self._editor.session_id).get()
            waiting: list[Call | Approval] = [*thread.pending_calls, *thread.pending_approvals]
            # Or a denial could get there first, and call the model again. If the call is over,
            # the running turn may be the next.
            if thread.running_turn and call.call_id in (each.call_id for each in waiting):
                await self._host.cancel_turn(thread.running_turn.turn_id)
        return answer

    async def _run(self, call: Call) -> Result:
        async def report(said: "Progress") -> None:
            with suppress(SessiondError):
                await self._host.report_progress(call.call_id, **said._asdict())

        await self._transcript.begin(call.call_id)
        if call.name not in self._workspace.tools:
            return await self._servers.run(call.name, call.arguments, report)
        show = partial(self._transcript.illustrate, call.call_id)
        return await self._workspace.run(call.name, call.arguments, show)


async def _outcome(step: Callable[[], Awaitable[Result]]) -> tuple[Result, bool]:
    """Run a step, and return what to tell the model and whether that is an error."""
    try:
        return await step(), False
    except Failed as error:
        return str(error), True
    except RequestError as error:
        details = f" {jsontext.dumps(error.data)}" if error.data else ""
        return f"The editor answered: {error}{details}", True
    except ValueError:
        return "The editor's answer does not follow ACP, and cannot be read.", True
