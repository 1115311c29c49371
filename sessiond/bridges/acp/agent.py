"""The ACP methods that an editor calls."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import acp
import anyio
from acp import RequestError, schema
from anyio.abc import TaskGroup

from sessiond.bridges.acp.content import Block, read_prompt
from sessiond.bridges.acp.editor import Editor
from sessiond.bridges.acp.servers import EditorServers, ServerSpec
from sessiond.bridges.acp.session import EditorSession
from sessiond.bridges.acp.workspace import Workspace
from sessiond.bridges.binding import Binding
from sessiond.core.errors import InvalidParams, NotFound, SessiondError, Unavailable
from sessiond.core.version import __version__
from sessiond.protocol import results

APP = "acp"

_PROTOCOL = 1
_PAGE = 100
_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
        delete=schema.SessionDeleteCapabilities(),
    ),
)


async def serve(binding: Binding) -> None:
    """Serve ACP until the editor closes standard input. Running turns go on in the daemon."""
    async with anyio.create_task_group() as tasks:
        await acp.run_agent(cast(acp.Agent, _Agent(binding, tasks)))
        tasks.cancel_scope.cancel()


class _Agent:
    """Implements the ACP methods that an editor calls, and keeps its open sessions.

    The SDK answers the methods that are not here with "method not found".
    """

    def __init__(self, binding: Binding, tasks: TaskGroup) -> None:
        self._binding = binding
        self._tasks = tasks
        self._offered = schema.ClientCapabilities()
        self._sessions: dict[str, EditorSession] = {}

    def on_connect(self, connection: acp.Client) -> None:
        self._connection = connection

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None, **_: Any
    ) -> schema.InitializeResponse:
        self._offered = client_capabilities or schema.ClientCapabilities()
        return schema.InitializeResponse(
            protocol_version=_PROTOCOL,
            agent_capabilities=_CAPABILITIES,
            agent_info=schema.Implementation(name="sessiond", version=__version__),
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[ServerSpec], **_: Any
    ) -> schema.NewSessionResponse:
        with _as_acp_errors():
            bound, folder = self._binding, _folder(cwd)
            thread = await bound.host.create_thread(
                agent=bound.agent,
                identity=bound.identity,
                model=bound.model,
                app=APP,
                metadata={"cwd": str(folder)},
            )
            self._open(await thread.get(), folder, mcp_servers)
        return schema.NewSessionResponse(session_id=thread.id)

    async def load_session(
        self, session_id: str, cwd: str, mcp_servers: list[ServerSpec], **_: Any
    ) -> None:
        with _as_acp_errors():
            await (await self._reopen(session_id, cwd, mcp_servers)).rejoin(replay=True)

    async def resume_session(
        self, session_id: str, cwd: str, mcp_servers: list[ServerSpec] | None, **_: Any
    ) -> schema.ResumeSessionResponse:
        with _as_acp_errors():
            await (await self._reopen(session_id, cwd, mcp_servers or [])).rejoin(replay=False)
        return schema.ResumeSessionResponse()

    async def list_sessions(
        self, cwd: str | None, cursor: str | None, **_: Any
    ) -> schema.ListSessionsResponse:
        """List the threads that were started in an editor.

        Editors open a session whenever their panel opens, so the unused ones are left out.
        """
        wanted = {"identity": self._binding.identity, "app": APP, "archived": False}
        found: list[schema.SessionInfo] = []
        with _as_acp_errors():
            folder = cwd and str(_folder(cwd))
            while True:
                page = results.Threads.model_validate(
                    await self._binding.host.call(
                        "thread/list", **wanted, subagents=False, limit=_PAGE, cursor=cursor
                    )
                )
                found += [
                    schema.SessionInfo(
                        session_id=thread.thread_id,
                        cwd=its,
                        title=thread.title,
                        updated_at=thread.updated_at.isoformat(),
                    )
                    for thread in page.threads
                    if thread.message_count and isinstance(its := thread.metadata.get("cwd"), str)
                    if folder in (None, its)
                ]
                if not (cursor := page.next_cursor) or len(found) >= _PAGE:
                    return schema.ListSessionsResponse(sessions=found, next_cursor=cursor)

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with _as_acp_errors():
            reason = await self._session(session_id).prompt(read_prompt(prompt))
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            # Its thread or the daemon has gone, and the turn with it. A cancel has no answer.
            with suppress(NotFound, Unavailable):
                await session.cancel()

    async def close_session(self, session_id: str, **_: Any) -> None:
        try:
            with _as_acp_errors():
                await self.cancel(session_id)
        finally:
            self._leave(session_id)

    async def delete_session(self, session_id: str, **_: Any) -> None:
        with _as_acp_errors():
            await self._editors_thread(session_id)
            await self.close_session(session_id)
            await self._binding.host.thread(session_id).delete()

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise NotFound(f"Session {session_id[:80]!r} is not open.", "Load it, or start one.")
        return self._sessions[session_id]

    async def _editors_thread(self, session_id: str) -> results.ThreadDetail:
        """Get a thread, and refuse one that was not started in an editor.

        Another app's thread has that app's tools, which the editor's would replace.
        """
        found = await self._binding.own_thread(session_id)
        if found.app != APP or found.parent_id:
            raise InvalidParams(
                f"Thread {session_id} was not started in an editor.",
                f"Read it with `sessiond thread show {session_id}`.",
            )
        return found

    async def _reopen(self, session_id: str, cwd: str, servers: list[ServerSpec]) -> EditorSession:
        found, folder = await self._editors_thread(session_id), _folder(cwd)
        if (metadata := found.metadata | {"cwd": str(folder)}) != found.metadata:
            await self._binding.host.thread(session_id).update(metadata=metadata)
        return self._open(found, folder, servers)

    def _open(
        self, thread: results.ThreadDetail, folder: Path, servers: list[ServerSpec]
    ) -> EditorSession:
        self._leave(thread.thread_id)
        editor = Editor(self._connection, thread.thread_id)
        self._sessions[thread.thread_id] = session = EditorSession(
            self._binding.host,
            thread,
            editor,
            Workspace(editor, folder, self._offered),
            EditorServers(servers, folder, self._tasks),
            self._tasks,
        )
        return session

    def _leave(self, session_id: str) -> None:
        if session := self._sessions.pop(session_id, None):
            session.leave()


def _folder(cwd: str) -> Path:
    if not Path(cwd).is_absolute() or "\0" in cwd:
        raise InvalidParams(f"The cwd {cwd[:200]!r} is not an absolute path.", "Give it in full.")
    return Path(cwd)


@contextmanager
def _as_acp_errors() -> Iterator[None]:
    """Re-raise sessiond's errors with ACP's codes.

    The daemon's own codes mean other things in ACP. Editors show only the message.
    """
    try:
        yield
    except SessiondError as error:
        codes = ((NotFound, -32002), (InvalidParams, -32602), (SessiondError, -32603))
        code = next(code for kind, code in codes if isinstance(error, kind))
        raise RequestError(code, str(error), error.data()) from None
