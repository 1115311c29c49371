"""The messages that steer a running turn, from their arrival until its next step."""

from collections.abc import Callable, Sequence

import anyio

from sessiond.core.messages import Message
from sessiond.protocol.events import TurnSteered
from sessiond.protocol.rpc import limit_exceeded
from sessiond.runtime.config import Config
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.turns.state import TurnState
from sessiond.store.queries import turns


class Inbox:
    """Stores a turn's steering messages until the agent loop puts them in the transcript."""

    def __init__(self, live: LiveThread, state: TurnState, *, config: Config) -> None:
        self._waiting = state.steers
        self._live = live
        self._arrived = anyio.Event()
        self._adding = anyio.Lock(fast_acquire=True)
        self._is_closed = False
        self._config = config

    async def add(self, message: Message, also: Callable[[Change], None]) -> bool:
        """Store a steering message durably.

        Returns False, and stores nothing, if the turn is ending.
        """
        async with self._adding:
            if self._is_closed:
                return False
            if len(self._waiting) >= (limit := self._config.settings.limits.max_queued_turns):
                raise limit_exceeded(
                    "max_queued_turns", limit, "Too many messages wait for the turn"
                )
            change = self._live.change()
            change.also(turns.add_steer, change.thread.pk, message)
            change.events.append(TurnSteered(turn_id=message.turn_id, message_id=message.id))
            change.effects += [lambda: self._waiting.append(message), lambda: self._arrived.set()]
            also(change)
            await self._live.commit(change)
            return True

    async def wait(self) -> None:
        """Wait until a steering message is in the inbox."""
        while not self._waiting:
            if self._arrived.is_set():
                self._arrived = anyio.Event()
            await self._arrived.wait()

    async def close(self, unless_waiting: bool = False) -> bool:
        """Refuse further messages, and return True. With `unless_waiting`, only if it is empty."""
        async with self._adding:
            self._is_closed = not (unless_waiting and self._waiting)
            return self._is_closed

    def place(self, change: Change) -> Sequence[Message]:
        """Add the waiting messages to the transcript."""
        if count := len(self._waiting):
            change.also(turns.drop_steers, change.thread.pk, count)
            change.effects.append(lambda: self._waiting.__delitem__(slice(count)))
        return [change.append(message) for message in self._waiting]
