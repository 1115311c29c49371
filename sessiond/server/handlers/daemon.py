"""initialize and daemon/*."""

import os

import anyio

from sessiond.core.clock import to_datetime
from sessiond.core.version import __version__
from sessiond.protocol import params, results, rpc
from sessiond.runtime import status
from sessiond.server.methods import Methods, Peer, Route
from sessiond.store.queries import memories, threads
from sessiond.store.search import text_index

methods = Methods()


@methods.add("initialize", repeatable=True, route=Route.NO_DATABASE)
async def initialize(peer: Peer, request: params.Initialize) -> results.Initialized:
    """Say which protocol, methods and limits the daemon has. Calling it is optional."""
    limits = peer.host.config.settings.limits.model_dump()
    capabilities = {"methods": sorted(peer.daemon.methods), "limits": limits}
    return results.Initialized(
        protocol=rpc.PROTOCOL, version=__version__, capabilities=capabilities
    )


@methods.add("daemon/status", repeatable=True, read_only=True)
async def get_status(peer: Peer, request: params.Params) -> results.Status:
    """Count what the daemon holds, and list what is under way."""
    host = peer.host
    await host.database.check_files()
    breakers = status.breakers(host)
    running = sum(turn.lock.fence is not None for turn in host.turns.active.values())
    return results.Status(
        pid=os.getpid(),
        version=__version__,
        started_at=to_datetime(host.started_at),
        database=host.database.name,
        daemons=host.database.daemons,
        default_model=host.config.agents.resolve("default").model.name,
        tokenizer=host.counter.name,
        running_turns=running,
        queued_turns=len(host.turns.active) - running,
        tasks=len(anyio.get_running_tasks()),
        connections=peer.daemon.connections,
        idle_jobs_waiting=len(host.scheduler.due),
        idle_jobs_running=len(host.scheduler.running),
        open_breakers=[breaker.name for breaker in breakers if breaker.open_until],
        breakers=breakers,
        problem=status.problem(host),
        locks=status.locks(host),
        pending_approvals=[approval for _, approval in host.reader.approvals(None)],
        idle_jobs=await status.idle_jobs(host),
        threads=await host.database.read(threads.count),
        memories=await host.database.read(memories.count),
        pending_embeddings=await host.vector_indexer.pending(),
        pending_index=await host.database.read(text_index.count_unindexed),
        http_url=peer.daemon.http_url,
    )


@methods.add("daemon/listen", raises=["config"], repeatable=True, route=Route.NO_DATABASE)
async def listen(peer: Peer, request: params.Params) -> results.Listening:
    """Take HTTP requests until the daemon stops, on a free loopback port if it has none yet."""
    assert peer.daemon.listen
    return results.Listening(http_url=await peer.daemon.listen())


@methods.add("daemon/stop", route=Route.NO_DATABASE, urgent=True)
async def stop(peer: Peer, request: params.Params) -> None:
    """Begin a graceful stop."""
    peer.daemon.stop()


@methods.add("daemon/reload", raises=["config"], repeatable=True)
async def reload(peer: Peer, request: params.Params) -> results.Reloaded:
    """Read the config file again. A bad file changes nothing."""
    return results.Reloaded(needs_restart=await peer.host.reloader.reload())
