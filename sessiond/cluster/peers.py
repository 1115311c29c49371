"""Calls to the other daemons, and the events that they publish, as lines on the link."""

import itertools
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup

from sessiond.cluster.subscriptions import ClusterEventBus
from sessiond.core import jsontext
from sessiond.core.errors import Unavailable
from sessiond.protocol import rpc
from sessiond.store.postgres.lease_connection import DOUBT, GONE, LeaseConnection

Answerer = Callable[[rpc.Request], Awaitable[dict[str, Any]]]


class Unanswered(Unavailable):
    """Another daemon gave no answer. It may or may not have carried out the request."""


@dataclass
class _Call:
    """A request to another daemon that waits for its answer."""

    daemon: str
    response: dict[str, Any] | None = None
    answered: anyio.Event = field(default_factory=anyio.Event)
    taken: anyio.Event = field(default_factory=anyio.Event)


class Peers:
    """Sends requests to the other daemons, answers theirs, and delivers their events."""

    def __init__(self, link: LeaseConnection, event_bus: ClusterEventBus) -> None:
        self._link = link
        self._event_bus = event_bus
        self._me = link.lease.id
        self._numbers = itertools.count()
        self._calls: dict[int, _Call] = {}

    async def call(self, daemon: str, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """Call a method on another daemon, and return its result.

        The caller runs on until it next waits, before any event that followed the answer is
        delivered.
        """
        number, call = next(self._numbers), _Call(daemon)
        self._calls[number] = call
        try:
            self._tell(daemon, "ask", [self._me, number, method, params])
            await call.answered.wait()
        finally:
            del self._calls[number]
            call.taken.set()
        if call.response is None:
            raise Unanswered(
                "The daemon that has the thread did not answer.",
                "Read the thread to see whether it was done, and send it again if not.",
            )
        if error := call.response.get("error"):
            raise rpc.read_error(error["message"], error["data"])
        return dict(call.response["result"])

    async def listen(
        self, tasks: TaskGroup, answer: Answerer, peer_may_be_gone: Callable[[], None]
    ) -> None:
        """Handle each line from the link. Call `peer_may_be_gone` when some may have been lost."""
        async for line in self._link.lines:
            kind, _, body = line.partition(" ")
            if kind == "event":
                self._event_bus.hear(body)
            elif kind == "ask":
                tasks.start_soon(self._answer, answer, *json.loads(body))
            elif kind == "answer":
                response = json.loads(body)
                if (call := self._calls.get(response["id"])) and not call.answered.is_set():
                    call.response = response
                    call.answered.set()
                    await call.taken.wait()
            elif kind == GONE:
                self._give_up_on(body)
            elif kind == DOUBT:
                self._give_up_on(body)
                self._event_bus.resync()
                peer_may_be_gone()

    def _give_up_on(self, daemon: str) -> None:
        for call in self._calls.values():
            if daemon in (call.daemon, self._me):
                call.answered.set()

    async def _answer(
        self, answer: Answerer, asker: str, number: int, method: str, params: dict[str, Any]
    ) -> None:
        self._tell(asker, "answer", await answer(rpc.Request(number, method, params, False)))

    def _tell(self, daemon: str, kind: str, body: object) -> None:
        self._link.tell(daemon, f"{kind} {jsontext.dumps(body)}".encode())
