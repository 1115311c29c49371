"""Relays the RPC between a pair of streams and the daemon, for an app that runs a sidecar.

It counts the answers that are owed, so it needs no half-closed connection, and it can tell a daemon
that has answered everything from one that has gone.
"""

import asyncio
import json
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import anyio
from anyio.abc import ByteStream

from sessiond.client.aio import AsyncClient
from sessiond.config.paths import Paths
from sessiond.core.errors import InvalidParams, SessiondError, Unavailable, sole
from sessiond.platform import streams
from sessiond.protocol import framing, rpc

_CHUNK_BYTES = 2**18
_RETRY_S = 0.005
"""A parent may have made the streams non-blocking."""
_GONE = (anyio.EndOfStream, anyio.BrokenResourceError)


async def relay(source: int, sink: int) -> None:
    """Start the daemon if need be, and relay until `source` has ended and all is answered."""
    async with AsyncClient(start=True) as host:
        limits = (await host.call("initialize"))["capabilities"]["limits"]
    try:
        stream = await streams.connect(Paths.from_environment().socket)
    except OSError:
        raise _daemon_gone(0) from None
    try:
        async with stream:
            await _Relay(stream, limits).run(source, sink)
    except ExceptionGroup as errors:
        raise sole(errors) from None


class _Relay:
    """Each direction holds one chunk at a time, so a slow reader holds its writer back."""

    def __init__(self, daemon: ByteStream, limits: dict[str, int]) -> None:
        self._daemon = daemon
        self._limits = limits
        self._unanswered = 0
        self._input_has_ended = False
        self._running = anyio.CancelScope()

    async def run(self, source: int, sink: int) -> None:
        with self._running:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._pass_requests, source)
                await self._pass_answers(sink)

    async def _pass_requests(self, source: int) -> None:
        framer = framing.Framer(self._limits["max_frame_bytes"])
        with suppress(*_GONE):  # The other direction says so, after the daemon's last words.
            while not self._input_has_ended:
                read = await _receive(source)
                data = read or b"\n"  # The last line may lack its end.
                self._unanswered += sum(map(self._gets_answer, framer.feed(data)))
                await self._daemon.send(data)
                self._input_has_ended = not read
            self._end_if_done()

    async def _pass_answers(self, sink: int) -> None:
        """Write only whole frames, so that a daemon that dies leaves no broken line."""
        framer = framing.Framer()
        with suppress(*_GONE):
            while True:
                data = await self._daemon.receive(_CHUNK_BYTES)
                if frames := [each for each in framer.feed(data) if isinstance(each, bytes)]:
                    await anyio.to_thread.run_sync(_write, sink, b"\n".join([*frames, b""]))
                    self._unanswered -= sum("id" in json.loads(frame) for frame in frames)
                    if self._end_if_done():
                        return
        raise _daemon_gone(self._unanswered)

    def _gets_answer(self, frame: bytes | framing.Oversized) -> bool:
        """Whether the daemon answers a line, as it does all but a well-formed notification."""
        if isinstance(frame, framing.Oversized):
            return True
        depth, values = self._limits["max_json_depth"], self._limits["max_json_values"]
        try:
            return not rpc.read_request(frame, depth, values).is_notification
        except SessiondError:
            return True

    def _end_if_done(self) -> bool:
        if self._input_has_ended and self._unanswered <= 0:
            self._running.cancel()
        return self._running.cancel_called


async def _receive(source: int) -> bytes:
    """Read on a thread that, unlike a pool's, cannot keep the process from ending."""
    chunk: Future[bytes] = Future()
    chunk.set_running_or_notify_cancel()

    def read() -> None:
        try:
            chunk.set_result(_read(source))
        except OSError as error:
            said = f"Cannot read standard input: {error.strerror}."
            chunk.set_exception(InvalidParams(said, "Give it a pipe or a file."))

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(chunk)


def _read(source: int) -> bytes:
    while True:
        try:
            return os.read(source, _CHUNK_BYTES)
        except BlockingIOError:
            time.sleep(_RETRY_S)
        except ConnectionResetError:  # Node's pipes are sockets.
            return b""


def _write(sink: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(sink, left) :]
        except BlockingIOError:
            time.sleep(_RETRY_S)


def _daemon_gone(unanswered: int) -> Unavailable:
    owed = f" Requests left unanswered: {unanswered:,}." if unanswered > 0 else ""
    return Unavailable(
        f"The connection to the daemon was lost.{owed}",
        "What it acknowledged is stored. Run `sessiond stdio` again to go on.",
    )
