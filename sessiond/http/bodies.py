"""Reads a request's JSON within the socket's limits. An app counts as one connection."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from starlette.requests import Request

from sessiond.config.settings import Limits
from sessiond.core import jsontext, workers
from sessiond.core.exchanges import Owner
from sessiond.http import errors
from sessiond.protocol.rpc import limit_exceeded

T = TypeVar("T")

_INLINE_BYTES = 64 * 1024
_HELD_PER_BYTE = 3
"""A body is in memory as bytes, as text and as values."""


class BodyReader:
    """Reads bodies, and counts the requests and the bytes that each app has in flight."""

    def __init__(self, limits: Callable[[], Limits]) -> None:
        self._limits = limits
        self._requests: Counter[Owner] = Counter()
        self._bytes: Counter[Owner] = Counter()

    @asynccontextmanager
    async def holding(
        self, owner: Owner, request: Request, read: Callable[[dict[str, Any]], T]
    ) -> AsyncIterator[T]:
        """Yield what `read` makes of the body, which counts as held until the block ends."""
        limits, pieces, size = self._limits(), [], 0
        if self._requests[owner] >= (most := limits.max_requests_in_flight):
            raise limit_exceeded("max_requests_in_flight", most, "The app has too many requests")
        if request.headers.get("content-encoding", "identity") != "identity":
            hint = "Turn the client's compression of requests off."
            raise errors.refusal(415, "unsupported_encoding", "The body is compressed.", hint)
        _check_size(int(request.headers.get("content-length", 0)), limits)
        self._requests[owner] += 1
        try:
            async for piece in request.stream():
                pieces.append(piece)
                size += len(piece)
                self._bytes[owner] += len(piece)
                _check_size(size, limits)
                held, most = self._bytes[owner], limits.max_unanswered_bytes
                if held > size and held * _HELD_PER_BYTE > most:
                    raise limit_exceeded("max_unanswered_bytes", most, "Too much is unanswered")

            def parse() -> T:
                return read(_parsed(b"".join(pieces), limits))

            value = await workers.run(parse) if size > _INLINE_BYTES else parse()
            pieces.clear()
            yield value
        finally:
            self._requests -= {owner: 1}
            self._bytes -= {owner: size}


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.max_frame_bytes:
        raise limit_exceeded("max_frame_bytes", limits.max_frame_bytes, "The body is too long")


def _parsed(data: bytes, limits: Limits) -> dict[str, Any]:
    most, deepest = limits.max_json_values, limits.max_json_depth
    if len(data) > 2 * most and jsontext.count_values(data, most) > most:
        raise limit_exceeded("max_json_values", most, "The JSON holds too many values")
    try:
        value = jsontext.loads(data.decode("utf-8-sig") or "{}", deepest)
    except jsontext.TooDeep:
        raise limit_exceeded("max_json_depth", deepest, "The JSON nests too deeply") from None
    except ValueError as error:
        problem = f"The body is not UTF-8 JSON: {error}."
        raise errors.refusal(400, "invalid_json", problem, "Send a JSON object.") from None
    if not isinstance(value, dict):
        raise errors.refusal(400, "invalid_json", "The body is no object.", "Send a JSON object.")
    return value
