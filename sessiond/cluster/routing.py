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
from sessiond.server.methods import Methods, Peer, Route
from sessiond.store.postgres import claims
from sessiond.store.postgres.database import SharedDatabase
from sessiond.store.queries import cache_versions


class _Relayed(Result):
    """Another daemon's answer, as it came."""

    model_config = ConfigDict(extra="allow")


class Router:
    """Finds the daemon for each request, by its method's `Route`."""

    def __init__(
        self,
        host: Host,
        methods: Methods,
        peers: Peers,
        thread_claims: ThreadClaims,
        internal_peer: Peer,
    ) -> None:
        self._host = host
        self._methods = methods
        self._database = database = cast(SharedDatabase, host.database)
        self._peers = peers
        self._thread_claims = thread_claims
        self._internal_peer = internal_peer
        self._me = database.link.lease.id
        self._known: dict[cache_versions.Kept, int] = {}
        self._order: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()

    async def serve(self, peer: Peer, method: str, wanted: Params) -> Result | None:
        """Serve a client's request, here or on the daemons that its route calls for."""
        route = self._methods[method].route
        if route is Route.EVERY_DAEMON:
            return await self._ask_all(method, wanted)
        if route is Route.SUBSCRIPTION:
            found = await self._route(self._internal_peer, method, wanted)
            now, given = Subscribed.model_validate(dict(found or {})), vars(wanted)
            peer.subscriptions.to_thread(
                given["thread_id"], given["after"], now, given["attachments"]
            )
            return now
        return await self._route(peer, method, wanted)

    async def answer(self, request: rpc.Request) -> dict[str, Any]:
        """Serve a request that another daemon passed here. It is not passed on again."""

        async def handle(peer: Peer, ignored: Params) -> Result | None:
            if request.method == HAND_OVER:
                return _Relayed(**await self._thread_claims.hand_over(**request.params))
            handler, wanted = self._methods.bind(request.method, request.params)
            async with self._placed(request.method, wanted, may_move=False) as owner:
                if owner == self._me and not self._host.stopping.is_set():
                    return await handler(peer, wanted)
            return _Relayed.model_validate({"moved": True})

        return await respond(self._internal_peer, request, handle, Params())

    async def refresh(self) -> None:
        """Take in what other daemons have changed. It also finds out if the database is down."""
        current, host = await self._database.read_or_fail(cache_versions.current), self._host
        host.memory_service.as_of = max(host.memory_service.as_of, current["retractions"])
        if current["pins"] != self._known.get("pins"):
            host.memory_service.pin_changes += 1
        if current["vectors"] != self._known.get("vectors"):
            host.vector_search.forget()
        if current["agents"] != self._known.get("agents"):
            await host.reloader.reread_agents()
        self._known = current

    async def _route(self, peer: Peer, method: str, wanted: Params) -> Result | None:
        may_move = self._methods[method].route is Route.BRING_THREAD
        while True:
            async with self._placed(method, wanted, may_move) as owner:
                if owner == self._me:
                    return await self._methods[method].handler(peer, wanted)
            if vars(wanted).get("idempotency_key", "") is None:
                wanted = wanted.model_copy(update={"idempotency_key": secrets.token_hex(16)})
            try:
                if not (answer := await self._ask(owner, method, wanted)).get("moved"):
                    return _Relayed(**answer)
            except Unanswered:
                if not (self._methods[method].repeatable or "idempotency_key" in vars(wanted)):
                    raise
            await anyio.sleep(RETRY_S)

    @asynccontextmanager
    async def _placed(self, method: str, wanted: Params, may_move: bool) -> AsyncIterator[str]:
        """Yield the daemon that is to serve a request.

        Requests about one thread keep their order.
        """
        if self._methods[method].route is Route.HERE or not (subject := _subject(wanted)):
            await self.refresh()
            yield self._me
            return
        async with AsyncExitStack() as pins:
            async with self._order.setdefault(subject, anyio.Lock(fast_acquire=True)):
                await self.refresh()
                place: claims.Place | None = claims.Place(subject[1], self._me)
                if not self._thread_claims.has(subject[1]):
                    place = await self._database.read(claims.place_of, *subject)
                if place:  # If not, its handler will say what is missing.
                    pins.enter_context(self._thread_claims.pinned(place.root_id))
                owner = await self._owner(place, may_move) if place else self._me
            yield owner

    async def _owner(self, place: claims.Place, may_move: bool) -> str:
        """Find a family's owner. It becomes ours if it has none, or if it may move and does."""
        root_id, owner = place
        while True:
            if owner in (None, self._me):
                if not self._thread_claims.has(root_id) and self._host.stopping.is_set():
                    raise Unavailable(
                        "The daemon is stopping.", "Send it to another, or again.", stopping=True
                    )
                owner = await self._thread_claims.claim(root_id)
            if owner is None:
                await anyio.sleep(RETRY_S)
            elif owner == self._me or not may_move:
                return owner
            else:
                may_move, asked = False, {"root_id": root_id, "force": False}
                with suppress(Unanswered):
                    if not (await self._peers.call(owner, HAND_OVER, asked))["released"]:
                        return owner
                owner = None

    async def _ask_all(self, method: str, wanted: Params) -> Result:
        """Ask every daemon, and join the one list in their answers."""
        own = await self._route(self._internal_peer, method, wanted)
        assert own
        ((name, items),) = own.model_dump(mode="json").items()
        for daemon in await self._database.read(claims.holders):
            with suppress(Unanswered):
                if daemon != self._me:
                    items += (await self._ask(daemon, method, wanted)).get(name, [])
        return _Relayed(**{name: items})

    async def _ask(self, daemon: str, method: str, wanted: Params) -> dict[str, Any]:
        params = wanted.model_dump(mode="json", exclude_unset=True)
        return await self._peers.call(daemon, method, params)


def _subject(wanted: Params) -> tuple[str, str] | None:
    """Name the thread, turn or call that a request is about."""
    given = vars(wanted)
    if approval_id := given.get("approval_id"):
        return "call", call_id_of(approval_id)
    named = ((kind, given.get(f"{kind}_id")) for kind in ("thread", "turn", "call"))
    return next(((kind, id_) for kind, id_ in named if id_), None)
