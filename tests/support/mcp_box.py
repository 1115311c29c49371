"""Gives a daemon mcp_server.py as its MCP server "box", and reads that server's log."""

import sys

from tests.support.samples import MCP_SERVER


def start_with_box(daemon, permissions=None, **server):
    """Start the daemon with the server, whose settings `server` adds to."""
    own = (
        {}
        if "url" in server
        else {"command": sys.executable, "args": [MCP_SERVER, str(daemon.home)]}
    )
    return daemon.start(
        mcp_servers={"box": own | server},
        agent={"mcp_servers": ["box"]},
        agents={"plain": {}},
        tools={"permissions": {"box.*": "allow"} if permissions is None else permissions},
    )


def noted(daemon):
    """What the server has logged: each start, and the name of each tool that was called."""
    log = daemon.home / "log"
    return [line.split()[0] for line in log.read_text().splitlines()] if log.exists() else []
