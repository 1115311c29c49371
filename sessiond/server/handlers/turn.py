"""turn/*."""

from sessiond.protocol import params, results
from sessiond.server.methods import Methods, Peer, Route

methods = Methods()


@methods.add("turn/start", raises=["not_found", "busy", "conflict"], route=Route.BRING_THREAD)
async def start(peer: Peer, request: params.TurnStart) -> results.TurnAccepted:
    """Send a message, as `text` or as `content`. The answer comes once it is durable.

    A queued message joins the transcript when its turn starts.
    """
    return await peer.host.turns.start(request)


@methods.add("turn/edit", raises=["not_found", "busy", "conflict"], route=Route.BRING_THREAD)
async def edit(peer: Peer, request: params.TurnEdit) -> results.TurnAccepted:
    """Start a turn in place of a request. It never queues, whatever `on_busy` says."""
    return await peer.host.turns.start(request)


@methods.add("turn/regenerate", raises=["not_found", "busy", "conflict"], route=Route.BRING_THREAD)
async def regenerate(peer: Peer, request: params.TurnRegenerate) -> results.TurnAccepted:
    """Answer a request again. It never queues."""
    return await peer.host.turns.start(request)


@methods.add("turn/continue", raises=["not_found", "busy", "conflict"], route=Route.BRING_THREAD)
async def go_on(peer: Peer, request: params.TurnContinue) -> results.TurnAccepted:
    """Have the model go on from a tool's result, as after a turn that failed. It never queues.

    No tool runs again, as it would after `turn/regenerate`.
    """
    return await peer.host.turns.start(request)


@methods.add("turn/wait", raises=["not_found"], repeatable=True, long_wait=True, query=True)
async def wait(peer: Peer, request: params.OfTurn) -> results.TurnResult:
    """Wait for a turn to end. One that failed is a result, not an error."""
    return await peer.host.turns.wait(request.turn_id)


@methods.add("turn/cancel", raises=["not_found"], repeatable=True, urgent=True)
async def cancel(peer: Peer, request: params.OfTurn) -> results.TurnStatus:
    """Stop a running or queued turn, and say how it ended."""
    return results.TurnStatus(status=(await peer.host.turns.cancel(request.turn_id)).status)
