"""Spreads a burst of a reply's text over rounds of the event loop.

Listeners scan text on the loop, and a server may send megabytes in one event.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

import anyio

from sessiond.core.messages import Annotation
from sessiond.core.usage import Usage
from sessiond.providers.types import Forwarder, Listener

CHARS_PER_ROUND = 8192


class Pacer(Forwarder):
    """Passes one attempt on to a listener, in order, and only so much text in each round.

    Leaving its block waits for the rest, unless the caller was cancelled.
    """

    def __init__(self, inner: Listener) -> None:
        super().__init__(inner)
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()
        self._passed = 0
        self._next_round: asyncio.Handle | None = None
        self._error: Exception | None = None
        """What the listener raised between events. It is raised again at the next one."""

    async def __aenter__(self) -> "Pacer":
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if error is None or isinstance(error, Exception):
                while self._waiting:
                    await anyio.lowlevel.checkpoint()
                if self._error:
                    raise self._error
        finally:
            self._waiting.clear()

    def text(self, piece: str) -> None:
        for start in range(0, len(piece), CHARS_PER_ROUND):
            part = piece[start : start + CHARS_PER_ROUND]
            self._add(len(part), partial(self._inner.text, part))

    def reasoning(self, piece: str) -> None:
        self._add(0, partial(self._inner.reasoning, piece))

    def calling(self) -> None:
        self._add(0, self._inner.calling)

    def arguments(self, call_id: str, name: str, piece: str) -> None:
        for start in range(0, len(piece) or 1, CHARS_PER_ROUND):
            part = piece[start : start + CHARS_PER_ROUND]
            self._add(len(part), partial(self._inner.arguments, call_id, name, part))

    def cited(self, annotation: Annotation) -> None:
        self._add(0, partial(self._inner.cited, annotation))

    def image(self, url: str) -> None:
        self._add(0, partial(self._inner.image, url))

    def wasted(self, usage: Usage) -> None:
        self._add(0, partial(self._inner.wasted, usage))

    def _add(self, size: int, tell: Callable[[], None]) -> None:
        if not self._error:
            self._waiting.append((size, tell))
            self._pass_on()
        if self._error:
            raise self._error

    def _pass_on(self) -> None:
        try:
            while self._waiting and self._passed < CHARS_PER_ROUND:
                size, tell = self._waiting.popleft()
                self._passed += size
                tell()
        except Exception as error:
            self._error = error
            self._waiting.clear()
        if self._waiting and not self._next_round:
            self._next_round = asyncio.get_running_loop().call_soon(self._begin_round)

    def _begin_round(self) -> None:
        self._passed, self._next_round = 0, None
        self._pass_on()
