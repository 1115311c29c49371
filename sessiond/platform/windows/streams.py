"""Named pipes on an event loop: making one, accepting clients, and a client's own end."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio.abc import ByteStream

assert sys.platform == "win32"

from sessiond.platform import files
from sessiond.platform.errors import AddressTaken
from sessiond.platform.windows import pipes, sockets
from sessiond.platform.windows.sockets import Connection

_T = TypeVar("_T")


class _PipeStream(ByteStream):
    """One end of a pipe. Cancelling a read loses nothing: the next one takes it up.

    Only a proactor loop can wait on a pipe. On another, such as Jupyter's, threads do.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._loop = asyncio.get_running_loop()
        self._threads = anyio.CapacityLimiter(2)
        self._reading: asyncio.Task[bytes] | None = None
        self._writing: asyncio.Task[None] | None = None
        self._is_closed = False

    async def receive(self, max_bytes: int = 65536) -> bytes:
        self._reading = self._reading or self._begin(self._read, max_bytes)
        data, self._reading = await self._outcome(self._reading), None
        if not data:
            raise anyio.EndOfStream
        return data

    async def send(self, item: bytes) -> None:
        if self._writing:
            await self._outcome(self._writing)
        self._writing = self._begin(self._write, item)
        await self._outcome(self._writing)
        self._writing = None

    async def send_eof(self) -> None:
        raise NotImplementedError("A pipe cannot be half closed.")

    async def aclose(self) -> None:
        self._is_closed = True
        for work in (self._reading, self._writing):
            if work:
                work.cancel()
        self.connection.close()  # What was written stays there for the other end to read.

    def _begin(self, work: Callable[[Any], Any], argument: object) -> asyncio.Task[Any]:
        if self._is_closed:
            raise anyio.ClosedResourceError
        task: asyncio.Task[Any] = self._loop.create_task(work(argument))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _outcome(self, work: asyncio.Task[_T]) -> _T:
        await asyncio.wait([work])
        if self._is_closed or work.cancelled():
            raise anyio.ClosedResourceError
        try:
            return work.result()
        except OSError as error:
            raise anyio.BrokenResourceError from error

    async def _read(self, size: int) -> bytes:
        if not isinstance(self._loop, asyncio.ProactorEventLoop):
            return await self._on_thread(self.connection.recv, size)
        pipe: Any = self.connection
        with suppress(BrokenPipeError):
            while data := await self._loop.sock_recv(pipe, size):
                if wanted := self.connection.wanted_of(data):
                    return wanted
        return b""

    async def _write(self, data: bytes) -> None:
        pipe: Any = self.connection
        if not isinstance(self._loop, asyncio.ProactorEventLoop):
            await self._on_thread(self.connection.sendall, data)
        elif data:
            await self._loop.sock_sendall(pipe, data)

    def _on_thread(self, call: Callable[[Any], _T], argument: object) -> Awaitable[_T]:
        return anyio.to_thread.run_sync(
            call, argument, abandon_on_cancel=True, limiter=self._threads
        )


class Listening:
    """A pipe's name, held without a break by an instance that waits for the next client."""

    def __init__(self) -> None:
        self.address = pipes.Address.new()
        self._changing = threading.Lock()
        self._waiting: Connection | None = self._instance(is_first=True)

    def close(self) -> None:
        with self._changing:
            if self._waiting:
                self._waiting.close()
            self._waiting = None

    async def accept(self) -> ByteStream:
        """Wait for a client, and greet it. Once this is closed, it waits for ever."""
        loop: Any = asyncio.get_running_loop()
        if waiting := self._waiting:
            with suppress(OSError):  # The client has left already. What it sent can still be read.
                await loop._proactor.accept_pipe(waiting)  # The public way sets no access list.
        with self._changing:
            if self._waiting:
                self._waiting = self._instance(is_first=False)
        while not (waiting and self._waiting):
            await anyio.sleep_forever()
        stream = _PipeStream(waiting)
        with suppress(anyio.BrokenResourceError), anyio.CancelScope(shield=True):
            await stream.send(self.address.greeting)
        return stream

    def _instance(self, *, is_first: bool) -> Connection:
        return Connection(pipes.new_instance(self.address, is_first=is_first))


async def connect(path: Path) -> ByteStream:
    """Connect to a daemon. `ConnectionRefusedError` means that one crashed and left its file."""
    while not (connection := sockets.try_to_connect(path)):
        await anyio.sleep(pipes.BUSY_PAUSE_S)
    return _PipeStream(connection)


@contextmanager
def listening_at(path: Path) -> Iterator[Listening]:
    """Make a pipe for this user only, and name it in the file `path` until the block ends."""
    with suppress(FileNotFoundError, ConnectionRefusedError, PermissionError):
        if other := sockets.try_to_connect(path):
            other.close()
        raise AddressTaken
    with closing(Listening()) as listening:
        files.write_private(path, [listening.address.text])
        try:
            yield listening
        finally:  # The file goes first. A file without its pipe tells clients of a crash.
            with suppress(OSError):
                if pipes.Address.read(path) == listening.address:
                    files.once_free(path.unlink)


def inherited() -> Listening | None:
    """Return None, as Windows starts no daemon on a client's behalf."""
    return None


async def acceptor(listening: Listening) -> nullcontext[Listening]:
    """Return what accepts connections. Closing it leaves `listening` open."""
    return nullcontext(listening)


def is_own_user(stream: ByteStream) -> bool:
    """Return True, as the kernel lets no other user open the pipe."""
    return True


def peer_has_closed(stream: ByteStream) -> bool:
    """Whether a client that has stopped sending has gone. A pipe cannot be half closed."""
    return True
