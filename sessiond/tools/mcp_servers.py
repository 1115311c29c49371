"""Starts each MCP server when it is first needed, and again after it has ended."""

import importlib
import logging
import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup
from pydantic import ValidationError

from sessiond.config.extras import how_to_get
from sessiond.config.keys import Keys
from sessiond.config.settings import McpServer, Settings
from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.errors import ProviderError, sole
from sessiond.providers import network
from sessiond.tools.builtin import OnProgress, Output, ToolError
from sessiond.tools.mcp_results import McpRefused

if TYPE_CHECKING:
    from sessiond.tools.mcp_link import McpConnection

log = logging.getLogger(__name__)

_RETRY_MS = 30_000
_RELIST_S = 1.0


@dataclass
class _Run:
    """One run of a server, from its start to the end of its connection."""

    settled: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)
    link: "McpConnection | None" = None
    calls: set[anyio.CancelScope] = field(default_factory=set)
    was_refused: bool = False


class Server:
    """Manages one MCP server: starts it on demand, lists its tools and calls them."""

    def __init__(
        self,
        name: str,
        settings: McpServer,
        keys: Keys,
        max_tools: int,
        tasks: TaskGroup,
        clock: Clock,
    ) -> None:
        self.name = name
        self.settings = settings
        self.tools: list[dict[str, Any]] | None = None
        """As last listed, each named `server.tool`. The first has the server's `instructions`."""
        self.error: str | None = None
        self._keys = keys
        self._first_keys = self._current_keys()
        self._max_tools = max_tools
        self._tasks = tasks
        self._clock = clock
        self._run: _Run | None = None
        self._retry_at = 0
        self.queue = anyio.Lock() if settings.sequential else nullcontext()
        """To be held around a call."""

    @property
    def state(self) -> str:
        if self._run and not self._run.ended.is_set():
            return "running" if self._run.link else "starting"
        return "failed" if self.error else "stopped"

    @property
    def has_new_keys(self) -> bool:
        return self._current_keys() != self._first_keys

    def _current_keys(self) -> list[str | None]:
        names = (self.settings.api_key_env, *self.settings.pass_env)
        return [self._keys.get(name) for name in names if name]

    async def discover(self, insist: bool = False) -> None:
        """Learn its tools. Once it has failed, it is tried again with nobody waiting."""
        if self.error and not insist:
            if self._clock.ticks() >= self._retry_at:
                self._ensure_started()
        elif self.tools is None or insist:
            await self._ensure_started().settled.wait()

    async def refresh(self) -> None:
        """List its tools again, if it is running and answers at once."""
        if self.state == "running" and (run := self._run) and run.link:
            with anyio.move_on_after(_RELIST_S), suppress(Exception):
                try:
                    await self._list(run.link)
                except McpRefused as refused:
                    self._mark_refused(run, refused)

    async def call(self, tool: str, arguments: dict[str, Any], on_progress: OnProgress) -> Output:
        # A server that has restarted refuses our old session, and runs nothing.
        attempt = partial(self._call, tool, arguments, on_progress)
        return await attempt() or await attempt() or self._lost()

    def stop(self) -> None:
        if self._run:
            self._run.ended.set()

    async def _call(
        self, tool: str, arguments: dict[str, Any], on_progress: OnProgress
    ) -> Output | None:
        """Make one attempt at a call.

        Return None if it is known not to have run, and may be retried.
        """
        run = self._ensure_started()
        await run.settled.wait()
        if run.link is None:
            raise ToolError(f"Not run: MCP server {self.name!r} is not available: {self.error}.")
        from sessiond.tools.mcp_link import McpConnectionLost

        with anyio.CancelScope() as scope:
            run.calls.add(scope)
            try:
                return await run.link.call(tool, arguments, on_progress)
            except McpConnectionLost as lost:
                run.ended.set()
                if lost.unsent:
                    return None
            except McpRefused as refused:
                if refused.status == 401:  # A 403 may be for this tool alone.
                    self._mark_refused(run, refused)
                why = refused.explain(self.settings)
                raise ToolError(f"Not run: MCP server {self.name!r} refused: {why}.") from None
            finally:
                run.calls.remove(scope)
                if run.was_refused and not run.calls:
                    run.ended.set()
        return self._lost()

    def _mark_refused(self, run: _Run, refused: McpRefused) -> None:
        """Mark the server as failed, and end its run once no call is left in flight."""
        self.error, self._retry_at = refused.explain(self.settings), self._clock.ticks() + _RETRY_MS
        log.warning("[mcp] refused server=%s: %s", self.name, self.error)
        run.was_refused = True
        if not run.calls:
            run.ended.set()

    def _lost(self) -> Output:
        said = f"The connection to MCP server {self.name!r} ended during the call; outcome unknown."
        return Output(said, is_error=True)

    def _ensure_started(self) -> _Run:
        if self._run is None or self._run.ended.is_set():
            self._run = _Run()
            self._tasks.start_soon(self._serve, self._run)
        return self._run

    async def _serve(self, run: _Run) -> None:
        why, timeout_s = "it ended before it was ready", self.settings.start_timeout_s
        try:
            await workers.run(importlib.import_module, "sessiond.tools.mcp_link")
            from sessiond.tools.mcp_link import connect

            with anyio.fail_after(timeout_s) as starting:
                async with connect(self.settings, self._keys, run.ended.set) as link:
                    await self._list(link)
                    starting.deadline, run.link, self.error = math.inf, link, None
                    log.info("[mcp] ready server=%s tools=%d", self.name, len(self.tools or ()))
                    run.settled.set()
                    await run.ended.wait()
        except Exception as raised:
            why = _why(sole(raised), self.settings)
        finally:
            if run.link is None:
                self.error, self._retry_at = why, self._clock.ticks() + _RETRY_MS
            log.info("[mcp] ended server=%s%s", self.name, f": {why}" if run.link is None else "")
            run.settled.set()
            run.ended.set()
            for call in run.calls:
                call.cancel()

    async def _list(self, link: "McpConnection") -> None:
        tools: list[dict[str, Any]] = [
            {
                "type": "function",
                "function": function | {"name": f"{self.name}.{function['name']}"},
                "mcp": [self.name, function["name"]],
            }
            for function in await link.functions(self._max_tools)
        ]
        if tools and link.instructions:
            tools[0]["instructions"] = link.instructions
        self.tools = self.tools if tools == self.tools else tools


