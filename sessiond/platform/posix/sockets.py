"""Unix sockets: their addresses, connecting, and who is at the other end."""

import select
import socket
import struct
import sys
from pathlib import Path

assert sys.platform != "win32"

_MAX_SOCKET_PATH = 100
"""Kernels stop at 104 to 108 bytes."""

Connection = socket.socket


def is_too_long(path: Path) -> bool:
    return len(bytes(path)) > _MAX_SOCKET_PATH


def is_socket(path: Path) -> bool:
    return path.is_socket()


def address_of(path: Path) -> Path:
    """Return where to connect. A path that is too long for a socket is a link to a short one."""
    return path.resolve() if is_too_long(path) else path


def connect(path: Path, timeout_s: float | None = None) -> Connection:
    """Connect to a daemon. `ConnectionRefusedError` means that one crashed and left its socket."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout_s)
    try:
        connection.connect(bytes(address_of(path)))
    except OSError:
        connection.close()
        raise
    return connection


def make_temporary_folder() -> Path:
    """Make a private folder whose path leaves room for a socket's name."""
    import tempfile

    short_enough = len(tempfile.gettempdir()) < _MAX_SOCKET_PATH - 40
    return Path(tempfile.mkdtemp(prefix="sessiond-", dir=None if short_enough else "/tmp"))


def host_for_child(folder: Path) -> str:
    """Return where a child's HTTP server should listen, given a private folder."""
    return str(folder / "model.sock")


def peer_user_id(peer: socket.socket) -> int:
    """Ask the kernel which user is at the other end of a connection."""
    if sys.platform == "linux":
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)  # pid, uid, gid
    else:
        credentials = peer.getsockopt(0, socket.LOCAL_PEERCRED, 76)  # version, uid, groups
    return int(struct.unpack_from("II", credentials)[1])


def is_readable(descriptor: int) -> bool:
    """Whether a socket or a pipe has data waiting, or was closed at the other end."""
    watch = select.poll()
    watch.register(descriptor, select.POLLIN)
    return bool(watch.poll(0))
