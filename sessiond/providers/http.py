"""One attempt at a call over HTTP: a completion, embeddings or a download."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx
from httpx_sse import EventSource

from sessiond.config.settings import ProviderSettings
from sessiond.core import jsontext, workers
from sessiond.core.clock import Clock
from sessiond.core.errors import ProviderError, ProviderUnavailable
from sessiond.core.secrets import without_key
from sessiond.core.usage import Usage
from sessiond.providers import errors, network
from sessiond.providers.formats.registry import Wire
from sessiond.providers.formats.stream_base import StreamReader, count
from sessiond.providers.types import Listener, Reply
from sessiond.providers.wiretap import Wiretap

_MAX_ERROR_BYTES = 64 * 1024
_MAX_WHOLE_REPLY_BYTES = 32 * 2**20
_MAX_REDIRECTS, _DOWNLOAD_STALL_S = 10, 30.0
_ERROR_FIELD = re.compile(r'"error"(?!: ?null)')
_AFTER_FINISH_S = 2.0
"""How long to wait for the usage report, once the reply itself is whole."""


@dataclass(frozen=True)
class Endpoint:
    """An HTTP client for one provider, with its key and headers."""

    client: httpx.AsyncClient
    key: str | None
    headers: dict[str, str]
    _blanks: dict[str, httpx.Request] = field(default_factory=dict)

    @asynccontextmanager
    async def post(self, path: str, body: bytes) -> AsyncIterator[httpx.Response]:
        """Send a POST, and yield its streaming response.

        Merging a URL and headers is slow, so it is done once for each path.
        """
        if not (blank := self._blanks.get(path)):
            blank = self._blanks[path] = self.client.build_request(
                "POST", path, headers=self.headers
            )
            del blank.headers["content-length"]
        request = httpx.Request(
            "POST", blank.url, headers=blank.headers, content=body, extensions=blank.extensions
        )
        response = await self.client.send(request, stream=True)
        try:
            async with aclosing(response):
                yield response
        finally:  # httpx ties the two in a cycle, which keeps the body until a full collection.
            response.stream = httpx.ByteStream(b"")


class _Metered(httpx.AsyncByteStream):
    """A response stream that fails when one event grows too large.

    The SSE decoder would buffer an event that never ends for as long as it keeps coming.
    """

    def __init__(self, inner: Any) -> None:
        self.since_event = 0
        self._inner = inner

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._inner:
            self.since_event += len(piece)
            if self.since_event > _MAX_WHOLE_REPLY_BYTES:
                raise ProviderError(
                    "The provider sent an event with no end.", "Check its base_url and its `api`."
                )
            yield piece

    async def aclose(self) -> None:
        await self._inner.aclose()


async def attempt(
    endpoint: Endpoint,
    wire: Wire,
    body: bytes,
    listener: Listener,
    profile: ProviderSettings,
    clock: Clock,
    tap: Wiretap | None = None,
) -> Reply:
    """Make one attempt at a completion, under the profile's stall and call timeouts."""
    reader = wire.reader(listener)
    try:
        return await _receive(endpoint, wire.path, body, reader, profile, clock, tap)
    except ProviderError as error:
        reader.abandon(is_billed=isinstance(error, errors.FailedGeneration))
        raise


async def _receive(
    endpoint: Endpoint,
    path: str,
    body: bytes,
    assembler: StreamReader,
    profile: ProviderSettings,
    clock: Clock,
    tap: Wiretap | None,
) -> Reply:
    request, stall_timeout_s = endpoint.post(path, body), profile.stall_timeout_s
    try:
        with (
            anyio.move_on_after(profile.call_timeout_s) as whole,
            anyio.move_on_after(stall_timeout_s) as stall,
        ):
            async with request as response:
                if tap:
                    tap.attach(response)
                await _check_status(endpoint, response, clock)
                if "text/event-stream" not in response.headers.get("content-type", ""):
                    whole_reply = await _read(response, _MAX_WHOLE_REPLY_BYTES)
                    assembler.feed(_masked(endpoint, whole_reply))
                    return assembler.reply()
                response.encoding = "utf-8"  # As events always are, whatever the header says.
                response.stream = metered = _Metered(response.stream)
                async with aclosing(EventSource(response).aiter_sse()) as events:
                    async for event in events:
                        metered.since_event = 0
                        was_finished = assembler.finished
                        if assembler.feed(_masked(endpoint, event.data)) and not was_finished:
                            allowed = _AFTER_FINISH_S if assembler.finished else stall_timeout_s
                            _postpone(stall, allowed)
    except httpx.HTTPError as error:
        if not assembler.finished:
            raise _unreachable(endpoint, error) from None
    if (whole.cancelled_caught or stall.cancelled_caught) and not assembler.finished:
        assembler.abandon(is_billed=True)  # The model may have been thinking all along.
    if whole.cancelled_caught and not assembler.finished:
        raise ProviderError(
            f"The provider's reply had not ended after {profile.call_timeout_s:g} s.",
            "Set max_output_tokens for this model, or raise the provider's call_timeout_s.",
        )
    if stall.cancelled_caught and not assembler.finished:
        raise ProviderUnavailable(
            f"The provider made no progress for {stall_timeout_s:g} s.",
            "Try again, or raise the provider's stall_timeout_s.",
        )
    return assembler.reply()