class McpServers(dict[str, Server]):
    """The configured MCP servers, by name."""

    def __init__(self, keys: Keys, tasks: TaskGroup, clock: Clock) -> None:
        self._keys = keys
        self._tasks = tasks
        self._clock = clock
        self._settings: Settings | None = None

    def configure(self, settings: Settings) -> None:
        """Bring the servers into line with the settings.

        A server whose settings and keys have not changed keeps running. One that failed is tried
        anew.
        """
        if settings is self._settings and not any(each.has_new_keys for each in self.values()):
            return
        self._settings = settings
        for name, server in list(self.items()):
            is_changed = settings.mcp_servers.get(name) != server.settings or server.has_new_keys
            if is_changed or server.state == "failed":
                self.pop(name).stop()
        for name, chosen in settings.mcp_servers.items():
            if name not in self:
                self[name] = Server(
                    name, chosen, self._keys, settings.limits.max_tools, self._tasks, self._clock
                )


def _why(error: Exception, settings: McpServer) -> str:
    """Say why a server failed, in words that hold nothing of what the server said."""
    if isinstance(error, ImportError):
        advice = how_to_get("mcp")
        return f"MCP needs the `mcp` extra; {advice[0].lower()}{advice[1:]}"
    if isinstance(error, TimeoutError):
        return f"it was not ready within {settings.start_timeout_s:g} s"
    if isinstance(error, McpRefused):
        return error.explain(settings)
    if isinstance(error, ValidationError):
        return "what it says of itself or of its tools does not follow MCP"
    if isinstance(error, ToolError):
        return str(error)
    if isinstance(error, ProviderError):  # Its key, a proxy or the certificates to trust.
        return str(error).rstrip(".")
    if fault := network.explained("the server", error):
        return str(fault).rstrip(".")
    if isinstance(error, OSError) and error.strerror:
        return f"it could not be started ({error.strerror}); check its command and cwd"
    return f"it failed as it started ({type(error).__name__}); run or fetch it by hand to see why"
