"""The Unix socket: binding it or inheriting it from systemd, and letting in only our own user."""

import hashlib
import logging
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import SocketAttribute, SocketListener, SocketStream, TaskGroup

from sessiond.core.errors import ConfigError, Conflict, loggable
from sessiond.platform import files, sockets
from sessiond.server.connection import Connection
from sessiond.server.methods import Daemon

log = logging.getLogger(__name__)

_FIRST_INHERITED_FD = 3


def inherited_socket() -> socket.socket | None:
    """Return the socket that systemd passed, if it started this process by socket activation."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or not os.environ.get("LISTEN_FDS"):
        return None
    inherited = socket.socket(fileno=_FIRST_INHERITED_FD)
    inherited.set_inheritable(False)
    return inherited


@contextmanager
def bound_socket(path: Path) -> Iterator[socket.socket]:
    """Listen on `path`, and remove it afterwards.

    A path too long for a socket becomes a link to a short one, which clients follow.
    """
    with ExitStack() as stack:
        listening = stack.enter_context(sockets.new_socket())
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            address = _short_address(path) if sockets.is_too_long(path) else path
            for name in {address, path}:
                _remove_stale(name)
            sockets.listen_privately(listening, address)
            stack.callback(_remove_own, address, files.file_id(address))
            if address != path:
                path.symlink_to(address)
                stack.callback(_remove_own, path, files.file_id(address))
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on {path}: {error.strerror}.", "Choose another SESSIOND_SOCKET."
            ) from None
        yield listening


async def accept_forever(listening: socket.socket, daemon: Daemon) -> None:
    """Accept connections, and serve each in a task of its own."""
    async with anyio.create_task_group() as connections:
        await accept_into(connections, listening, daemon)


async def accept_into(connections: TaskGroup, listening: socket.socket, daemon: Daemon) -> None:
    """Accept connections until cancelled. They are served in a task group that may outlive that."""
    async with await SocketListener.from_socket(listening.dup()) as listener:
        while True:
            try:
                connections.start_soon(_serve, await listener.accept(), daemon)
            except (
                OSError,
                anyio.BrokenResourceError,
            ) as error:  # Out of descriptors, most likely.
                log.warning("[server] cannot accept a connection: %r", error.__cause__ or error)
                await anyio.sleep(0.5)


async def _serve(stream: SocketStream, daemon: Daemon) -> None:
    daemon.connections += 1
    try:
        raw = stream.extra(SocketAttribute.raw_socket)
        if sockets.peer_user_id(raw) == files.user_id():
            await Connection(daemon, stream, lambda: sockets.peer_has_closed(raw)).serve()
        else:
            log.warning("[server] refused a connection from another user")
    except Exception as error:
        log.error("[server] a connection failed: %s", loggable(error))
    finally:
        daemon.connections -= 1
        await anyio.aclose_forcefully(stream)


def _short_address(path: Path) -> Path:
    folder = sockets.short_folder()
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or not files.is_own(found) or files.is_open_to_others(found):
        raise ConfigError(f"{folder} is not a private folder.", "Set a short SESSIOND_SOCKET.")
    return folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.sock"


def _remove_own(path: Path, own: files.FileId | None) -> None:
    """Remove a socket's name, unless it has become another daemon's."""
    with suppress(OSError):
        if files.file_id(path) in (own, None):
            path.unlink()


def _remove_stale(path: Path) -> None:
    if path.exists() and not path.is_socket():
        raise ConfigError(f"{path} exists and is not a socket.", "Choose another SESSIOND_SOCKET.")
    with sockets.new_socket() as probe:
        address = bytes(path.resolve() if path.is_symlink() else path)
        if path.exists() and probe.connect_ex(address) == 0:
            raise Conflict(
                f"Another daemon is listening on {path}.", "Stop it with `sessiond stop`."
            )
    path.unlink(missing_ok=True)
