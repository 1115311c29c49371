"""An MCP server on stdio without the SDK, which takes seconds to import: `FILE FOLDER`.

Its tools repeat their `text`. It notes each start in FOLDER/log.
"""

import json
import os
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "plain", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": about | {"protocolVersion": params["protocolVersion"]}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": n, "inputSchema": SCHEMA} for n in ("a_b", "echo")]}}
    if method == "tools/call":
        text = f"{params['name']}: {params['arguments'].get('text')}"
        return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    with Path(sys.argv[1], "log").open("a") as log:
        print("started", os.getpid(), file=log)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            body = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
