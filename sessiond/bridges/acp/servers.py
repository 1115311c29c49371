"""The MCP servers that the editor names for a session.

A client cannot add a server to the daemon, so the bridge runs these, and offers their tools as the
app's. They end with the session, and their environment and headers are never stored.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from acp import schema
from anyio.abc import TaskGroup
from pydantic import ValidationError

from sessiond.bridges.acp.workspace import Failed
from sessiond.config.keys import Keys
from sessiond.config.paths import Paths
from sessiond.core.clock import Clock
from sessiond.core.jsontext import Json

if TYPE_CHECKING:
    from sessiond.tools.builtin import OnProgress
    from sessiond.tools.mcp_servers import Server

ServerSpec = (
    schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer
)


class EditorServers:
    """Runs the MCP servers that the editor named for one session, and calls their tools."""

    def __init__(self, specs: Sequence[ServerSpec], folder: Path, tasks: TaskGroup) -> None:
        self.tools: dict[str, Json] = {}
        self._specs = specs
        self._folder = folder
        self._tasks = tasks
        self._servers: dict[str, Server] = {}
        self._sources: dict[str, tuple[str, str]] = {}
        self._problems: dict[str, str] = {}
        self._reported: set[str] = set()

    async def discover(self) -> None:
        """Start the servers together, if they have not started, and learn their tools."""
        if not self._specs:
            return
        for spec in self._specs:
            if spec.name not in self._servers:
                self._add(spec)
        async with anyio.create_task_group() as starting:
            for server in self._servers.values():
                starting.start_soon(server.discover)
        listed = [tool for server in self._servers.values() for tool in server.tools or ()]
        self.tools = {tool["function"]["name"]: tool["function"] for tool in listed}
        self._sources = {tool["function"]["name"]: tool["mcp"] for tool in listed}

    def warnings(self) -> list[str]:
        """Return a warning for each server that is not available. Each is given only once."""
        failed = {name: server.error for name, server in self._servers.items() if server.error}
        said = [
            f"MCP server {name!r} is not available: {why}."
            for name, why in (self._problems | failed).items()
        ]
        new = [warning for warning in said if warning not in self._reported]
        self._reported.update(new)
        return new

    async def run(self, name: str, arguments: Json, on_progress: "OnProgress") -> str | list[Json]:
        """Call a tool, and return its text or, if it has more, its content parts."""
        from sessiond.tools.builtin import ToolError

        server, tool = self._sources[name]
        try:
            output = await self._servers[server].call(tool, arguments, on_progress)
        except ToolError as error:
            raise Failed(str(error)) from None
        if output.is_error:
            raise Failed(output.text)
        return list(output.parts) or output.text

    def stop(self) -> None:
        for server in self._servers.values():
            server.stop()

    def _add(self, spec: ServerSpec) -> None:
        # These take a second to import, which an editor with no servers need not wait for.
        from sessiond.config.settings import Limits, McpServer
        from sessiond.tools.mcp_servers import Server

        given: dict[str, Any]
        if isinstance(spec, schema.McpServerStdio):
            env = {each.name: each.value for each in spec.env}
            given = {"command": spec.command, "args": spec.args, "env": env}
            given["cwd"] = str(self._folder)
        elif isinstance(spec, schema.HttpMcpServer):
            given = {"url": spec.url, "headers": {each.name: each.value for each in spec.headers}}
        else:
            self._problems[spec.name] = "only stdio and streamable HTTP are supported"
            return
        try:
            settings = McpServer(**given)
        except ValidationError:
            self._problems[spec.name] = "its settings are not valid; check them in the editor"
            return
        keys = Keys(Paths.from_environment().keys)  # Never read: an editor gives values, not names.
        self._servers[spec.name] = Server(
            spec.name, settings, keys, Limits().max_tools, self._tasks, Clock()
        )
