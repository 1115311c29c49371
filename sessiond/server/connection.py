"""One client's connection: reads requests in order, runs them concurrently, and answers each."""

import logging
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from anyio.abc import ByteStream, TaskGroup

from sessiond.core.errors import SessiondError, internal_error, loggable, sole
from sessiond.protocol import framing, rpc
from sessiond.protocol.params import Params
from sessiond.server.methods import Daemon, Handler, Peer
from sessiond.server.outbox import Outbox
from sessiond.server.subscriptions import Subscriptions

log = logging.getLogger(__name__)

_INLINE_BYTES = 64 * 1024
_WAIT_FOR_SLOT_S = 0.2
_LAST_WORDS_S = 0.5


class Connection:
    """Serves one client's stream, within the limits on frames and on requests in flight."""

    def __init__(self, daemon: Daemon, stream: ByteStream) -> None:
        self._daemon = daemon
        self._methods = daemon.methods
        self._stream = stream
        self._limits = daemon.host.config.settings.limits
        self._outbox = Outbox(stream)
        self._in_flight = 0
        self._slot_freed = anyio.Event()
        self._saturated = False

    async def serve(self) -> None:
        sending = anyio.CancelScope(shield=True)
        async with self._stream, anyio.create_task_group() as outer:
            outer.start_soon(self._send, sending)
            try:
                await self._receive()
                await self._outbox.drained()
            finally:  # Even when the daemon stops, say how the last turns ended.
                with anyio.move_on_after(_LAST_WORDS_S, shield=True):
                    await self._outbox.drained()
                sending.cancel()

    async def _send(self, scope: anyio.CancelScope) -> None:
        with scope:
            await self._outbox.pump()

    async def _receive(self) -> None:
        """Read requests until the stream ends, and start a task for each.

        Requests that are under way when the client stops sending still run to their end.
        """
        framer = framing.Framer(self._limits.max_frame_bytes)
        async with anyio.create_task_group() as replays:
            new = partial(self._daemon.new_subscription, self._outbox)
            subscriptions = Subscriptions(new, replays)
            peer = Peer(self._daemon, subscriptions)
            try:
                async with anyio.create_task_group() as requests:
                    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                        async for data in self._stream:
                            for frame in framer.feed(data):
                                await self._admit(frame, peer, requests)
                    for frame in framer.feed(b"\n"):
                        await self._admit(frame, peer, requests)
            finally:
                subscriptions.end_all()

    async def _admit(self, frame: bytes | framing.Oversized, peer: Peer, tasks: TaskGroup) -> None:
        limits, request = self._limits, None
        unread, is_large = self._outbox.responses, self._outbox.size > limits.max_frame_bytes
        if unread > 4 * limits.max_requests_in_flight or (unread and is_large):
            await self._outbox.drained()  # The client is not reading, so neither do we.
        try:
            if isinstance(frame, framing.Oversized):
                frame = frame.start
                raise rpc.limit_exceeded(
                    "max_frame_bytes", limits.max_frame_bytes, "The line is too long"
                )
            run = anyio.to_thread.run_sync if len(frame) > _INLINE_BYTES else _inline
            request = await run(rpc.read_request, frame, limits.max_json_depth)
            handler, params = await run(self._methods.bind, request.method, request.params)
            await self._take_slot()
        except SessiondError as error:
            if not (request and request.is_notification):
                assert isinstance(frame, bytes)
                request_id = request.id if request else rpc.id_of_refused(frame, error)
                self._answer(rpc.error_response(request_id, error))
        else:
            tasks.start_soon(self._run, peer, request, handler, params)

    async def _take_slot(self) -> None:
        """Count a request as in flight, or refuse it if too many are.

        A burst of quick requests gets a moment to clear. After that, refuse at once.
        """
        limit = self._limits.max_requests_in_flight
        if self._in_flight >= limit and not self._saturated:
            self._slot_freed = anyio.Event()
            with anyio.move_on_after(_WAIT_FOR_SLOT_S):
                await self._slot_freed.wait()
        self._saturated = self._in_flight >= limit
        if self._saturated:
            raise rpc.limit_exceeded(
                "max_requests_in_flight", limit, "Too many requests are in flight"
            )
        self._in_flight += 1

    async def _run(
        self, peer: Peer, request: rpc.Request, handler: Handler[Any], params: Params
    ) -> None:
        try:
            response = await respond(peer, request, handler, params)
        finally:
            self._in_flight -= 1
            self._slot_freed.set()
        if not request.is_notification:
            self._answer(response)

    def _answer(self, response: dict[str, Any]) -> None:
        self._outbox.put(framing.encode(response), is_response=True)


async def respond(
    peer: Peer, request: rpc.Request, handler: Handler[Any], params: Params
) -> dict[str, Any]:
    """Run a handler, and turn its result or its error into a JSON-RPC response."""
    try:
        result = await handler(peer, params)
        body = result.model_dump(mode="json") if result else {}
        return {"jsonrpc": "2.0", "id": request.id, "result": body}
    except Exception as raised:
        error = sole(raised)
        if not isinstance(error, SessiondError):
            log.error("[server] %s failed: %s", request.method, loggable(error))
            error = internal_error()
        return rpc.error_response(request.id, error)


async def _inline(function: Any, *args: Any) -> Any:
    return function(*args)
