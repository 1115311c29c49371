"""A client's requests, and the event feeds that share their connection and outlive it."""

import os
from collections import deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

from sessiond.client.channel import Channel
from sessiond.client.feed import Feed
from sessiond.client.link import ReconnectingChannel, closed
from sessiond.client.repeating import is_repeatable
from sessiond.client.toolbox import Toolbox
from sessiond.config.paths import Paths
from sessiond.core.errors import InvalidParams, NotFound
from sessiond.core.jsontext import Json
from sessiond.protocol import events, results

_R = TypeVar("_R", bound=results.Result)
_P = TypeVar("_P", bound=results.Page)
_T = TypeVar("_T")

_Feeds = dict[str, list[Feed]]
"""By thread."""


@dataclass(eq=False)
class _IdentitySubscription:
    """One reader's queue of the events about an identity's threads."""

    identity: str
    queue: deque[events.Event] = field(default_factory=deque)
    is_attached: bool = False

    def attach(self, result: Json) -> None:
        self.is_attached = True


class Session:
    """Makes a client's requests, and routes the events on its connection to their readers."""

    def __init__(
        self,
        socket: str | os.PathLike[str] | None,
        start: bool,
        reconnect_s: float,
        attachments: str,
    ) -> None:
        if attachments not in ("inline", "reference"):
            raise InvalidParams(
                f"`attachments` is {attachments!r}.", 'Give "inline" or "reference".'
            )
        self.attachment_params: Json = (
            {} if attachments == "inline" else {"attachments": attachments}
        )
        """Passed to each method that sends messages back, to say how their attachments come."""
        paths = Paths.from_environment()
        paths = replace(paths, socket=Path(socket).expanduser().absolute()) if socket else paths
        self.paths = paths
        self.link = ReconnectingChannel(paths, start, reconnect_s, self._route, self._detach_all)
        self.toolbox = Toolbox(self)
        self._feeds: _Feeds = {}
        self._identity_subscriptions: list[_IdentitySubscription] = []

    async def connect(self) -> None:
        async def nothing(channel: Channel) -> None:
            """Do nothing. A step runs only once there is a connection."""

        await self.link.run(nothing)

    async def close(self) -> None:
        await self.toolbox.release_calls()
        await self.link.close()
        await self.toolbox.stop()

    async def call(self, method: str, params: Json, *, is_new: bool = True) -> Json:
        """Send a request, and again after a reconnection if that is safe.

        `is_new` is false for work that was already under way, which starts no stopped daemon.
        """
        return await self.link.run(
            lambda channel: channel.request(method, params),
            unrepeatable=None if is_repeatable(method, params) else method,
            is_new=is_new,
        )

    async def notify(self, method: str, params: Json) -> None:
        await self.link.notify(method, params)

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

    def thread_events(
        self, thread_id: str, after: int | None, is_new: bool = True
    ) -> "ThreadEvents":
        return ThreadEvents(
            self.link, Feed(thread_id, after), self._feeds, is_new, self.attachment_params
        )

    async def identity_events(
        self, identity: str, prime: bool
    ) -> AsyncGenerator[events.Event, None]:
        """Yield the events about an identity's threads.

        These have no cursor, so a gap of any kind is reported as `subscription.lagged`.
        """
        subscription, closings = _IdentitySubscription(identity), self.link.closings

        async def subscribe(channel: Channel) -> None:
            await channel.request("identity/subscribe", {"identity": identity}, subscription.attach)

        async def fill(channel: Channel) -> None:
            if not subscription.is_attached:
                await subscribe(channel)
                subscription.queue.append(events.SubscriptionLagged(identity=identity))
            await channel.read_until(
                lambda: bool(subscription.queue) or not subscription.is_attached
            )

        self._identity_subscriptions.append(subscription)
        try:
            await self.link.run(subscribe)
            if prime:
                yield events.SubscriptionLagged(identity=identity)
            while True:
                while subscription.queue:
                    yield subscription.queue.popleft()
                if self.link.closings != closings:
                    raise closed()
                await self.link.run(fill, is_new=False)
        finally:
            self._identity_subscriptions.remove(subscription)
            if not any(other.identity == identity for other in self._identity_subscriptions):
                await self.link.notify("identity/unsubscribe", {"identity": identity})

    def _detach_all(self) -> None:
        for feed in chain.from_iterable(self._feeds.values()):
            feed.is_attached = False
        for subscription in self._identity_subscriptions:
            subscription.is_attached = False

    def _route(self, event: events.Event) -> None:
        identity = vars(event).get("identity")
        for subscription in self._identity_subscriptions:
            if subscription.identity == identity:
                if isinstance(event, events.SubscriptionLagged):
                    subscription.is_attached = False
                else:
                    subscription.queue.append(event)
        if isinstance(event, events.ThreadDeleted):
            self.toolbox.give(event.thread_id or "", {})
        if identity is None or isinstance(event, events.ThreadDeleted):
            for feed in self._feeds.get(event.thread_id or "", ()):
                feed.take(event)


class ThreadEvents:
    """A subscription to one thread's events, as an async context manager.

    It is not an `asynccontextmanager`: a loop that ends would close it before the stream around it.
    """

    def __init__(
        self,
        link: ReconnectingChannel,
        feed: Feed,
        feeds: _Feeds,
        is_new: bool,
        attachment_params: Json,
    ) -> None:
        self._attachment_params = attachment_params
        self.feed = feed
        self._link = link
        self._closings = link.closings
        self._feeds = feeds
        self._is_new = is_new

    async def __aenter__(self) -> Self:
        self._feeds.setdefault(self.feed.thread_id, []).append(self.feed)
        try:
            await self._link.run(self._subscribe, is_new=self._is_new)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        thread_id = self.feed.thread_id
        self._feeds[thread_id].remove(self.feed)
        if not self._feeds[thread_id]:
            del self._feeds[thread_id]
            await self._link.notify("thread/unsubscribe", {"thread_id": thread_id})

    async def _subscribe(self, channel: Channel) -> None:
        thread_id = self.feed.thread_id
        sharing = list(self._feeds[thread_id])
        cursors = [feed.cursor for feed in sharing if feed.cursor is not None]

        def attach(result: dict[str, Any]) -> None:
            for feed in sharing:
                feed.attach(results.Subscribed.model_validate(result))

        params = {
            "thread_id": thread_id,
            "after": min(cursors, default=None),
            **self._attachment_params,
        }
        await channel.request("thread/subscribe", params, attach)

    async def next(self) -> events.Event:
        while not self.feed.queue:
            if self._link.closings != self._closings:
                raise closed()
            await self._link.run(self._fill, is_new=False)
        return self.feed.queue.popleft()

    async def _fill(self, channel: Channel) -> None:
        feed = self.feed
        if not feed.is_attached:
            try:
                await self._subscribe(channel)
            except NotFound:  # It was deleted during the gap, and that event is not replayed.
                feed.queue.append(events.ThreadDeleted(thread_id=feed.thread_id, identity=""))
        await channel.read_until(lambda: bool(feed.queue) or not feed.is_attached)
