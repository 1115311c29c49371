"""Named pipes that only one user can use, and the file that says where a daemon's is.

That file stands where a Unix socket would. It holds the pipe's name, which is new each time, and
a random proof. The daemon's first line on each connection repeats the proof, for clients that
cannot ask the kernel whose pipe it is. Others can list the name, but can read neither the file nor
the pipe.
"""

import errno
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

assert sys.platform == "win32"

import win32con
import win32file
import win32pipe
import winerror

from sessiond.platform.windows import security
from sessiond.platform.windows.calls import os_errors
from sessiond.platform.windows.files import once_free

BUSY_PAUSE_S = 0.002

_PREFIX = "\\\\.\\pipe\\sessiond-"
_NAME = re.compile(re.escape(_PREFIX) + "[0-9a-f]{32}")
_BUFFER_BYTES = 2**16
_FIRST_INSTANCE, _REJECT_REMOTE_CLIENTS = 0x80000, 0x8
_IDENTIFICATION_ONLY = win32con.SECURITY_SQOS_PRESENT | 0x10000
"""Whoever has the other end may learn who we are, and cannot act as us."""


class Address(NamedTuple):
    """What the file holds."""

    pipe: str
    proof: str

    @classmethod
    def new(cls) -> "Address":
        return cls(_PREFIX + os.urandom(16).hex(), os.urandom(32).hex())

    @classmethod
    def read(cls, path: Path) -> "Address":
        if path.is_file():
            with once_free(lambda: path.open("rb")) as file:
                text = file.read(1000)
            with suppress(ValueError, KeyError, TypeError):
                found = json.loads(text)
                if _NAME.fullmatch(found["pipe"]):  # Never a file, or a pipe of another machine.
                    return cls(found["pipe"], found["proof"])
        path.stat()
        raise ConnectionRefusedError(errno.ECONNREFUSED, "It names no pipe", str(path))

    @property
    def text(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"

    @property
    def greeting(self) -> bytes:
        hello = {"jsonrpc": "2.0", "method": "hello", "params": {"proof": self.proof}}
        return json.dumps(hello, separators=(",", ":")).encode() + b"\n"


def new_instance(address: Address, *, is_first: bool) -> Any:
    """Make the server's end of a pipe, for one client. The first fails if the name is taken."""
    access = win32pipe.PIPE_ACCESS_DUPLEX | win32file.FILE_FLAG_OVERLAPPED
    with os_errors(address.pipe):
        return win32pipe.CreateNamedPipe(
            address.pipe,
            access | _FIRST_INSTANCE if is_first else access,
            win32pipe.PIPE_TYPE_BYTE | _REJECT_REMOTE_CLIENTS,
            win32pipe.PIPE_UNLIMITED_INSTANCES,
            _BUFFER_BYTES,
            _BUFFER_BYTES,
            0,
            security.attributes(f"O:{security.user()}D:P(A;;FA;;;{security.user()})"),
        )


def try_to_open(path: Path) -> tuple[Any, Address] | None:
    """Open a client's end of this user's pipe, or return None if the daemon is not ready."""
    address = Address.read(path)
    access = win32file.GENERIC_READ | win32file.GENERIC_WRITE
    how = win32file.FILE_FLAG_OVERLAPPED | _IDENTIFICATION_ONLY
    try:
        with os_errors(path):
            handle = win32file.CreateFile(
                address.pipe, access, 0, None, win32file.OPEN_EXISTING, how, None
            )
            owner = security.owner_of(handle)
    except FileNotFoundError:
        if Address.read(path) != address:  # It raises if the daemon has just stopped.
            return None
        raise ConnectionRefusedError(errno.ECONNREFUSED, "Its pipe has gone", str(path)) from None
    except OSError as error:
        if error.winerror == winerror.ERROR_PIPE_BUSY:
            return None
        raise
    if owner != security.user():
        handle.Close()
        raise PermissionError(errno.EACCES, "Its pipe is another user's", str(path))
    return handle, address
