"""Records what one attempt sends and receives, for a thread that has `capture` on."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx

from sessiond.core.captures import MAX_REQUEST_BYTES, MAX_RESPONSE_BYTES, Capture
from sessiond.core.secrets import without_key
from sessiond.core.text import clean

_OVERLAP = 1024
"""Read past a limit, so that a key that it cuts is still masked."""


class Wiretap(httpx.AsyncByteStream):
    """Stands between a response and its reader, and keeps the start of what passes."""

    _inner: Any

    def __init__(self, model: str, body: bytes, key: str | None, now: int) -> None:
        self._key = key
        self._received = bytearray()
        self._encoding = "identity"
        request = self._text(body, MAX_REQUEST_BYTES)
        self._capture = Capture(sent_at=now, model=model, request=request, request_bytes=len(body))

    def attach(self, response: httpx.Response) -> None:
        self._capture.status = response.status_code
        self._encoding = response.headers.get("content-encoding", "identity")
        self._inner, response.stream = response.stream, self

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._inner:
            self._capture.response_bytes += len(piece)
            self._received += piece[: MAX_RESPONSE_BYTES + _OVERLAP - len(self._received)]
            yield piece

    async def aclose(self) -> None:
        await self._inner.aclose()

    def capture(self) -> Capture:
        """Return all that has passed, however the attempt ended."""
        data, headers = bytes(self._received), {"content-encoding": self._encoding}
        with suppress(httpx.DecodingError):
            data = httpx.Response(200, headers=headers, content=data).content
        self._capture.response = self._text(data, MAX_RESPONSE_BYTES)
        return self._capture

    def _text(self, data: bytes, limit: int) -> str:
        text = without_key(data[: limit + _OVERLAP].decode(errors="replace"), self._key)
        return clean(text.encode()[:limit].decode(errors="ignore"))
