"""One request at a time on a blocking socket, answered as plain JSON.

For the commands that must start quickly: pydantic and an event loop take far longer to import
than the daemon takes to answer.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from sessiond.client import older_daemon
from sessiond.core.errors import SessiondError, Unavailable
from sessiond.platform import sockets
from sessiond.protocol import framing, rpc


def call(
    path: Path, method: str, params: dict[str, Any], timeout_s: float | None = None
) -> dict[str, Any]:
    """Call a method on a new connection, leaving out the parameters that are None."""
    given = {name: value for name, value in params.items() if value is not None}
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": given}
    try:
        with sockets.connect(path, timeout_s) as connection, connection.makefile("rb") as lines:
            connection.sendall(framing.encode(request))
            answer = json.loads(lines.readline())
    except (OSError, ValueError):
        raise Unavailable(
            f"The daemon on {path} did not answer.", "Check `sessiond status`, then try again."
        ) from None
    if error := answer.get("error"):
        refusal = rpc.read_error(error["message"], error.get("data") or {})
        if older_daemon.may_be_outdated(method, refusal):
            with suppress(SessiondError):
                version = call(path, "initialize", {}, timeout_s)["version"]
                refusal = older_daemon.explained(method, refusal, version)
        raise refusal
    return dict(answer["result"])
