"""One client's connection: reads requests in order, runs them concurrently, and answers each."""

import logging
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import anyio
from anyio.abc import ByteStream, TaskGroup

from sessiond.core import workers
from sessiond.core.errors import SessiondError, internal_error, loggable, sole
from sessiond.protocol import framing, rpc
from sessiond.protocol.params import Params
from sessiond.server.admission import Admission, weight_of
from sessiond.server.methods import Daemon, Handler, Method, Peer, Route
from sessiond.server.outbox import IfUnheard, Outbox
from sessiond.server.subscriptions import Subscriptions

log = logging.getLogger(__name__)

_INLINE_BYTES = 64 * 1024
_BURST = 8
_UNPACED_BYTES = 2**20
"""Of refusals and urgent answers to a client that is not reading. Then it is not read either."""
_LOOK_FOR_CLIENT_S = 0.5
_LAST_WORDS_S = 0.5


class Connection:
    """Serves one client's stream, within the limits on frames and on requests."""

    _tasks: TaskGroup
    _peer: Peer

    def __init__(self, daemon: Daemon, stream: ByteStream, is_gone: Callable[[], bool]) -> None:
        """`is_gone` tells a client that has closed from one that has only stopped sending."""
        self._daemon = daemon
        self._methods = daemon.methods
        self._stream = stream
        self._is_gone = is_gone
        self._limits = daemon.host.config.settings.limits
        self._outbox = Outbox(stream, self._limits.max_unread_bytes)
        self._admission = Admission(self._limits, self._outbox)
        self._queries: OrderedDict[anyio.CancelScope, None] = OrderedDict()
        self._steps = count(1)
        self._unpaced = 0

    async def serve(self) -> None:
        sending = anyio.CancelScope(shield=True)
        async with self._stream, anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._send, sending)
            new = partial(self._daemon.new_subscription, self._outbox)
            self._peer = Peer(self._daemon, Subscriptions(new, self._tasks))
            try:
                await self._receive()
                self._peer.subscriptions.end_all()
                await self._outbox.drained()
            finally:  # Even when the daemon stops, say how the last turns ended.
                self._peer.subscriptions.end_all()
                with anyio.move_on_after(_LAST_WORDS_S, shield=True):
                    await self._outbox.drained()
                sending.cancel()

    async def _send(self, scope: anyio.CancelScope) -> None:
        with scope:
            await self._outbox.pump()

    async def _receive(self) -> None:
        """Read requests until the stream ends, and see each to its end.

        Once the client has gone, its queries are dropped. Its other requests still take effect.
        """
        framer = framing.Framer(self._limits.max_frame_bytes)
        async with anyio.create_task_group() as requests:
            try:
                async for data in self._stream:
                    for frame in framer.feed(data):
                        await self._admit(frame, requests)
            except anyio.BrokenResourceError:  # A reset, as when it closes with bytes unread.
                self._outbox.last_was_unread()
            except anyio.ClosedResourceError:
                pass
            for frame in framer.feed(b"\n"):
                await self._admit(frame, requests)
            while self._admission.held and not self._is_gone():
                with anyio.move_on_after(_LOOK_FOR_CLIENT_S):
                    await self._admission.freed.wait()
            if self._admission.held:
                await anyio.aclose_forcefully(self._stream)
                while self._queries:
                    self._queries.popitem(last=False)[0].cancel()
                    await self._take_turns()

    async def _take_turns(self) -> None:
        """Let other connections run, after every few steps of a long series."""
        if not next(self._steps) % _BURST:
            await anyio.lowlevel.checkpoint()

    async def _admit(self, frame: bytes | framing.Oversized, tasks: TaskGroup) -> None:
        limits, request = self._limits, None
        await self._take_turns()
        if self._unpaced > _UNPACED_BYTES:
            await self._outbox.room()
            self._unpaced = 0
        try:
            if isinstance(frame, framing.Oversized):
                frame = frame.start
                raise rpc.limit_exceeded(
                    "max_frame_bytes", limits.max_frame_bytes, "The line is too long"
                )
            run = workers.run if len(frame) > _INLINE_BYTES else _inline
            request = await run(
                rpc.read_request, frame, limits.max_json_depth, limits.max_json_values
            )
            _, params = await run(self._methods.bind, request.method, request.params)
            method, weight = self._methods[request.method], weight_of(frame, request)
            await self._admission.hold(method, weight)
        except SessiondError as error:
            if not (request and request.is_notification):
                assert isinstance(frame, bytes)
                request_id = request.id if request else rpc.id_of_refused(frame, error)
                self._put_unpaced(rpc.error_response(request_id, error))
        else:
            scope = anyio.CancelScope()
            if method.query:
                self._queries[scope] = None
            tasks.start_soon(self._run, request._replace(params=None), params, weight, scope)

    async def _run(
        self, request: rpc.Request, params: Params, weight: int, scope: anyio.CancelScope
    ) -> None:
        method = self._methods[request.method]
        call = partial(respond, self._peer, request, method.handler, params)
        answer = partial(self._answer, request, method, params)
        try:
            with scope:
                await self._admission.run(request.method, method, call, answer)
        finally:
            self._queries.pop(scope, None)
            self._admission.free(weight)

    async def _answer(
        self, request: rpc.Request, method: Method, params: Params, response: dict[str, Any]
    ) -> None:
        if request.is_notification:
            return
        if method.undo and "result" in response:
            undo = partial(method.undo, self._peer, params, response["result"])
            self._put_unpaced(response, partial(self._tasks.start_soon, undo))
        elif method.urgent:
            self._put_unpaced(response)
        elif method.route is Route.SUBSCRIPTION:  # It must go before the first event.
            self._outbox.put(framing.encode(response))
        else:
            await self._outbox.room()  # Until it is encoded, its text may be shared with others.
            if method.query and framing.is_large(response):
                self._outbox.put(await workers.run(framing.encode_in_pieces, response))
            else:
                self._outbox.put(framing.encode(response))

    def _put_unpaced(self, response: dict[str, Any], if_unheard: IfUnheard | None = None) -> None:
        frame = framing.encode(response)
        if self._outbox.is_full:
            self._unpaced += len(frame)
        self._outbox.put(frame, if_unheard)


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
