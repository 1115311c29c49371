"""A real MCP server: `mcp_server.py FOLDER [bare | sdk | PORT]`.

With `sdk` it is built on the official SDK, and with a port it serves HTTP on that. Otherwise it
speaks the protocol by itself, since the SDK takes seconds to import.

It lists its tools two to a page, and one more for each FOLDER/*.tool file. It notes each start and
each call in FOLDER/log. Its instructions are in FOLDER/instructions. If FOLDER/result exists, that
JSON is the result of any call. If FOLDER/progress exists, a call first reports progress that many
times, a twentieth of a second apart.
Over HTTP, if FOLDER/refuse exists, it answers every request with
the status that is written there.
"""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

FOLDER, KIND = Path(sys.argv[1]), [*sys.argv, "bare"][2]
NAMES = ["echo", "env", "crash", "hang", "meet", "fail", "a.b", "a_b"]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
present = []


def note(line):
    with (FOLDER / "log").open("a") as log:
        print(line, file=log)


def given(name):
    return (FOLDER / name).read_text() if (FOLDER / name).exists() else None


def list_tools(cursor):
    names = NAMES + sorted(file.stem for file in FOLDER.glob("*.tool"))
    start = int(cursor or 0)
    tools = [{"name": name, "inputSchema": SCHEMA} for name in names[start : start + 2]]
    return {"tools": tools} | ({"nextCursor": str(start + 2)} if start + 2 < len(names) else {})


async def call_tool(name, arguments, headers):
    note(name)
    if given("result"):
        return json.loads(given("result"))
    text = f"{name}: {(arguments or {}).get('text')}"
    if name == "env":
        text = json.dumps({**os.environ, **headers, "cwd": str(Path.cwd())})
    elif name == "crash":
        os._exit(1)
    elif name == "hang":
        await asyncio.Event().wait()
    elif name == "meet":
        present.append(text)
        with suppress(TimeoutError):
            async with asyncio.timeout(float(arguments["text"])):
                while len(present) < 2:
                    await asyncio.sleep(0.01)
        text = "met" if len(present) > 1 else f"alone {present.clear() or ''}".strip()
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


async def report_progress(params):
    total, token = int(given("progress") or 0), params.get("_meta", {}).get("progressToken")
    for done in range(total):
        said = {"progressToken": token, "progress": done, "total": total, "message": f"step {done}"}
        notice = {"jsonrpc": "2.0", "method": "notifications/progress", "params": said}
        print(json.dumps(notice), flush=True)
        await asyncio.sleep(0.05)


async def answer(request):
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
            about |= {"instructions": given("instructions")} if given("instructions") else {}
            reply = {"result": about | {"protocolVersion": "2025-06-18"}}
        case "tools/list":
            reply = {"result": list_tools(params.get("cursor"))}
        case "tools/call":
            await report_progress(params)
            reply = {"result": await call_tool(params["name"], params.get("arguments"), {})}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


async def serve_bare():
    answering = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        if "id" in (request := json.loads(line)):
            answering.append(asyncio.create_task(answer(request)))


async def serve_on_sdk():
    import uvicorn
    from mcp import types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server
    from starlette.responses import PlainTextResponse

    async def listing(context, params):
        return types.ListToolsResult.model_validate(list_tools(params and params.cursor))

    async def calling(context, params):
        headers = dict(context.request.headers) if context.request else {}
        result = await call_tool(params.name, params.arguments, headers)
        return types.CallToolResult.model_validate(result)

    async def guarded(scope, receive, send):
        is_refused = scope["type"] == "http" and given("refuse")
        answering = PlainTextResponse("private words", int(is_refused)) if is_refused else app
        await answering(scope, receive, send)

    said = given("instructions")
    server = Server("test", instructions=said, on_list_tools=listing, on_call_tool=calling)
    if KIND == "sdk":
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())
    else:
        app = server.streamable_http_app()
        config = uvicorn.Config(guarded, port=int(KIND), log_level="critical")
        await uvicorn.Server(config).serve()


note(f"started {os.getpid()}")
asyncio.run(serve_bare() if KIND == "bare" else serve_on_sdk())
