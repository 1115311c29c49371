"""A connection to the daemon: matches answers to requests, and hands events to a callback.

It runs no task of its own. Whoever is waiting for something reads the socket on behalf of all,
so a client can be opened in one task and closed in another.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteStream

from sessiond.client import older_daemon
from sessiond.core import jsontext
from sessiond.core.errors import InvalidParams, SessiondError, Unavailable
from sessiond.platform import streams
from sessiond.protocol import framing, rpc
from sessiond.protocol.events import Event, read_event

_GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)


class DaemonNotRunning(Unavailable):
    """The error for a socket on which no daemon answers."""

    left_its_socket = False
    """Whether the socket's file is still there, which means that the daemon crashed."""


class Lost(Unavailable):
    """The error for a connection that ended before a request was answered."""

    was_sent = True
    """Whether the request may have reached the daemon."""


class Channel:
    """One connection to the daemon, shared by concurrent requests and their events."""

    def __init__(self, stream: ByteStream, on_event: Callable[[Event], None]) -> None:
        self.closed = False
        self._stream = stream
        self._on_event = on_event
        self._framer = framing.Framer()
        self._ids = count(1)
        self._version = ""
        self._waiting: dict[int, Callable[[dict[str, Any]], None]] = {}
        self._sending = anyio.Lock(fast_acquire=True)
        self._reading: anyio.Event | None = None

    @classmethod
    async def connect(cls, socket: Path, on_event: Callable[[Event], None]) -> "Channel":
        try:
            return cls(await streams.connect(socket), on_event)
        except OSError as error:
            why = f" {error.strerror}." if isinstance(error, PermissionError) else ""
            nobody = DaemonNotRunning(
                f"No daemon answers on {socket}.{why}", "Start one with `sessiond serve`."
            )
            nobody.left_its_socket = isinstance(error, ConnectionRefusedError)
            raise nobody from None

    async def greet(self, patience_s: float) -> None:
        """Make sure of an answer: the socket of a daemon that is stopping still lets clients in."""
        is_answered = False
        try:
            with anyio.move_on_after(patience_s):
                await self.request("initialize", {})
                is_answered = True
        finally:
            if not is_answered:
                await self.close()
        if not is_answered:
            raise await self._lost()

    async def close(self) -> None:
        self.closed = True
        await anyio.aclose_forcefully(self._stream)

    async def request(
        self,
        method: str,
        params: dict[str, Any],
        on_result: Callable[[dict[str, Any]], None] | None = None,
    ) -> dict[str, Any]:
        """Send a request, and return its result.

        `on_result` is called before any event that followed the answer.
        """
        request_id = next(self._ids)
        answers: list[dict[str, Any]] = []

        def answered(response: dict[str, Any]) -> None:
            answers.append(response)
            if on_result and "result" in response:
                on_result(response["result"])

        self._waiting[request_id] = answered
        try:
            await self._send(
                {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
            )
            await self.read_until(lambda: bool(answers))
        finally:
            del self._waiting[request_id]
        if error := answers[0].get("error"):
            refusal = rpc.read_error(error["message"], error.get("data") or {})
            if older_daemon.may_be_outdated(method, refusal):
                with suppress(SessiondError):
                    refusal = older_daemon.explained(method, refusal, await self.daemon_version())
            raise refusal
        return dict(answers[0]["result"])

    async def daemon_version(self) -> str:
        self._version = self._version or (await self.request("initialize", {}))["version"]
        return self._version

    async def notify(self, method: str, params: dict[str, Any]) -> None:
        with suppress(Unavailable), anyio.CancelScope(shield=True):
            await self._send({"jsonrpc": "2.0", "method": method, "params": params})

    async def read_until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            if self._reading:
                await self._reading.wait()
                continue
            self._reading = reading = anyio.Event()
            try:
                data = await self._stream.receive(2**18)
            except _GONE:
                raise await self._lost() from None
            finally:
                self._reading = None
                reading.set()
            for frame in self._framer.feed(data):
                assert isinstance(frame, bytes)
                self._dispatch(jsontext.loads(frame.decode(), max_depth=2**20))

    async def _send(self, request: dict[str, Any]) -> None:
        try:
            frame = framing.encode(request)
        except (TypeError, ValueError) as error:
            raise InvalidParams(f"A parameter is not JSON: {error}.", "Pass plain data.") from None
        async with self._sending:
            try:
                with anyio.CancelScope(shield=True):  # Half a frame would spoil the next.
                    await self._stream.send(frame)
            except _GONE:
                raise await self._lost(was_sent=False) from None

    def _dispatch(self, frame: dict[str, Any]) -> None:
        if frame.get("method") == "event":
            self._on_event(read_event(frame["params"]))
        elif answered := self._waiting.get(frame.get("id") or 0):
            answered(frame)

    async def _lost(self, was_sent: bool = True) -> Lost:
        await self.close()
        lost = Lost(
            "The connection to the daemon was lost.",
            "What it acknowledged is stored. Check `sessiond status`, then try again.",
        )
        lost.was_sent = was_sent
        return lost
