"""Sends a reply to its client, whole or as server-sent events, and notices if the client leaves."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol

import anyio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sessiond.core.errors import sole
from sessiond.core.jsontext import Json
from sessiond.http import errors
from sessiond.http.holds import ClientGone
from sessiond.http.reply import Piece, Reply
from sessiond.protocol import framing

THREAD_HEADER = "x-sessiond-thread"

_QUIET_S = 5.0
"""A stream's status waits this long for the first piece, so that most errors get their own."""


class Writer(Protocol):
    """Writes one reply in one of OpenAI's formats. Events are as they go on the wire."""

    def whole(self, reply: Reply) -> Json: ...

    def opening(self, reply: Reply) -> Iterable[bytes]: ...

    def piece(self, reply: Reply, piece: Piece) -> Iterable[bytes]: ...

    def ending(self, reply: Reply) -> Iterable[bytes]: ...


def event(data: Json, name: str | None = None) -> bytes:
    """Encode one server-sent event."""
    return (f"event: {name}\n" if name else "").encode() + b"data: %s\n" % framing.encode(data)


def json_response(body: Json, headers: dict[str, str] | None = None) -> Response:
    return Response(framing.encode(body), headers=headers, media_type="application/json")


async def wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class Delivery:
    """Sends one request's reply. `gone` is set if its client leaves."""

    def __init__(
        self, writer: Writer, streams: bool, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self.gone = anyio.Event()
        self._writer = writer
        self._streams = streams
        self._scope, self._receive, self._send = scope, receive, send
        self._reply: Reply | None = None
        self._is_open = False
        self._shown = {"reasoning": 0, "text": 0}
        """How many characters of each have been sent."""
        self._sending = anyio.Lock(fast_acquire=True)

    async def deliver(self, answer: Callable[["Delivery"], Awaitable[Reply]]) -> None:
        """Run `answer`, which may show pieces as they come, and then send the reply's end."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch)
                if self._streams:
                    tasks.start_soon(self._keep_alive)
                self._reply = await answer(self)
                async with self._sending:
                    tasks.cancel_scope.cancel()
        except Exception as raised:
            if isinstance(error := sole(raised), ClientGone):
                return
            if not self._reply:
                raise
            self._reply.error = errors.for_client(error, "a reply")
        assert self._reply
        await self._end(self._reply)

    def begin(self, reply: Reply) -> None:
        """Take the reply that is being written. From now on, an error is sent as its end."""
        self._reply = reply

    async def show(self, piece: Piece) -> None:
        assert self._reply
        self._shown[piece.kind] += len(piece.text)
        await self._stream(self._writer.piece(self._reply, piece))

    async def _end(self, reply: Reply) -> None:
        asgi = self._scope, self._receive, self._send
        if reply.error and not self._is_open:
            return await errors.response(reply.error, _headers(reply))(*asgi)
        if not self._streams:
            return await json_response(self._writer.whole(reply), _headers(reply))(*asgi)
        if not reply.error:  # What was held back, or is being given again.
            for piece in (Piece("reasoning", reply.reasoning), Piece("text", reply.text)):
                if piece.text and not self._shown[piece.kind]:
                    await self.show(piece)
        return await self._stream(self._writer.ending(reply), is_last=True)

    async def _stream(self, events: Iterable[bytes], is_last: bool = False) -> None:
        assert self._reply
        opening = b""
        async with self._sending:
            if not self._is_open:
                self._is_open, opening = True, b"".join(self._writer.opening(self._reply))
                streaming = {"content-type": "text/event-stream", "cache-control": "no-cache"}
                headers = [
                    (k.encode(), v.encode()) for k, v in (streaming | _headers(self._reply)).items()
                ]
                await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            body = opening + b"".join(events)
            await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})

    async def _watch(self) -> None:
        await wait_for_disconnect(self._receive)
        self.gone.set()

    async def _keep_alive(self) -> None:
        while True:
            await anyio.sleep(_QUIET_S)
            if self._reply:
                await self._stream([b": waiting\n\n"])


def _headers(reply: Reply) -> dict[str, str]:
    return {THREAD_HEADER: reply.thread_id, "x-request-id": reply.id}
