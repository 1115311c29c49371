"""An HTTP/1.1 transport for httpx that parses with llhttp, and yields all that has arrived at once.

httpx's own parses in Python and hands each chunk up through seven generators, which took a third
of a turn's time. It is still used behind a proxy, and where a provider's `transport` names it.
"""

import re
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator

import anyio
import httptools
import httpx
from anyio.abc import ByteStream, SocketAttribute

from sessiond.platform import sockets

CONNECT_S = 15.0
KEPT_CONNECTIONS, KEPT_S = 32, 60.0
_MAX_HEAD_BYTES = 256 * 1024
_ONE_WRITE_BYTES = 32 * 1024
_LINE_BREAK = re.compile(rb"[\r\n]")
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)


class _Idle:
    """The open connections to one server that nobody is using, the newest last."""

    def __init__(self) -> None:
        self.streams: deque[tuple[ByteStream, float]] = deque()

    async def keep(self, stream: ByteStream) -> None:
        self.streams.append((stream, time.monotonic() + KEPT_S))
        if len(self.streams) > KEPT_CONNECTIONS:
            await anyio.aclose_forcefully(self.streams.popleft()[0])

    async def take(self) -> ByteStream | None:
        while self.streams:
            stream, good_until = self.streams.pop()
            if time.monotonic() < good_until and not _has_hung_up(stream):
                return stream
            await anyio.aclose_forcefully(stream)
        return None


class _Exchange(httpx.AsyncByteStream):
    """One request and its response. The `on_` methods are the parser's callbacks."""

    def __init__(self, stream: ByteStream, idle: _Idle) -> None:
        self._stream = stream
        self._idle = idle
        self._parser = httptools.HttpResponseParser(self)
        self._status = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._pieces: list[bytes] = []
        self._is_whole = self._is_reusable = False

    async def begin(self, head: bytes, body: bytes) -> httpx.Response:
        try:
            for data in [head + body] if len(body) < _ONE_WRITE_BYTES else [head, body]:
                await self._stream.send(data)
        except _BROKEN:
            pass  # A server that refuses a request early has still said why.
        received = 0
        while not self._status:
            if (
                received := received + await self._receive()
            ) > _MAX_HEAD_BYTES and not self._status:
                raise httpx.RemoteProtocolError("the response's headers have no end")
        return httpx.Response(self._status, headers=self._headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._pieces or not self._is_whole:
            if self._pieces:
                data, self._pieces = b"".join(self._pieces), []
                yield data
            else:
                await self._receive()

    async def aclose(self) -> None:
        if self._is_reusable:
            await self._idle.keep(self._stream)
        else:
            await anyio.aclose_forcefully(self._stream)

    def on_message_begin(self) -> None:
        if self._is_whole:
            self._is_reusable = False
            raise ValueError("a response that nobody asked for")
        self._headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:  # Or it is a trailer.
            self._headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self._status = status

    def on_body(self, data: bytes) -> None:
        self._pieces.append(data)

    def on_message_complete(self) -> None:
        if self._status:
            self._is_whole, self._is_reusable = True, self._parser.should_keep_alive()

    async def _receive(self) -> int:
        try:
            self._parser.feed_data(data := await self._stream.receive())
        except anyio.EndOfStream:
            lengths = {b"content-length", b"transfer-encoding"}.intersection(dict(self._headers))
            if lengths or not self._status:
                raise httpx.RemoteProtocolError("the server hung up") from None
            self._is_whole = True  # That is how a body of no stated length ends.
            return 0
        except _BROKEN as error:
            raise httpx.ReadError(type(error).__name__) from None
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            if not self._is_whole:
                raise httpx.RemoteProtocolError("the response is not HTTP") from None
            self._is_reusable = False
        return len(data)


class Transport(httpx.AsyncBaseTransport):
    """An httpx transport to one server, which keeps its connections for reuse.

    Only connecting has a time limit; the rest is the caller's to set.
    """

    def __init__(self, url: httpx.URL, unix_socket: str | None, tls: ssl.SSLContext | None) -> None:
        self._unix_socket = unix_socket
        self._tls = tls
        self._address = url.raw_host.decode(), url.port or (443 if self._tls else 80)
        self._idle = _Idle()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        lines = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
        lines += map(b": ".join, request.headers.raw)
        if _LINE_BREAK.search(b"".join(lines)):
            raise httpx.LocalProtocolError("a header holds a line break")
        exchange = _Exchange(await self._idle.take() or await self._connect(), self._idle)
        try:
            return await exchange.begin(b"\r\n".join([*lines, b"\r\n"]), request.content)
        except BaseException:
            await exchange.aclose()
            raise

    async def aclose(self) -> None:
        while self._idle.streams:
            await anyio.aclose_forcefully(self._idle.streams.pop()[0])

    async def _connect(self) -> ByteStream:
        try:
            with anyio.fail_after(CONNECT_S):
                if self._unix_socket:
                    return await anyio.connect_unix(self._unix_socket)
                if self._tls:
                    return await anyio.connect_tcp(
                        *self._address, ssl_context=self._tls, tls_standard_compatible=False
                    )
                return await anyio.connect_tcp(*self._address)
        except _BROKEN as error:
            raise httpx.ConnectError(type(error).__name__) from error


def _has_hung_up(stream: ByteStream) -> bool:
    """Whether the server has closed an idle connection. It sends nothing else on one."""
    if (descriptor := stream.extra(SocketAttribute.raw_socket).fileno()) < 0:
        return True
    return sockets.is_readable(descriptor)
