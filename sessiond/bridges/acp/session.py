"""One thread that is open in the editor.

A follower shows all that happens in the thread, whoever started it. A prompt only starts a turn,
and waits until the follower has shown its end. So a turn that outlived its editor, or that another
window started, is shown and served like any other.
"""

from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import anyio
from acp import RequestError, schema
from anyio.abc import TaskGroup

from sessiond.bridges.acp.calls import Calls
from sessiond.bridges.acp.content import EditorPrompt
from sessiond.bridges.acp.editor import Editor
from sessiond.bridges.acp.servers import EditorServers
from sessiond.bridges.acp.transcript import Transcript
from sessiond.bridges.acp.workspace import Workspace
from sessiond.bridges.progress import failure
from sessiond.client.aio import AsyncClient
from sessiond.core.errors import SessiondError, sole, thread_not_found
from sessiond.core.text import title_of
from sessiond.protocol import events, results


@dataclass(eq=False)
class _Prompt:
    """The progress of one prompt, from its preparation to the end of its turn."""

    preparing: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    done: anyio.Event = field(default_factory=anyio.Event)
    accepted: results.TurnAccepted | None = None
    end: events.TurnFinished | Exception | None = None


class EditorSession:
    """Connects one thread to the editor: starts its turns, and shows and serves its events."""

    def __init__(
        self,
        host: AsyncClient,
        thread: results.ThreadDetail,
        editor: Editor,
        workspace: Workspace,
        servers: EditorServers,
        tasks: TaskGroup,
    ) -> None:
        self._host = host
        self._thread = host.thread(thread.thread_id)
        self._editor = editor
        self._workspace = workspace
        self._servers = servers
        self._tasks = tasks
        self._transcript = Transcript(editor, workspace)
        self._calls = Calls(host, editor, self._transcript, workspace, servers)
        self._cursor = thread.seq
        self._shown: set[str] = set()
        """The messages that the editor has, and that an event may yet bring."""
        self._prompts: list[_Prompt] = []
        self._starting = anyio.Lock()
        """Held until a prompt knows its turn, so that the follower cannot pass that turn by."""
        self._following: anyio.CancelScope | None = None
        self._has_left = False
        self._used = self._window = 0
        self._measured: tuple[int, str | None] | None = None

    async def rejoin(self, replay: bool) -> None:
        """Follow an existing thread, after replaying its messages if `replay` is set.

        The replay is the whole branch, including what compaction has folded.
        """
        if replay:
            for message in await self._thread.read():
                self._shown.add(message.id)
                await self._transcript.show_message(message)
        await self._measure(await self._thread.get())
        await self._show_usage()
        self._follow()

    async def prompt(self, request: EditorPrompt) -> schema.StopReason:
        """Start a turn, wait until its end has been shown, and return why it stopped."""
        self._prompts.append(prompt := _Prompt())
        try:
            self._follow()  # Already, since a turn's live events are not replayed.
            with prompt.preparing:
                await self._prepare(request)
            async with self._starting:
                if prompt.preparing.cancel_called:
                    return "cancelled"
                prompt.accepted = await self._thread.start(request.content, context=request.context)
                self._shown.add(prompt.accepted.message_id)
            self._follow()
            await prompt.done.wait()
        finally:
            self._prompts.remove(prompt)
        if prompt.end is None or prompt.preparing.cancel_called:
            return "cancelled"  # ACP wants this answer to a cancel, whatever else went wrong.
        if isinstance(prompt.end, Exception):
            raise prompt.end
        return _stop_reason(prompt.end)

    async def cancel(self) -> None:
        """Cancel this editor's turns, and the running one, which the user is looking at."""
        prompts = list(self._prompts)
        for prompt in prompts:
            prompt.preparing.cancel()
        async with self._starting:  # Or a prompt that follows could be taken for the running turn.
            turn_ids = [prompt.accepted.turn_id for prompt in prompts if prompt.accepted]
            running = (await self._thread.get()).running_turn
        for turn_id in (*reversed(turn_ids), *([running.turn_id] if running else [])):
            await self._host.cancel_turn(turn_id)

    def leave(self) -> None:
        """Stop the session's follower, servers and prompts. Its turns go on in the daemon."""
        self._has_left = True
        self._servers.stop()
        if self._following:
            self._following.cancel()
        for prompt in self._prompts:
            prompt.preparing.cancel()
            prompt.done.set()

    async def _prepare(self, request: EditorPrompt) -> None:
        """Bring the thread's tools and title up to date before a turn."""
        await self._servers.discover()
        for warning in self._servers.warnings():
            await self._transcript.warn(warning)
        thread = await self._thread.get()
        functions = (self._servers.tools | self._workspace.tools).values()
        if (tools := [{"type": "function", "function": f} for f in functions]) != thread.tools:
            await self._thread.update(tools=tools)
        if not thread.title and (title := title_of(request.text)):
            await self._thread.update(title=title)
            await self._editor.show(schema.SessionInfoUpdate(title=title))
        await self._measure(thread)

    def _follow(self) -> None:
        """Start the follower, unless it is running or the session has been left.

        A load or a prompt may still be under way when the session is left.
        """
        if self._following is None and not self._has_left:
            self._following = anyio.CancelScope()
            self._tasks.start_soon(self._run_follower, self._following)

    async def _run_follower(self, scope: anyio.CancelScope) -> None:
        """Watch the thread's events.

        If this fails, the next prompt resumes from the same cursor.
        """
        try:
            with scope:
                async with anyio.create_task_group() as tasks:
                    await self._calls.catch_up(await self._thread.get(), tasks)
                    async with aclosing(self._thread.watch(after=self._cursor)) as stream:
                        async for event in stream:
                            await self._take(event, tasks)
                    raise thread_not_found(self._thread.id)
        except Exception as error:
            for prompt in self._prompts:
                if prompt.accepted and not prompt.end:
                    prompt.end = sole(error)
                    prompt.done.set()
        finally:
            self._following = None

    async def _take(self, event: events.Event, tasks: TaskGroup) -> None:
        """Serve and show one event, and wake the prompt whose turn it ends."""
        if self._starting.locked():
            async with self._starting:
                pass
        self._cursor = event.seq or self._cursor
        await self._calls.observe(event, tasks)
        if not (isinstance(event, events.MessageAdded) and event.message.id in self._shown):
            await self._transcript.show_event(event)
        await self._count(event)
        if isinstance(event, events.TurnFinished):
            for prompt in self._prompts:
                if prompt.accepted and prompt.accepted.turn_id == event.turn_id:
                    prompt.end = event
                    prompt.done.set()

    async def _count(self, event: events.Event) -> None:
        """Keep the count of used tokens up to date.

        It goes by events alone, since a request from the follower would restart a stopped daemon.
        """
        if isinstance(event, events.MessageAdded):
            self._used += event.message.tokens
        elif isinstance(event, events.GenerationOpened):
            self._used = event.tokens
        if isinstance(event, events.TurnFinished | events.GenerationOpened):
            await self._show_usage()

    async def _measure(self, thread: results.ThreadDetail) -> None:
        """Read the thread's size and its context window.

        The window comes with the whole request, so it is asked for once a generation.
        """
        self._used = thread.tokens
        if self._measured != (now := (thread.generation, thread.model)):
            with suppress(SessiondError):  # A thread whose agent has gone can still be read.
                context = await self._thread.context()
                self._used, self._window = context.tokens, context.context_window
                self._measured = now

    async def _show_usage(self) -> None:
        if self._window:
            await self._editor.show(schema.UsageUpdate(used=self._used, size=self._window))


def _stop_reason(ended: events.TurnFinished) -> schema.StopReason:
    """Map a turn's end to an ACP stop reason, or raise its error.

    It is never "refusal", which tells the editor that the prompt has left the conversation.
    """
    error = ended.error.model_dump() if ended.error else {}
    if ended.status == "cancelled":
        return "cancelled"
    if error.get("limit") == "max_model_calls":
        return "max_turn_requests"
    if ended.cut_off:
        return "max_tokens"
    if ended.status in ("completed", "blocked"):  # A blocked turn's text says what stopped it.
        return "end_turn"
    raise RequestError(-32603, failure(ended), error or None)
