"""Serves a request here, or passes it to the daemon that has its thread."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, cast
from weakref import WeakValueDictionary

import anyio
from pydantic import ConfigDict

from sessiond.cluster.peers import Peers, Unanswered
from sessiond.cluster.thread_claims import HAND_OVER, RETRY_S, ThreadClaims
from sessiond.core.errors import Unavailable
from sessiond.core.turns import call_id_of
from sessiond.protocol import rpc
from sessiond.protocol.params import Params
from sessiond.protocol.results import Result, Subscribed
from sessiond.runtime.host import Host
from sessiond.server.connection import respond
from sessiond.server.methods import Methods, Peer
from sessiond.store.postgres import claims
from sessiond.store.postgres.database import SharedDatabase
from sessiond.store.queries import cache_versions

# They name a thread, but need nothing of it that is in memory.
_ANYWHERE = ("usage/", "thread/redact")
# A thread at rest moves to the daemon that is asked for work, so the load follows the clients.
_BRINGS_THREAD = {"turn/start", "turn/edit", "turn/regenerate", "thread/append", "thread/compact"}


class Relayed(Result):
    """Another daemon's answer, as it came."""

    model_config = ConfigDict(extra="allow")


class Router:
    def __init__(
        self, host: Host, methods: Methods, peers: Peers, thread_claims: ThreadClaims, nobody: Peer
    ) -> None:
        self._host = host
        self._methods = methods
        self._database = database = cast(SharedDatabase, host.services.database)
        self._peers = peers
        self._thread_claims = thread_claims
        self._nobody = nobody
        self._me = database.link.lease.id
        self._known: dict[cache_versions.Kept, int] = {}
        self._lines: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()

    async def serve(self, peer: Peer, method: str, wanted: Params) -> Result | None:
        if method == "approval/list":
            return await self._gathered(method, wanted)
        if method == "thread/subscribe":
            found = await self._route(self._nobody, method, wanted)
            now, given = Subscribed.model_validate(dict(found or {})), vars(wanted)
            peer.subscriptions.to_thread(given["thread_id"], given["after"], now)
            return now
        return await self._route(peer, method, wanted)

    async def answer(self, request: rpc.Request) -> dict[str, Any]:
        """For another daemon. It is not passed on again."""

        async def handle(peer: Peer, ignored: Params) -> Result | None:
            if request.method == HAND_OVER:
                return Relayed(**await self._thread_claims.hand_over(**request.params))
            handler, wanted = self._methods.bind(request.method, request.params)
            async with self._placed(request.method, wanted, may_move=False) as holder:
                if holder == self._me and not self._host.services.stopping:
                    return await handler(peer, wanted)
            return Relayed.model_validate({"moved": True})

        return await respond(self._nobody, request, handle, Params())

    async def refresh(self) -> None:
        """Take in what other daemons have changed. It also finds out if the database is down."""
        current, host = await self._database.read_or_fail(cache_versions.current), self._host
        host.memory_service.as_of = max(host.memory_service.as_of, current["retractions"])
        if current["vectors"] != self._known.get("vectors"):
            host.vector_search.forget()
        if current["agents"] != self._known.get("agents"):
            await host.reloader.reread_agents()
        self._known = current

    async def _route(self, peer: Peer, method: str, wanted: Params) -> Result | None:
        while True:
            async with self._placed(method, wanted, method in _BRINGS_THREAD) as holder:
                if holder == self._me:
                    return await self._methods[method].handler(peer, wanted)
            if vars(wanted).get("idempotency_key", "") is None:
                wanted = wanted.model_copy(update={"idempotency_key": secrets.token_hex(16)})
            try:
                if not (answer := await self._ask(holder, method, wanted)).get("moved"):
                    return Relayed(**answer)
            except Unanswered:
                if not (self._methods[method].repeatable or "idempotency_key" in vars(wanted)):
                    raise
            await anyio.sleep(RETRY_S)

    @asynccontextmanager
    async def _placed(self, method: str, wanted: Params, may_move: bool) -> AsyncIterator[str]:
        """Yields the daemon that is to serve it. Requests about one thread stay in their order."""
        if method.startswith(_ANYWHERE) or not (subject := _subject(wanted)):
            await self.refresh()
            yield self._me
            return
        async with AsyncExitStack() as pins:
            async with self._lines.setdefault(subject, anyio.Lock(fast_acquire=True)):
                await self.refresh()
                place: claims.Place | None = claims.Place(subject[1], self._me)
                if not self._thread_claims.has(subject[1]):
                    place = await self._database.read(claims.place_of, *subject)
                if place:  # If not, its handler will say what is missing.
                    pins.enter_context(self._thread_claims.pinned(place.root_id))
                holder = await self._holder(place, may_move) if place else self._me
            yield holder

    async def _holder(self, place: claims.Place, may_move: bool) -> str:
        root_id, holder = place
        while True:
            if holder in (None, self._me):
                if not self._thread_claims.has(root_id) and self._host.services.stopping:
                    raise Unavailable(
                        "The daemon is stopping.", "Send it to another, or again.", stopping=True
                    )
                holder = await self._thread_claims.claim(root_id)
            if holder is None:
                await anyio.sleep(RETRY_S)
            elif holder == self._me or not may_move:
                return holder
            else:
                may_move, asked = False, {"root_id": root_id, "force": False}
                with suppress(Unanswered):
                    if not (await self._peers.call(holder, HAND_OVER, asked))["released"]:
                        return holder
                holder = None

    async def _gathered(self, method: str, wanted: Params) -> Result:
        """The one list in every daemon's answer, joined."""
        own = await self._route(self._nobody, method, wanted)
        assert own
        ((name, items),) = own.model_dump(mode="json").items()
        for daemon in await self._database.read(claims.holders):
            with suppress(Unanswered):
                if daemon != self._me:
                    items += (await self._ask(daemon, method, wanted)).get(name, [])
        return Relayed(**{name: items})

    async def _ask(self, daemon: str, method: str, wanted: Params) -> dict[str, Any]:
        params = wanted.model_dump(mode="json", exclude_unset=True)
        return await self._peers.call(daemon, method, params)


def _subject(wanted: Params) -> tuple[str, str] | None:
    """The thread, turn or call that a request is about."""
    given = vars(wanted)
    if approval_id := given.get("approval_id"):
        return "call", call_id_of(approval_id)
    named = ((kind, given.get(f"{kind}_id")) for kind in ("thread", "turn", "call"))
    return next(((kind, id_) for kind, id_ in named if id_), None)
