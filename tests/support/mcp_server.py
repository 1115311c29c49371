"""A real MCP server, on the official SDK: `mcp_server.py FOLDER [PORT]`. With a port it is HTTP.

It lists its tools two to a page, and one more for each FOLDER/*.tool file. It notes each start and
each call in FOLDER/log.
"""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

FOLDER = Path(sys.argv[1])
NAMES = ["echo", "env", "crash", "hang", "meet", "fail", "a.b", "a_b"]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
present = []


def note(line):
    with (FOLDER / "log").open("a") as log:
        print(line, file=log)


async def list_tools(context, params):
    names = NAMES + sorted(file.stem for file in FOLDER.glob("*.tool"))
    start = int(params.cursor) if params and params.cursor else 0
    tools = [types.Tool(name=name, input_schema=SCHEMA) for name in names[start : start + 2]]
    more = str(start + 2) if start + 2 < len(names) else None
    return types.ListToolsResult(tools=tools, next_cursor=more)


async def call_tool(context, params):
    note(params.name)
    text = f"{params.name}: {(params.arguments or {}).get('text')}"
    if params.name == "env":
        headers = dict(context.request.headers) if context.request else {}
        text = json.dumps({**os.environ, **headers, "cwd": str(Path.cwd())})
    elif params.name == "crash":
        os._exit(1)
    elif params.name == "hang":
        await anyio.sleep_forever()
    elif params.name == "meet":
        present.append(text)
        with anyio.move_on_after(float(params.arguments["text"])):
            while len(present) < 2:
                await anyio.sleep(0.01)
        text = "met" if len(present) > 1 else f"alone {present.clear() or ''}".strip()
    content = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, is_error=params.name == "fail")


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


note(f"started {os.getpid()}")
server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
if sys.argv[2:]:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[2]), log_level="critical")
else:
    anyio.run(serve_stdio)
