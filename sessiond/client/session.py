"""A client's connection, made on first use, and the event feeds that share it."""

import os
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import anyio

from sessiond.client.channel import Channel
from sessiond.client.feed import Feed
from sessiond.client.launch import launch_and_connect
from sessiond.config.paths import Paths
from sessiond.core.errors import Unavailable
from sessiond.protocol import events, results

_R = TypeVar("_R", bound=results.Result)
_P = TypeVar("_P", bound=results.Page)
_T = TypeVar("_T")

Json = dict[str, Any]


class Session:
    def __init__(self, socket: str | os.PathLike[str] | None, start: bool) -> None:
        paths = Paths.from_environment()
        self._paths = replace(paths, socket=Path(socket).absolute()) if socket else paths
        self._start = start
        self._channel: Channel | None = None
        self._connecting = anyio.Lock()
        self._feeds: list[Feed] = []
        self._sidebars: list[tuple[str, deque[events.Event]]] = []

    async def channel(self) -> Channel:
        """After a lost connection, the next call makes a new one."""
        if self._channel is None or self._channel.closed:
            async with self._connecting:
                if self._channel is None or self._channel.closed:
                    self._feeds, self._sidebars = [], []
                    self._channel = await self._connect()
        return self._channel

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()

    async def call(self, method: str, params: Json) -> Json:
        return await (await self.channel()).request(method, params)

    async def get(self, model: type[_R], method: str, /, **params: Any) -> _R:
        """Call a method, leaving out the parameters that are None."""
        given = {name: value for name, value in params.items() if value is not None}
        return model.model_validate(await self.call(method, given))

    async def all(
        self,
        model: type[_P],
        items: Callable[[_P], list[_T]],
        method: str,
        limit: int | None,
        /,
        **params: Any,
    ) -> list[_T]:
        """Follow a list's cursors, to its end or to `limit` items."""
        found: list[_T] = []
        while limit is None or len(found) < limit:
            page = await self.get(model, method, limit=limit and limit - len(found), **params)
            found += items(page)
            if page.next_cursor is None:
                break
            params["cursor"] = page.next_cursor
        return found

    @asynccontextmanager
    async def thread_events(
        self, thread_id: str, after: int | None, whole_text: bool = False
    ) -> AsyncIterator["_ThreadEvents"]:
        channel, feeds = await self.channel(), self._feeds
        reader = _ThreadEvents(channel, Feed(thread_id, after, whole_text), feeds)
        feeds.append(reader.feed)
        try:
            await reader.subscribe()
            yield reader
        finally:
            feeds.remove(reader.feed)
            if not any(feed.thread_id == thread_id for feed in feeds):
                await channel.notify("thread/unsubscribe", {"thread_id": thread_id})

    async def identity_events(self, identity: str) -> AsyncGenerator[events.Event, None]:
        channel, sidebars = await self.channel(), self._sidebars
        queue: deque[events.Event] = deque()
        sidebars.append((identity, queue))
        try:
            await channel.request("identity/subscribe", {"identity": identity})
            while True:
                await channel.read_until(lambda: bool(queue))
                if isinstance(event := queue.popleft(), events.SubscriptionLagged):
                    await channel.request("identity/subscribe", {"identity": identity})
                yield event
        finally:
            sidebars[:] = [sidebar for sidebar in sidebars if sidebar[1] is not queue]
            if identity not in dict(sidebars):
                await channel.notify("identity/unsubscribe", {"identity": identity})

    async def _connect(self) -> Channel:
        async def connect() -> Channel:
            return await Channel.connect(self._paths.socket, self._route)

        try:
            return await connect()
        except Unavailable:
            if not self._start:
                raise
        return await launch_and_connect(self._paths, connect)

    def _route(self, event: events.Event) -> None:
        identity = vars(event).get("identity")
        for watched, queue in self._sidebars:
            if watched == identity:
                queue.append(event)
        if identity is None or isinstance(event, events.ThreadDeleted):
            for feed in self._feeds:
                if feed.thread_id == event.thread_id:
                    feed.take(event)


class _ThreadEvents:
    def __init__(self, channel: Channel, feed: Feed, feeds: list[Feed]) -> None:
        self.feed = feed
        self._channel = channel
        self._feeds = feeds

    async def subscribe(self) -> None:
        thread_id = self.feed.thread_id
        sharing = [feed for feed in self._feeds if feed.thread_id == thread_id]
        cursors = [feed.cursor for feed in sharing if feed.cursor is not None]

        def attach(result: dict[str, Any]) -> None:
            for feed in sharing:
                feed.attach(results.Subscribed.model_validate(result))

        params = {"thread_id": thread_id, "after": min(cursors, default=None)}
        await self._channel.request("thread/subscribe", params, attach)

    async def next(self) -> events.Event:
        feed = self.feed
        while not feed.queue:
            if not feed.is_attached:
                await self.subscribe()
            await self._channel.read_until(lambda: bool(feed.queue) or not feed.is_attached)
        return feed.queue.popleft()
