"""Hands a reply's text to its listeners once in each round of the event loop, and only so much.

Listeners scan text on the loop. A server may send many small events at once, or megabytes in one.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio

from sessiond.core.messages import Annotation
from sessiond.core.usage import Usage
from sessiond.providers.types import Forwarder, Listener

CHARS_PER_ROUND = 8192


class Pacer(Forwarder):
    """Passes one attempt on to a listener, in order, and only so much text in each round.

    Leaving its block waits for the rest, unless the caller was cancelled. What the listener raises
    ends the block at once, even if the provider has gone quiet.
    """

    def __init__(self, inner: Listener) -> None:
        super().__init__(inner)
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()
        self._gathered: list[str] = []
        """The text since the round began, or since the last thing that was not text."""
        self._passed = 0
        self._next_round: asyncio.Handle | None = None
        self._error: Exception | None = None
        """What the listener raised. It is raised again out of the block."""
        self._block = anyio.CancelScope()

    async def __aenter__(self) -> "Pacer":
        self._block.__enter__()
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        try:
            was_ended_here = self._block.__exit__(kind, error, trace)
            if was_ended_here or error is None or isinstance(error, Exception):
                self._pass_on()
                while self._waiting:
                    await anyio.lowlevel.checkpoint()
                if self._error:
                    raise self._error
        finally:
            self._drop()

    def text(self, piece: str) -> None:
        if self._error:
            raise self._error
        self._gathered.append(piece)
        self._ask_for_a_round()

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
            self._queue_text()
            self._waiting.append((size, tell))
            self._pass_on()
        if self._error:
            raise self._error

    def _queue_text(self) -> None:
        text, self._gathered = "".join(self._gathered), []
        for start in range(0, len(text), CHARS_PER_ROUND):
            part = text[start : start + CHARS_PER_ROUND]
            self._waiting.append((len(part), partial(self._inner.text, part)))

    def _pass_on(self) -> None:
        self._queue_text()
        try:
            while self._waiting and self._passed < CHARS_PER_ROUND:
                size, tell = self._waiting.popleft()
                self._passed += size
                tell()
        except Exception as error:
            self._error = error
            self._drop()
        if self._waiting:
            self._ask_for_a_round()

    def _drop(self) -> None:
        self._waiting.clear()
        self._gathered.clear()

    def _ask_for_a_round(self) -> None:
        if not self._next_round:
            self._next_round = asyncio.get_running_loop().call_soon(self._begin_round)

    def _begin_round(self) -> None:
        self._passed, self._next_round = 0, None
        self._pass_on()
        if self._error:
            self._block.cancel()
