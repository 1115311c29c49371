"""Serves the tools on standard input and output."""

from itertools import count
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from sessiond.bridges.binding import Binding
from sessiond.bridges.mcp.schemas import TOOLS
from sessiond.bridges.mcp.tools import Tools
from sessiond.core.errors import InvalidParams, SessiondError
from sessiond.core.schemas import problems
from sessiond.core.version import __version__

Context = ServerRequestContext[Any, Any]


async def serve(binding: Binding, review: bool) -> None:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(TOOLS.values()))

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in TOOLS:
            said = f"There is no tool {params.name[:80]!r}. The tools are: {', '.join(TOOLS)}."
            raise MCPError(types.INVALID_PARAMS, said)
        steps = count(1)

        async def report(remark: str) -> None:
            await context.session.report_progress(next(steps), message=remark)

        tools = Tools(binding, review, report)
        try:
            run = getattr(tools, params.name)
            text, failed = await run(**_check_arguments(params)), False
        except SessiondError as error:
            text, failed = str(error), True
        images = (types.ImageContent(mime_type=kind, data=data) for kind, data in tools.images)
        return types.CallToolResult(
            content=[types.TextContent(text=text), *images], is_error=failed
        )

    server = Server(
        "sessiond", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


def _check_arguments(params: types.CallToolRequestParams) -> dict[str, Any]:
    """Validate a call's arguments, after dropping those that are null or blank.

    Models write these for an argument that they mean to leave out.
    """
    given = {k: v for k, v in (params.arguments or {}).items() if v is not None and str(v).strip()}
    schema = TOOLS[params.name].input_schema | {"additionalProperties": False}
    if wrong := problems(given, schema):
        raise InvalidParams(f"The arguments do not fit the schema. {wrong}", "Mend them and retry.")
    return {k: int(v) if isinstance(v, float) else v for k, v in given.items()}
