"""Serves the routes with uvicorn, on the daemon's own event loop."""

import errno
import socket
from contextlib import AbstractContextManager, nullcontext

import anyio
import uvicorn
from anyio.abc import TaskStatus

from sessiond.config.addresses import listening_socket
from sessiond.core.errors import ConfigError
from sessiond.http.guard import Guard
from sessiond.http.routes import application
from sessiond.server.methods import Daemon

_KEEP_ALIVE_S = 120
"""Longer than clients keep an idle connection, so none sends a request on one that is closing."""
_REQUEST_GRACE_S, _STOP_S = 0.5, 2.0


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave the signals to the daemon."""
        return nullcontext()


async def serve(daemon: Daemon, address: str, task_status: TaskStatus[str]) -> None:
    """Listen on `address`, report the URL, and serve until cancelled."""
    guard = Guard(daemon, application(daemon))
    config = uvicorn.Config(
        guard,
        http="httptools",
        ws="websockets-sansio",
        ws_max_size=2 * daemon.host.config.settings.limits.max_frame_bytes,
        ws_per_message_deflate=False,
        ws_ping_interval=None,
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        log_config=None,
        log_level="critical",  # Its lines quote what clients send. The guard logs faults.
        access_log=False,
    )
    server, serving = _Server(config), anyio.CancelScope(shield=True)

    async def run() -> None:
        with serving:
            await server.serve([listening])

    with bound(address) as listening:
        host, port = listening.getsockname()[:2]
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            try:
                task_status.started(f"http://{f'[{host}]' if ':' in host else host}:{port}")
                await anyio.sleep_forever()
            finally:
                guard.end_requests(anyio.current_time() + _REQUEST_GRACE_S)
                server.should_exit, serving.deadline = True, anyio.current_time() + _STOP_S


def bound(address: str) -> socket.socket:
    """Bind an address, or raise an error that says why it cannot be had."""
    try:
        return listening_socket(address)
    except OSError as error:
        why = "Address already in use" if error.errno == errno.EADDRINUSE else error.strerror or ""
        raise ConfigError(
            f"Cannot listen on {address}: {why.partition(' (')[0]}.",
            "Choose another port for `listen` under [http], or 0 for any that is free.",
        ) from None
