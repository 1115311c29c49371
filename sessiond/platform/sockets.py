"""Unix sockets: their addresses, connecting, listening, and who is at the other end.

The commands that must start quickly use this module, so anyio and tempfile are imported on use.
"""

import select
import socket
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sessiond.platform.files import user_id

if TYPE_CHECKING:
    from anyio.abc import SocketStream

MAX_SOCKET_PATH = 100
"""Kernels stop at 104 to 108 bytes."""


def is_too_long(path: Path) -> bool:
    return len(bytes(path)) > MAX_SOCKET_PATH


def address_of(path: Path) -> Path:
    """Return where to connect. A path that is too long for a socket is a link to a short one."""
    return path.resolve() if is_too_long(path) else path


def short_folder() -> Path:
    """Return this user's folder for sockets whose own paths are too long. It may not exist."""
    return Path(f"/tmp/sessiond-{user_id()}")


def make_temporary_folder() -> Path:
    """Make a private folder whose path leaves room for a socket's name."""
    import tempfile

    short_enough = len(tempfile.gettempdir()) < MAX_SOCKET_PATH - 40
    return Path(tempfile.mkdtemp(prefix="sessiond-", dir=None if short_enough else "/tmp"))


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX)


async def connect_stream(address: str | Path) -> "SocketStream":
    import anyio

    return await anyio.connect_unix(address)


def listen_privately(listening: socket.socket, address: Path) -> None:
    """Bind and listen at an address that only this user can connect to."""
    listening.bind(bytes(address))
    address.chmod(0o600)  # Nobody can connect before listen().
    listening.listen(1024)


def peer_user_id(peer: socket.socket) -> int:
    """Ask the kernel which user is at the other end of a connection."""
    if sys.platform == "linux":
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)  # pid, uid, gid
    else:
        credentials = peer.getsockopt(0, socket.LOCAL_PEERCRED, 76)  # version, uid, groups
    return int(struct.unpack_from("II", credentials)[1])


def peer_has_closed(connection: socket.socket) -> bool:
    """Whether the other end can no longer receive. It may have stopped sending long before."""
    try:
        connection.send(b"")
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return False


def is_readable(descriptor: int) -> bool:
    """Whether a socket or a pipe has data waiting, or was closed at the other end."""
    watch = select.poll()
    watch.register(descriptor, select.POLLIN)
    return bool(watch.poll(0))
