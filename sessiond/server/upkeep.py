"""Serves a daemon's socket, and looks each second at whether its files are still there."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from sessiond.core.clock import Clock
from sessiond.core.errors import Busy, ConfigError, Conflict
from sessiond.platform.streams import Listening
from sessiond.server import listener
from sessiond.server.daemon_socket import DaemonSocket
from sessiond.server.methods import Daemon
from sessiond.store.database import Database

log = logging.getLogger(__name__)

INTERVAL_S = 1.0


async def serve_and_watch(
    daemon: Daemon,
    sockets: DaemonSocket,
    database: Database,
    take_locks: Callable[[], None],
    clock: Clock,
) -> None:
    """Accept connections, and put back the locks and the socket if they are removed.

    If another process has taken the data folder meanwhile, the daemon stops.
    """

    def renew() -> tuple[Path, Listening] | None:
        with suppress(ConfigError):  # The folder cannot be made now. Clients should still be told.
            take_locks()
        return sockets.renew()

    async with anyio.create_task_group() as tasks:
        accepting = {sockets.path: _accept(tasks, sockets.first, daemon)}
        while True:
            await clock.sleep(INTERVAL_S)
            await database.check_files()
            try:
                renewed = await anyio.to_thread.run_sync(renew)
            except (Busy, Conflict):
                log.warning("[daemon] its data folder was removed, and the new one has an owner")
                daemon.stop()
                return
            if renewed:
                path, listening = renewed
                if path in accepting:
                    accepting[path].cancel()
                accepting[path] = _accept(tasks, listening, daemon)


def _accept(tasks: TaskGroup, listening: Listening, daemon: Daemon) -> anyio.CancelScope:
    """Start accepting. Cancelling the scope ends that, and leaves the connections open."""
    scope = anyio.CancelScope()

    async def accept() -> None:
        with scope:
            await listener.accept_into(tasks, listening, daemon)

    tasks.start_soon(accept)
    return scope
