"""A daemon as one of several. It runs one runtime for each lease that it holds.

When a lease is lost the runtime is dropped, just as if the daemon had been killed, and another
begins once the database answers. Clients stay connected, and get `unavailable` in between.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import anyio
from anyio.abc import TaskStatus

from sessiond.cluster.peers import Peers
from sessiond.cluster.routing import Router
from sessiond.cluster.subscriptions import ClusterEventBus, ClusterSubscription
from sessiond.cluster.thread_claims import ThreadClaims
from sessiond.core.errors import SessiondError, loggable, sole
from sessiond.protocol.params import Params, ThreadSubscribe
from sessiond.protocol.results import Result, Subscribed
from sessiond.runtime.host import Host, Resources
from sessiond.runtime.tasks import level_of
from sessiond.server.methods import Daemon, Methods, Peer, Route
from sessiond.server.subscriptions import Subscriptions
from sessiond.store.postgres.database import SharedDatabase
from sessiond.store.postgres.lease_connection import LeaseConnection

log = logging.getLogger(__name__)

_REJOIN_S = 0.25


class Member:
    """Builds a runtime for each lease, and the `Daemon` that routes requests to the current one."""

    _host: Host

    def __init__(self, resources: Resources, methods: Methods, stop: Callable[[], None]) -> None:
        self._database = database = cast(SharedDatabase, resources.database)
        self._event_bus = ClusterEventBus(database)
        self._resources = replace(resources, event_bus=self._event_bus)
        self._methods = methods
        self._router: Router | None = None
        self._requests: set[anyio.CancelScope] = set()
        routed = Methods(
            (name, method._replace(handler=partial(self._serve, name)))
            for name, method in methods.items()
        )
        subscribe = partial(
            ClusterSubscription, resources.config, database, self._event_bus, self._locate
        )
        self.daemon = Daemon(lambda: self._host, routed, stop, subscribe)
        """It can be used once `run` has started."""
        self._internal_peer = Peer(self.daemon, cast(Subscriptions, _NoSubscriptions()))

    async def run(self, task_status: TaskStatus[None]) -> None:
        """Join, and join again whenever the lease is lost. A failure to start is raised."""
        has_started, last_problem = False, ""

        def ready() -> None:
            nonlocal has_started
            if not has_started:
                task_status.started()
            has_started = True

        while True:
            try:
                await self._run_lease(await self._join(), ready)
                if not has_started:
                    raise self._database.connector.down()
                problem = "the lease was lost"
            except Exception as raised:
                if not has_started:
                    raise
                error = sole(raised)
                problem = error.message if isinstance(error, SessiondError) else loggable(error)
            if problem != last_problem:
                log.warning("[cluster] will join again: %s", last_problem := problem)
            await anyio.sleep(_REJOIN_S)

    async def _join(self) -> LeaseConnection:
        """Take a lease, and end the data folder's last one, which its lock shows to be dead."""
        note, predecessor = self._resources.data_folder / "lease", None
        with suppress(OSError, ValueError):
            predecessor = note.read_text()
        link = await self._database.join(predecessor)
        with suppress(OSError):
            note.write_text(link.lease.id)
        return link

    async def _run_lease(self, link: LeaseConnection, ready: Callable[[], None]) -> None:
        """Run a new runtime until the lease is lost, or the daemon stops."""
        try:
            async with anyio.create_task_group() as tasks:
                peers, new_host = (
                    Peers(link, self._event_bus),
                    partial(Host, self._resources, tasks),
                )
                thread_claims = ThreadClaims(new_host, self._database, peers)
                self._host = host = thread_claims.host
                router = Router(host, self._methods, peers, thread_claims, self._internal_peer)
                chores = _Chores(host, thread_claims, router)
                tasks.start_soon(link.keep, chores.renewed)
                tasks.start_soon(_cancel_once_lost, link, tasks.cancel_scope)
                try:
                    await host.start()
                    await router.refresh()
                    await thread_claims.take_over()
                    tasks.start_soon(peers.listen, tasks, router.answer, chores.peer_may_be_gone)
                    tasks.start_soon(chores.run)
                    self._router = router
                    self._event_bus.resync()
                    log.info("[cluster] joined daemon=%s", link.lease.id)
                    ready()
                    await anyio.sleep_forever()
                finally:
                    tasks.cancel_scope.cancel()
                    await self._end_requests()
        finally:
            await link.leave()

    async def _serve(self, method: str, peer: Peer, wanted: Params) -> Result | None:
        if self._methods[method].route is Route.NO_DATABASE:
            return await self._methods[method].handler(peer, wanted)
        if router := self._router:
            with self._request():
                return await router.serve(peer, method, wanted)
        raise self._database.connector.down()

    async def _locate(self, thread_id: str) -> Subscribed:
        """Ask the daemon that has a thread for its last `seq` and its running turn."""
        wanted = ThreadSubscribe(thread_id=thread_id)
        return cast(Subscribed, await self._serve("thread/subscribe", self._internal_peer, wanted))

    @contextmanager
    def _request(self) -> Iterator[None]:
        with anyio.CancelScope() as scope:
            self._requests.add(scope)
            try:
                yield
            finally:
                self._requests.remove(scope)

    async def _end_requests(self) -> None:
        """Cancel the requests under way, which must not outlive the runtime that they use."""
        self._router = None
        for scope in self._requests:
            scope.cancel()
        with anyio.CancelScope(shield=True):
            while self._requests:
                await anyio.sleep(0.01)


async def _cancel_once_lost(link: LeaseConnection, runtime: anyio.CancelScope) -> None:
    """End a runtime with its lease, even while it starts: recovery retries a commit without end."""
    await link.lost.wait()
    runtime.cancel()


class _Chores:
    """Takes over and releases threads after each renewal, and when a daemon may have gone."""

    def __init__(self, host: Host, thread_claims: ThreadClaims, router: Router) -> None:
        self._host = host
        self._thread_claims = thread_claims
        self._router = router
        self._due = anyio.Event()
        self._must_survey = False

    def renewed(self) -> None:
        """Run the chores now, since the lease has just been renewed."""
        self._due.set()

    def peer_may_be_gone(self) -> None:
        """Run the chores now, and pick up the background work of a daemon that may have gone."""
        self._must_survey = True
        self._due.set()

    async def run(self) -> None:
        host = self._host
        while True:
            self._due, must_survey, self._must_survey = anyio.Event(), self._must_survey, False
            try:
                await self._thread_claims.take_over()
                await self._router.refresh()
                await self._thread_claims.release_unused()
            except Exception as error:
                log.log(level_of(error), "[cluster] a chore failed: %s", loggable(error))
            if must_survey:  # The background work of one that has gone is now everyone's.
                host.tasks.spawn("scheduler", host.scheduler.survey)
                host.tasks.spawn("index", host.indexer.mend)
                host.vector_indexer.wake()
            await self._due.wait()


class _NoSubscriptions:
    """Stands in for a connection, in a request that only asks for a thread's last event."""

    def to_thread(self, *ignored: Any) -> None:
        pass
