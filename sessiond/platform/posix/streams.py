"""Unix sockets on an event loop: binding one, accepting clients, and a client's own end."""

import hashlib
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketListener, SocketStream

assert sys.platform != "win32"

from sessiond.platform import files
from sessiond.platform.errors import AddressTaken, AddressUnusable
from sessiond.platform.posix import sockets

Listening = socket.socket

_FIRST_INHERITED_FD = 3


class _ClientStream(ByteStream):
    """A socket whose reader can be cancelled, or closed by another task, at any moment."""

    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream
        self._socket = stream.extra(SocketAttribute.raw_socket)
        self._is_closed = False

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if self._is_closed:
            raise anyio.ClosedResourceError
        # The stream's own wait prints a traceback in the app if it is ended as data arrives.
        await anyio.wait_readable(self._socket)
        return await self._stream.receive(max_bytes)

    async def send(self, item: bytes) -> None:
        await self._stream.send(item)

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            anyio.notify_closing(self._socket)
        await self._stream.aclose()


async def connect(path: Path) -> ByteStream:
    """Connect to a daemon. `ConnectionRefusedError` means that one crashed and left its socket."""
    return _ClientStream(await anyio.connect_unix(sockets.address_of(path)))


@contextmanager
def listening_at(path: Path) -> Iterator[Listening]:
    """Listen on `path` for this user only, and remove it afterwards.

    A path too long for a socket becomes a link to a short one, which clients follow.
    """
    with socket.socket(socket.AF_UNIX) as listening, ExitStack() as stack:
        address = _short_address(path) if sockets.is_too_long(path) else path
        for name in {address, path}:
            _remove_stale(name)
        listening.bind(bytes(address))
        address.chmod(0o600)  # Nobody can connect before listen().
        listening.listen(1024)
        stack.callback(_remove_own, address, files.file_id(address))
        if address != path:
            path.symlink_to(address)
            stack.callback(_remove_own, path, files.file_id(address))
        yield listening


def inherited() -> Listening | None:
    """Return the socket that systemd passed, if it started this process by socket activation."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or not os.environ.get("LISTEN_FDS"):
        return None
    passed = socket.socket(fileno=_FIRST_INHERITED_FD)
    passed.set_inheritable(False)
    return passed


async def acceptor(listening: Listening) -> SocketListener:
    """Return what accepts connections. Closing it leaves `listening` open."""
    return await SocketListener.from_socket(listening.dup())


def is_own_user(stream: ByteStream) -> bool:
    """Whether an accepted connection is from the user of this process."""
    return sockets.peer_user_id(stream.extra(SocketAttribute.raw_socket)) == files.user_id()


def peer_has_closed(stream: ByteStream) -> bool:
    """Whether the other end can no longer receive. It may have stopped sending long before."""
    try:
        stream.extra(SocketAttribute.raw_socket).send(b"")
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return False


def _short_address(path: Path) -> Path:
    folder = Path(f"/tmp/sessiond-{files.user_id()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or not files.is_own(folder) or files.exposure(folder):
        raise AddressUnusable(f"{folder} is not a private folder.", "Set a short SESSIOND_SOCKET.")
    return folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.sock"


def _remove_own(path: Path, own: files.FileId | None) -> None:
    """Remove a socket's name, unless it has become another daemon's."""
    with suppress(OSError):
        if files.file_id(path) in (own, None):
            path.unlink()


def _remove_stale(path: Path) -> None:
    with socket.socket(socket.AF_UNIX) as probe:
        address = bytes(path.resolve() if path.is_symlink() else path)
        if path.exists() and probe.connect_ex(address) == 0:
            raise AddressTaken
    path.unlink(missing_ok=True)
