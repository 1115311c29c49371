"""Lets a command reach the running daemon, even just after its socket's file was removed."""

import time

from sessiond.config.paths import Paths
from sessiond.core.errors import Conflict
from sessiond.store.sqlite import file_lock

_PATIENCE_S = 3.0
"""A daemon looks at its socket each second."""


def wait_for_socket() -> None:
    """Wait a little, if a daemon has the database and there is no socket."""
    paths, deadline = Paths.from_environment(), time.monotonic() + _PATIENCE_S
    while not paths.socket.exists() and file_lock.owner(paths) == file_lock.DAEMON:
        if time.monotonic() > deadline:
            raise Conflict(
                f"A daemon has {paths.database}, but does not listen on {paths.socket}.",
                "Set SESSIOND_SOCKET to the socket that it was given, or see its log.",
            )
        time.sleep(0.05)
