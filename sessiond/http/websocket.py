"""/rpc: the socket's protocol over a WebSocket, one frame to a message."""

from contextlib import suppress

import anyio
from anyio.abc import ByteStream
from starlette.websockets import WebSocket, WebSocketDisconnect

from sessiond.core.errors import Unavailable
from sessiond.http import errors
from sessiond.server.connection import Connection
from sessiond.server.methods import Daemon
from sessiond.store.queries import tokens

_SUBPROTOCOL = "sessiond"

_LOOK_AT_TOKEN_S = 1.0
_REVOKED = 1008
_CLOSED = (WebSocketDisconnect, RuntimeError)


class _Lines(ByteStream):
    """A WebSocket as the stream of lines that a `Connection` serves."""

    def __init__(self, socket: WebSocket) -> None:
        self.is_gone = False
        self._socket = socket

    async def receive(self, max_bytes: int = 0) -> bytes:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            self.is_gone = True
            raise anyio.EndOfStream
        data = message.get("bytes") or (message.get("text") or "").encode()
        return data.replace(b"\n", b" ") + b"\n"  # A message may be JSON of several lines.

    async def send(self, item: bytes) -> None:
        try:
            for frame in item.splitlines():
                await self._socket.send_text(frame.decode())
        except _CLOSED:
            raise anyio.BrokenResourceError from None

    async def send_eof(self) -> None:
        await self.aclose()

    async def aclose(self, code: int = 1000) -> None:
        with suppress(*_CLOSED):
            await self._socket.close(code)


async def serve(daemon: Daemon, socket: WebSocket) -> None:
    """Serve one client until it leaves, or its token is revoked."""
    token: tokens.Token = socket.scope["token"]
    if not token.admin:
        hint = "Make one with `sessiond token create --admin`."
        raise errors.refusal(403, "admin_token_needed", "/rpc needs an admin token.", hint)
    await socket.accept(_SUBPROTOCOL if _SUBPROTOCOL in socket.scope["subprotocols"] else None)
    lines = _Lines(socket)

    async def close_once_revoked() -> None:
        await _wait_for_revocation(daemon, token)
        await lines.aclose(_REVOKED)
        tasks.cancel_scope.cancel()

    daemon.connections += 1
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(close_once_revoked)
            await Connection(daemon, lines, lambda: lines.is_gone).serve()
            tasks.cancel_scope.cancel()
    finally:
        daemon.connections -= 1


async def _wait_for_revocation(daemon: Daemon, token: tokens.Token) -> None:
    """Wait until a token is gone. It asks the database, since another daemon may revoke it."""
    while True:
        await daemon.host.clock.sleep(_LOOK_AT_TOKEN_S)
        with suppress(Unavailable):
            if not await daemon.host.database.read(tokens.exists, token.id):
                return
