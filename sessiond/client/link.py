"""Keeps a client connected: makes the connection on first use, and again after it is lost.

A step that meets a lost connection is run again on the next one if that cannot do its work twice.
Only the first connection fails at once; later ones are waited for, `reconnect_s` at the most.
So is a daemon's database, by work that was under way when it went down.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio

from sessiond.client.channel import Channel, DaemonNotRunning, Lost
from sessiond.client.launch import launch_and_connect
from sessiond.config.paths import Paths
from sessiond.core.errors import InvalidParams, Unavailable
from sessiond.protocol.events import Event

_T = TypeVar("_T")

_PAUSE_S = 0.1
_SETTLED_S = 5.0
"""A connection that lasted this long ended the outage before it."""


def closed() -> Unavailable:
    """Make the error for work that the client's own `close` has cut short."""
    return Unavailable("The client was closed while this was under way.", "Close it last.")


class ReconnectingChannel:
    """Runs steps on a `Channel`, connecting on first use and again after a loss."""

    def __init__(
        self,
        paths: Paths,
        start: bool,
        reconnect_s: float,
        on_event: Callable[[Event], None],
        on_connect: Callable[[], None],
    ) -> None:
        if not isinstance(reconnect_s, int | float) or not reconnect_s >= 0:
            raise InvalidParams(
                f"`reconnect_s` is {reconnect_s!r}.", "Give a number of seconds, or 0 for none."
            )
        self.channel: Channel | None = None
        """The newest connection, which may have been lost. None before the first."""
        self.closings = 0
        self.prepare: Callable[[], Awaitable[None]] | None = None
        """Awaited before a first connection."""
        self._paths = paths
        self._start = start
        self._reconnect_s = reconnect_s
        self._on_event = on_event
        self._on_connect = on_connect
        self._connecting = anyio.Lock()

    async def close(self) -> None:
        """Close the connection. What is under way fails, and a later call connects afresh."""
        self.closings += 1
        channel, self.channel = self.channel, None
        if channel:
            await channel.close()

    async def notify(self, method: str, params: dict[str, Any]) -> None:
        """Send a notification, or drop it if there is no connection."""
        if self.channel and not self.channel.closed:
            await self.channel.notify(method, params)

    async def run(
        self,
        step: Callable[[Channel], Awaitable[_T]],
        *,
        unrepeatable: str | None = None,
        is_new: bool = True,
    ) -> _T:
        """Run `step` on a connection, and again on the next one if that is lost.

        `unrepeatable` names a request that must not reach the daemon twice.

        With `start`, new work starts a daemon, and work that was under way does so only after a
        crash. Otherwise an open window would undo `sessiond stop`.
        """
        closings, deadline = self.closings, None
        while True:
            began = None
            try:
                channel = await self._connected(is_new, deadline)
                began = anyio.current_time()
                return await step(channel)
            except Unavailable as error:
                if self.closings != closings:
                    raise closed() from None
                if isinstance(error, Lost) and error.was_sent and began is not None:
                    if unrepeatable:
                        raise _outcome_unknown(unrepeatable) from None
                    is_new = False
                waits = error.details.get("outage") and not (is_new or unrepeatable)
                outage = error if waits else None
                may_pass = isinstance(error, Lost | DaemonNotRunning) or error.details.get(
                    "stopping"
                )
                if not ((may_pass or outage) and self.channel and self._reconnect_s):
                    raise Unavailable(error.message, error.hint, **error.details) from None
            now = anyio.current_time()
            if deadline is None or (began is not None and now - began > _SETTLED_S):
                deadline = now + self._reconnect_s
            elif now >= deadline:
                raise outage or self._gave_up()
            await anyio.sleep(_PAUSE_S)
            if self.closings != closings:
                raise closed()

    async def _connected(self, is_new: bool, deadline: float | None) -> Channel:
        if self.channel and not self.channel.closed:
            return self.channel
        closings = self.closings
        async with self._connecting:
            if self.closings == closings and (self.channel is None or self.channel.closed):
                channel = await self._connect(is_new, deadline)
                if self.closings == closings:
                    self.channel = channel
                    self._on_connect()
                else:
                    await channel.close()
        if self.channel is None or self.closings != closings:
            raise closed()
        return self.channel

    async def _connect(self, is_new: bool, deadline: float | None) -> Channel:
        async def connect() -> Channel:
            channel = await Channel.connect(self._paths.socket, self._on_event)
            if self.channel:
                left_s = deadline - anyio.current_time() if deadline else self._reconnect_s
                await channel.greet(max(left_s, _SETTLED_S))
            return channel

        if self.prepare and self.channel is None:
            await self.prepare()
        try:
            return await connect()
        except DaemonNotRunning as error:
            if not (self._start and (is_new or error.left_its_socket)):
                raise
        return await launch_and_connect(self._paths, connect)

    def _gave_up(self) -> Unavailable:
        return Unavailable(
            f"The daemon on {self._paths.socket} went away, and was not back within "
            f"{self._reconnect_s:g} s.",
            "What it acknowledged is stored. Start it with `sessiond serve`, then try again.",
        )


def _outcome_unknown(method: str) -> Unavailable:
    return Unavailable(
        f"The connection to the daemon was lost during {method}, which may have taken effect.",
        "See whether it did before you try again.",
        outcome="unknown",
    )
