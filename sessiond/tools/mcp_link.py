"""One connection to an MCP server. The only module that knows the SDK."""

import json
import logging
import math
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from sessiond.config.keys import Keys
from sessiond.config.settings import McpServer
from sessiond.core import attachments, jsontext, workers
from sessiond.core.errors import sole
from sessiond.core.text import clean, shorten
from sessiond.core.turns import MAX_PROGRESS_CHARS
from sessiond.core.version import __version__
from sessiond.providers import network
from sessiond.tools.builtin import OnProgress, Output, Progress, ToolError
from sessiond.tools.mcp_results import McpRefused, result_of

logging.getLogger("mcp").setLevel(logging.CRITICAL + 1)  # Its records quote the messages.

_MAX_INSTRUCTIONS = 4000
"""In characters. Every call of every thread that has the server pays for them."""
_REFUSALS = {-31401: 401, -31403: 403}
"""The HTTP statuses that pass through the SDK as JSON-RPC errors, by our codes for them."""


class McpConnectionLost(Exception):
    """The connection ended. `unsent` if the server is known not to have run the call."""

    def __init__(self, unsent: bool) -> None:
        self.unsent = unsent


class McpConnection:
    """Lists and calls the tools of one connected MCP server."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def instructions(self) -> str:
        """What the server says of how to use its tools, cut to a bounded length."""
        said = clean(self._client.instructions or "").strip()
        if len(said) <= _MAX_INSTRUCTIONS:
            return said
        return f"{said[:_MAX_INSTRUCTIONS]}\n[{len(said) - _MAX_INSTRUCTIONS} characters left out]"

    async def functions(self, limit: int) -> list[dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        cursors: list[str | None] = [None]
        while len(found) <= limit and len(cursors) <= limit:
            with _naming_refusals():
                page = await self._client.list_tools(cursor=cursors[-1])
            for tool in page.tools:
                described = {"description": tool.description} if tool.description else {}
                found[tool.name] = {"name": tool.name, **described, "parameters": tool.input_schema}
            if not page.next_cursor or page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        if len(found) > limit:
            raise ToolError(f"it lists more tools than limits.max_tools ({limit})")
        return list(jsontext.loads(json.dumps([found[name] for name in sorted(found)])))

    async def call(self, name: str, arguments: dict[str, Any], on_progress: OnProgress) -> Output:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            text = message and shorten(clean(message), MAX_PROGRESS_CHARS)
            await on_progress(Progress(text, _finite(progress), _finite(total)))

        try:
            with _naming_refusals():
                result = await self._client.call_tool(name, arguments, progress_callback=report)
        except SessionNotFoundError:
            raise McpConnectionLost(unsent=True) from None
        except (ConnectionClosedError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            raise McpConnectionLost(unsent=False) from None
        except ValidationError:
            return Output("The call ran, but its result does not follow MCP and cannot be read.")
        except MCPError as error:
            return Output(clean(error.message), is_error=True)
        return _output(result)


@asynccontextmanager
async def connect(
    server: McpServer, keys: Keys, on_exit: Callable[[], None]
) -> AsyncIterator[McpConnection]:
    """Start or reach an MCP server, and yield the connection.

    `on_exit` is called if the server's process ends.
    """
    async with AsyncExitStack() as stack:
        if server.url:
            client = await workers.run(_http_client, server, keys, server.url)
            await stack.enter_async_context(client)
            transport: Any = streamable_http_client(server.url, http_client=client)
        else:
            transport = _process(server, keys, on_exit)
        who = types.Implementation(name="sessiond", version=__version__)
        session = Client(transport, client_info=who, cache=None, validate_tool_results=False)
        with _naming_refusals():
            await stack.enter_async_context(session)
        yield McpConnection(session)


class _HttpClient(httpx2.AsyncClient):
    """Turns a 401 or a 403 into a JSON-RPC error that tells which it was. The SDK drops that."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        for code, status in _REFUSALS.items():
            if response.status_code == status:
                await response.aclose()
                body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": ""}}
                return httpx2.Response(status, json=body, request=request)
        return response


@contextmanager
def _naming_refusals() -> Iterator[None]:
    try:
        yield
    except Exception as raised:
        error = sole(raised)
        if isinstance(error, MCPError) and error.code in _REFUSALS:
            raise McpRefused(_REFUSALS[error.code]) from None
        raise


def _http_client(server: McpServer, keys: Keys, url: str) -> httpx2.AsyncClient:
    headers = dict(server.headers)
    if server.api_key_env:
        headers["authorization"] = f"Bearer {keys.require(server.api_key_env)}"
    timeout = httpx2.Timeout(None, connect=15)
    proxy = network.proxy_for(url)
    tls = network.tls_for(url, proxy)
    via = (
        httpx2.Proxy(proxy, ssl_context=tls if proxy.startswith("https:") else None)
        if proxy
        else None
    )
    return _HttpClient(headers=headers, timeout=timeout, proxy=via, verify=tls, trust_env=False)


@asynccontextmanager
async def _process(
    server: McpServer, keys: Keys, on_exit: Callable[[], None]
) -> AsyncIterator[Any]:
    passed = {name: value for name in server.pass_env if (value := keys.get(name)) is not None}
    launch = StdioServerParameters(
        command=os.path.expanduser(server.command or ""),  # noqa: PTH111  Path would drop a "./".
        args=server.args,
        env=passed | server.env,
        cwd=Path(server.cwd or "~").expanduser(),
    )
    sender, receiver = anyio.create_memory_object_stream[Any]()

    async def relay(source: Any) -> None:
        with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in source:
                await sender.send(message)
        on_exit()

    # What a server prints can quote a user's text, so it does not reach the log.
    with Path(os.devnull).open("w") as nowhere, receiver:
        async with (
            stdio_client(launch, nowhere) as (read, write),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(relay, read)
            yield receiver, write
            tasks.cancel_scope.cancel()


def _output(result: types.CallToolResult) -> Output:
    parts = list(map(_part_of, result.content))
    return result_of(parts, result.structured_content, bool(result.is_error))


def _part_of(block: types.ContentBlock) -> dict[str, Any]:
    match block:
        case types.TextContent():
            text = block.text
        case types.ResourceLink():
            text = f"[resource: {block.uri}]"
        case types.ImageContent():
            return attachments.image_part(_data_url(block.mime_type, block.data))
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            pass
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            name = unquote(str(blob.uri).rstrip("/").rpartition("/")[2])
            return attachments.file_part(clean(name), _data_url(blob.mime_type, blob.blob))
        case types.AudioContent():  # No model is sent it, but the app may play it.
            return attachments.file_part("audio", _data_url(block.mime_type, block.data))
        case _:
            text = "[content of a kind that cannot be shown here]"
    return {"type": "text", "text": clean(text)}


def _data_url(media_type: str | None, data: str) -> str:
    known = attachments.declared_type(f"data:{media_type or ''};base64,")
    return clean(f"data:{known or 'application/octet-stream'};base64,{data}")


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
