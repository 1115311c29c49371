"""A blocking connection on a named pipe, with the methods of a socket."""

import errno
import io
import select
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, Self

assert sys.platform == "win32"

import pywintypes
import win32event
import win32file
import winerror

from sessiond.platform.windows import pipes
from sessiond.platform.windows.calls import os_errors

_LOOK_FOR_CTRL_C_MS = 200
_GONE = (winerror.ERROR_BROKEN_PIPE, winerror.ERROR_NO_DATA, winerror.ERROR_PIPE_NOT_CONNECTED)


class Connection:
    """One end of a pipe. One thread may read while another writes, and any may close it."""

    def __init__(self, handle: Any, timeout_s: float | None = None, unwanted: int = 0) -> None:
        """The first `unwanted` bytes that arrive are dropped."""
        self.handle = handle
        self._timeout_s = timeout_s
        self._unwanted = unwanted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        self.handle.Close()

    def fileno(self) -> int:
        return int(self.handle)

    def settimeout(self, seconds: float | None) -> None:
        self._timeout_s = seconds

    def makefile(self, mode: Literal["rb"]) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self), 2**16)

    def recv(self, size: int) -> bytes:
        """Read some bytes, or none once the other end has closed."""
        buffer = win32file.AllocateReadBuffer(size)
        with suppress(BrokenPipeError):
            while True:
                count = self._finish(win32file.ReadFile, buffer)
                if data := self.wanted_of(bytes(buffer[:count])):
                    return data
        return b""

    def sendall(self, data: bytes) -> None:
        while data:
            data = data[self._finish(win32file.WriteFile, data) :]

    def wanted_of(self, data: bytes) -> bytes:
        """Return what is left of bytes that were just read, once the greeting is dropped."""
        dropped = min(self._unwanted, len(data))
        self._unwanted -= dropped
        return data[dropped:]

    def _finish(self, begin: Callable[..., object], buffer: Any) -> int:
        """Begin a read or a write, wait for its end, and return how many bytes it moved."""
        deadline = None if self._timeout_s is None else time.monotonic() + self._timeout_s
        work, done = pywintypes.OVERLAPPED(), win32event.CreateEvent(None, True, False, None)
        work.hEvent = done
        try:
            with os_errors(), closing(done):
                begin(self.handle, buffer, work)
                try:
                    while win32event.WaitForSingleObject(done, _LOOK_FOR_CTRL_C_MS):
                        if deadline is not None and time.monotonic() > deadline:
                            raise TimeoutError(errno.ETIMEDOUT, "timed out")
                except BaseException:  # The kernel must let go of the buffer before it is freed.
                    with suppress(pywintypes.error):
                        win32file.CancelIo(self.handle)
                    win32event.WaitForSingleObject(done, win32event.INFINITE)
                    raise
                return int(win32file.GetOverlappedResult(self.handle, work, False))
        except OSError as error:
            if error.winerror in _GONE:
                raise BrokenPipeError(errno.EPIPE, error.strerror) from None
            raise


class _Reader(io.RawIOBase):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._connection.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def is_too_long(path: Path) -> bool:
    return False


def is_socket(path: Path) -> bool:
    """Whether it is a file that names a pipe."""
    with suppress(OSError):
        return bool(pipes.Address.read(path))
    return False


def connect(path: Path, timeout_s: float | None = None) -> Connection:
    """Connect to a daemon. `ConnectionRefusedError` means that one crashed and left its file."""
    began = time.monotonic()
    while not (connection := try_to_connect(path, timeout_s)):
        if timeout_s is not None and time.monotonic() > began + timeout_s:
            raise TimeoutError(errno.ETIMEDOUT, "timed out", str(path))
        time.sleep(pipes.BUSY_PAUSE_S)
    return connection


def try_to_connect(path: Path, timeout_s: float | None = None) -> Connection | None:
    """Connect if the daemon is ready. The kernel vouches for it, so its greeting is passed over."""
    opened = pipes.try_to_open(path)
    return opened and Connection(opened[0], timeout_s, len(opened[1].greeting))


def make_temporary_folder() -> Path:
    import tempfile

    return Path(tempfile.mkdtemp(prefix="sessiond-"))


def host_for_child(folder: Path) -> str:
    """Return where a child's HTTP server should listen. Python has no Unix sockets here."""
    return "127.0.0.1"


def is_readable(descriptor: int) -> bool:
    """Whether a socket has data waiting, or was closed at the other end."""
    return bool(select.select([descriptor], [], [], 0)[0])
