"""Calls the RPC methods from inside the daemon, and hears events, as a connection would."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream

from sessiond.core import workers
from sessiond.core.jsontext import Json
from sessiond.server.methods import Daemon, Peer
from sessiond.server.outbox import Outbox
from sessiond.server.subscriptions import Subscriptions

_INLINE_MESSAGES = 100


class Caller:
    """One HTTP request's way to the methods. In a cluster, each is routed like any other."""

    def __init__(self, peer: Peer, frames: ObjectReceiveStream[bytes]) -> None:
        self.host = peer.host
        self._peer = peer
        self._frames = frames

    async def __call__(self, method: str, **given: Any) -> Json:
        bind = partial(self._peer.daemon.methods.bind, method, given)
        is_large = len(given.get("messages", ())) > _INLINE_MESSAGES
        handler, params = await workers.run(bind) if is_large else bind()
        result = await handler(self._peer, params)
        return result.model_dump(mode="json") if result else {}

    async def subscribe(self, thread_id: str, after: int | None = None) -> int:
        """Begin to hear a thread's events, and return the `seq` that they follow."""
        now = await self(
            "thread/subscribe", thread_id=thread_id, after=after, attachments="reference"
        )
        return int(now["seq"]) if after is None else after

    async def next_events(self) -> list[Json]:
        """Wait for events. A reader that lags misses live ones, but no durable one."""
        events = [
            json.loads(line)["params"] for line in (await self._frames.receive()).splitlines()
        ]
        if events[-1]["type"] == "subscription.lagged":
            await self.subscribe(events[-1]["thread_id"], events[-1]["after"])
        return events


@asynccontextmanager
async def connected(daemon: Daemon) -> AsyncIterator[Caller]:
    sending, frames = anyio.create_memory_object_stream[bytes]()
    outbox = Outbox(sending, daemon.host.config.settings.limits.max_unread_bytes)
    with sending, frames:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(outbox.pump)
            subscriptions = Subscriptions(partial(daemon.new_subscription, outbox), tasks)
            try:
                yield Caller(Peer(daemon, subscriptions), frames)
            finally:
                subscriptions.end_all()
                tasks.cancel_scope.cancel()