async def embed(
    endpoint: Endpoint, model_id: str, texts: Sequence[str], timeout_s: float, clock: Clock
) -> tuple[list[list[float]], Usage]:
    """Make one attempt to embed texts. Returns their vectors in order, and the usage."""
    body = jsontext.dumps({"model": model_id, "input": texts}).encode()
    try:
        with anyio.fail_after(timeout_s):
            said = await post(endpoint, "embeddings", body, clock)
    except TimeoutError as error:
        raise _unreachable(endpoint, error) from None
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        answer = jsontext.loads(said)
        items = sorted(answer["data"], key=lambda item: item.get("index", 0))
        found = [list(map(float, item["embedding"])) for item in items]
        if len(found) == len(texts) and all(found):
            return found, Usage(count((answer.get("usage") or {}).get("prompt_tokens")), 0, 0)
    raise ProviderUnavailable(
        "The provider's answer is not a list of embeddings.", "Check the embedder's name."
    )


async def post(endpoint: Endpoint, url: str, body: bytes, clock: Clock) -> str:
    """Post a body and return the whole answer. The caller sets the deadline."""
    try:
        async with endpoint.post(url, body) as response:
            await _check_status(endpoint, response, clock)
            return await _read(response, _MAX_WHOLE_REPLY_BYTES)
    except httpx.HTTPError as error:
        raise _unreachable(endpoint, error) from None


async def fetch(
    endpoint: Endpoint, url: str, timeout_s: float, clock: Clock, body: bytes | None = None
) -> str:
    """Get a page, such as the list of models, as unparsed text. With a `body`, it is a POST."""
    address = httpx.URL(url)
    request = endpoint.client.stream(
        "GET" if body is None else "POST",
        address,
        params=address.params,
        headers=endpoint.headers,
        content=body,
    )
    try:
        with anyio.fail_after(timeout_s):
            async with request as response:
                await _check_status(endpoint, response, clock)
                return await _read(response, _MAX_WHOLE_REPLY_BYTES)
    except (httpx.HTTPError, TimeoutError) as error:
        raise _unreachable(endpoint, error) from None


async def download(url: str) -> bytes:
    """Fetch a file. Each redirect gets a client of its own, since it may need another proxy."""
    request, data = httpx.Request("GET", url), bytearray()
    try:
        for _ in range(_MAX_REDIRECTS):
            client = await workers.run(network.new_client, str(request.url))
            with anyio.fail_after(_DOWNLOAD_STALL_S) as stall:
                async with client, aclosing(await client.send(request, stream=True)) as response:
                    if response.next_request:
                        request = httpx.Request("GET", response.next_request.url)
                        continue
                    async for piece in response.raise_for_status().aiter_bytes():
                        data += piece
                        _postpone(stall, _DOWNLOAD_STALL_S)
                    return bytes(data)
        raise httpx.TooManyRedirects("it redirects without end")
    except (httpx.HTTPError, TimeoutError) as error:
        raise network.explained(request.url.netloc.decode(), error) or ProviderUnavailable(
            f"{url} could not be fetched ({type(error).__name__}).", "Check the network."
        ) from None


def _postpone(scope: anyio.CancelScope, seconds: float) -> None:
    """Move a scope's deadline to `seconds` from now.

    Setting a timer costs more than reading a chunk, so it may be off by a hundredth.
    """
    deadline = asyncio.get_running_loop().time() + seconds
    if abs(deadline - scope.deadline) > seconds / 100:
        scope.deadline = deadline


async def _check_status(endpoint: Endpoint, response: httpx.Response, clock: Clock) -> None:
    if not response.is_success:
        said = without_key(await _read(response, _MAX_ERROR_BYTES), endpoint.key)
        retry_after = response.headers.get("retry-after")
        raise errors.from_response(response.status_code, said, retry_after, clock.now())


def _masked(endpoint: Endpoint, event: str) -> str:
    """Take the key out of an event that reports an error, before any of it is quoted."""
    is_quoted = endpoint.key and endpoint.key in event and _ERROR_FIELD.search(event)
    return without_key(event, endpoint.key) if is_quoted else event


def _unreachable(endpoint: Endpoint, error: Exception) -> ProviderUnavailable:
    host = endpoint.client.base_url.netloc.decode()
    return network.explained(host, error) or ProviderUnavailable(
        f"The connection to {host} failed ({type(error).__name__}).", errors.TRY_LATER
    )


async def _read(response: httpx.Response, limit: int) -> str:
    data = bytearray()
    async for piece in response.aiter_bytes():
        data += piece
        if len(data) >= limit:
            break
    return data[:limit].decode(errors="replace")
